import pytest

from tests.cache.daily import Daily


@pytest.fixture
def daily(jobs):
    daily = Daily(jobs)
    daily.add(2, 4, 6)
    return daily
