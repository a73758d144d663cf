import threading

from tests.support.clouds import CloudFolder, running_azurite, running_gcs
from tests.support.jobs import Jobs
from tests.support.kind.space import eventually, resource
from tests.support.web import forwarding_to, serving

COUNT = """
    def mapper(_, line):
        for word in line.split():
            yield word, 1
    def reducer(word, counts):
        yield word, sum(counts)
"""
BOOKS = {f"{n}.txt": b"".join(b"w%d w%d\n" % (i, i * n) for i in range(500)) for n in range(3)}


def test_a_commit_on_another_cloud_outlives_its_worker_and_the_operator(
    cluster, operator, space, tmp_path
):
    local = Jobs(tmp_path / "local")
    local.write({f"in/{name}": text for name, text in BOOKS.items()})
    expected = local.run(COUNT, inputs=[{"path": "in"}], partitions=2).succeeded().parts
    is_held, are_killed = threading.Event(), threading.Event()

    def hold_the_second_part(request, answer):
        is_copy = "x-ms-copy-source" in request.headers
        if is_copy and request.path.endswith("part-00001") and not are_killed.is_set():
            is_held.set()
            are_killed.wait(120)
            return None
        return answer(request)

    with (
        running_gcs(tmp_path, cluster.gateway) as gcs,
        running_azurite(tmp_path) as azurite,
        serving(forwarding_to(azurite.endpoint), cluster.gateway) as front,
    ):
        front.intercept = hold_the_second_part
        source, output = CloudFolder(gcs), CloudFolder(azurite)
        source.write(BOOKS)
        output.write({"_SUCCESS": b"", "part-00001": b"old", "part-00002": b"old"})
        settings = gcs.environment() | azurite.environment(front.url)
        space.apply(resource("Secret", "clouds", stringData=settings))
        env = [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": "clouds", "key": name}}}
            for name in settings
        ]
        job = space.start(
            COUNT,
            inputs=[{"path": source.path}],
            output={"path": output.path, "ifExists": "replace"},
            partitions=2,
            workers={"count": 1, "env": env},
        )

        eventually(lambda: is_held.is_set() and "part-00000" in output.read(), "half a commit")
        assert "_SUCCESS" not in output.read()
        (worker,) = job.pods()
        node = cluster.node(worker["spec"]["nodeName"])
        node.signal("KILL", node.processes(f"HOSTNAME={worker['metadata']['name']}"))
        operator.kill_leader()
        are_killed.set()

        status = job.wait().status
        assert status.phase == "Succeeded", status.message
        files = output.read()
        assert files.pop("_SUCCESS") and files == expected
