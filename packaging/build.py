"""Bundle the application into dist/shardwright with PyInstaller: python packaging/build.py

The bundle is made from a clean environment, since PyInstaller would sweep the test oracles in
from a development one.
"""

import os
import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Imported by name at run time, where PyInstaller cannot see it.
HIDDEN = ("matplotlib.backends.backend_svg", "matplotlib.backends.backend_pdf")
UNUSED = ("tkinter", "PySide6.QtNetwork", "PySide6.QtQml", "PySide6.QtQuick")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        venv.create(work / "env", with_pip=True)
        python = work / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
        subprocess.run([python, "-m", "pip", "install", "-q", ROOT, "pyinstaller"], check=True)
        options = [
            "--name=shardwright",
            "--noconfirm",
            "--log-level=WARN",
            f"--distpath={ROOT / 'dist'}",
            "--collect-submodules=shardwright_app",
            "--collect-all=shardwright_resources",
            "--collect-binaries=ortools",
            *(f"--hidden-import={module}" for module in HIDDEN),
            *(f"--exclude-module={module}" for module in UNUSED),
        ]
        entry = ROOT / "packaging" / "entry.py"
        subprocess.run([python, "-m", "PyInstaller", *options, entry], check=True, cwd=work)
    print(f"Built {ROOT / 'dist' / 'shardwright'}")


if __name__ == "__main__":
    main()
