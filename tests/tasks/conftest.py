import itertools

import pytest

from tests.tasks.stage import Stage


@pytest.fixture
def stage(tmp_path):
    """Plans a job, each in a folder of its own."""
    numbers = itertools.count()
    return lambda *args, **fields: Stage(tmp_path / f"job-{next(numbers)}", *args, **fields)
