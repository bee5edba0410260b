"""The reasons to stop early: the caller cancels, or the time or the work runs out."""

import math
import time

from shardwright.core.progress import Progress


class OutOfTimeError(Exception):
    """Unwinds the search, which then answers with the best that it has."""


class Clock:
    def __init__(self, limit_s: float, progress: Progress, rounds: float = math.inf) -> None:
        self.progress = progress
        self.rounds_left = rounds
        self.reserve_s = 0.0  # kept back for what follows the search
        self._deadline_s = time.monotonic() + limit_s

    @property
    def remaining_s(self) -> float:
        return max(0.0, self._deadline_s - self.reserve_s - time.monotonic())

    def check(self) -> None:
        self.progress.check()
        if self.remaining_s == 0:
            raise OutOfTimeError

    def begin_round(self) -> None:
        self.progress.report("Choosing strategies")
        if self.rounds_left < 1:
            raise OutOfTimeError
        self.rounds_left -= 1
