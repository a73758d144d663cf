"""The CustomResourceDefinitions, made from the models."""

from pydantic import BaseModel

from mapreduce.spec import JobSpec
from mapreduce.spec.functions import CALL_FIELDS
from mapreduce_operator.api.generate.schedule_rules import TIME_ZONE_RULES, cron_rules
from mapreduce_operator.api.generate.structural_schema import (
    Schema,
    name_in_rule,
    structural_schema,
)
from mapreduce_operator.api.resource import (
    API_GROUP,
    EDITABLE,
    PLURAL,
    RETRY_EDITABLE,
    STEP_EDITS,
    VERSION,
    MapReduceJob,
)
from mapreduce_operator.api.schedule import (
    MACROS,
    SCHEDULE_PLURAL,
    ScheduledMapReduceJob,
    ScheduleSpec,
    ScheduleStatus,
)
from mapreduce_operator.api.stored_status import StoredStatus

_HAS_FAILED = "has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase == 'Failed'"
# A job's name is its schedule's, a dash, and the scheduled time in minutes.
_LONGEST_SCHEDULE_NAME = 242


def job_definition() -> Schema:
    spec = structural_schema(JobSpec)
    return _definition(
        MapReduceJob,
        names={"plural": PLURAL, "shortNames": ["mrj"]},
        spec=spec,
        status=structural_schema(StoredStatus, defaults=False),
        rules=_edit_rules(spec),
        subresources={
            "scale": {
                "specReplicasPath": ".spec.workers.count",
                "statusReplicasPath": ".status.workers.ready",
                "labelSelectorPath": ".status.selector",
            }
        },
        columns=[
            _column("Phase", ".status.phase"),
            _column("Maps", ".status.maps"),
            _column("Reduces", ".status.reduces"),
            _column("Workers", ".status.workers.ready", "integer"),
            _column("Age", ".metadata.creationTimestamp", "date"),
            _column("Message", ".status.message") | {"priority": 1},
        ],
    )


def schedule_definition() -> Schema:
    spec = structural_schema(ScheduleSpec)
    spec["properties"]["jobTemplate"]["properties"]["spec"] = structural_schema(JobSpec)
    spec["properties"]["schedule"]["x-kubernetes-validations"] = cron_rules(MACROS)
    spec["properties"]["timeZone"]["x-kubernetes-validations"] = TIME_ZONE_RULES
    return _definition(
        ScheduledMapReduceJob,
        names={"plural": SCHEDULE_PLURAL, "shortNames": ["smrj"]},
        spec=spec,
        status=structural_schema(ScheduleStatus, defaults=False),
        rules=[
            {
                "rule": f"size(self.metadata.name) <= {_LONGEST_SCHEDULE_NAME}",
                "message": f"metadata.name may have at most {_LONGEST_SCHEDULE_NAME} characters",
            }
        ],
        subresources={},
        columns=[
            _column("Schedule", ".spec.schedule"),
            _column("Timezone", ".spec.timeZone"),
            _column("Suspend", ".spec.suspend", "boolean"),
            _column("Last Schedule", ".status.lastScheduleTime", "date"),
            _column("Next", ".status.nextScheduleTime"),
            _column("Age", ".metadata.creationTimestamp", "date"),
        ],
    )


def _unchanged(field: str) -> str:
    new, old = f"self.spec.{field}", f"oldSelf.spec.{field}"
    return f"has({new}) == has({old}) && (!has({new}) || {new} == {old})"


def _steps_rule(steps: Schema) -> str:
    new, old = "self.spec.steps", "oldSelf.spec.steps"
    fields = steps["items"]["properties"]
    editable = {"mapper": CALL_FIELDS, "reducer": CALL_FIELDS, "repeat": ("max", "atMax")}
    same = [_unchanged(f"steps[i].{name}") for name in fields if name not in (*editable, "workers")]
    for name, free in editable.items():
        fixed = " && ".join(
            _unchanged(f"steps[i].{name}.{name_in_rule(each)}")
            for each in fields[name]["properties"]
            if each not in free
        )
        same.append(f"has({new}[i].{name}) == has({old}[i].{name})")
        same.append(f"(!has({new}[i].{name}) || {fixed})")
    same.append(f"(!has({new}[i].repeat) || {new}[i].repeat.max >= {old}[i].repeat.max)")
    # Kubernetes 1.29 cannot loop over a list's indices.
    indices = list(range(steps["maxItems"]))
    return (
        f"{_unchanged('steps')} || self.spec.retry > oldSelf.spec.retry"
        f" && has({new}) && has({old}) && size({new}) == size({old})"
        f" && {indices}.all(i, i >= size({new}) || {' && '.join(same)})"
    )


def _edit_rules(spec: Schema) -> list[Schema]:
    """Every field is fixed unless it is named here, so a new field is safe by default."""
    workers = spec["properties"]["workers"]["properties"]
    fields = [*spec["properties"], *(f"workers.{name}" for name in workers)]
    advice = f"cannot be changed; only {', '.join(EDITABLE)} can. Make a new job"
    checks = [
        (field, _unchanged(field), advice)
        for field in fields
        if field not in (*EDITABLE, *RETRY_EDITABLE, "workers", "retry", "steps")
    ]
    checks += [
        (
            "retry",
            f"{_unchanged('retry')} || self.spec.retry > oldSelf.spec.retry && {_HAS_FAILED}",
            "can only be raised, and only on a job that has failed",
        ),
        (
            "steps",
            _steps_rule(spec["properties"]["steps"]),
            f"cannot be changed, except that a retry may {STEP_EDITS}",
        ),
    ]
    checks += [
        (
            field,
            f"{_unchanged(field)} || self.spec.retry > oldSelf.spec.retry",
            "can be changed only on a job that has failed, together with a higher spec.retry",
        )
        for field in RETRY_EDITABLE
    ]
    return [
        {
            "rule": rule,
            "message": message,
            "fieldPath": f".spec.{field}",
            "reason": "FieldValueForbidden",
        }
        for field, rule, message in checks
    ]


def _column(name: str, path: str, kind: str = "string") -> Schema:
    return {"name": name, "type": kind, "jsonPath": path}


def _definition(
    model: type[BaseModel],
    *,
    names: Schema,
    spec: Schema,
    status: Schema,
    rules: list[Schema],
    subresources: Schema,
    columns: list[Schema],
) -> Schema:
    kind = model.__name__
    root = {
        "description": model.__doc__,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            "status": status,
        },
        "x-kubernetes-validations": rules,
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}} | subresources,
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": root},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{API_GROUP}"},
        "spec": {
            "group": API_GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "singular": kind.lower(), **names, "categories": ["mapreduce"]},
            "versions": [version],
        },
    }
