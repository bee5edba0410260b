"""Traces every bundled file to its owner, and writes each owner's licence into one file.

A file without an owner, or an owner without a licence, stops the build.
"""

import platform
import re
import sys
import sysconfig
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path, PurePath

from installers.contents import Entry, is_from_linux
from installers.project import LICENCES, PACKAGING, ROOT, WORK, run

_FOLDER = PACKAGING / "licences"
_NOTICES = tomllib.loads((_FOLDER / "notices.toml").read_text("utf-8"))
_LICENCE_FILE = re.compile(r".*(licen[cs]e|copying|notice).*(?<!\.py)(?<!\.py[ci])", re.IGNORECASE)
_RULE = "=" * 100


@dataclass(frozen=True)
class Owner:
    name: str
    version: str
    texts: tuple[Path, ...]


def write_licences(entries: Iterable[Entry]) -> None:
    LICENCES.write_text(licences_text(libraries_by_owner(entries)), encoding="utf-8")


def libraries_by_owner(entries: Iterable[Entry]) -> dict[Owner, list[str]]:
    """Every owner of a bundled file, with the native libraries that are theirs."""
    wheels: dict[str, Owner] = {}
    for wheel in distributions():
        folder, files = Path(str(wheel.locate_file(""))).resolve(), wheel.files or []
        texts = (folder / file for file in files if _LICENCE_FILE.fullmatch(file.name))
        theirs = Owner(wheel.name, wheel.version, tuple(texts))
        wheels |= {f"{folder.as_posix()}/{file}": theirs for file in files}
    owners: defaultdict[Owner, list[str]] = defaultdict(list)
    for entry in entries:
        name, source, kind = entry
        if kind == "SYMLINK" or source in (None, "-"):  # The second is a namespace package.
            continue
        if owner := wheels.get(Path(source).resolve().as_posix()) or _outside_wheels(entry):
            owners[owner] += [PurePath(name).name] if kind == "BINARY" else []
    return {owner: names for owner, names in owners.items() if owner.name != "shardwright"}


def licences_text(owners: dict[Owner, list[str]]) -> str:
    ordered = sorted(owners, key=lambda owner: owner.name.lower())
    listing = "\n".join(f"  {owner.name} {owner.version}" for owner in ordered)
    parts = ["Shardwright is licensed under the text that follows this list. It includes:\n"]
    parts += [listing, _RULE, _read(ROOT / "LICENSE")]
    for owner in ordered:
        extra = _NOTICES.get(owner.name.lower(), {})
        texts = [*owner.texts, *(_FOLDER / "texts" / f"{t}.txt" for t in extra.get("texts", ()))]
        if not texts:
            sys.exit(f"error: {owner.name} has no licence text; add one in {_FOLDER}")
        parts += [_RULE, f"{owner.name} {owner.version}", _RULE]
        parts += [f"Native libraries: {', '.join(sorted(owners[owner]))}\n"] * bool(owners[owner])
        parts += [extra["notice"].replace("@VERSION@", owner.version)] if extra else []
        parts += [f"--- {text.name} ---\n\n{_read(text)}" for text in texts]
    return "\n".join(parts)


def _outside_wheels(entry: Entry) -> Owner | None:
    """None for what is ours."""
    source = Path(entry[1]).resolve()
    if is_from_linux(entry):
        return _debian_package(source)
    if source.is_relative_to(WORK) or source.is_relative_to(PACKAGING):
        return None
    python = Path(sys.base_prefix).resolve()
    if source.is_relative_to(python) or source.name.lower().startswith(("vcruntime", "msvcp")):
        places = (Path(sysconfig.get_path("stdlib")), python)
        texts = [place / "LICENSE.txt" for place in places if (place / "LICENSE.txt").exists()]
        return Owner("Python", platform.python_version(), tuple(texts[:1]))
    sys.exit(f"error: {source} would be bundled, and belongs to no known package")


def _debian_package(library: Path) -> Owner:
    # By folder and name, since dpkg may know /usr/lib as /lib.
    found = run(
        "dpkg-query", "--search", f"*/lib/{library.parent.name}/{library.name}", capture=True
    )
    package = found.partition(": ")[0]
    version = run("dpkg-query", "--show", "--showformat=${Version}", package, capture=True)
    name = package.partition(":")[0]
    return Owner(name, version, (Path("/usr/share/doc") / name / "copyright",))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
