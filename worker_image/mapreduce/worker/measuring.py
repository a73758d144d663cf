"""Times a map or reduce task."""

from collections.abc import Callable

from msgspec.structs import replace

from mapreduce import stopwatch
from mapreduce.protocol.intermediates import TaskOutput
from mapreduce.protocol.measures import Measures
from mapreduce.protocol.work import AttemptId
from mapreduce.shuffle import loops


def measured(run: Callable[[], TaskOutput], attempt: AttemptId) -> TaskOutput:
    loops.set_sampling(True)
    try:
        with stopwatch.running(watch := stopwatch.Stopwatch(loops.take_sampled)):
            success, output = run()
    finally:
        loops.set_sampling(False)
    measures = replace(success.measures or Measures(), task=attempt.task_name, seconds=watch.read())
    if success.counts and (success.counts.maps_reused or success.counts.reduces_reused):
        measures = replace(measures, hot_lines=[])
    return replace(success, measures=measures), output
