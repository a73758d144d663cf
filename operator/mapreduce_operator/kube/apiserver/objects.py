"""The resources that this project uses, and the metadata that all their objects have."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from mapreduce_operator.api.resource import API_GROUP, PLURAL, VERSION
from mapreduce_operator.api.schedule import SCHEDULE_PLURAL

Json = dict[str, Any]


@dataclass(frozen=True)
class Resource:
    group: str
    plural: str
    version: str = "v1"

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        root = ("apis" if self.group else "api", self.group, self.version)
        terms = (*root, namespace and "namespaces", namespace, self.plural, name, subresource)
        return "".join(f"/{quote(term, safe='')}" for term in terms if term)


JOBS = Resource(API_GROUP, PLURAL, VERSION)
SCHEDULES = Resource(API_GROUP, SCHEDULE_PLURAL, VERSION)
PODS = Resource("", "pods")
NODES = Resource("", "nodes")
EVENTS = Resource("", "events")
SECRETS = Resource("", "secrets")
CONFIG_MAPS = Resource("", "configmaps")
CLAIMS = Resource("", "persistentvolumeclaims")
VOLUMES = Resource("", "persistentvolumes")
BATCH_JOBS = Resource("batch", "jobs")
LEASES = Resource("coordination.k8s.io", "leases")


def unix_seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def owned_by(owner: Json) -> list[Json]:
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    return [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]


def owner_uid(body: Json) -> str:
    owners = body["metadata"].get("ownerReferences", [])
    return next((owner["uid"] for owner in owners if owner.get("controller")), "")


def without_managed_fields(body: Json) -> Json:
    metadata = {key: value for key, value in body["metadata"].items() if key != "managedFields"}
    return body | {"metadata": metadata}
