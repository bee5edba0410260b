"""Opens the window. Qt is imported only once the system is known to have what it needs."""

import gc
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from shardwright.core.errors import InputError
from shardwright.formats.problems.source import is_problem_file
from shardwright.spec.paths import is_compiled
from shardwright_app.window.system import missing_requirements

SCREENSHOT_VARIABLE = "SHARDWRIGHT_SCREENSHOT"


def open_window(source: str | None, overrides: Mapping[str, Any]) -> int:
    """Show a job, or the built-in example, until the window closes. Returns the exit status."""
    if problem := missing_requirements():
        raise InputError(problem)
    keep_font_cache()
    document = beside = None
    if source is not None and (is_compiled(source) or is_problem_file(source)):
        source, beside = None, source
    if source is not None or overrides:  # A mistyped name is answered where it was typed.
        from shardwright_app.window.state.opening import first_document

        document = first_document(source, overrides)

    from shardwright_app.window.frame import Frame, application
    from shardwright_app.window.responsiveness import import_plainly, keep_responsive

    app, frame = application(), Frame()
    frame.paint_now()
    gc.disable()  # Imports make no garbage to speak of; `keep_responsive` takes over after them.
    import_plainly()

    from shardwright_app.window.snapshot import save_first_result
    from shardwright_app.window.state.opening import first_document
    from shardwright_app.window.workbench import Workbench

    # Qt's loop would keep Ctrl-C from Python until the next event.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    keep_responsive(frame)
    workbench = Workbench(frame, document or first_document(None, {}))
    sys.excepthook = lambda kind, error, trace: workbench.session.report(error)
    if beside:
        workbench.files.open(beside)
    if picture := os.environ.get(SCREENSHOT_VARIABLE):
        save_first_result(workbench, Path(picture))
    try:
        return app.exec() if frame.isVisible() else 0
    finally:
        sys.excepthook = sys.__excepthook__
        workbench.session.close()


def keep_font_cache() -> None:
    """A bundle gives Matplotlib a fresh folder, where it would list the fonts at every start."""
    if "MPLCONFIGDIR" in os.environ and not getattr(sys, "frozen", False):
        return
    with suppress(OSError):
        folder = user_cache_path("shardwright", ensure_exists=True) / "matplotlib"
        os.environ["MPLCONFIGDIR"] = str(folder)
