"""The current step's item in `status.steps`."""

from msgspec.structs import asdict

from mapreduce.protocol.work import Counts
from mapreduce.spec import JobSpec
from mapreduce.spec.steps import round_steps
from mapreduce_operator.api.status import (
    CacheUse,
    HeavyKey,
    HotLine,
    OperationStatus,
    RoundStatus,
    SkippedRecord,
    Statistics,
    StepStatus,
    TaskTally,
)
from mapreduce_operator.master.counters import Totals, total_of
from mapreduce_operator.master.history_recorder import shorten
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.round_totals import (
    COUNTERS_BYTES,
    ROUNDS_BYTES,
    added_up,
    counters_with_room,
    within,
)
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.stage_measures import MAX_SKIPPED_SHOWN
from mapreduce_operator.master.task_tally import tally_of

HOT_LINES_SHOWN = 10
OPERATIONS_SHOWN = 256
"""Shared by all of a job's steps."""
_TEXT_BYTES = 210
# A key is worth a warning from this share of a stage, unless the stage is tiny.
_HEAVY_SHARE, _FEWEST_RECORDS, _FEWEST_BYTES = 0.5, 100, 1 << 20


def step_status(
    stored: StepStatus, spec: JobSpec, progress: JobProgress, stage: Stage, clock: float
) -> StepStatus:
    """`stored` may already tell of this stage, as an earlier master left it."""
    finished = progress.state in (JobState.SEALING, JobState.SUCCEEDED)
    steps = len(spec.steps) if spec.steps else 1
    earlier = [each for each in stored.rounds if each.round < progress.round]
    totals = stage.totals
    counters = counters_with_room(totals.counters, earlier, COUNTERS_BYTES // steps)
    current = RoundStatus(
        round=progress.round,
        seconds=round(progress.measures.seconds, 3),
        time=progress.measures.time_spent(is_finished=finished),
        statistics=Statistics(**asdict(totals.counts)),
        counters=counters,
        counters_omitted=len(totals.counters) - len(counters),
        failed_attempts=stage.maps.failed + stage.reduces.failed,
        cache=_cache_use(totals.counts, "", stage, finished),
        peak_memory_bytes=progress.measures.peak_memory or None,
    )
    rounds = [*earlier, current]
    # The checkpoint's counts, since the first release stored no rounds.
    counts = total_of(Totals(counts=progress.earlier_rounds), totals).counts
    figures = vars(added_up(rounds)) | {
        "statistics": Statistics(**asdict(counts)),
        "cache": _cache_use(counts, shorten(stage.not_reused, 500), stage, finished),
        "round": progress.round,
        "rounds": rounds if _repeats(spec, progress.step) else [],
    }
    # A stage with no tasks came whole from the cache.
    whole = Counts() if stage.maps.total else totals.counts
    maps = tally_of(stage.maps, clock, is_finished=finished, reused=whole.maps_reused)
    if stage.map_pass == 2:  # Every record has been mapped.
        done = maps.total
        maps = TaskTally(total=done, completed=done, failed=maps.failed, backups=maps.backups)
    return StepStatus(
        **figures,
        name=stored.name,
        map=maps,
        reduce=tally_of(stage.reduces, clock, is_finished=finished, reused=whole.reduces_reused),
        planned_bytes=stage.planned_bytes or whole.input_bytes,
        requested_memory_bytes=progress.measures.requested_memory or None,
        operations=_operations(counts)[: OPERATIONS_SHOWN // steps],
        heavy_keys=_heavy_keys(progress, totals.counts) or stored.heavy_keys,
        hot_lines=[
            HotLine(**asdict(line) | {"seconds": round(line.seconds, 3)})
            for line in progress.hot_lines.get(progress.step, [])[:HOT_LINES_SHOWN]
        ],
        skipped=_skipped(stored.skipped, progress),
    )


def thin_rounds(step: StepStatus, spec: JobSpec) -> None:
    repeating = sum(_repeats(spec, index) for index in range(len(spec.steps or ())))
    step.rounds = within(step.rounds, ROUNDS_BYTES // max(1, repeating))


def heavy_key_start(name: str) -> str:
    """The first words of a step's warning."""
    return f"in {name}, the key "


def heavy_key_warning(name: str, progress: JobProgress, stage: Stage) -> str | None:
    """A key that a combiner has shrunk slows nothing, so only what reducers read is counted."""
    maps, start = stage.maps.totals.counts, heavy_key_start(name)
    if any(message.startswith(start) for message in progress.warnings):
        return None  # An earlier round has said so.
    # Even combined, a key has a value from every map task.
    fewest = max(_FEWEST_RECORDS, 2 * stage.maps.total)
    for key in progress.measures.heavy_keys:
        if key.records >= max(fewest, _HEAVY_SHARE * maps.map_output_records):
            share = f"{key.records / max(key.records, maps.map_output_records):.0%} of the records"
        elif key.bytes >= max(_FEWEST_BYTES, _HEAVY_SHARE * maps.intermediate_bytes):
            share = f"{key.bytes / max(key.bytes, maps.intermediate_bytes):.0%} of the bytes"
        else:
            continue
        return (
            f"{start}{shorten(key.key, _TEXT_BYTES)} has {share}, and one task must "
            "reduce them all: shrink them with a combiner, or spread them over several keys"
        )
    return None


def _repeats(spec: JobSpec, step: int) -> bool:
    return bool(spec.steps and spec.steps[round_steps(spec.steps, step)[-1]].repeat)


def _cache_use(counts: Counts, reason: str, stage: Stage, finished: bool) -> CacheUse | None:
    if not (stage.not_reused or counts.maps_reused):
        return None
    all_reused = finished and not (counts.maps_run or counts.reduces_run)
    return CacheUse(
        **asdict(counts),
        saved_seconds=counts.saved_milliseconds / 1000,
        reason="" if all_reused else reason,
    )


def _operations(counts: Counts) -> list[OperationStatus]:
    # The code may have moved to other lines since the cache kept its counts.
    is_fresh = not (counts.maps_reused or counts.reduces_reused)
    return [
        OperationStatus(
            name=shorten(each.name, _TEXT_BYTES),
            place=shorten(each.place, _TEXT_BYTES) if is_fresh else "",
            records_in=counts.map_output_records if each.records_in is None else each.records_in,
            records_out=each.records_out,
        )
        for _, each in sorted(counts.operations.items())
    ]


def _heavy_keys(progress: JobProgress, counts: Counts) -> list[HeavyKey]:
    return [
        HeavyKey(
            key=shorten(each.key, _TEXT_BYTES),
            records=each.records,
            bytes=each.bytes,
            percent=round(100 * each.bytes / max(1, each.bytes, counts.intermediate_bytes), 1),
        )
        for each in progress.measures.heavy_keys
    ]


def _skipped(stored: list[SkippedRecord], progress: JobProgress) -> list[SkippedRecord]:
    found = [
        SkippedRecord(task=task, place=shorten(place, _TEXT_BYTES), error=shorten(error, 400))
        for task, place, error in progress.measures.skipped
    ]
    return [*stored, *(each for each in found if each not in stored)][:MAX_SKIPPED_SHOWN]
