"""Check the Linux build as a user would meet it: sudo python packaging/check.py

It makes a bare Debian root with no Python, installs dist/'s .deb there, runs it, removes it, and
then runs the archive. It stops at the first failure. See docs/install.md for what it needs.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from checks import trials
from checks.bare_root import BareRoot
from checks.x_server import x_server
from installers import linux
from installers.project import PYTHON, step

_TOOLS = ("chroot", "makensis", "mmdebstrap", "unshare", "Xvfb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="bookworm", help="Debian's release (bookworm)")
    suite = parser.parse_args().suite
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        sys.exit(f"error: the check needs {', '.join(missing)}; see docs/install.md")
    if os.geteuid():
        sys.exit("error: the check needs root, for chroot; run it with sudo")
    if not all(path.exists() for path in (linux.deb_path(), linux.ARCHIVE, PYTHON)):
        sys.exit("error: there is no build to check; run packaging/build.py")

    with tempfile.TemporaryDirectory() as folder, x_server() as screen:
        with step("The size, and the Windows installer's script"):
            trials.size()
            trials.windows_script(Path(folder))
        with step(f"A bare {suite}, with what the .deb depends on"):
            root = BareRoot.make(Path(folder) / "root", suite)
            trials.dependencies(root)
        before = root.files()
        with step("The .deb"):
            trials.deb(root, screen)
        with step("Its first paint"):
            trials.first_paint(root, screen)
        with step("Removing it"):
            trials.removal(root, before)
        with step("The archive"):
            trials.archive(root, screen)
    print("All checks passed.")


if __name__ == "__main__":
    main()
