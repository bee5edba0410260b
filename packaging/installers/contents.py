"""Applies contents.toml to the files that PyInstaller found."""

import sys
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import TypeAlias

from installers.project import PACKAGING

# PyInstaller's: the path in the bundle, the path here (or a link's target), and the kind.
Entry: TypeAlias = tuple[str, str, str]

RULES: dict[str, list[str]] = tomllib.loads((PACKAGING / "contents.toml").read_text("utf-8"))


def is_used(module: str) -> bool:
    return not any(f"{module}.".startswith(f"{unused}.") for unused in RULES["unused_modules"])


def kept(entries: Iterable[Entry]) -> list[Entry]:
    wanted = [entry for entry in entries if _is_wanted(entry)]
    names = {name for name, _, _ in wanted}
    # Links at the top are to libraries, and go with them.
    return [e for e in wanted if e[2] != "SYMLINK" or "/" in e[0] or e[1] in names]


def is_from_linux(entry: Entry) -> bool:
    """Whether it is a library of the system's, and neither a wheel's nor Python itself."""
    name, source, kind = entry
    ours = Path(source).is_relative_to(sys.prefix) or name.startswith("libpython")
    return sys.platform == "linux" and kind == "BINARY" and not ours


def _is_wanted(entry: Entry) -> bool:
    rule = "system_libraries" if is_from_linux(entry) else "unused_files"
    listed = any(fnmatchcase(PurePath(entry[0]).as_posix(), pattern) for pattern in RULES[rule])
    return listed if rule == "system_libraries" else not listed
