"""What a retry on a cluster may change in a step. The API server's rule is tested on kind."""

import pytest

from mapreduce.spec import JobSpec
from mapreduce_operator.api.resource import may_replace_steps


def spec(role, **fields):
    job = {
        "code": {"inline": "f = g = None"},
        "inputs": [{"path": "in"}],
        "output": {"path": "out"},
    }
    return JobSpec.model_validate(job | {"steps": [{role: {"function": "f"} | fields}]})


@pytest.mark.parametrize("role", ["mapper", "reducer"])
def test_a_retry_may_change_how_a_function_is_called_but_not_which(role):
    throttled = spec(role, concurrency=64)
    assert may_replace_steps(throttled, spec(role, rateLimit="5/s", retries=3))
    assert not may_replace_steps(throttled, spec(role, concurrency=64, function="g"))
    assert not may_replace_steps(throttled, spec(role, concurrency=64, stateless=False))
