"""What can be known of a job's code by reading it."""
