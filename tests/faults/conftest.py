import pytest

from tests.faults.cued_jobs import GatedJob


@pytest.fixture
def gated(jobs):
    return GatedJob(jobs)
