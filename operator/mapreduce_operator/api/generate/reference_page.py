"""The reference page of the fields, made from the CRDs."""

import json
from collections.abc import Iterator

from mapreduce_operator.api.generate.structural_schema import Schema

_INTRODUCTION = """\
# Field reference

Every field of the resources in `mapreduce.dev/v1`. `kubectl explain mrj.spec` shows the same.
An object's type links to its own fields.
This page is generated from the models by `python -m mapreduce_operator.api.generate`.
"""


def reference_page(definitions: list[Schema]) -> str:
    lines = [_INTRODUCTION]
    listed: dict[str, str] = {}
    for definition in definitions:
        kind = definition["spec"]["names"]["kind"]
        root = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        lines += [f"## {kind}\n", f"{root['description']}\n"]
        for field in ("spec", "status"):
            lines += _tables(kind, field, root["properties"][field], listed)
    return "\n".join(lines)


def _tables(kind: str, path: str, schema: Schema, listed: dict[str, str]) -> Iterator[str]:
    """One table for this object, then one for each kind of object in it that has none yet."""
    listed.setdefault(_shape(schema), f"{kind} `{path}`")
    yield f"### {kind} `{path}`\n"
    yield "| Field | Type | Meaning |\n|---|---|---|"
    nested = []
    for name, field in schema["properties"].items():
        inner = field.get("items", field)
        meaning = field.get("description", "").replace("|", r"\|")
        type_name = _type(field)
        if "properties" in inner:
            if _shape(inner) not in listed:
                inner_path = f"{path}.{name}{'[]' if 'items' in field else ''}"
                listed[_shape(inner)] = f"{kind} `{inner_path}`"
                nested.append((inner_path, inner))
            type_name = f"[{type_name}](#{_anchor(listed[_shape(inner)])})"
        if name in schema.get("required", []):
            meaning += " Required."
        elif default := _default(field):
            meaning += f" Default: {default}."
        yield f"| `{name}` | {type_name} | {meaning} |"
    yield ""
    if checks := schema.get("x-kubernetes-validations"):
        yield "Rules:\n"
        yield from (f"- {check['message']}" for check in checks)
        yield ""
    for inner_path, inner in nested:
        yield from _tables(kind, inner_path, inner, listed)


def _shape(schema: Schema) -> str:
    return json.dumps(schema["properties"])


def _anchor(heading: str) -> str:
    return "".join(c for c in heading.lower().replace(" ", "-") if c.isalnum() or c == "-")


def _default(field: Schema) -> str:
    default = field.get("default", {})
    if default in ({}, "\t"):  # A tab would not show, so its description names it.
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _type(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    if field.get("x-kubernetes-int-or-string"):
        return "quantity"
    if "maximum" in field:
        return f"integer, {field['minimum']:,} to {field['maximum']:,}"
    if "minimum" in field:
        return f"integer, from {field['minimum']}"
    return "time" if field.get("format") == "date-time" else str(field["type"])
