"""Settings of the interpreter that keep the event loop turning while the engine works."""

import gc
import sys
from itertools import count

from PySide6.QtCore import QObject, QTimer

_COLLECT_EVERY_MS = 200
_YOUNG_PER_FULL = 150


def keep_responsive(owner: QObject) -> None:
    # Each call into Qt gives up the interpreter, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0002)
    # Left to itself, the collector would stop every thread to walk all that was ever imported,
    # and could destroy a widget on the engine's thread.
    gc.freeze()
    gc.disable()
    turns = count(1)

    def collect() -> None:
        if gc.get_count()[0] > gc.get_threshold()[0]:
            gc.collect(0 if next(turns) % _YOUNG_PER_FULL else 2)

    timer = QTimer(owner)
    timer.timeout.connect(collect)
    timer.start(_COLLECT_EVERY_MS)
