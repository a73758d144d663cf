"""Libraries that the engine imports late, and that the job's code may import on another thread.

Two threads that first import different modules of one can break it for the rest of the process.
"""

from importlib import import_module

from mapreduce.task_context import TaskContext

_SHARED = ("numpy", "pyarrow")


def import_before_calls_overlap(context: TaskContext) -> None:
    """Code that cannot reach them need not wait for them."""
    known = context.job_plan.fingerprints if context.job_plan else []
    step = known[context.plan.step] if known else None
    for name in _SHARED:
        if step is None or f"the library {name}" in step.map | step.reduce:
            import_module(name)
