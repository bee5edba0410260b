"""The built-in devices, models, graphs, framework profiles and examples, which are YAML files."""

from copy import deepcopy
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

from shardwright.core.documents import Document, read_document
from shardwright.core.errors import InputError, suggestion

Kind = Literal["devices", "models", "graphs", "frameworks", "examples"]


def folder(kind: Kind) -> Path:
    return Path(str(files("shardwright_resources"))) / kind


@cache
def names(kind: Kind) -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in folder(kind).glob("*.yaml")))


def find(kind: Kind, name: str) -> str | None:
    """The preset that `name` means, in any letter case."""
    word = name.strip().lower().replace("_", "-").replace(" ", "-")
    return word if word in names(kind) else None


def load(kind: Kind, name: str, field: str) -> Document:
    """A copy of the preset that the job's `field` names."""
    if not (found := find(kind, name)):
        hint = suggestion(name, names(kind))
        raise InputError(f"{field} is {name!r}, which is not among the {kind}; {hint}", field)
    return deepcopy(_read(kind, found))


@cache
def _read(kind: Kind, name: str) -> Document:
    return read_document(folder(kind) / f"{name}.yaml")
