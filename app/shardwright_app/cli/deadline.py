"""Runs work beside the main thread, so that a time limit and Ctrl-C hold even in native code."""

import time
from collections.abc import Callable
from threading import Event, Thread
from typing import TypeVar

from shardwright.core.progress import ABANDONED_THREAD, CancelledError, Progress

Result = TypeVar("Result")

# How long work that has been told to stop is waited for.
_PATIENCE_S = 0.05
# Windows delivers Ctrl-C only between waits.
_POLL_S = 0.1


def until(deadline_s: float, progress: Progress, work: Callable[[], Result]) -> Result | None:
    """None, with `progress` cancelled, if the monotonic clock or Ctrl-C stopped the work."""
    results: list[Result] = []
    errors: list[BaseException] = []
    done = Event()

    def attempt() -> None:
        try:
            results.append(work())
        except CancelledError:
            pass
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    thread = Thread(target=attempt, daemon=True)
    try:
        thread.start()
        while (left_s := deadline_s - time.monotonic()) > 0 and not done.wait(min(left_s, _POLL_S)):
            pass
    except KeyboardInterrupt:
        progress.cancel()
    if not done.is_set():
        progress.cancel()
        thread.name = ABANDONED_THREAD
    thread.join(_PATIENCE_S)
    if errors:
        raise errors[0]
    return results[0] if results else None
