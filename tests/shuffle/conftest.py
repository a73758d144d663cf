import pytest

from tests.shuffle.engine import use_kernel


@pytest.fixture(params=["compiled", "portable"])
def kernel(request):
    with use_kernel(request.param):
        yield request.param
