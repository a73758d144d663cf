"""The master: a state machine with no I/O and no clock. `machine.py` says how it works."""
