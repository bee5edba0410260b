"""Meshes and slices as they are typed: `x=2,y=3` and `x=1:2`."""

import re

from shardwright.core.errors import InputError
from shardwright.mesh.mesh import Mesh

_ENTRY = re.compile(r"\s*([A-Za-z_][\w.]*)\s*=\s*(\S+)\s*")
_SELECTOR = re.compile(r"(-?\d{1,18})|(\d{0,18}):(\d{0,18})(?::(\d{0,18}))?")


def _entries(text: str, example: str) -> list[tuple[str, str]]:
    matches = [_ENTRY.fullmatch(entry) for entry in text.split(",")]
    if not all(matches):
        raise InputError(f"cannot read {text!r}; write it as {example}")
    return [(match[1], match[2]) for match in matches if match]


def parse_sizes(text: str) -> list[tuple[str, int]]:
    sizes = []
    for name, size in _entries(text, "x=2,y=4"):
        if not re.fullmatch(r"\d{1,9}", size) or int(size) < 1:
            raise InputError(f"{name} has size {size} in {text!r}, but needs a number from 1")
        sizes.append((name, int(size)))
    return sizes


def parse_mesh(text: str) -> Mesh:
    return Mesh.dense(parse_sizes(text))


def parse_dims(text: str) -> dict[str, int]:
    sizes = parse_sizes(text)
    if len(dict(sizes)) < len(sizes):
        raise InputError(f"{text!r} names a dim twice; rename one")
    return dict(sizes)


def parse_slice(text: str) -> dict[str, int | slice]:
    select: dict[str, int | slice] = {}
    for axis, selector in _entries(text, "x=1 or x=0:4:2"):
        if not (match := _SELECTOR.fullmatch(selector)):
            raise InputError(f"cannot read {axis}={selector}; write an index or begin:end:step")
        if axis in select:
            raise InputError(f"{text!r} slices {axis} twice; give it once")
        index, *bounds = (int(part) if part else None for part in match.groups())
        select[axis] = slice(*bounds) if index is None else index
    return select


def parse_split(text: str) -> tuple[str, list[str], dict[str, int]]:
    """`x:a=2,b` cuts x into a, of 2, and b, of what is left."""
    axis, colon, rest = text.partition(":")
    parts = [part.strip() for part in rest.split(",")]
    names = [part.partition("=")[0].strip() for part in parts]
    if not colon or not all(name.replace(".", "_").isidentifier() for name in names):
        raise InputError(f"cannot read {text!r}; write it as x:a=2,b")
    sized = [part for part in parts if "=" in part]
    return axis.strip(), names, dict(parse_sizes(",".join(sized))) if sized else {}


def parse_renames(text: str) -> dict[str, str]:
    return dict(_entries(text, "x=dp,y=tp"))
