"""The job's functions as one attempt calls them."""

import contextlib
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeAlias, cast

from mapreduce import counting, task
from mapreduce.errors import JobError
from mapreduce.protocol.plan import StagePlan
from mapreduce.protocol.work import AttemptId
from mapreduce.spec import Function, Input, Reducer, Step
from mapreduce.task_context import TaskContext
from mapreduce.usercode import stacks, unseen_reads
from mapreduce.usercode.event_loop import closer_of, is_async, make_instance
from mapreduce.usercode.exceptions import brief
from mapreduce.usercode.garbage_collection import paced_collector
from mapreduce.usercode.loading import LoadedCode, find, load
from mapreduce.usercode.planned_code import require_planned_code
from mapreduce.usercode.slot_instances import close_slot_instances, slot_instance
from mapreduce.usercode.stateless import folding_builtin, is_stateless
from mapreduce.values import iterate_result

UserFunction: TypeAlias = Callable[..., Any]

_NO_KEY = object()


class Functions:
    """Finds the functions by name, and makes and closes the instances of those that are classes.

    The loops that call mappers and reducers explain their failures. The other functions are called
    from deep in the engine, so they come wrapped, to explain their own.
    """

    def __init__(self, code: LoadedCode, step: Step, attempt: AttemptId) -> None:
        self.step = step
        self.attempt = attempt
        self.explainer = code.explainer
        self._module = code.module
        self._instances: dict[str, Any] = {}
        self._combining: Any = _NO_KEY

    def choose(self, role: str, chosen: Function | None) -> UserFunction | str:
        """What runs as a step's mapper, combiner or reducer: a callable, or a builtin's name."""
        if chosen is None:
            return "identity"
        assert chosen.command is None
        is_shared = isinstance(chosen, Reducer) and bool(chosen.stateless)
        return chosen.builtin or self.named(role, chosen.function or "", once_per_slot=is_shared)

    def is_stateless(self, chosen: Reducer | None) -> bool:
        """False for a builtin too, which is never costly."""
        return is_stateless(self._module, chosen)

    def is_stateful(self, chosen: Reducer | None) -> bool:
        return bool(chosen and not chosen.builtin and not self.is_stateless(chosen))

    def close_other_slot_instances(self, inputs: Iterable[Input]) -> None:
        """An earlier step's model must not hold memory that this one needs."""
        chosen = [self.step.mapper, self.step.reducer, *(source.mapper for source in inputs)]
        names = [each.function for each in chosen if each and each.function]
        with self.explaining(lambda: "in a stateless class's close()"):
            close_slot_instances(keep=[find(self._module, name) for name in names])

    def attribute(self, chosen: Function | None, name: str) -> Any:
        """Of the function itself, or None."""
        found = find(self._module, chosen.function) if chosen and chosen.function else None
        return vars(found).get(name) if inspect.isfunction(found) else None

    def is_async(self, chosen: Function | None) -> bool:
        return bool(chosen and chosen.function and is_async(find(self._module, chosen.function)))

    def named(self, role: str, name: str, *, once_per_slot: bool = False) -> UserFunction:
        found: UserFunction = find(self._module, name)
        is_class = inspect.isclass(found)
        if code := getattr(found.__call__ if is_class else found, "__code__", None):  # type: ignore[operator]
            self.explainer.add_file(code.co_filename)
        if not is_class:
            return found
        with self.explaining(lambda: f"while making the {role} {name}"):
            if once_per_slot:
                instance = slot_instance(cast(type, found))
            else:
                instance = self._instances[role] = make_instance(found)
        # A bound method is quicker to call than its instance.
        call: UserFunction = instance.__call__
        return call

    @contextlib.contextmanager
    def explaining(self, place: Callable[[], str] | None = None) -> Iterator[None]:
        """Explain a failure. With no `place`, explain it only if the combiner was running."""
        try:
            # Two frames up, past `contextlib`, is the `with` statement's.
            with stacks.naming(sys._getframe(2), place or str):
                yield
        except BaseException as error:
            if self._combining is not _NO_KEY:
                where = f"in the combiner, at key {brief(self._combining)}"
            elif place is not None:
                where = place()
            else:
                raise
            raise self.explainer.explain(error, where) from None

    def closer(self, role: str) -> Callable[[], Any] | None:
        """The `close` of the instance that plays `role`. The caller must then call it."""
        return closer_of(self._instances.pop(role, None))

    def close(self, role: str, take: Callable[[Iterable[Any]], object]) -> None:
        """If a class plays `role`, close its instance and give `take` what that yields."""
        if (close := self.closer(role)) is not None:
            with self.explaining(lambda: f"in the {role}'s close()"):
                if (last := close()) is not None:
                    take(last)

    def close_the_rest(self, *, apart_from: Collection[str] = ()) -> None:
        def refuse(pairs: Iterable[Any]) -> None:
            for _ in pairs:
                raise JobError("only the close() of a mapper, combiner or reducer may yield pairs")

        for role in [role for role in self._instances if role not in apart_from]:
            self.close(role, refuse)

    def combiner(self) -> UserFunction | str | None:
        step = self.step
        chosen = self.choose("combiner", step.combiner) if step.combiner else folding_builtin(step)
        if not callable(chosen):
            return None if chosen == "identity" else chosen

        def combine(key: Any, values: Iterable[Any]) -> Iterator[Any]:
            # Not a try block: the shuffle may refuse a pair while this generator is suspended.
            self._combining = key
            yield from iterate_result(chosen(key, values))
            self._combining = _NO_KEY

        return combine

    def partitioner(self) -> UserFunction | None:
        chosen = self.step.partitioner
        return self._of_key("partitioner", chosen.function if chosen else None)

    def folder(self, name: str | None) -> UserFunction | None:
        return self._of_key("folder function", name)

    def _of_key(self, role: str, name: str | None) -> UserFunction | None:
        if name is None:
            return None
        function = self.named(role, name)

        def call(key: Any, other: Any) -> Any:
            try:
                return function(key, other)
            except BaseException as error:
                raise self.explainer.explain(error, f"in the {role}, at key {brief(key)}") from None

        return call

    def reader(self, name: str | None) -> UserFunction | None:
        if name is None:
            return None
        function = self.named("reader", name)

        def read(file: Any) -> Iterator[Any]:
            with self.explaining(lambda: f"in the reader, on {task.input_path}"):
                if (records := function(file)) is not None:
                    yield from records

        return read

    def writer(self, name: str | None) -> UserFunction | None:
        if name is None:
            return None
        function = self.named("writer", name)

        def write(file: Any, pairs: Iterable[Any]) -> None:
            with self.explaining(lambda: "in the writer"):
                if inspect.isgenerator(function(file, pairs)):
                    raise JobError("a writer must write to its file, and not yield")

        return write


@contextlib.contextmanager
def user_code(context: TaskContext, plan: StagePlan, attempt: AttemptId) -> Iterator[Functions]:
    """Prepare one attempt: `task`, its counters and the working folder."""
    job = context.job_plan
    assert job is not None
    task.id, task.attempt, task.round = attempt.task_name, attempt.number, plan.round
    task.previous = Counter(plan.previous_counters)
    task.input_path = None
    code = load(context, job.code, job.files)
    require_planned_code(job)
    step, sources = Step.model_validate(job.steps[plan.step]), context.spec.step_inputs(plan.step)
    functions = Functions(code, step, attempt)
    functions.close_other_slot_instances(sources)
    # After the import, whose counts would depend on the number of slots.
    counting.restore({})
    with (
        contextlib.chdir(code.working_folder),
        paced_collector(),
        unseen_reads.watching(context, plan, attempt),
        functions.explaining(),
    ):
        yield functions
    # A function may import a module only when it is called.
    require_planned_code(job)
