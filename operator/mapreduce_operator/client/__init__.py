"""What the command line, the status page and Python callers share."""
