"""What a job may not ask for by default, and the chart's setting that allows each."""

from tests.kube.objects import pod, volume, worker

PRIVILEGED = {"securityContext": {"privileged": True}}
NODE_MOUNT = {"name": "mapreduce-node-0", "mountPath": "/node"}

NEEDS_A_SETTING = {
    "host-path": (volume(hostPath={"path": "/data"}), "allowHostPaths"),
    "writable-node-root": (worker(volumeMounts=[NODE_MOUNT]), "allowHostPaths"),
    "host-network": (pod(hostNetwork=True), "allowHostNamespaces"),
    "host-pid": (pod(hostPID=True), "allowHostNamespaces"),
    "host-ipc": (pod(hostIPC=True), "allowHostNamespaces"),
    "host-port": (worker(ports=[{"containerPort": 80, "hostPort": 80}]), "allowHostNamespaces"),
    "host-probe": (
        worker(livenessProbe={"tcpSocket": {"host": "127.0.0.1", "port": 1}}),
        "allowHostNamespaces",
    ),
    "privileged": (worker(**PRIVILEGED), "allowPrivilege"),
    "privileged-init": (pod(initContainers=[{"name": "init"} | PRIVILEGED]), "allowPrivilege"),
    "privileged-sidecar": (pod(containers=[{"name": "side"} | PRIVILEGED]), "allowPrivilege"),
    "escalation": (worker(securityContext={"allowPrivilegeEscalation": True}), "allowPrivilege"),
    "root": (pod(securityContext={"runAsUser": 0}), "allowPrivilege"),
    "maybe-root": (pod(securityContext={"runAsNonRoot": False}), "allowPrivilege"),
    "capability": (worker(securityContext={"capabilities": {"add": ["KILL"]}}), "allowPrivilege"),
    "no-drop": (worker(securityContext={"capabilities": {"drop": []}}), "allowPrivilege"),
    "seccomp": (pod(securityContext={"seccompProfile": {"type": "Unconfined"}}), "allowPrivilege"),
    "priority": (pod(priorityClassName="system-node-critical"), "allowPrivilege"),
    "token": (pod(automountServiceAccountToken=True), "allowApiToken"),
    "projected": (volume(projected={"sources": [{"serviceAccountToken": {}}]}), "allowApiToken"),
}

THEIRS = {"name": "mapreduce-identity-of-another"}
NEVER_ALLOWED = {
    "identity": (volume(secret={"secretName": THEIRS["name"]}), "another job"),
    "identity-as-env": (worker(envFrom=[{"secretRef": THEIRS}]), "another job"),
    "plan": ({"code": {"configMap": {"name": "mapreduce-plan-of-another"}}}, "another job"),
    "plan-as-site": ({"workers": {"hadoopConfig": {"name": "mapreduce-plan-x"}}}, "another job"),
    "node-root": ({"inputs": [{"path": "node:///elsewhere"}]}, "policy.nodeRoots"),
    "node-root-prefix": ({"inputs": [{"path": "node:///data2"}]}, "policy.nodeRoots"),
    "node-root-as-file": ({"files": {"a": "node:///elsewhere/a"}}, "policy.nodeRoots"),
}
