"""An installer for the current user, which needs no administrator."""

import platform
from pathlib import Path

from installers.project import BUNDLE, DIST, ICON, LICENCES, VERSION, WORK, filled, run, size_kib

TOOLS = ("makensis",)


def pack() -> list[Path]:
    installer = DIST / f"shardwright-{VERSION}-windows-{platform.machine().lower()}-setup.exe"
    compile_installer(BUNDLE, ICON.with_suffix(".ico"), LICENCES, WORK / "setup.nsi", installer)
    return [installer]


def compile_installer(
    bundle: Path, icon: Path, licences: Path, script: Path, installer: Path
) -> None:
    text = filled(
        "setup.nsi",
        version=VERSION,
        files=bundle / "*",
        icon=icon,
        licences=licences,
        installer=installer,
        size_kib=size_kib(bundle),
    )
    script.write_text(text, encoding="utf-8-sig")  # Without the mark, NSIS reads the code page.
    run("makensis", "-V2", "-WX", script)
