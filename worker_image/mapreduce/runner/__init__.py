"""Reads records, calls the job's Python functions on them, and collects what they yield."""
