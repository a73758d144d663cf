from tests.support.kind.space import eventually

CODE = """
    import os, pathlib, time

    def mapper(key, line):
        mode = os.environ.get("MODE", "job")
        while mode == "large" and not pathlib.Path("/mapreduce/claims/data/go").exists():
            time.sleep(0.1)
        yield None, f"{line} {mode}:{os.uname().nodename}"
"""


def test_a_step_with_its_own_resources_gets_its_own_pods(space):
    space.write({"in/a": "a\n"})
    resources = {"requests": {"cpu": "10m", "memory": "77Mi"}}
    own = {"count": 1, "resources": resources, "env": [{"name": "MODE", "value": "large"}]}
    step = {"mapper": {"function": "mapper"}}
    large = step | {"workers": own}
    job = space.start(CODE, workers={"count": 2}, steps=[step, large, large, step])
    job.until(lambda status: status.message == "mapping step-2", "its second step")

    def only_pod():
        return len(pods := job.pods()) == 1 and pods[0]

    pod = eventually(only_pod, "the first step's pods to go")
    assert pod["spec"]["containers"][0]["resources"] == resources
    space.write({"go": ""})
    result = job.wait().succeeded()
    modes, pods = zip(*(word.split(":") for word in result.lines[0].split()[1:]), strict=True)
    assert modes == ("job", "large", "large", "job")
    assert pods[1] == pods[2] == pod["metadata"]["name"] and len(set(pods)) == 3
    assert result.status.workers.lost == 0
