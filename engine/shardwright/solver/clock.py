"""The two reasons to stop early: the caller cancels, or the time runs out."""

import time

from shardwright.core.progress import Progress


class OutOfTimeError(Exception):
    """Unwinds the search, which then answers with the best that it has."""


class Clock:
    def __init__(self, limit_s: float, progress: Progress) -> None:
        self.progress = progress
        self._deadline_s = time.monotonic() + limit_s

    @property
    def remaining_s(self) -> float:
        return max(0.0, self._deadline_s - time.monotonic())

    def check(self) -> None:
        self.progress.check()
        if self.remaining_s == 0:
            raise OutOfTimeError
