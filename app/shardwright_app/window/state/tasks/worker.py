"""A thread on which the engine runs. Only the latest task matters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from threading import Condition, Event, Thread
from time import monotonic
from typing import TypeAlias

from shardwright.core.progress import PAUSE, CancelledError, Progress

# Runs a function on the window's thread; called from the worker's.
Post: TypeAlias = Callable[[Callable[[], None]], None]
Work: TypeAlias = Callable[[Progress], Iterator[object]]

THREAD_NAME = "shardwright-engine"
_REPORT_EVERY_S = 0.05
# Of the event loop: one to take a result, one to draw its figure, one to paint.
_TURNS_TO_SHOW = 3
_LONGEST_TURN_S = 0.2
# The window is busy if it takes longer than this to answer.
_ANSWER_S = 0.004


@dataclass(frozen=True)
class Activity:
    label: str
    done: int = 0
    # 0 means unknown.
    total: int = 0


@dataclass(frozen=True)
class Ended:
    error: Exception | None = None


class Worker:
    """Hands `receive` what a task yields, its Activity, and last of all Ended."""

    def __init__(self, post: Post, receive: Callable[[object], None]) -> None:
        self._post, self._receive = post, receive
        self._wake = Condition()
        self._waiting: tuple[Work, Progress, float] | None = None
        self._latest = Progress()
        self._closed = False
        self._answered, self._asked_s = Event(), 0.0
        self._answered.set()
        self._thread = Thread(target=self._serve, name=THREAD_NAME, daemon=True)

    def submit(self, work: Work, pause_s: float = 0.0) -> None:
        self.cancel()
        if self._thread.ident is None and not self._closed:
            self._thread.start()
        last_label, last_s = "", 0.0

        def report(name: str, done: int, total: int) -> None:
            nonlocal last_label, last_s
            if name != last_label or monotonic() - last_s > _REPORT_EVERY_S:
                last_label, last_s = name, monotonic()
                self._send(progress, Activity(name, done, total))

        self._latest = progress = Progress(report)
        with self._wake:
            self._waiting = (work, progress, monotonic() + pause_s)
            self._wake.notify()

    def cancel(self) -> None:
        self._latest.cancel()

    def close(self) -> None:
        self.cancel()
        with self._wake:
            self._closed = True
            self._wake.notify()
        if self._thread.is_alive():
            self._thread.join()

    def _send(self, progress: Progress, message: object) -> None:
        self._post(partial(self._deliver, progress, message))

    def _deliver(self, progress: Progress, message: object) -> None:
        # Asked here, on the window's thread, so that no edit can come between this and its use.
        if not progress.cancelled:
            self._receive(message)

    def _give_way(self, progress: Progress) -> None:
        """A busy window is several times quicker with the interpreter to itself."""
        if monotonic() > self._asked_s + _ANSWER_S and self._await_window(progress):
            self._ask_window()

    def _let_window_show(self, progress: Progress) -> None:
        for _ in range(_TURNS_TO_SHOW):
            self._ask_window()
            if not self._await_window(progress):
                return

    def _ask_window(self) -> None:
        self._answered, self._asked_s = Event(), monotonic()
        self._post(self._answered.set)

    def _await_window(self, progress: Progress) -> bool:
        """Whether it has answered. Never for long, since it may be waiting for this thread."""
        while not self._answered.is_set():
            if progress.cancelled or monotonic() > self._asked_s + _LONGEST_TURN_S:
                return False
            self._answered.wait(0.01)
        return True

    def _next(self) -> tuple[Work, Progress] | None:
        with self._wake:
            while not self._closed:
                if self._waiting is None:
                    self._wake.wait()
                    continue
                work, progress, start_s = self._waiting
                if (left_s := start_s - monotonic()) <= 0:
                    self._waiting = None
                    return work, progress
                self._wake.wait(left_s)
        return None

    def _serve(self) -> None:
        while due := self._next():
            work, progress = due
            PAUSE.set(partial(self._give_way, progress))
            try:
                progress.check()
                for message in work(progress):
                    self._send(progress, message)
                    self._let_window_show(progress)
                    progress.check()
            except CancelledError:
                continue
            except Exception as error:
                self._send(progress, Ended(error))
            else:
                self._send(progress, Ended())
