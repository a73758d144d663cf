"""Benchmarks. `python -m benchmarks --help` lists those that compare engines."""
