"""The command line on a cluster. Data goes in and out only through `cp` and `cat`."""

import copy
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

import mapreduce_operator
from mapreduce_operator.kube.config import CONFIG_VARIABLE
from tests.cli import starter
from tests.cli.shell import Shell
from tests.support.kind.__main__ import count_words, demo
from tests.support.kind.cluster import SHARED, Cluster
from tests.support.kind.space import eventually, resource
from tests.ui.serving import fetch, serving


@pytest.fixture
def free_volume(cluster, space):
    """What a provisioner would make for the claim `fresh`, which does not exist yet."""
    marked = "storageclass.kubernetes.io/is-default-class"
    classes = (each["metadata"] for each in cluster.get("storageclasses"))
    default = next((c["name"] for c in classes if marked in c.get("annotations", {})), "")
    (space.folder / "fresh").mkdir()
    (space.folder / "fresh").chmod(0o777)
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": default,
        "hostPath": {"path": f"{SHARED}/{space.name}/fresh"},
    }
    with cluster.having(resource("PersistentVolume", f"{space.name}-fresh", spec=spec)):
        yield space.folder / "fresh"


def test_a_newcomers_journey(shell, space):
    shell("init", "demo")
    project = Shell(shell.folder / "demo", KUBECONFIG=shell.environment["KUBECONFIG"])
    project.edit("job.yaml", "  inputs:", "  workers: {count: 1}\n  inputs:")
    copied = project("cp", "data/input", "pvc://data/input", "--create", "1Gi")
    assert "copied 1 file, 209 B" in copied.err

    project.edit("job.py", starter.SOUND_LINE, starter.BROKEN_LINE)
    failed = project("submit", "job.yaml", "--wait", code=1)
    assert failed.out == "mapreducejob/demo created\n"
    starter.assert_names_the_line_and_the_record(failed.err)
    assert failed.err.count("Traceback") == 1
    eventually(lambda: not space.get("pods"), "the pods to go")
    log = project("logs", "demo", "map-0").out
    starter.assert_names_the_line_and_the_record(log)
    assert "  reading 108" in log

    # The mended code has a second file, so it travels in a ConfigMap.
    (project.folder / "blanks.py").write_text("def is_blank(line): return not line.strip()\n")
    project.edit("job.py", starter.BROKEN_LINE, "    if is_blank(line):")
    project.edit("job.py", "import re\n", "import re\nfrom blanks import is_blank\n")
    mended = project("retry", "job.yaml", "--wait", "-o", "json").json
    assert mended["status"]["counters"] == {"blank lines": 1}
    starter.assert_counts(project("cat", "job.yaml"))
    rows = [line.split()[:3] for line in project("list", "-A").lines]
    assert [space.name, "demo", "Succeeded"] in rows
    assert "output    25 records" in project("status", "demo").out

    with serving(KUBECONFIG=shell.environment["KUBECONFIG"]) as site:
        link = re.search(r'href="(/cluster/[^"]+/demo/)"', fetch(f"{site}/cluster/"))[1]
        assert "Succeeded" in fetch(site + link)
        assert "reading 108" in fetch(f"{site}{link}log?task=map-0")

    project("delete", "job.yaml")
    eventually(lambda: len(space.get("configmaps")) == 1, "the code and the plan to go")
    assert (space.folder / "output/demo/_SUCCESS").exists()


def test_a_running_job_is_followed_suspended_scaled_and_resumed(shell, space):
    code = """
        import os, time
        from mapreduce import task

        def mapper(_, line):
            print("waiting with", line, flush=True)
            while not os.path.exists(task.params["gate"]):
                time.sleep(0.1)
            yield line, 1
    """
    claim = {"name": "gates", "persistentVolumeClaim": {"claimName": "gates"}}
    worker = {"name": "worker", "volumeMounts": [{"name": "gates", "mountPath": "/gates"}]}
    template = {"spec": {"containers": [worker], "volumes": [claim]}}
    gates = space.add_claim("gates")
    space.write({"in/a.txt": "tide\n"})
    workers = {"count": 1, "template": template}
    manifest = space.manifest(code, params={"gate": "/gates/open"}, workers=workers)
    cluster = {"kubeconfig": shell.environment["KUBECONFIG"]}

    def submit(*flags, code=0):
        return shell("submit", "-", *flags, stdin=yaml.safe_dump(manifest), code=code)

    assert mapreduce_operator.submit(manifest, wait=False, **cluster).phase == "Pending"
    with shell.start("logs", "test", "--follow") as logs:
        assert "add --replace" in submit("-p", "gate=other", code=1).err
        assert any(line == b"[s0-map-00000.0] waiting with tide\n" for line in logs.stdout)

    assert shell("suspend", "test").out == "mapreducejob/test suspended\n"
    eventually(lambda: not space.get("pods"), "the pods to go")
    shell("scale", "test", "--workers", 3)
    assert space.get("mrj", "test")["spec"]["workers"]["count"] == 3
    assert submit().out == "mapreducejob/test configured\n"
    stored = space.get("mrj", "test")
    assert (stored["spec"]["workers"]["count"], stored["status"]["phase"]) == (1, "Suspended")

    (gates / "open").touch()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(mapreduce_operator.submit, manifest, **cluster)
        try:
            shell("resume", "test")
            assert "Succeeded" in shell("status", "test", "--watch").err
            assert waiting.result(timeout=60).statistics.output_records == 1
        finally:
            space.kubectl("delete", "mrj", "test")  # Ends the wait, whatever has happened.
    assert (space.folder / "out-test/part-00000").read_text() == "tide\t1\n"


def test_cp_makes_a_claim_and_carries_any_bytes_both_ways(shell, jobs, free_volume):
    files = {"a b/é.bin": bytes(range(256)) * 20_000, "empty": b""}
    jobs.write({f"up/{name}": content for name, content in files.items()})

    assert "add --create SIZE" in shell("cp", "up", "pvc://fresh/x", code=1).err
    shell("cp", "up", "pvc://fresh/x", "--create", "1Gi")
    shell("cp", "pvc://fresh/x", "down")

    for folder in (free_volume / "x", shell.folder / "down"):
        assert {name: (folder / name).read_bytes() for name in files} == files


def test_cat_takes_a_glob_on_a_claim(shell, space):
    space.write({f"logs/{name}": f"{name}\n" for name in ("1/a.txt", "1/b.log", "2/a.txt")})
    assert shell("cat", "pvc://data/logs/*/*.txt").lines == ["1/a.txt", "2/a.txt"]
    assert "no files found at pvc://data/*.csv" in shell("cat", "pvc://data/*.csv", code=1).err


@pytest.mark.parametrize("hurried", [True, pytest.param(False, marks=pytest.mark.soak)])
def test_the_pod_of_a_killed_command_is_removed(shell, space, cluster, hurried):
    space.write({"large.txt": "tide\n" * 4_000_000})
    with shell.start("cat", "pvc://data/large.txt") as command:
        assert command.stdout.readline() == b"tide\n"
    [pod] = space.get("pods")
    if hurried:  # It would end by itself a minute after its start.
        node = cluster.node(pod["spec"]["nodeName"])
        node.signal("KILL", node.processes(f"HOSTNAME={pod['metadata']['name']}", "time.sleep(60)"))
    eventually(lambda: not space.get("pods"), "the pod to go")


def test_a_retry_gives_more_memory_to_a_job_that_ran_out(shell, space):
    code = """
        def first(_, line):
            with open("/mapreduce/claims/data/first-ran", "a") as runs:
                runs.write("once")
            yield line, 300 * 2**20

        def second(word, size):
            yield word, len(b"x" * size)
    """
    space.write({"in/a.txt": "tide\n"})
    steps = [{"mapper": {"function": name}} for name in ("first", "second")]

    def write(resources, **spec):
        manifest = space.manifest(code, steps=steps, workers={"count": 1} | resources, **spec)
        (shell.folder / "job.yaml").write_text(yaml.safe_dump(manifest))

    write({"resources": {"limits": {"memory": "200Mi", "cpu": 2}, "requests": {"cpu": "20m"}}})
    assert "out of memory" in shell("submit", "job.yaml", "--wait", code=1).err

    more = {"resources": {"limits": {"memory": "1Gi"}}}
    write(more, partitions=3)
    assert "spec.partitions: a retry may change only" in shell("retry", "job.yaml", code=2).err
    write({"template": {"spec": {"hostPID": True}}})
    assert "policy.allowHostNamespaces" in shell("retry", "job.yaml", "--wait", code=1).err
    write(more, faults={"maxAttempts": 1})
    spec = shell("retry", "job.yaml", "--wait", "-o", "json").json["spec"]
    assert (spec["workers"]["resources"], spec["faults"]["maxAttempts"]) == (more["resources"], 1)
    assert (space.folder / "out-test/part-00000").read_text() == f"tide\t{300 * 2**20}\n"
    assert (space.folder / "first-ran").read_text() == "once"


def test_the_demo_explains_a_cluster_whose_files_are_elsewhere(cluster, tmp_path):
    with pytest.raises(SystemExit, match=f"kind delete cluster --name {cluster.name}"):
        demo(Cluster(tmp_path / "absent", cluster.name))


def test_the_demo_prints_a_kubeconfig_that_reaches_its_job_and_claim(space, tmp_path, capsys):
    space.cluster = copy.copy(space.cluster)
    space.cluster.kubeconfig = shutil.copy(space.cluster.kubeconfig, tmp_path)
    count_words(space)

    [kubeconfig] = re.findall(r"export KUBECONFIG=(\S+)", capsys.readouterr().out)
    printed = Shell(tmp_path, KUBECONFIG=kubeconfig)("cat", "wordcount").out
    assert "the" in dict(line.split("\t") for line in printed.splitlines())


def test_a_deployment_that_only_looks_like_the_operator_chooses_no_image(shell, space, new_space):
    # Listed before the operator's namespace.
    other = new_space(name=f"a-{space.name}")
    labels = {"app.kubernetes.io/name": "mapreduce-operator"}
    config = {"namespaces": [], "workers": {"image": "NOT-AN-IMAGE", "template": {}}}
    env = [{"name": CONFIG_VARIABLE, "value": json.dumps(config)}]
    pod = {"containers": [{"name": "operator", "image": "unused", "env": env}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    deployment = resource("Deployment", "mapreduce", "apps/v1", spec=spec)
    deployment["metadata"]["labels"] = labels
    other.apply(deployment)

    space.write({"a.txt": "tide\n"})
    assert shell("cat", "pvc://data/a.txt").out == "tide\n"
