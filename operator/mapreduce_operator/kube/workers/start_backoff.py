"""Slows the making of pods while they keep dying as they start."""

from mapreduce_operator.master.platform_messages import Obstacle

STEADY_SECONDS = 10
"""A worker that has run this long has started."""
_LONGEST_PAUSE = 60


class StartBackoff:
    def __init__(self) -> None:
        self._failures = 0
        self._failed_at = float("-inf")
        self._cause = ""

    def failed_to_start(self, created: float, now: float, cause: str) -> None:
        # Pods that were made together and die together count once.
        if created > self._failed_at:
            self._failures += 1
            self._failed_at = now
            self._cause = cause

    def ran_steadily(self, created: float) -> None:
        if created > self._failed_at:
            self._failures = 0

    def allows(self, now: float) -> bool:
        """One death is replaced at once."""
        pause: int = min(2 ** (self._failures - 1), _LONGEST_PAUSE) if self._failures > 1 else 0
        return now >= self._failed_at + pause

    @property
    def pending(self) -> bool:
        return self._failures > 0

    @property
    def obstacle(self) -> Obstacle | None:
        if self._failures < 2:
            return None
        return Obstacle("WorkersDying", f"workers die as they start: {self._cause}")
