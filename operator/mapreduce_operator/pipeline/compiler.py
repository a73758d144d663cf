"""Cuts a graph into steps.

An operation joins the mapper or reducer that gives it its records. A step's output is stored, and
another step begins, only where one of these needs it:

- a shuffle follows a reducer;
- a dataset is used twice;
- a union has more sides than a step may have inputs;
- `map_batches` follows, since the engine makes batches only of what a mapper reads;
- an operation has options or is async, and so has a step to itself. The engine applies options to a
  whole mapper, and they must not repeat, slow down or run in threads the operations beside it;
- `with_position` has a step to itself too, since a cache cannot keep it once the input grows.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from mapreduce.pipeline.operation import WITHOUT_ROWS, Operation
from mapreduce.pipeline.positions import WithPosition
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.pipeline.graph import (
    Apply,
    Json,
    Loop,
    RoundInput,
    Shuffle,
    Source,
    Union,
    Vertex,
)

PACK = Operation("pack")
MAX_STEPS = 32
_MAX_INPUTS = 32
_MAX_LOOPS = 14
"""Python nests at most 20 blocks in a function."""
_BATCH_STARTS = {
    ("stored", False): ("unpack_batch",),
    ("stored", True): ("unpack_batch", "to_arrow"),
    ("text", False): ("read_lines", "to_lines"),
    ("text", True): ("read_lines",),
    **{(name, False): ("read_batch", "to_list") for name in ("csv", "parquet")},
    **{(name, True): ("read_batch",) for name in ("csv", "jsonl", "parquet")},
}
"""By the format and whether Arrow is wanted. Other records would change on the way into a batch."""


@dataclass(frozen=True)
class PipelineMapper:
    input: Json
    format: str | None
    operations: list[Operation]
    batch_size: int | None = None

    def then(self, *operations: Operation) -> "PipelineMapper":
        return replace(self, operations=[*self.operations, *operations])


@dataclass(eq=False)
class PipelineStep:
    name: str
    mappers: list[PipelineMapper]
    reducer: list[Operation] = field(default_factory=list)
    fields: Json = field(default_factory=dict)


Flow = list[PipelineMapper] | PipelineStep
"""Records on their way: in mappers that have no step yet, or in a step that has no ending yet."""


def compile_steps(vertex: Vertex, ending: Operation) -> list[PipelineStep]:
    compiler = _Compiler(vertex)
    _end(compiler.last_step(compiler.flow(vertex)), ending)
    if len(compiler.steps) > MAX_STEPS:
        raise ManifestError(
            f"the pipeline takes {len(compiler.steps)} steps, and a job may have {MAX_STEPS}: "
            "use repeat() for a loop and a glob for many files, or write a dataset midway and "
            "read it again"
        )
    return compiler.steps


def _is_alone(operation: Operation) -> bool:
    # `stateless` only keeps a task whole, which changes nothing for the other operations.
    has_options = bool(operation.options.keys() - {"stateless"})
    return has_options or operation.is_async or isinstance(operation.argument, WithPosition)


def _has_room(operations: list[Operation]) -> bool:
    loops = sum(each.kind in ("flat_map", "map_batches", "table_rows") for each in operations)
    return loops < _MAX_LOOPS and not any(map(_is_alone, operations))


def _end(step: PipelineStep, ending: Operation) -> None:
    if step.reducer:
        step.reducer.append(ending)
        return
    for index, mapper in enumerate(step.mappers):
        *others, last = mapper.operations
        if (
            last.kind == "table_rows"
            and ending.kind == "write"
            and ending.argument not in WITHOUT_ROWS
        ):
            # Tables go to the output as they are, which is faster and keeps their types.
            operations = [*others, replace(ending, kind="write_tables")]
            step.mappers[index] = replace(mapper, operations=operations)
        else:
            step.mappers[index] = mapper.then(ending)


class _Compiler:
    def __init__(self, result: Vertex) -> None:
        self.steps: list[PipelineStep] = []
        self._uses = Counter(parent for vertex in result.upstream() for parent in vertex.parents)
        self._stored: dict[Vertex, list[PipelineMapper]] = {}

    def flow(self, vertex: Vertex) -> Flow:
        if vertex not in self._stored:
            flow = self._build(vertex)
            if self._uses[vertex] < 2:
                return flow
            self._stored[vertex] = self._bare(flow)
        return self._stored[vertex]

    def last_step(self, flow: Flow) -> PipelineStep:
        if isinstance(flow, PipelineStep) and flow is self.steps[-1]:
            return flow
        return self._add("map", self._mappers(flow))

    def _build(self, vertex: Vertex) -> Flow:
        match vertex:
            case Source():
                return [PipelineMapper(vertex.input, vertex.format, [vertex.start])]
            case Union():
                return self._union(vertex)
            case Apply():
                return self._apply(vertex, self.flow(vertex.parents[0]))
            case Shuffle():
                return self._shuffle(vertex)
            case Loop():
                return self._loop(vertex)
        raise ValueError(
            "a round's dataset exists only inside its repeat(): return it from the function, "
            "and ask for results afterwards"
        )

    def _union(self, vertex: Union) -> list[PipelineMapper]:
        mappers = [each for side in vertex.parents for each in self._mappers(self.flow(side))]
        if len(mappers) <= _MAX_INPUTS:
            return mappers
        starts = range(0, len(mappers), _MAX_INPUTS)
        return [each for at in starts for each in self._single(mappers[at : at + _MAX_INPUTS])]

    def _apply(self, vertex: Apply, flow: Flow) -> Flow:
        operation = vertex.operation
        if _is_alone(operation):
            # One mapper, so that there is one rate limit.
            flow = self._single(self._bare(flow))
        if vertex.batch_size:
            flow = self._batches(vertex, self._bare(flow))
        elif isinstance(flow, PipelineStep) and flow.reducer and _has_room(flow.reducer):
            flow.reducer.append(operation)
            return flow
        else:
            flow = self._mappers(flow)
            if not all(_has_room(mapper.operations) for mapper in flow):
                flow = self._bare(flow)
            flow = [mapper.then(operation) for mapper in flow]
        return self._add(operation.kind, flow) if _is_alone(operation) else flow

    def _batches(self, vertex: Apply, mappers: list[PipelineMapper]) -> list[PipelineMapper]:
        if any((each.format, vertex.as_arrow) not in _BATCH_STARTS for each in mappers):
            mappers = self._mappers(self._add("map", mappers))
        batched = []
        for mapper in mappers:
            first, *others = _BATCH_STARTS[mapper.format or "", vertex.as_arrow]
            start = [replace(mapper.operations[0], kind=first), *map(Operation, others)]
            operations = [*start, vertex.operation, Operation("table_rows")]
            batched.append(replace(mapper, operations=operations, batch_size=vertex.batch_size))
        return batched

    def _shuffle(self, vertex: Shuffle) -> PipelineStep:
        mappers = []
        for parent, ending in zip(vertex.parents, vertex.endings, strict=True):
            side = self._mappers(self.flow(parent))
            # The engine finds keys that never meet by comparing inputs, so each side is one.
            side = self._single(side) if vertex.name == "join" else side
            mappers += [mapper.then(*ending) for mapper in side]
        step = self._add(vertex.name, mappers)
        step.reducer, step.fields = list(vertex.reducer), dict(vertex.fields)
        if len(mappers) > 1 and vertex.name != "join":
            step.fields["disjointKeys"] = True
        return step

    def _loop(self, loop: Loop) -> Flow:
        start, result = loop.parents
        inside = [vertex for vertex in result.upstream() if loop.round_input in vertex.upstream()]
        if any(isinstance(vertex, Loop) for vertex in inside):
            raise ValueError("a repeat() cannot be inside another")
        # What is the same in every round is computed once, before the first.
        for vertex in (result, *(parent for each in inside for parent in each.parents)):
            if vertex not in inside and not isinstance(vertex, RoundInput):
                self._stored[vertex] = self._bare(self.flow(vertex))
        before = self.last_step(self.flow(start))
        self._stored[loop.round_input] = self._mappers(before)
        last = self.last_step(self.flow(result))
        last.fields["repeat"] = loop.repeat | {"after": before.name}
        return self._mappers(last)

    def _add(self, kind: str, mappers: list[PipelineMapper]) -> PipelineStep:
        name = f"{len(self.steps) + 1}-{kind.replace('_', '-')}"
        self.steps.append(PipelineStep(name, list(mappers)))
        return self.steps[-1]

    def _mappers(self, flow: Flow) -> list[PipelineMapper]:
        if not isinstance(flow, PipelineStep):
            return flow
        _end(flow, PACK)
        return [PipelineMapper({"path": f"step://{flow.name}"}, "stored", [Operation("unpack")])]

    def _bare(self, flow: Flow) -> list[PipelineMapper]:
        """Mappers that only read, so that no operation is left to run."""
        mappers = self._mappers(flow)
        if any(len(mapper.operations) > 1 for mapper in mappers):
            return self._mappers(self._add("map", mappers))
        return mappers

    def _single(self, mappers: list[PipelineMapper]) -> list[PipelineMapper]:
        return self._mappers(self._add("union", mappers)) if len(mappers) > 1 else mappers


def names_of(operations: list[Operation]) -> str:
    """Such as `filter(is_long) > map(clean)`."""
    return " > ".join(dict.fromkeys(each.name for each in operations if each.name))


def explanation(steps: list[PipelineStep]) -> str:
    lines = []
    for step in steps:
        lines.append(step.name)
        for mapper in step.mappers:
            source = mapper.input.get("path", "items")
            names = names_of(mapper.operations[1:])
            lines.append(f"  map     {source}{' > ' * bool(names)}{names}")
        if step.reducer:
            lines.append(f"  reduce  {names_of(step.reducer)}")
        if repeat := step.fields.get("repeat"):
            limit = "at most " * ("while" in repeat)
            lines.append(
                f"  repeat  the steps after {repeat['after']}, {limit}{repeat['max']} times"
            )
    return "\n".join(lines)
