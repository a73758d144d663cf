"""ScheduledMapReduceJobs."""
