"""Settings of the interpreter that keep the event loop turning while the engine works."""

import builtins
import gc
import sys

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtGui import QGuiApplication

# Often, so that each collection is short even while the engine builds a large graph.
_COLLECT_EVERY_MS = 40
_YOUNG_PER_MIDDLE = 2
_MIDDLE_PER_FULL = 300
# A full collection takes 0.2 s beside a large program, so it waits for the user to look away.
_MIDDLE_AT_MOST = 6000


def import_plainly() -> None:
    """PySide reads each imported module's source, for a feature that is not used here."""
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)


def keep_responsive(owner: QObject) -> None:
    # Each call into Qt gives up the interpreter, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0002)
    # Left to itself, the collector would stop every thread to walk all that was ever imported,
    # and could destroy a widget on the engine's thread.
    gc.freeze()
    gc.disable()

    def collect() -> None:
        new, young, middle = gc.get_count()
        away = QGuiApplication.applicationState() != Qt.ApplicationState.ApplicationActive
        if middle >= (_MIDDLE_PER_FULL if away else _MIDDLE_AT_MOST):
            gc.collect()
        elif new > gc.get_threshold()[0]:
            gc.collect(int(young >= _YOUNG_PER_MIDDLE))

    timer = QTimer(owner)
    timer.timeout.connect(collect)
    timer.start(_COLLECT_EVERY_MS)
