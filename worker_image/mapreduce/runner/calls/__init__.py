"""Calls that may wait, overlap, fail or be skipped. A plain function needs them only if costly.

A `Call` goes to `OwnCalls`, which gives back its `Outcome`. `Replay` takes outcomes, in input
order, to the task's sink, counters and list of skipped records.
"""
