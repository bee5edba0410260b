"""Garbage is collected on the window's thread, a little at a time.

Left to itself, Python would stop every thread to walk all that was ever imported, and could
destroy a widget on the engine's thread.
"""

import gc

from PySide6.QtCore import QObject, QTimer

_EVERY_MS = 250
_YOUNG_PER_FULL = 120


class Collector(QTimer):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ticks = 0
        gc.freeze()
        gc.disable()
        self.timeout.connect(self._collect)
        self.start(_EVERY_MS)

    def _collect(self) -> None:
        if gc.get_count()[0] > gc.get_threshold()[0]:
            self._ticks += 1
            gc.collect(0 if self._ticks % _YOUNG_PER_FULL else 2)
