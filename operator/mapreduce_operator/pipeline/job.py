"""A pipeline's steps as a MapReduceJob, with the ConfigMap that holds its code."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mapreduce.pipeline.operation import Operation
from mapreduce.spec.base import Model
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import ManifestError, MapReduceJob, describe
from mapreduce_operator.client.render import (
    CONFIG_MAP_BYTES,
    INLINE_BYTES,
    MAIN_KEY,
    code_config_map,
)
from mapreduce_operator.pipeline.compiler import PipelineMapper, PipelineStep, names_of
from mapreduce_operator.pipeline.graph import Json
from mapreduce_operator.pipeline.pickling import Packer
from mapreduce_operator.pipeline.places import call_text, written

STEP_OPTIONS = ("workers", "cache")
LOCAL_BYTES = 32 << 20
"""The plan holds the code, and must fit in one message to a worker."""


def checked(model: type[Model], fields: Json) -> Any:
    """Takes Python's spelling of each field, or the manifest's."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise ManifestError(describe(error)) from None


class PipelineJob:
    def __init__(
        self, steps: list[PipelineStep], output: Json, spec: Json, metadata: Json, *, is_local: bool
    ) -> None:
        self._chains: dict[str, list[Operation]] = {}
        self._items: dict[int, tuple[str, list[Any]]] = {}
        spec = dict(spec)
        with Packer() as packer:
            self._packer = packer
            spec |= {"steps": list(map(self._step, steps)), "output": self._output(output)}
            # Planning refuses a loop's counter if the code never mentions it.
            counters = [step.fields.get("repeat", {}).get("while") for step in steps]
            about = " ".join(f"It counts {name!r}.".replace('"', "") for name in counters if name)
            packer.add_program(self._chains, about)
        limit, where = (
            (LOCAL_BYTES, "on one machine") if is_local else (CONFIG_MAP_BYTES, "on a cluster")
        )
        packer.refuse_over(limit, self._chains, where)
        self.classes = packer.own_classes()
        files, others = packer.files, []
        code: Json = {"inline": files[MAIN_KEY].decode()}
        if len(files) > 1 or len(files[MAIN_KEY]) > INLINE_BYTES:
            others = [code_config_map(metadata, files)]
            code = {"configMap": {"name": others[0]["metadata"]["name"]}}
        spec["code"] = code | {"requirements": spec.pop("requirements", None)}
        job = checked(MapReduceJob, {"metadata": metadata, "spec": spec})
        self.manifest = Manifest(job, Path.cwd(), others)

    def _step(self, step: PipelineStep) -> Json:
        fields = {"name": step.name, **step.fields}
        number = step.name.partition("-")[0]
        fields["inputs"] = [
            self._input(mapper, f"{number}/{index}") for index, mapper in enumerate(step.mappers, 1)
        ]
        if step.reducer:
            fields["reducer"] = self._function(step.reducer, number)
        for called in (fields["inputs"][0]["mapper"], fields.get("reducer", {})):
            fields |= {name: called.pop(name) for name in STEP_OPTIONS if name in called}
        return fields

    def _input(self, mapper: PipelineMapper, label: str) -> Json:
        source, (start, *others) = dict(mapper.input), mapper.operations
        if (items := source.pop("items", None)) is not None:
            if id(items) not in self._items:
                self._items[id(items)] = self._packer.add_items(items, start.place)
            # As an argument, the items' classes count in the step's fingerprint.
            source["path"], classes = self._items[id(items)]
            start = dataclasses.replace(start, argument=classes)
        if callable(reader := source.get("reader")):
            source["reader"] = self._adapted(f"{label} reader", "read_records", reader)
        function = self._function([start, *others], label)
        return source | {"mapper": function | {"batchSize": mapper.batch_size}}

    def _output(self, output: Json) -> Json:
        output = dict(output)
        if callable(writer := output.get("writer")):
            output["writer"] = self._adapted("writer", "write_records", writer)
        if folder := output.get("folder"):
            folder = {"function": folder} if callable(folder) else folder
            name = self._adapted("folder", "folder_of_record", folder["function"])
            output["folder"] = folder | {"function": name}
        return output

    def _function(self, operations: list[Operation], label: str) -> Json:
        """Its name lists its operations. A dot would be taken for an attribute."""
        name = f"{label} {names_of(operations)}".replace(".", " ")[:250].strip()
        self._chains[name] = operations
        options = {field: value for each in operations for field, value in each.options.items()}
        return {"function": name, **options}

    def _adapted(self, name: str, adapter: str, function: Any) -> str:
        from mapreduce.pipeline import rows

        called = functools.partial(getattr(rows, adapter), function)
        self._chains[name] = [written("whole", called, call_text(name.split()[-1], function))]
        return name
