"""What every model of the resource shares: camelCase names, no unknown fields, units."""

import os
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

_QUANTITY = r"^([0-9]+(?:\.[0-9]+)?)(Ki|Mi|Gi|Ti|k|M|G|T)?$"
_QUANTITY_UNITS = {None: 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12} | {
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
}
_DURATION_TERM = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)"
_DURATION_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
    )

    def to_manifest(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def rules(*checks: tuple[str, str]) -> ConfigDict:
    """CEL rules and their messages, with which the API server repeats a model's own checks."""
    validations: list[Any] = [{"rule": rule, "message": message} for rule, message in checks]
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": validations})


def to_bytes(quantity: int | str) -> int:
    match = re.match(_QUANTITY, str(quantity))
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity such as 64Mi or 100")
    return int(Decimal(match[1]) * _QUANTITY_UNITS[match[2]])


def to_seconds(duration: str) -> float:
    terms = re.findall(_DURATION_TERM, duration)
    return sum(float(number) * _DURATION_UNITS[unit] for number, unit in terms)


def _at_least_one_byte(quantity: int | str) -> int | str:
    if to_bytes(quantity) < 1:
        raise ValueError("must be at least 1 byte")
    return quantity


def check_duration(duration: str) -> str:
    if not re.fullmatch(f"({_DURATION_TERM})+", duration) or to_seconds(duration) <= 0:
        raise ValueError(f"{duration!r} is not a duration above zero, such as 10s or 1h30m")
    return duration


Quantity = Annotated[
    int | str,
    AfterValidator(_at_least_one_byte),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY, "minimum": 1}),
]
Duration = Annotated[
    str,
    AfterValidator(check_duration),
    WithJsonSchema({"type": "string", "pattern": f"^({_DURATION_TERM})+$", "maxLength": 32}),
]
PythonName = Annotated[str, Field(min_length=1, max_length=253)]
PathText = Annotated[
    str,
    Field(min_length=1, max_length=1024),
    BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path),
]
Schemaless = Annotated[
    dict[str, Any],
    WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
]
