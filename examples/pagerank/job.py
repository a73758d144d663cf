"""PageRank, scaled so that the ranks average 1. Between steps, a page is (name, (rank, links))."""

from mapreduce import task

DAMPING = float(task.params["damping"])
TOLERANCE = float(task.params["tolerance"])
BILLION = 10**9


def read_link(_, link):
    yield link["source"], link["target"]
    yield link["target"], None


def start_page(page, targets):
    yield from keep(page, 1.0, sorted(set(targets) - {None}))


def keep(page, rank, links):
    """Pass a page on, and count what the next round must know of the whole graph."""
    task.count("pages")
    if not links:
        # A page without links shares its rank with every page. Counters hold only ints.
        task.count("unlinked billionths", round(rank * BILLION))
    yield page, (rank, links)


def share_rank(page, state):
    rank, links = state
    yield page, state
    for target in links:
        yield target, rank / len(links)


def update_rank(page, values):
    received = task.previous["unlinked billionths"] / BILLION / task.previous["pages"]
    for value in values:
        if isinstance(value, tuple):
            old_rank, links = value
        else:
            received += value
    rank = 1 - DAMPING + DAMPING * received
    if abs(rank - old_rank) > TOLERANCE:
        task.count("moved")
    yield from keep(page, rank, links)


def report(page, state):
    yield None, {"page": page, "rank": round(state[0], 4)}
