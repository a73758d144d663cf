from weakref import WeakKeyDictionary

import pytest

from mapreduce.usercode import remembered_params
from tests.cache.daily import Daily


@pytest.fixture(autouse=True)
def _no_earlier_jobs(monkeypatch):
    monkeypatch.setattr(remembered_params, "_reads", WeakKeyDictionary())


@pytest.fixture
def daily(jobs):
    daily = Daily(jobs)
    daily.add(2, 4, 6)
    return daily
