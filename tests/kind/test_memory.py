"""Jobs far larger than a memory limit that the kernel enforces."""

import shutil

import pytest

from tests.support.oversized import LIMIT, HugeKey, LargeSort


@pytest.mark.soak
@pytest.mark.parametrize("kind", [HugeKey, LargeSort])
def test_a_worker_finishes_within_its_limit(space, kind):
    job = kind(space)
    resources = {"requests": {"cpu": "20m"}, "limits": {"memory": LIMIT}}
    result = space.start(
        inputs=[{"path": "pvc://data/in", **job.source}],
        workers={"count": 1, "resources": resources},
        **job.spec,
    ).wait()
    job.check(result)
    assert result.status.failures == []
    shutil.rmtree(space.folder, ignore_errors=True)
