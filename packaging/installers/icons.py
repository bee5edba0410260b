"""The application's icon in each system's format."""

from importlib.resources import files

from PIL import Image
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from installers.project import ICON

_LARGEST_PX, _LINUX_PX = 1024, 256


def draw_icons() -> None:
    ICON.write_bytes((files("shardwright_resources") / "icons" / ICON.name).read_bytes())
    reader = QImageReader(str(ICON))
    reader.setScaledSize(QSize(_LARGEST_PX, _LARGEST_PX))
    picture = Image.fromqimage(reader.read())
    picture.save(ICON.with_suffix(".ico"))
    picture.save(ICON.with_suffix(".icns"))
    picture.resize((_LINUX_PX, _LINUX_PX)).save(ICON.with_suffix(".png"))
