"""How long work reports its progress and learns that it is no longer wanted."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")

# The name of a thread that cannot be stopped, and which a program that ends must not wait for.
ABANDONED_THREAD = "abandoned"


# Set by a thread that shares the interpreter with something more urgent, and waits for that.
PAUSE: ContextVar[Callable[[], None] | None] = ContextVar("pause", default=None)


def give_way() -> None:
    """Every check does. A long loop without a `Progress` calls it directly."""
    if pause := PAUSE.get():
        pause()


class CancelledError(Exception):
    """The work was stopped on request."""


class Progress:
    """The listener and the cancel flag of long work. `cancel` may be called from any thread."""

    def __init__(self, listener: Callable[[str, int, int], None] | None = None) -> None:
        self._listener = listener
        self._cancelled = Event()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        self._cancelled.set()

    def quiet(self) -> "Progress":
        """A Progress for a subtask: it is cancelled with this one, and reports nothing."""
        part = Progress()
        part._cancelled = self._cancelled
        return part

    def check(self) -> None:
        give_way()
        if self.cancelled:
            raise CancelledError

    def checked(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, with a check before each."""
        for item in items:
            self.check()
            yield item

    def report(self, task: str, done: int = 0, total: int = 0) -> None:
        """Tell the listener, or stop the work. A `total` of 0 means unknown."""
        self.check()
        if self._listener:
            self._listener(task, done, total)
