"""The master: a state machine with no I/O and no clock. `master.py` says how it works."""
