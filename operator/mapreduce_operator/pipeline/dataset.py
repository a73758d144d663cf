"""The operations of a pipeline. Each gives a new dataset, and only asking for a result runs one."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, Generic, Literal, TypeVar, Unpack, overload

from mapreduce.formats.compression import compression_of
from mapreduce.formats.read.file_format import FORMAT_OF_EXTENSION
from mapreduce.pipeline.operation import CHANGED, COUNTED, Operation
from mapreduce.pipeline.positions import WithPosition
from mapreduce.spec import JobSpec, Mapper, Repeat
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.client.python_api import AnyPath
from mapreduce_operator.client.render import render
from mapreduce_operator.pipeline import clustering, running
from mapreduce_operator.pipeline.compiler import PACK, PipelineStep, compile_steps, explanation
from mapreduce_operator.pipeline.graph import (
    Apply,
    Json,
    Loop,
    RoundInput,
    Shuffle,
    Union,
    Vertex,
)
from mapreduce_operator.pipeline.job import checked
from mapreduce_operator.pipeline.method_arguments import (
    Callback,
    Callee,
    Field,
    Key,
    Later,
    Options,
    Several,
    function_of,
    key_operation,
    operation_of,
)
from mapreduce_operator.pipeline.places import written
from mapreduce_operator.pipeline.take import first_records

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")


class Dataset(Generic[T]):
    """Records that are yet to be computed."""

    def __init__(self, vertex: Vertex) -> None:
        self._vertex = vertex

    def __repr__(self) -> str:
        return "<Dataset: explain() shows its steps, and take(n) its first records>"

    @overload
    def map(
        self, function: type[Callee[T, Later[U]]], **options: Unpack[Options]
    ) -> "Dataset[U]": ...
    @overload
    def map(self, function: type[Callee[T, U]], **options: Unpack[Options]) -> "Dataset[U]": ...
    @overload
    def map(
        self, function: Callable[[T], Later[U]], **options: Unpack[Options]
    ) -> "Dataset[U]": ...
    @overload
    def map(self, function: Callable[[T], U], **options: Unpack[Options]) -> "Dataset[U]": ...
    def map(self, function: Any, **options: Unpack[Options]) -> "Dataset[Any]":
        """What the function returns for each record."""
        return Dataset(Apply((self._vertex,), operation_of("map", function, options)))

    def filter(self, function: Callback[T, object], **options: Unpack[Options]) -> "Dataset[T]":
        """The records for which the function returns something true."""
        return Dataset(Apply((self._vertex,), operation_of("filter", function, options)))

    @overload
    def flat_map(
        self, function: type[Callee[T, Several[U]]], **options: Unpack[Options]
    ) -> "Dataset[U]": ...
    @overload
    def flat_map(
        self, function: Callable[[T], Several[U]], **options: Unpack[Options]
    ) -> "Dataset[U]": ...
    def flat_map(self, function: Any, **options: Unpack[Options]) -> "Dataset[Any]":
        """All that the function yields, or returns in a list, for each record."""
        return Dataset(Apply((self._vertex,), operation_of("flat_map", function, options)))

    @overload
    def map_batches(
        self,
        function: type[Callee[list[T], Several[U]]],
        batch_size: int = ...,
        **options: Unpack[Options],
    ) -> "Dataset[U]": ...
    @overload
    def map_batches(
        self,
        function: Callable[[list[T]], Several[U]],
        batch_size: int = ...,
        **options: Unpack[Options],
    ) -> "Dataset[U]": ...
    @overload
    def map_batches(
        self,
        function: Callback[Any, Any],
        batch_size: int = ...,
        *,
        arrow: bool,
        **options: Unpack[Options],
    ) -> "Dataset[Any]": ...
    def map_batches(
        self,
        function: Any,
        batch_size: int = 1024,
        *,
        arrow: bool = False,
        **options: Unpack[Options],
    ) -> "Dataset[Any]":
        """As `flat_map`, for a list of records, or with `arrow` for a `pyarrow.RecordBatch`.

        The function may also give an Arrow, pandas or Polars table, whose rows are then records.
        """
        checked(Mapper, {"function": "map_batches", "batch_size": batch_size})
        operation = operation_of("map_batches", function, options)
        return Dataset(Apply((self._vertex,), operation, batch_size, arrow))

    def with_position(self) -> "Dataset[tuple[int, T]]":
        """`(position, record)`. Positions rise in the records' order, with gaps."""
        operation = written("map", WithPosition(), "with_position()", {"stateless": False})
        return Dataset(Apply((self._vertex,), operation))

    @overload
    def group_by(self, key: Callable[[T], K]) -> "Groups[K, T]": ...
    @overload
    def group_by(self, key: Field) -> "Groups[Any, T]": ...
    @overload
    def group_by(self) -> "Groups[T, T]": ...
    def group_by(self, key: Key[T] = None) -> "Groups[Any, T]":
        return Groups(self._vertex, key_operation("typed_key", "group_by", key))

    def distinct(self, key: Key[T] = None) -> "Dataset[T]":
        """For each key, the record that comes first in the input."""
        keyed = key_operation("key", "distinct", key)
        reducer = [replace(keyed, kind="first", argument=None)]
        return Dataset(Shuffle((self._vertex,), "distinct", [[keyed, Operation("keyed")]], reducer))

    def sort_by(self, key: Key[T] = None, descending: bool = False) -> "Dataset[T]":
        """Records with equal keys keep their order."""
        if not isinstance(descending, bool):
            raise TypeError("descending is True or False: to mix orders, call sort_by for each key")
        keyed = key_operation("key", "sort_by", key)
        fields = {"partitioner": {"builtin": "range"}, "order": ["desc" if descending else "asc"]}
        endings = [[keyed, Operation("ranked")]]
        reducer = [replace(keyed, kind="each", argument=None)]
        return Dataset(Shuffle((self._vertex,), "sort", endings, reducer, fields))

    @overload
    def join(
        self,
        other: "Dataset[U]",
        on: Key[T] = ...,
        how: Literal["inner"] = ...,
        *,
        right_on: Key[U] = ...,
    ) -> "Dataset[tuple[T, U]]": ...
    @overload
    def join(
        self, other: "Dataset[U]", on: Key[T], how: Literal["left"], *, right_on: Key[U] = ...
    ) -> "Dataset[tuple[T, U | None]]": ...
    @overload
    def join(
        self, other: "Dataset[U]", on: Key[T], how: Literal["outer"], *, right_on: Key[U] = ...
    ) -> "Dataset[tuple[T | None, U | None]]": ...
    @overload
    def join(
        self, other: "Dataset[U]", on: Key[T], how: Literal["anti"], *, right_on: Key[U] = ...
    ) -> "Dataset[T]": ...
    def join(
        self,
        other: "Dataset[Any]",
        on: Key[T] = None,
        how: str = "inner",
        *,
        right_on: Key[Any] = None,
    ) -> "Dataset[Any]":
        """`(left, right)` for each two records with equal keys, and None for a side with no match.

        `anti` gives the left records that have no match. `right_on` is the other's own key.
        """
        if how not in ("inner", "left", "outer", "anti"):
            raise ValueError(f"how is inner, left, outer or anti, not {how!r}")
        left, right = (
            key_operation("key", "join", key) for key in (on, on if right_on is None else right_on)
        )
        endings = [[right, Operation("sided", 0)], [left, Operation("sided", 1)]]
        reducer = [replace(left, kind="join", argument=how)]
        return Dataset(Shuffle((other._vertex, self._vertex), "join", endings, reducer))

    def union(self, *others: "Dataset[U]") -> "Dataset[T | U]":
        """These records, and then the others'."""
        return Dataset(Union((self._vertex, *(other._vertex for other in others))))

    def repeat(
        self,
        function: "Callable[[Dataset[T]], Dataset[T]]",
        rounds: int | None = None,
        *,
        while_counted: str | None = None,
        max_rounds: int = 100,
    ) -> "Dataset[T]":
        """Applies the function to its own result: `rounds` times, or until nothing changes.

        The function is called once, now, to describe a round. Comparing two rounds takes a shuffle.
        To save it, call `task.count(NAME)` at each change, and give that name as `while_counted`.
        """
        if rounds is not None and while_counted:
            raise TypeError("repeat() takes rounds or while_counted, not both")
        before = RoundInput(())
        if not isinstance(made := function(Dataset(before)), Dataset):
            raise TypeError(f"repeat() needs its function to return a dataset, not {made!r}")
        after, repeat = made._vertex, {"max": max_rounds, "while": while_counted or CHANGED}
        if rounds is not None:
            repeat = {"max": rounds}
        elif not while_counted:
            keyed = written("key", None, "repeat()")
            endings = [[keyed, Operation("sided", side)] for side in (0, 1)]
            after = Shuffle(
                (before, after), "compare", endings, [replace(keyed, kind="count_changes")]
            )
        checked(Repeat, repeat)
        return self if rounds == 0 else Dataset(Loop((self._vertex, after), before, repeat))

    def connected_components(
        self, source: Key[T] = 0, target: Key[T] = 1
    ) -> "Dataset[tuple[Any, Any]]":
        """For each end of these edges, `(vertex, the smallest vertex that it is connected to)`."""
        return clustering.connected_components(self, function_of(source), function_of(target))

    def near_distinct(
        self,
        text: Key[T] = None,
        threshold: float = 0.8,
        *,
        ngram: int = 5,
        bands: int | None = None,
        tokenize: Callable[[str], Iterable[str]] | None = None,
    ) -> "Dataset[T]":
        """The first record of each cluster of equal or similar texts, by MinHash.

        `threshold` is the Jaccard similarity of two texts' phrases of `ngram` words.
        """
        # NumPy is slow to import.
        from mapreduce.pipeline.minhash import MinHash
        from mapreduce_operator.pipeline.near_copies import near_distinct

        return near_distinct(self, function_of(text), MinHash(threshold, ngram, bands, tokenize))

    def collect(self) -> list[T]:
        with running.results(self._vertex, PACK) as (_, records):
            return list(records)

    def take(self, count: int) -> list[T]:
        """The first records. With no shuffle before them, little more is read than they need."""
        return first_records(self._vertex, count)

    def count(self) -> int:
        with running.results(self._vertex, Operation("tally")) as (status, _):
            return status.counters.get(COUNTED, 0)

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`, with the columns that `write` would give."""
        import pyarrow as pa

        from mapreduce.pipeline.rows import as_batch

        return pa.Table.from_batches([as_batch(self.collect())])

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def write(self, path: AnyPath, **fields: Any) -> JobStatus:
        """`fields` are those of a manifest's output, such as `format` and `if_exists`."""
        return running.run_job(running.job_for(*self._writing(path, fields)))

    def manifest(self, path: AnyPath, **fields: Any) -> Json:
        """The MapReduceJob that `write` would run, or a List of its code's ConfigMap and the job.

        `fields` may also be `name`, `namespace`, and whatever `cluster` takes for the job's spec.
        """
        names = {"name", "namespace", "requirements", *JobSpec.model_fields}
        spec = {name: fields.pop(name) for name in names & fields.keys()}
        job = running.job_for(*self._writing(path, fields), to_keep=True, **spec)
        *others, resource = resources = render(job.manifest).resources
        return {"apiVersion": "v1", "kind": "List", "items": resources} if others else resource

    def explain(self) -> None:
        """Prints the steps of the job."""
        print(explanation(compile_steps(self._vertex, PACK)))

    def _writing(self, path: AnyPath, fields: Json) -> tuple[list[PipelineStep], Json]:
        path = os.fspath(path)
        suffix = PurePosixPath(compression_of(path.rstrip("/"))[1]).suffix[1:].lower()
        format = fields.get("format") or FORMAT_OF_EXTENSION.get(suffix, "text")
        ending = Operation("write", "writer" if fields.get("writer") else format)
        return compile_steps(self._vertex, ending), {"path": path, **fields}


class Groups(Generic[K, T]):
    """A dataset's records by their keys. Each aggregate gives `(key, result)`."""

    def __init__(self, vertex: Vertex, key: Operation) -> None:
        self._vertex, self._key = vertex, key

    def count(self) -> Dataset[tuple[K, int]]:
        return self._fold("count", "sum", written("one", None, "count()"))

    @overload
    def sum(self, value: Callable[[T], U]) -> Dataset[tuple[K, U]]: ...
    @overload
    def sum(self, value: Field | None = ...) -> Dataset[tuple[K, Any]]: ...
    def sum(self, value: Key[T] = None) -> Dataset[tuple[K, Any]]:
        return self._fold("sum", "sum", key_operation("addend", "sum", value))

    @overload
    def min(self, value: Callable[[T], U]) -> Dataset[tuple[K, U]]: ...
    @overload
    def min(self, value: Field | None = ...) -> Dataset[tuple[K, Any]]: ...
    def min(self, value: Key[T] = None) -> Dataset[tuple[K, Any]]:
        return self._fold("min", "min", key_operation("candidate", "min", value))

    @overload
    def max(self, value: Callable[[T], U]) -> Dataset[tuple[K, U]]: ...
    @overload
    def max(self, value: Field | None = ...) -> Dataset[tuple[K, Any]]: ...
    def max(self, value: Key[T] = None) -> Dataset[tuple[K, Any]]:
        return self._fold("max", "max", key_operation("candidate", "max", value))

    @overload
    def map_groups(
        self, function: Callable[[K, Iterator[T]], Several[U]], **options: Unpack[Options]
    ) -> Dataset[U]: ...
    @overload
    def map_groups(self, function: type[Any], **options: Unpack[Options]) -> Dataset[Any]: ...
    def map_groups(self, function: Any, **options: Unpack[Options]) -> Dataset[Any]:
        """All that `function(key, records)` yields. The records are a stream, in input order."""
        reducer = [Operation("group"), operation_of("map_groups", function, options)]
        endings = [[self._key, Operation("keyed")]]
        return Dataset(Shuffle((self._vertex,), "group", endings, reducer))

    def _fold(self, name: str, builtin: str, value: Operation) -> Dataset[Any]:
        reducer = [replace(value, kind="total" if name == "count" else "fold", argument=builtin)]
        fields = {"combiner": {"builtin": builtin}}
        return Dataset(Shuffle((self._vertex,), name, [[self._key, value]], reducer, fields))
