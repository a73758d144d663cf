"""Numbers as people read them."""

from mapreduce_operator.api.status import CacheUse, TaskTally

SLOW_TASK = "One task is far slower than the rest"


def size(count: float) -> str:
    from humanize import naturalsize

    return naturalsize(count).replace("Bytes", "B").replace("Byte", "B")


def duration(seconds: float) -> str:
    """In kubectl's manner: the two largest units."""
    if seconds < 10:
        return f"{max(seconds, 0):.1f}".removesuffix(".0") + "s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours}h"
    if hours:
        return f"{hours}h{minutes}m"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def time_left(tally: TaskTally) -> str:
    if tally.slow_task:
        return f"{SLOW_TASK}: {tally.slow_task}"
    return f"about {duration(tally.seconds_left)} left" if tally.seconds_left else ""


def cache_use(use: CacheUse) -> str:
    """Such as "reused 30 of 31 map tasks, saving 2m; not the rest, because …"."""
    phases = (
        ("map", use.maps_reused, use.maps_run),
        ("reduce", use.reduces_reused, use.reduces_run),
    )
    reused = [
        f"{kept:,} of {counted(kept + run, f'{kind} task')}" for kind, kept, run in phases if kept
    ]
    if not reused:
        return f"nothing reused, because {use.reason}"
    rest = f"; not the rest, because {use.reason}" if use.reason else ""
    return f"reused {' and '.join(reused)}, saving {duration(use.saved_seconds)}{rest}"


def tally_remarks(tally: TaskTally) -> str:
    remarks = [
        tally.percent and f"{int(tally.percent)}%",
        tally.running and f"{tally.running:,} running",
        tally.failed and f"{tally.failed:,} failed",
        tally.backups and counted(tally.backups, "backup"),
    ]
    return ", ".join(remark for remark in remarks if remark)
