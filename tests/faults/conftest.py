import pytest

from tests.faults.stagecraft import Stagecraft


@pytest.fixture
def craft(jobs):
    return Stagecraft(jobs)
