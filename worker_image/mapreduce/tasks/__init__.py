"""Map tasks and reduce tasks."""
