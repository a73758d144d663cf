"""Turns a model's JSON Schema into the structural schema that a CRD needs."""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, NoDefault
from pydantic_core.core_schema import ModelSchema, WithDefaultSchema

Schema = dict[str, Any]

# A field with one of these names is spelled `__name__` in a rule.
_RESERVED = ("function", "while", "namespace", "package", "import")
_CEL_RESERVED = re.compile(rf"(?<=[Ss]elf\.)({'|'.join(_RESERVED)})\b")


def name_in_rule(field: str) -> str:
    return f"__{field}__" if field in _RESERVED else field


def _field_docstrings(model: type) -> Iterator[tuple[str, str]]:
    """pydantic can find these too, but would parse the models' source at every start."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    for statement, following in pairwise(ast.iter_child_nodes(definition)):
        match statement, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, text


class _Generator(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> Schema:
        generated, model = super().model_schema(schema), schema["cls"]
        for owner in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
            for name, text in _field_docstrings(owner):
                generated["properties"][model.model_fields[name].alias]["description"] = text
        return generated

    def get_default_value(self, schema: WithDefaultSchema) -> Any:
        # The API server fills in an object's defaults only if the object itself has one.
        factory = schema.get("default_factory")
        if isinstance(factory, type) and issubclass(factory, BaseModel):
            return {}
        return schema.get("default", NoDefault)


def structural_schema(model: type[BaseModel], *, defaults: bool = True) -> Schema:
    schema = model.model_json_schema(by_alias=True, schema_generator=_Generator)
    return _convert(schema, schema.pop("$defs", {}), defaults)


def _convert(schema: Schema, definitions: dict[str, Schema], defaults: bool) -> Schema:
    node = dict(schema)
    if choices := node.pop("anyOf", None):
        (chosen,) = (choice for choice in choices if choice != {"type": "null"})
        node = chosen | node
    if reference := node.pop("$ref", None):
        node = definitions[reference.rpartition("/")[2]] | node
    node.pop("title", None)
    if node.get("default") is None or not defaults:
        node.pop("default", None)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if isinstance(node.get("additionalProperties"), bool):
        del node["additionalProperties"]
    for key in ("items", "additionalProperties"):
        if key in node:
            node[key] = _convert(node[key], definitions, defaults)
    if "properties" in node:
        node["properties"] = {
            name: _convert(field, definitions, defaults)
            for name, field in node["properties"].items()
        }
    if "x-kubernetes-validations" in node:
        node["x-kubernetes-validations"] = [
            check | {"rule": _CEL_RESERVED.sub(r"__\1__", check["rule"])}
            for check in node["x-kubernetes-validations"]
        ]
    return dict(sorted(node.items()))
