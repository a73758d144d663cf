"""What a job may not ask for by default, and the chart's setting that allows each."""

from tests.kube.objects import pod, volume, worker
from tests.support.kind.image import IMAGE

PRIVILEGED = {"securityContext": {"privileged": True}}
NODE_MOUNT = {"name": "mapreduce-node-0", "mountPath": "/node"}
APPARMOR = {"container.apparmor.security.beta.kubernetes.io/worker": "unconfined"}

NEEDS_A_SETTING = {
    "host-path": (volume(hostPath={"path": "/data"}), "allowHostPaths"),
    "writable-node-root": (worker(volumeMounts=[NODE_MOUNT]), "allowHostPaths"),
    "other-volume": (volume(gitRepo={"repository": "."}), "allowHostPaths"),
    "host-network": (pod(hostNetwork=True), "allowHostNamespaces"),
    "host-pid": (pod(hostPID=True), "allowHostNamespaces"),
    "host-ipc": (pod(hostIPC=True), "allowHostNamespaces"),
    "host-port": (worker(ports=[{"containerPort": 80, "hostPort": 80}]), "allowHostNamespaces"),
    "host-probe": (
        worker(livenessProbe={"tcpSocket": {"host": "127.0.0.1", "port": 1}}),
        "allowHostNamespaces",
    ),
    "host-hook": (
        worker(lifecycle={"preStop": {"httpGet": {"host": "127.0.0.1", "port": 1}}}),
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
    **{
        field.lower(): (worker(securityContext={field: value}), "allowPrivilege")
        for field, value in {
            "procMount": "Unmasked",
            "appArmorProfile": {"type": "Unconfined"},
            "seLinuxOptions": {"type": "spc_t"},
            "windowsOptions": {"hostProcess": True},
        }.items()
    },
    "sysctls": (pod(securityContext={"sysctls": [{"name": "a", "value": "1"}]}), "allowPrivilege"),
    "apparmor": (
        {"workers": {"template": {"metadata": {"annotations": APPARMOR}}}},
        "allowPrivilege",
    ),
    "priority": (pod(priorityClassName="system-node-critical"), "allowPrivilege"),
    "token": (pod(automountServiceAccountToken=True), "allowApiToken"),
    "projected": (volume(projected={"sources": [{"serviceAccountToken": {}}]}), "allowApiToken"),
}


def mounting(volume, container="worker"):
    return {"name": container, "volumeMounts": [{"name": volume, "mountPath": f"/{volume}"}]}


ROOT = {"securityContext": {"runAsUser": 0, "runAsNonRoot": False}}
DOES_NOTHING = {"image": IMAGE, "command": ["true"]}
CHART_POD = {
    "initContainers": [
        mounting("script", "tune") | DOES_NOTHING | ROOT,
        mounting("token", "login") | DOES_NOTHING,
        {"name": "plain"} | DOES_NOTHING,
    ],
    "containers": [
        {
            "name": "worker",
            "volumeMounts": [{"name": "host", "mountPath": "/host", "readOnly": True}],
        }
    ],
    "volumes": [
        {"name": "script", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": "/etc/ssl"}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
    ],
}
BORROWED_FROM_THE_CHART = {
    "root-command": (pod(initContainers=[{"name": "tune", "command": ["id"]}]), "allowPrivilege"),
    "root-script": (
        pod(volumes=[{"name": "script", "configMap": {"name": "a"}}]),
        "allowPrivilege",
    ),
    "root-input": (pod(containers=[mounting("script")]), "allowPrivilege"),
    "host-mount": (pod(containers=[mounting("host")]), "allowHostPaths"),
    "token-mount": (pod(containers=[mounting("token")]), "allowApiToken"),
    "token-command": (pod(initContainers=[{"name": "login", "command": ["id"]}]), "allowApiToken"),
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
