"""Tables of runs: a CSV in which each row is a set of overrides."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from shardwright.core.documents import Document, read_text
from shardwright.core.errors import InputError
from shardwright.formats.job_file import SECTIONS, resolve
from shardwright.spec.job import Job
from shardwright.spec.measurements import Measured
from shardwright.spec.overrides import parse_value, with_overrides

MAX_ROWS = 100_000

_KEY = re.compile(r"[A-Za-z_]\w*(\.[\w -]+)+")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_THOUSAND_OR_ONE = re.compile(r"([1-9]\d{0,2})[.,]000")
_MEASURED = "measured."
_HEADER_WITHIN = 20


@dataclass(frozen=True)
class Row:
    id: str
    line: int
    # By dotted key, without those that are empty.
    cells: Mapping[str, str]
    fault: str | None = None

    def job(self, base: Document, folder: Path, overrides: Mapping[str, Any]) -> Job:
        """The base job, then the row, then `overrides`."""
        if self.fault:
            raise InputError(self.fault)
        own = {k: _value(v, k) for k, v in self.cells.items() if not k.startswith(_MEASURED)}
        return resolve(with_overrides(with_overrides(base, own), overrides), folder)

    def measured(self) -> Measured:
        cells = self.cells.items()
        values = {k.removeprefix(_MEASURED): v for k, v in cells if k.startswith(_MEASURED)}
        return Measured.read(values, "measured")


def read_table(path: Path) -> list[Row]:
    text = read_text(path)
    try:
        delimiter, lines, at = _find_header(text, path)
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table: {error}") from None
    if len(lines) > MAX_ROWS:
        raise InputError(f"{path}: over {MAX_ROWS:,} rows; split it")
    header = [_column(cell) for cell in lines[at]]
    for key in (key for key in header if _KEY.fullmatch(key) and header.count(key) > 1):
        raise InputError(f"{path}: the column {key} appears twice; remove one")

    rows: list[Row] = []
    for number, line in enumerate(lines[at + 1 :], start=at + 2):
        cells = [cell.strip() for cell in line]
        if not any(cells) or cells[0].startswith("#") or list(map(_column, line)) == header:
            continue
        fault = None
        if delimiter != ",":
            fault = _ambiguity(header, cells)
            cells = [c.replace(",", ".") if _is_decimal(c) else c for c in cells]
        if any(cells[len(header) :]):
            fault = f"line {number} has more cells than the header; quote any that hold commas"
        named = dict(zip(header, cells, strict=False))
        keyed = {key: cell for key, cell in named.items() if cell and _KEY.fullmatch(key)}
        rows.append(Row(named.get("id") or str(len(rows) + 1), number, keyed, fault))
    return rows


def _column(cell: str) -> str:
    section, dot, rest = cell.strip().partition(".")
    return section.lower() + dot + (rest.lower() if section.lower() == "measured" else rest)


def _find_header(text: str, path: Path) -> tuple[str, list[list[str]], int]:
    """The first line that names a key. Titles may stand above it."""
    sections = {*SECTIONS, "measured"}

    def keys(line: list[str]) -> int:
        names = map(_column, line)
        return sum(bool(_KEY.fullmatch(n)) and n.partition(".")[0] in sections for n in names)

    for at, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        counts = {d: keys(next(csv.reader([line], delimiter=d), [])) for d in ",;\t"}
        delimiter = max(counts, key=counts.__getitem__)
        if counts[delimiter]:
            rest = io.StringIO(text.split("\n", at)[at])
            lines = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
            return delimiter, [[]] * at + list(lines), at
    raise InputError(f"{path}: no header names a key; columns are dotted keys, such as plan.tp")


def _ambiguity(header: list[str], cells: list[str]) -> str | None:
    """2,000 is a whole number in either reading, so no later check would catch the wrong one."""
    for key, cell in zip(header, cells, strict=False):
        match = _THOUSAND_OR_ONE.fullmatch(cell)
        if match and _KEY.fullmatch(key) and not key.startswith(_MEASURED):
            return f"{key} is {cell}, which reads in two ways; write {match[1]}000 or {match[1]}"
    return None


def _is_decimal(cell: str) -> bool:
    """Where commas do not part cells, spreadsheets write 1,5 for 1.5."""
    return bool(_DECIMAL_COMMA.fullmatch(cell))


@lru_cache(maxsize=4096)
def _value(text: str, key: str) -> Any:
    return parse_value(text, f"column {key}")
