"""Costly calls, which idle slots share and no failure makes anyone pay for twice.

A task makes its first calls through `OrderedCalls`, and leaves it for the shuffle's own loops as
soon as `Pace` finds them cheap. `SlowdownCheck` brings it back if they slow down. While calls are
costly, `Lender` sends slices of them to helpers, and `SliceKeeper` writes their outcomes to the
output's store. Whoever made them, outcomes reach the task's sink in input order. A stateful
function goes the same way, but always counts as cheap, and has no `Lender` or `SliceKeeper`.
"""
