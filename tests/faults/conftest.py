import pytest

from tests.faults.cued_jobs import Stagecraft


@pytest.fixture
def craft(jobs):
    return Stagecraft(jobs)
