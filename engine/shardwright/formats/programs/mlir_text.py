"""The structure of MLIR text as JAX prints it: functions, statements, regions and locations."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_NESTING, MAX_PROGRAM_NODES
from shardwright.core.progress import give_way
from shardwright.program.trace import SourceLine

# The middle of a longer line is the data of a constant, and is skipped.
_CHUNK_BYTES = 2**20
_KEPT_BYTES = 1024
_MAX_LINE_BYTES = 32 * _CHUNK_BYTES
_MAX_LINES = 10 * MAX_PROGRAM_NODES
_HEAD = re.compile(r'(?:(%[^="]*?) = )?"?([A-Za-z_][\w.]*)"?')
_VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_TYPE = re.compile(r"tensor<([^<>]*(?:<[^<>]*>)?)>|!\w+\.token")
_FILE = re.compile(r'"([^"]*)":(\d{1,9})')
_NAMED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_FRAME = re.compile(r'"([^"]*)"\((#loc\d*)\)')
_ALIAS = re.compile(r"#loc\d*")
_LIBRARY = re.compile(r"[/\\](jax|flax|equinox|haiku|optax)[/\\]")


@dataclass(eq=False)
class Region:
    arguments: str = ""
    statements: list["MlirStatement"] = field(default_factory=list)


@dataclass(eq=False)
class MlirStatement:
    name: str
    results: list[str]
    # The first line after the name, and what follows the last region.
    head: str
    tail: str = ""
    regions: list[Region] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        return f"{self.head} {self.tail}"

    @cached_property
    def operands(self) -> list[str]:
        return value_names(self.head)

    @cached_property
    def result_types(self) -> list[str]:
        types = type_names(self.text.rpartition(" loc(")[0] or self.text)
        return types[len(types) - len(self.results) :]

    @cached_property
    def location(self) -> str:
        _, found, location = (self.tail or self.head).rpartition(" loc(")
        return location if found else ""

    def numbers(self, key: str) -> tuple[int, ...]:
        """The integers of `key = [...]`, `key = array<i64: ...>` or `key = 3`."""
        match = re.search(rf"\b{key} = (?:array<i\d+:?|\[)?([-\d, ]*)", self.text)
        return integers(match[1]) if match else ()


def value_names(text: str) -> list[str]:
    return _VALUE.findall(text)


def type_names(text: str) -> list[str]:
    """`4x8xf32` for each `tensor<4x8xf32>`."""
    return [name or "i1" for name in _TYPE.findall(text)]


def integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"-?\d+", text)))


class MlirModule:
    def __init__(self, stream: Any) -> None:
        self._aliases: dict[str, str] = {}
        self._sources: dict[str, SourceLine | None] = {}
        top = self._parse(stream)
        modules = [s for s in top.statements if s.name == "module" and s.regions]
        if not modules:
            raise _foreign()
        self.statements = modules[0].regions[0].statements
        self.functions = {
            symbol(s.head): s for s in self.statements if s.name == "func.func" and s.regions
        }

    def _parse(self, stream: Any) -> Region:
        top = Region()
        regions, owners = [top], list[MlirStatement]()
        for number, line in enumerate(_lines(stream)):
            give_way()
            if number > _MAX_LINES:
                raise InputError(f"it has over {_MAX_LINES:,} lines; capture fewer layers")
            if line.startswith("#"):
                name, _, location = line.partition(" = loc(")
                self._aliases[name] = location
                continue
            if line.startswith("^"):
                regions[-1].arguments = line
                continue
            if line.startswith("}") and owners:
                regions.pop()
                statement = owners.pop()
                statement.tail = line
            elif line.startswith(("cond {", "reducer(")):
                statement = regions[-1].statements[-1]
            elif (head := _HEAD.match(line)) and (owners or head[2] == "module"):
                statement = MlirStatement(head[2], _results(head[1] or ""), line[head.end() :])
                regions[-1].statements.append(statement)
            elif owners:
                raise InputError(f"cannot read the line {line[:60]!r}; write the file again")
            else:
                raise _foreign(line)
            if line.endswith("{"):
                if len(owners) > MAX_NESTING:
                    raise InputError(f"its regions are nested over {MAX_NESTING} deep")
                statement.regions.append(Region())
                regions.append(statement.regions[-1])
                owners.append(statement)
        if owners:
            raise InputError("it is truncated: it ends inside a function; write it again")
        return top

    def _resolved(self, location: str) -> str:
        alias = _ALIAS.match(location)
        if alias and alias[0] not in self._aliases:
            raise InputError(f"it is truncated: location {alias[0]} is missing; write it again")
        return self._aliases[alias[0]] if alias else location

    def name(self, location: str) -> str:
        """An argument's name, or an operator's scopes, as in `jit(loss)/layer/dot_general`."""
        location = self._resolved(location)
        named = _NAMED.match(location)
        return named[1].replace("\\22", '"') if named and not _FILE.match(location) else ""

    def source(self, location: str) -> SourceLine | None:
        """The innermost frame outside JAX's own libraries."""
        if location not in self._sources:
            frames = list(self._frames(location))
            own = [frame for frame in frames if not _LIBRARY.search(frame.file)]
            self._sources[location] = (own or frames)[0] if frames else None
        return self._sources[location]

    def with_caller(self, location: str) -> SourceLine | None:
        """The same, with the next frame too if that one's function has no other operator."""
        own = [frame for frame in self._frames(location) if not _LIBRARY.search(frame.file)]
        if len(own) > 1 and own[0] in self._lone_lines:
            return own[0]._replace(caller=own[1])
        return self.source(location)

    @cached_property
    def _lone_lines(self) -> set[SourceLine]:
        """A frame is written as its function's name around its place, as in `"pin"(#loc3)`."""
        places: defaultdict[tuple[str, str], list[SourceLine]] = defaultdict(list)
        for text in self._aliases.values():
            frame = _FRAME.match(text)
            if frame and (file := _FILE.match(self._aliases.get(frame[2], ""))):
                places[file[1], frame[1]].append(SourceLine(file[1], int(file[2])))
        return {lines[0] for lines in places.values() if len(lines) == 1}

    def _frames(self, location: str) -> Iterator[SourceLine]:
        pending = [location]
        for _ in range(4 * MAX_NESTING):
            if not pending:
                return
            text = self._resolved(pending.pop())
            if file := _FILE.match(text):
                yield SourceLine(file[1], int(file[2]))
            else:
                pending += reversed(_ALIAS.findall(_NAMED.sub("", text)))


def symbol(text: str) -> str:
    match = re.search(r'@("[^"]*"|[\w.$-]+)', text)
    return match[1] if match else ""


def _results(text: str) -> list[str]:
    names = []
    for entry in filter(None, text.split(", ")):
        name, _, count = entry.partition(":")
        if len(count) > 5:
            raise ValueError(f"{name} has {count} results")
        names += [f"{name}#{number}" for number in range(int(count))] if count else [name]
    return names


def _lines(stream: Any) -> Iterator[str]:
    while raw := stream.readline(_CHUNK_BYTES):
        is_constant = b"constant dense" in raw[:_KEPT_BYTES]
        while not raw.endswith(b"\n") and (more := stream.readline(_CHUNK_BYTES)):
            raw = (raw[:_KEPT_BYTES] + raw[-_KEPT_BYTES:] if is_constant else raw) + more
            if len(raw) > _MAX_LINE_BYTES:
                raise _foreign()
        if is_constant and len(raw) > 2 * _KEPT_BYTES:
            raw = raw[:_KEPT_BYTES] + raw[-_KEPT_BYTES:]
        line = raw.decode("utf-8-sig", "replace").strip()
        if line and not line.startswith("//"):
            yield line


def _foreign(line: str = "") -> InputError:
    what = "not StableHLO text"
    if line.startswith("HloModule"):
        what = "compiled HLO, which has no model in it"
    elif line.startswith("ML\ufffdR"):
        what = "MLIR bytecode, and not text"
    return InputError(f"it is {what}; write jax.jit(loss).lower(...).as_text(debug_info=True)")
