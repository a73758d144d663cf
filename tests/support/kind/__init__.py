"""A kind cluster with the operator on it. `python -m tests.support.kind --help` says more."""
