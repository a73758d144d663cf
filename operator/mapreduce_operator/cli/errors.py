"""What a command says when it cannot go on, and its exit codes."""

FAILED = 1
BAD_USAGE = 2
INTERRUPTED = 130


class CommandError(OSError):
    """Something outside the job is wrong, such as a cluster that is away or a name unknown."""


class NoSuchJobError(CommandError):
    pass
