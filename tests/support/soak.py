import pytest


def soak(*values):
    """A case of a parametrised test that only `make soak` runs."""
    return pytest.param(*values, marks=pytest.mark.soak)
