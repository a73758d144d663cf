"""A namespace with a claim named `data`, and the jobs in it."""

import json
import time
import uuid

import yaml

from mapreduce_operator.api.labels import JOB_LABEL, JOB_UID_LABEL, WORKER_LABEL
from mapreduce_operator.api.stored_status import StoredStatus
from mapreduce_operator.kube.apiserver.objects import unix_seconds
from tests.support.jobs import JobFolder, Result
from tests.support.kind.cluster import DISK, SHARED
from tests.support.kind.installation import RESTRICTED

PATIENCE = 120


def eventually(check, what, timeout=PATIENCE, pause=0.5):
    """Like `wait_until`, for conditions that cost a run of kubectl."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still waiting, after {timeout} s, for {what}"
        time.sleep(pause)
    return value


def condition(status, kind):
    """None unless it holds."""
    return next((c for c in status.conditions if c.type == kind and c.status == "True"), None)


def resource(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}} | fields


class Space(JobFolder):
    def __init__(self, cluster, name=None, restricted=True):
        self.cluster, self.name = cluster, name or f"test-{uuid.uuid4().hex[:8]}"
        self.folder = cluster.shared / self.name
        """The claim `data`."""
        self._labels = {"mapreduce.dev/test-space": self.name}
        namespace = resource("Namespace", self.name)
        namespace["metadata"]["labels"] = self._labels | (RESTRICTED if restricted else {})
        cluster.apply(namespace)
        self._claim("data", self.folder, f"{SHARED}/{self.name}")

    def delete(self):
        selector = f"--selector=mapreduce.dev/test-space={self.name}"
        # The namespace alone would take its jobs with it only after some seconds.
        self.kubectl("delete", "smrj,mrj", "--all", "--wait=false")
        self.cluster.kubectl("delete", "namespaces,persistentvolumes", selector, "--wait=false")

    def add_claim(self, name, node=None):
        """Shared by all nodes, or on one node's disk. Returns its folder."""
        leaf = f"{self.name}-{name}"
        folder = (node.disk if node else self.cluster.shared) / leaf
        path = f"{DISK if node else SHARED}/{leaf}"
        self._claim(name, folder, path, node)
        return folder

    def kubectl(self, *arguments, stdin=None):
        return self.cluster.kubectl("--namespace", self.name, *arguments, stdin=stdin)

    def get(self, *arguments):
        return self.cluster.get("--namespace", self.name, *arguments)

    def apply(self, *manifests):
        return self.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(manifests))

    def evict(self, pod):
        """As `kubectl drain` and node autoscalers do."""
        path = f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction"
        eviction = json.dumps(resource("Eviction", pod, "policy/v1"))
        self.cluster.kubectl("create", "--raw", path, "--filename=-", stdin=eviction)

    def default_paths(self, name):
        return "pvc://data/in", f"pvc://data/out-{name}"

    def start(self, code=None, **spec):
        return self.submit(self.manifest(code, **spec))[0]

    def submit(self, *manifests):
        self.apply(*manifests)
        return [Job(self, manifest) for manifest in manifests]

    def start_all(self, *jobs):
        self.apply(*(job.manifest for job in jobs))
        return jobs

    def statuses(self):
        """Of every job, by its name."""
        return {
            job["metadata"]["name"]: StoredStatus.model_validate(job.get("status", {}))
            for job in self.cluster.jobs_in(self.name)
        }

    def await_ends(self, timeout=PATIENCE):
        def ended():
            statuses = self.statuses()
            return all(status.ended for status in statuses.values()) and statuses

        return eventually(ended, "every job's end", timeout)

    def leftovers(self):
        """The names of the objects that the operator made for jobs."""
        kinds = "pods,configmaps,secrets,jobs"
        return self.kubectl("get", kinds, f"--selector={JOB_UID_LABEL}", "--output=name").split()

    def describe(self):
        """What to read when a test fails."""
        listings = [("get", "mrj,smrj,jobs,pods", "--output=wide"), ("get", "events")]
        listings.append(("logs", f"--selector={WORKER_LABEL}", "--prefix", "--ignore-errors"))
        return "\n".join(self.kubectl(*listing) for listing in listings)

    def _claim(self, name, folder, path, node=None):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        size, volume_name = {"storage": "1Gi"}, f"{self.name}-{name}"
        terms = {"accessModes": [f"ReadWrite{'Once' if node else 'Many'}"], "storageClassName": ""}
        claim = resource("PersistentVolumeClaim", name)
        claim["spec"] = terms | {"resources": {"requests": size}}
        volume = resource("PersistentVolume", volume_name)
        volume["metadata"]["labels"] = self._labels
        volume["spec"] = terms | {"capacity": size, "hostPath": {"path": path}}
        if node:
            here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name]}
            required = {"nodeSelectorTerms": [{"matchExpressions": [here]}]}
            volume["spec"]["nodeAffinity"] = {"required": required}
        # A claim that names its volume instead often waits 15 s for the binder's next round.
        volume["spec"]["claimRef"] = {"namespace": self.name, "name": name}
        self.apply(volume, claim)
        self.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", f"pvc/{name}", "--timeout=2m")


class Job:
    def __init__(self, space, manifest):
        self.space, self.manifest, self.name = space, manifest, manifest["metadata"]["name"]
        self.output = space.folder / manifest["spec"]["output"]["path"].removeprefix("pvc://data/")

    @property
    def status(self):
        return self.space.statuses()[self.name]

    def until(self, check, what):
        """The first status that passes the check. It is an error for the job to end before."""

        def met():
            status = self.status
            if check(status):
                return status
            assert not status.ended, f"{self.name} ended before {what}: {status.message}"
            return None

        return eventually(met, f"{self.name}: {what}", pause=0.2)

    def wait(self):
        return Result(self.until(lambda status: status.ended, "its end"), self.output, "")

    def stuck(self, reason):
        """The `Stuck` condition, once it holds for this reason."""

        def shown(status):
            found = condition(status, "Stuck")
            return found and found.reason == reason

        return condition(self.until(shown, reason), "Stuck")

    def pods(self):
        return self.space.get("pods", f"--selector={JOB_LABEL}={self.name},{WORKER_LABEL}")

    def events(self):
        selector = f"involvedObject.kind=MapReduceJob,involvedObject.name={self.name}"
        return self.space.get("events", f"--field-selector={selector}")

    def event(self, reason):
        def found():
            return [event for event in self.events() if event["reason"] == reason]

        return eventually(found, f"the Event {reason} of {self.name}")[0]

    def seconds_until(self, reason):
        """From the job's creation to its first Event with that reason."""
        created = self.space.get("mrj", self.name)["metadata"]["creationTimestamp"]
        return unix_seconds(self.event(reason)["firstTimestamp"]) - unix_seconds(created)

    def patch(self, **spec):
        patch = json.dumps({"spec": spec})
        self.space.kubectl("patch", "mrj", self.name, "--type=merge", "--patch", patch)

    def delete(self):
        self.space.kubectl("delete", "mrj", self.name, "--timeout=60s")
