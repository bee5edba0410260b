"""The build, once it is inside the clean environment."""

import shutil
import sys

from installers import linux, macos, windows
from installers.icons import draw_icons
from installers.kernels import compile_kernels
from installers.project import DIST, PACKAGING, WORK, run, step

_SYSTEMS = {"linux": linux, "win32": windows, "darwin": macos}


def main() -> None:
    if sys.platform not in _SYSTEMS:
        sys.exit(f"error: there is no installer for {sys.platform}")
    system = _SYSTEMS[sys.platform]
    if missing := [tool for tool in system.TOOLS if not shutil.which(tool)]:
        sys.exit(f"error: the build needs {', '.join(missing)} on PATH; see docs/install.md")
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    DIST.mkdir(exist_ok=True)
    with step("Compiling the solver's kernels"):
        compile_kernels()
    with step("Bundling"):
        draw_icons()
        options = ("--log-level=WARN", f"--distpath={WORK}", f"--workpath={WORK / 'analysis'}")
        run(sys.executable, "-m", "PyInstaller", *options, "shardwright.spec", cwd=PACKAGING)
    with step("Packing"):
        made = system.pack()
    for path in made:
        print(f"{path}  {path.stat().st_size / 1e6:.0f} MB")


main()
