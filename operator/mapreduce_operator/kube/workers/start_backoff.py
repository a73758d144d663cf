"""Slows the making of pods while they keep dying as they start."""

from mapreduce_operator.master.platform_messages import Obstacle

STEADY_SECONDS = 10
"""A worker that has run this long has started."""
_LONGEST_PAUSE = 60


class StartBackoff:
    def __init__(self) -> None:
        self._strikes = 0
        self._struck_at = float("-inf")
        self._cause = ""

    def died_young(self, created: float, now: float, cause: str) -> None:
        # Pods that were made together and die together are one strike.
        if created > self._struck_at:
            self._strikes += 1
            self._struck_at = now
            self._cause = cause

    def ran_steadily(self, created: float) -> None:
        if created > self._struck_at:
            self._strikes = 0

    def allows(self, now: float) -> bool:
        """One death is replaced at once."""
        pause: int = min(2 ** (self._strikes - 1), _LONGEST_PAUSE) if self._strikes > 1 else 0
        return now >= self._struck_at + pause

    @property
    def pending(self) -> bool:
        return self._strikes > 0

    @property
    def obstacle(self) -> Obstacle | None:
        if self._strikes < 2:
            return None
        return Obstacle("WorkersDying", f"workers die as they start: {self._cause}")
