"""Where Arrow's own cast can be trusted."""

from importlib import import_module
from typing import Any

import pyarrow as pa

from mapreduce.arrow.types import family, items_of


def compute() -> Any:
    """It takes a third of the time to import all of Arrow, and plain columns do without it."""
    return import_module("pyarrow.compute")


def arrow_can_cast(source: Any, target: Any) -> bool:
    """Not where the type null is nested, whose items Arrow miscounts."""
    if pa.types.is_dictionary(source):
        return family(source.value_type) == family(target) == "text"
    if source == target and not source.num_fields:
        return not pa.types.is_null(source)
    if family(source) in ("", "map") or family(source) != family(target):
        return False
    match family(source):
        case "list":
            return arrow_can_cast(source.value_type, target.value_type)
        case "struct":
            wanted = {field.name: field.type for field in target}
            return all(f.name in wanted and arrow_can_cast(f.type, wanted[f.name]) for f in source)
        case "timestamp":
            return bool(source.tz) == bool(target.tz)
    return True


def without_overflow(array: Any, cast: Any) -> Any:
    """Arrow checks the range of ints, but turns a double that is too large into infinity."""
    pc = compute()
    if family(array.type) == "list":
        without_overflow(items_of(array), items_of(cast))
    elif family(array.type) == "struct":
        for field, before in zip(array.type, array.flatten(), strict=True):
            without_overflow(before, pc.struct_field(cast, [field.name]))
    elif pa.types.is_floating(array.type) and cast.type in (pa.float32(), pa.float16()):
        wide, after = array.cast(pa.float64()), cast.cast(pa.float64())
        if len(lost := wide.filter(pc.and_(pc.is_finite(wide), pc.is_inf(after)))):
            raise OverflowError(f"{lost[0]} is too large")
    return cast
