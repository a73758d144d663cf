"""A placement, in the scheduler's words, added to whatever affinity the template has.

Karpenter makes no node for a pod that names nodes, whether by `matchFields` or by the hostname
label. That is right for a pinned pod. Any other stops naming nodes when it finds no room.
"""

import hashlib

from mapreduce_operator.api.labels import JOB_UID_LABEL
from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.locality.nodes import required_terms
from mapreduce_operator.kube.locality.pod_placement import Placement

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def claim_label(claim: str) -> str:
    """Marks the pods that mount a single-node claim, so that jobs which share it share its node."""
    return f"claim.mapreduce.dev/{hashlib.sha256(claim.encode()).hexdigest()[:16]}"


def affinity(pod_spec: Json, placement: Placement, single_node_claims: list[str]) -> Json:
    result = {name: dict(field) for name, field in pod_spec.get("affinity", {}).items()}

    def add(field: str, strength: str, rule: Json) -> None:
        rules = result.setdefault(field, {})
        rules[strength] = [*rules.get(strength, []), rule]

    names = [_named("In", placement.node)] if placement.node else []
    if placement.names_nodes:
        names += [_named("NotIn", node) for node in sorted(placement.excluded)]
    if names:
        terms = [
            term | {"matchFields": [*term.get("matchFields", []), *names]}
            for term in required_terms(pod_spec) or [{}]
        ]
        result.setdefault("nodeAffinity", {})[_REQUIRED] = {"nodeSelectorTerms": terms}
    if placement.preferred and placement.names_nodes:
        preference = {"matchFields": [_named("In", placement.preferred)]}
        add("nodeAffinity", _PREFERRED, {"weight": 100, "preference": preference})
    for claim in single_node_claims:
        # The scheduler lets the first such pod go anywhere, since it matches its own rule.
        add("podAffinity", _REQUIRED, _beside(claim_label(claim), "mounted"))
    return result


def spread(job_uid: str, count: int) -> Json:
    """Apart, a dead node costs less, and a backup task has another node to run on.

    Karpenter makes nodes to meet any preference. All workers on one node meet this one, while the
    scheduler still favours the node that has the fewest.
    """
    return _beside(JOB_UID_LABEL, job_uid) | {
        "maxSkew": count,
        "whenUnsatisfiable": "ScheduleAnyway",
    }


def _named(operator: str, node: str) -> Json:
    return {"key": "metadata.name", "operator": operator, "values": [node]}


def _beside(label: str, value: str) -> Json:
    selector = {"matchLabels": {label: value}}
    return {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
