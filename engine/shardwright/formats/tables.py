"""Tables of runs: a CSV in which each row is a set of overrides."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from shardwright.core.documents import Document, read_text
from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_ROWS
from shardwright.core.units import TWO_WAYS, decimal_mark, folded
from shardwright.formats.job_file import SECTIONS, resolve
from shardwright.spec.fields import Unsettled
from shardwright.spec.job import Job
from shardwright.spec.measurements import Measured
from shardwright.spec.overrides import key_path, parse_value, with_overrides

_MEASURED = "measured."
_HEADER_WITHIN = 20
_SECTIONS = {*SECTIONS, "measured"}
_DOTTED = re.compile(r"[a-z_]\w*\.\w.*")
# In these columns, 2,4 is two numbers.
_LISTS = ("search.", "plan.stage_")
# A comment, though #1 is a name; and a spreadsheet's sum.
_NO_RUN = re.compile(r"#(?!\d).*|(grand )?totals?:?|sum:?", re.IGNORECASE | re.DOTALL)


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
    lines = read_text(path).split("\n")
    try:
        delimiter, at = _find_header(lines, path)
        (_, titles), *records = _records(lines, at, delimiter, path)
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table: {error}") from None
    header = list(map(_column, titles))
    keys = {place: name for place, name in enumerate(header) if _DOTTED.fullmatch(name)}
    for key, count in Counter(keys.values()).items():
        if count > 1:
            raise InputError(f"{path}: the column {key} appears twice; remove one")
    named_at = header.index("id") if "id" in header else len(header)

    rows: list[Row] = []
    for number, cells in records:
        if cells == titles or _NO_RUN.fullmatch(cells[0]):
            continue
        fault = None
        if any(cells[len(header) :]):
            fault = f"line {number} has more cells than the header; quote any that hold commas"
        keyed = {keys[place]: cell for place, cell in enumerate(cells) if cell and place in keys}
        name = cells[named_at] if named_at < min(len(cells), len(header)) else ""
        rows.append(Row(name or str(len(rows) + 1), number, keyed, fault))
    return _settled(rows, delimiter)


def _column(cell: str) -> str:
    """A key in its one spelling, or a label."""
    section, dot, _ = cell.partition(".")
    return ".".join(key_path(cell)) if dot and folded(section) in _SECTIONS else folded(cell)


def _find_header(lines: list[str], path: Path) -> tuple[str, int]:
    """The delimiter and the line that name the most keys. Titles may stand above it."""

    def score(choice: tuple[str, int]) -> tuple[int, int]:
        cells = next(csv.reader([lines[choice[1]]], delimiter=choice[0], skipinitialspace=True), [])
        parts = (cell.partition(".") for cell in cells)
        keys = sum(bool(rest) and folded(section) in _SECTIONS for section, _, rest in parts)
        return keys, sum(map(bool, cells))

    best = max(product(",;\t", range(min(len(lines), _HEADER_WITHIN))), key=score)
    if not score(best)[0]:
        raise InputError(f"{path}: no header names a key; columns are dotted keys, such as plan.tp")
    return best


def _records(lines: list[str], at: int, delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    """From the header on, with their line numbers and without the empty ones."""
    ended = (f"{line}\n" for line in (*lines[at:], ""))
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
    records, number = [], at + 1
    for record in reader:
        if any(cells := [cell.strip() for cell in record]):
            records.append((number, cells))
        if record and at + reader.line_num > len(lines):
            raise InputError(f"{path}: a quote in line {number} is never closed; close it")
        if len(records) > MAX_ROWS + 1:
            raise InputError(f"{path}: over {MAX_ROWS:,} rows; split it")
        number = at + reader.line_num + 1
    return records


def _settled(rows: list[Row], delimiter: str) -> list[Row]:
    """Whether 1,600 is 1.6 follows from the table's other numbers, or else from its delimiter."""
    numbers = {v for row in rows for k, v in row.cells.items() if not k.startswith(_LISTS)}
    shown = {decimal_mark(folded(number)) for number in numbers} - {None}

    def settled(key: str, cell: str) -> str:
        if not TWO_WAYS.fullmatch(cell) or ("," in cell and key.startswith(_LISTS)):
            return cell
        mark, digits = cell[-4], cell[:-4] + cell[-3:]
        if not shown and delimiter == ",":
            return cell
        if len(shown) == 1 and mark not in shown:
            return digits
        if len(shown) == 1:  # A last zero, so that 2,000 is not asked about again.
            return cell.replace(",", ".") + "0" * cell.endswith("000")
        usual = "," if delimiter == ";" else "."
        return cell.replace(",", ".") if mark == usual else Unsettled(cell)

    return [replace(row, cells={k: settled(k, v) for k, v in row.cells.items()}) for row in rows]


def _value(text: str, key: str) -> Any:
    return text if isinstance(text, Unsettled) else _parsed(text, key)


@lru_cache(maxsize=4096)
def _parsed(text: str, key: str) -> Any:
    return parse_value(text, f"column {key}")
