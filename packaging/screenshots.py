"""Make docs/images/window.png from the real window: `python packaging/screenshots.py`."""

import os
import tempfile
from pathlib import Path

from PIL import Image
from PySide6.QtCore import QSettings

from shardwright_app.window.frame import Frame, application
from shardwright_app.window.snapshot import save_first_result
from shardwright_app.window.state.opening import first_document
from shardwright_app.window.workbench import Workbench

TARGET = Path(__file__).resolve().parents[1] / "docs" / "images" / "window.png"
SIZE = (1440, 860)


def main() -> int:
    # Without a desktop, and without the user's saved layout, every machine gives the same window.
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    with tempfile.TemporaryDirectory() as folder:
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
        app, frame = application(), Frame()
        frame.resize(*SIZE)
        frame.paint_now()
        workbench = Workbench(frame, first_document(None, {}))
        save_first_result(workbench, TARGET)
        status = app.exec()
        workbench.session.close()
    with Image.open(TARGET) as picture:
        picture.convert("RGB").quantize(256, kmeans=1).save(TARGET, optimize=True)
    return status


if __name__ == "__main__":
    raise SystemExit(main())
