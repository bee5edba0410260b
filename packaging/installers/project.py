"""Where the build's files lie, and what all of its steps share."""

import os
import re
import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PACKAGING = Path(__file__).resolve().parents[1]
ROOT = PACKAGING.parent
DIST = ROOT / "dist"
ENVIRONMENT = ROOT / "build" / "environment"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
WORK = ROOT / "build" / "work"
BUNDLE = WORK / "shardwright"
KERNELS = WORK / "kernels"
LICENCES = WORK / "LICENCES.txt"
ICON = WORK / "shardwright.svg"  # Beside it lie .png, .ico and .icns.
VERSION: str = runpy.run_path(str(ROOT / "engine/shardwright/__init__.py"))["__version__"]


def run(*command: str | Path, cwd: Path | None = None, capture: bool = False) -> str:
    """Ends the script if the command fails. With `capture`, returns its output."""
    output = subprocess.PIPE if capture else None
    done = subprocess.run(command, cwd=cwd, env=clean_variables(), stdout=output, text=True)
    if done.returncode:
        words = " ".join(map(str, command))
        sys.exit(f"{done.stdout or ''}error: exit status {done.returncode} from {words}")
    return done.stdout or ""


def clean_variables() -> dict[str, str]:
    """Without PYTHONPATH and the like, which would let a developer's packages in."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


@contextmanager
def step(title: str) -> Iterator[None]:
    print(f"{title} ...", flush=True)
    started_s = time.monotonic()
    yield
    print(f"  done in {time.monotonic() - started_s:.0f} s", flush=True)


def filled(template: str, **values: object) -> str:
    """A file of templates/, with a value for each @NAME@."""
    text = (PACKAGING / "templates" / template).read_text(encoding="utf-8")
    return re.sub(r"@([A-Z_]+)@", lambda found: str(values[found[1].lower()]), text)


def size_kib(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*")) // 1024
