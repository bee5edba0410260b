"""A disk image from which the application is dragged to Applications."""

import platform
import shutil
from pathlib import Path

from installers.project import DIST, LICENCES, VERSION, WORK, run

TOOLS = ("codesign", "hdiutil")


def pack() -> list[Path]:
    folder = WORK / "image"
    folder.mkdir()
    application = (WORK / "Shardwright.app").rename(folder / "Shardwright.app")
    run("codesign", "--verify", "--deep", application)  # PyInstaller signs it, with no identity.
    (folder / "Applications").symlink_to("/Applications")
    shutil.copy(LICENCES, folder)
    image = DIST / f"shardwright-{VERSION}-macos-{platform.machine()}.dmg"
    options = ("-volname", "Shardwright", "-format", "ULMO", "-ov")
    run("hdiutil", "create", *options, "-srcfolder", folder, image)
    return [image]
