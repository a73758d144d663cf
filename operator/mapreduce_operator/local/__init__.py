"""Runs a job on one machine: the same master and workers, with files in place of an API server."""
