"""A picture of the window's first result, which shows that an installation is whole."""

import sys
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from shardwright_app.window.workbench import Workbench

_POLL_MS = 100


def save_first_result(workbench: Workbench, path: Path) -> None:
    """Once the engine rests, save the picture and leave: with 0, or with 1 after any error."""
    timer = QTimer(workbench.frame)

    def finish_if_ready() -> None:
        if workbench.session.any_activity:
            return
        timer.stop()
        problem = _save(workbench, path)
        if problem:
            print(f"error: {problem}", file=sys.stderr)
        workbench.recovery.close()  # Overrides are no edits to offer at the next start.
        QApplication.exit(1 if problem else 0)

    timer.timeout.connect(finish_if_ready)
    timer.start(_POLL_MS)


def _save(workbench: Workbench, path: Path) -> str:
    session, tabs = workbench.session, workbench.views.tabs
    for index in reversed(range(tabs.count())):  # Every view must draw; the first is kept.
        tabs.setCurrentIndex(index)
        QApplication.processEvents()
        picture = workbench.frame.grab()
    saved = picture.save(str(path), None if path.suffix else "PNG")
    if (notice := workbench.notices.notice) and notice.severity == "error":
        return notice.details or notice.text
    if session.error or session.subject_stale:
        return str(session.error or "there is no valid plan to draw")
    return "" if saved else f"{path}: cannot be written; choose another place"
