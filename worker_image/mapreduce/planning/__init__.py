"""The tasks that plan a job and each of its stages."""
