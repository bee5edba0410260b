"""The check that the window opens, searches and draws. Without a display it does so offscreen."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from shardwright.core.errors import InputError
from shardwright_app.selftest.expect import WrongAnswerError, expect
from shardwright_app.selftest.planning import FITTING_TP, JOB
from shardwright_app.window.state.document import JobDocument, Revision
from shardwright_app.window.system import missing_requirements

_LIMIT_MS = 120_000


def check_window() -> str:
    named = any(map(os.environ.get, ("QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY")))
    headless = sys.platform.startswith("linux") and not named
    if headless:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    if problem := missing_requirements():
        raise InputError(problem)
    with TemporaryDirectory() as folder:
        platform = _open(Path(folder))
    return f"every view drawn on {platform}" + ("; there is no display to try" if headless else "")


def _open(folder: Path) -> str:
    """Returns the name of Qt's platform."""
    from PySide6.QtCore import QSettings, QTimer

    from shardwright_app.window.frame import Frame, application
    from shardwright_app.window.responsiveness import import_plainly, keep_responsive
    from shardwright_app.window.snapshot import once_at_rest, save_picture
    from shardwright_app.window.tools.manual import manual_folder
    from shardwright_app.window.workbench import Workbench

    # The user's layout and unsaved drafts stay as they are.
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(folder))
    app, frame = application(), Frame()
    frame.paint_now()
    import_plainly()
    keep_responsive(frame)
    bench = Workbench(frame, JobDocument(Revision(JOB, folder / "job.json"), "Self-test"))
    hook, sys.excepthook = sys.excepthook, lambda kind, error, trace: bench.session.report(error)
    try:
        once_at_rest(bench, app.exit)
        QTimer.singleShot(_LIMIT_MS, frame, app.exit)
        app.exec()
        if bench.session.any_activity:
            raise WrongAnswerError("the window had not finished when it closed")
        if problem := save_picture(bench, folder / "window.png"):
            raise WrongAnswerError(problem)
        subject = bench.session.subject
        tp = subject and subject.plan.tp
        expect(f"whether the plan shown, with tp {tp}, fits", tp in FITTING_TP, True)
        expect("whether the manual is there", (manual_folder() / "window.md").is_file(), True)
        expect("whether the icon loads", not app.windowIcon().pixmap(32).isNull(), True)
    finally:
        sys.excepthook = hook
        bench.session.close()
        bench.recovery.close()
        frame.hide()
    return app.platformName()
