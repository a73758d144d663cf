"""Nodes, and enough of the scheduler's rules to tell which of them a pod or a volume fits."""

from dataclasses import dataclass

from mapreduce_operator.kube.apiserver.objects import Json

# These come and go with a node's health. Its files count as input all the same.
_TEMPORARY_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
)


@dataclass(frozen=True)
class Node:
    name: str
    labels: dict[str, str]
    taints: list[Json]
    addresses: list[str]
    ready: bool
    cordoned: bool

    @classmethod
    def of(cls, body: Json) -> "Node":
        spec, status = body.get("spec", {}), body.get("status", {})
        conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
        return cls(
            name=body["metadata"]["name"],
            labels=body["metadata"].get("labels", {}),
            taints=[
                taint
                for taint in spec.get("taints", [])
                if taint["effect"] != "PreferNoSchedule"
                and not taint["key"].startswith(_TEMPORARY_TAINTS)
            ],
            addresses=[each["address"] for each in status.get("addresses", [])],
            ready=conditions.get("Ready") == "True",
            cordoned=spec.get("unschedulable", False),
        )

    @property
    def zone(self) -> str:
        return self.labels.get("topology.kubernetes.io/zone", "")

    @property
    def takes_pods(self) -> bool:
        return self.ready and not self.cordoned

    def has_labels(self, labels: dict[str, str]) -> bool:
        return labels.items() <= self.labels.items()

    def matches(self, terms: list[Json]) -> bool:
        """Whether it satisfies one of these `nodeSelectorTerms`, if there are any."""
        fields = {"metadata.name": self.name}
        return not terms or any(
            all(_holds(each, self.labels) for each in term.get("matchExpressions", []))
            and all(_holds(each, fields) for each in term.get("matchFields", []))
            for term in terms
        )

    def accepts(self, pod_spec: Json) -> bool:
        tolerations = pod_spec.get("tolerations", [])
        return (
            self.has_labels(pod_spec.get("nodeSelector", {}))
            and self.matches(required_terms(pod_spec))
            and all(any(_tolerates(each, taint) for each in tolerations) for taint in self.taints)
        )


def required_terms(pod_spec: Json) -> list[Json]:
    affinity = pod_spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    return list(required.get("nodeSelectorTerms", []))


def _holds(requirement: Json, labels: dict[str, str]) -> bool:
    value, values = labels.get(requirement["key"]), requirement.get("values", [])
    match requirement["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and value.isdecimal():
            bound = int(values[0])
            return int(value) > bound if requirement["operator"] == "Gt" else int(value) < bound
    return False


def _tolerates(toleration: Json, taint: Json) -> bool:
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (
            toleration.get("operator") == "Exists"
            or toleration.get("value", "") == taint.get("value", "")
        )
    )
