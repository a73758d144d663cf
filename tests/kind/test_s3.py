from tests.support.kind.space import resource
from tests.support.s3 import running_s3
from tests.support.top_sessions import TopSessions


def is_reducing(step):
    def condition(status):
        if len(status.steps) <= step:
            return False
        maps, reduces = status.steps[step].map, status.steps[step].reduce
        return 0 < maps.total == maps.completed and reduces.running

    return condition


def test_three_steps_outlive_a_worker_and_the_operator(cluster, operator, space, tmp_path):
    with running_s3(tmp_path, cluster.gateway) as server:
        pipeline, settings = TopSessions(server.new_folder()), server.environment()
        space.apply(resource("Secret", "s3", stringData=settings))
        env = [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": "s3", "key": name}}}
            for name in settings
        ]
        job = space.start(workers={"count": 2, "env": env}, **pipeline.spec())

        job.until(is_reducing(0), "the join's reducers run")
        # The first worker plans the job, so it is sure to be there and to hold map output.
        victim = min(job.pods(), key=lambda pod: pod["metadata"]["creationTimestamp"])
        node = cluster.node(victim["spec"]["nodeName"])
        node.signal("KILL", node.processes(f"HOSTNAME={victim['metadata']['name']}"))
        job.until(lambda status: status.failures, "the worker is missed")
        pipeline.open_gate("join")

        job.until(is_reducing(1), "the sessions' reducers run")
        operator.kill_leader()
        pipeline.open_gate("sessions")

        status = job.wait().status
        pipeline.check(status)
        assert "worker-lost" in [failure.cause for failure in status.failures]
