"""The Compare view: two plans side by side, with their differences first."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from shardwright.core.units import format_count, format_time
from shardwright.planning.reports.comparison import Comparison, Pair, compare
from shardwright.spec.presets import device_title
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import TextRun, advance, wrapped
from shardwright_app.figures.view import View
from shardwright_app.figures.wording import SMALL, TEXT, TITLE, gib, percent, plan_line
from shardwright_app.names import value_name
from shardwright_app.phrases import memory_needs, part_name
from shardwright_app.plan_words import DOT, VERDICTS, key_words, layer_range

_TOP = 66.0
_GAP = 22.0
# Each result's name, its text, and whether more of it is better.
_RESULTS: dict[str, tuple[str, Callable[[float], str], bool]] = {
    "step_s": ("step", format_time, False),
    "tokens_per_s": ("tokens/s", format_count, True),
    "mfu": ("MFU", lambda share: f"{share:.1%}", True),
    "device_gib": ("GiB on a device", gib, False),
    "host_gib": ("GiB on a host", gib, False),
    "days": ("days", lambda days: f"{days:,.1f}", False),
}
_IDLE = dict.fromkeys(("tp", "pp", "cp", "ep", "etp", "vpp"), 1) | {"departures": 0, "pins": 0}
# The settings that mean something only above 1 of a degree.
_NEEDS = {"cp_algo": "cp", "sp": "tp", "schedule": "pp", "stage_layers": "pp"}


class _Row(NamedTuple):
    name: str
    first: str = ""
    second: str = ""
    change: str = ""
    # Below zero where the second is worse.
    gain: float = 0.0
    # The lengths of a pair of bars, as shares.
    bars: tuple[float, float] | None = None
    selection: Selection | None = None
    title: bool = False


class CompareView(View):
    title = "Compare"
    min_size = (700, 300)

    _comparison: Comparison | None = None

    def prepare(self, subject: Subject) -> None:
        self._comparison = None
        if other := subject.other:
            self._comparison = compare(subject.job, subject.sharded, other.job, other.sharded)

    def prepare_export(self) -> Point:
        found = self._comparison
        rows = max(len(found.differing) + 7, len(found.time_s) + 1) if found else 0
        return 1200, max(_TOP + 60 + 26 * rows, 360)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        theme, (width, height), found = self.theme, self.size, self._comparison
        if found is None or subject.other is None:
            self.say(sheet, "Choose a second plan, to see it beside this one.")
            return
        sheet.text(12, 14, (TextRun(_verdict(found), theme.text, True),), TITLE, room=width - 24)
        for y, letter, each, colour in zip(
            (33, 49), "AB", (subject, subject.other), self._colours, strict=True
        ):
            verdict = each.estimate.verdict
            memory = TextRun(f"     {memory_needs(each.estimate)}: ", theme.text)
            key = TextRun("■ ", colour), TextRun(f"{letter}   ", theme.text, True)
            judged = TextRun(VERDICTS[verdict], theme.verdicts[verdict], True)
            line = (*key, *plan_line(each.plan, theme), memory, judged)
            sheet.text(12, y, line, TEXT, room=width - 24)
        shared = (
            f"{key_words(k)} {_text(k, v)}" for k, v in found.same.items() if _matters(found, k)
        )
        same = DOT.join(words.replace(" ", "\N{NO-BREAK SPACE}") for words in shared)
        notes = wrapped(f"The same in both: {same}", SMALL, width - 24)
        notes = [*notes[:2], " ".join(notes[2:])] if len(notes) > 2 else notes
        bottom = height - 14 * len(notes) - 6
        for number, text in enumerate(notes):
            note = TextRun(text, theme.muted)
            sheet.text(12, bottom + 9 + 14 * number, (note,), SMALL, room=width - 24)
        tables = _settings(found), _times(found), _sizes(found)
        x, shares = 12.0, (0.35, 0.35, 0.3)
        for rows, share in zip(tables, shares, strict=True):
            area = Box(x, _TOP, share * (width - 24 - 2 * _GAP), bottom - _TOP)
            self._paint_table(sheet, area, rows, max(min(area.height / len(rows), 34), 14))
            x = area.right + _GAP

    def describe(self, selection: Selection) -> str:
        for row in _times(self._comparison) if self._comparison else ():
            if row.selection == selection:
                return f"{row.name}\nA: {row.first}\nB: {row.second}"
        return ""

    @property
    def _colours(self) -> tuple[str, str]:
        return self.theme.series[1], self.theme.series[4]

    def _paint_table(self, sheet: Sheet, area: Box, rows: list[_Row], pitch: float) -> None:
        theme, most = self.theme, int(area.height / pitch + 1e-6)
        if len(rows) > most:
            rows = [*rows[: most - 1], _Row(f"and {len(rows) - most + 1} more")]
        for number, row in enumerate(rows):
            box = Box(area.x, area.y + number * pitch, area.width, pitch)
            y = box.centre[1] - 3 * (row.bars is not None and pitch >= 20)
            y = y if number else area.y + min(pitch / 2, 9)  # The tables' heads stand in one line.
            self._paint_row(sheet, box, y, row)
            if row.title:
                rule = round(y + 8) + 0.5
                sheet.line([(box.x, rule), (box.right, rule)], theme.border)
            if row.bars and pitch >= 20:
                thickness = 3 if pitch >= 26 else 2
                for index, (share, colour) in enumerate(zip(row.bars, self._colours, strict=True)):
                    bar = Box(box.x, round(y + 7 + index * thickness), share * box.width, thickness)
                    sheet.box(bar, colour, depth=Depth.LINES)
            if row.selection:
                sheet.targets.append((box, row.selection))
                if row.selection == self.selection:
                    sheet.ring(box._replace(x=box.x - 3, width=box.width + 6), theme.selection)

    def _paint_row(self, sheet: Sheet, box: Box, y: float, row: _Row) -> None:
        theme, size = self.theme, TEXT if box.width >= 290 else 9.5
        ink, column = theme.muted if row.title else theme.text, min(0.2 * box.width, 72)
        judged = theme.verdicts["fits" if row.gain > 0 else "fails"] if row.gain else theme.muted
        end = box.right - max(0.9 * column, size * advance("+100%") + 9)
        if size * max(advance(row.first), advance(row.second)) > column - 4:
            # Too long for their columns, as names and lists are.
            taken = sheet.text(box.x, y, (TextRun(row.name, ink),), size, room=box.width / 2)
            arrow = TextRun("  →  ", theme.muted)
            both = (TextRun(row.first, ink), arrow, TextRun(row.second, ink))
            sheet.text(box.right, y, both, size, align=1, room=box.width - taken - 8)
            return
        sheet.text(box.right, y, (TextRun(row.change, judged),), size, align=1)
        sheet.text(end, y, (TextRun(row.second, ink),), size, align=1)
        taken = sheet.text(end - column, y, (TextRun(row.first, ink),), size, align=1)
        name = (TextRun(row.name, theme.text, row.title),)
        sheet.text(box.x, y, name, size, room=end - column - taken - box.x - 4)


def _verdict(found: Comparison) -> str:
    speed = found.results["tokens_per_s"].change or 0
    size = found.results["device_gib"]
    extra_gib = size.second - size.first
    if not found.differing and not speed and not extra_gib:
        return "The two plans are the same"
    pace = f"{percent(abs(speed))} {'more' if speed > 0 else 'less'}" if speed else "the same"
    room = f"{gib(abs(extra_gib))} GiB {'more' if extra_gib > 0 else 'less'}"
    room = room if abs(extra_gib) >= 0.05 else "about the same"
    return f"B has {pace} throughput, in {room if extra_gib else 'the same'} memory"


def _matters(found: Comparison, key: str) -> bool:
    """Not a setting that is idle in both plans, nor one of a degree that neither has."""
    if key in found.same and key in _IDLE and found.same[key] == _IDLE[key]:
        return False
    return key not in _NEEDS or found.same.get(_NEEDS[key]) != 1


def _text(key: str, value: Any) -> str:
    if isinstance(value, str) and key != "model":
        return device_title(value) if key == "device" else value_name(value)
    if key == "stage_layers" and value:
        return ", ".join(map(str, value)) if len(value) <= 4 else layer_range(value)
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        runs = ((item, len(list(run))) for item, run in groupby(value))
        return ", ".join(f"{count} × {item}" if count > 1 else str(item) for item, count in runs)
    return "none" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _row(name: str, pair: Pair, text: Callable[[float], str], more_is_better: bool = False) -> _Row:
    share = pair.change
    noticeable = share is None or (abs(share) >= 5e-4 and text(pair.first) != text(pair.second))
    change = "new" if share is None else percent(share, signed=True) if noticeable else ""
    if share is not None and share >= 9:
        change = f"{1 + share:,.0f}×"
    gain = (pair.second - pair.first) * (1 if more_is_better else -1) * noticeable
    return _Row(name, text(pair.first), text(pair.second), change, gain)


def _settings(found: Comparison) -> list[_Row]:
    differing = dict(found.differing)
    if counts := differing.get("stage_recompute"):
        # Without counts, the mode holds for every layer.
        modes = differing.get("recompute") or (found.same.get("recompute"),) * 2
        first, second = ("none" if mode in (None, "none") else "all" for mode in modes)
        differing["stage_recompute"] = counts[0] or first, counts[1] or second
    for key, degree in _NEEDS.items():
        if key in differing and degree in differing:
            pairs = zip(differing[key], differing[degree], strict=True)
            ours, theirs = (None if size == 1 else value for value, size in pairs)
            differing[key] = ours, theirs
    changed = [_Row(key_words(k), _text(k, a), _text(k, b)) for k, (a, b) in differing.items()]
    return [
        _Row("Result", "A", "B", "change", title=True),
        *(_row(_RESULTS[k][0], pair, *_RESULTS[k][1:]) for k, pair in found.results.items()),
        _Row("Differences", "A", "B", title=True),
        *(changed or [_Row("none")]),
    ]


def _barred(
    title: str, pairs: Sequence[Pair], text: Callable[[float], str], cp: int = 1, tp: int = 1
) -> list[_Row]:
    most = max(max(pair.first, pair.second) for pair in pairs)
    rows = (
        _row(part_name(p.name, cp, tp), p, text)._replace(bars=(p.first / most, p.second / most))
        for p in pairs
    )
    return [_Row(title, "A", "B", "change", title=True), *rows]


def _times(found: Comparison) -> list[_Row]:
    cp, tp = (
        max(size or 1 for size in found.differing.get(key, [found.same.get(key)]))
        for key in ("cp", "tp")
    )
    title, *rows = _barred("Time a step", found.time_s, format_time, cp, tp)
    parts = (Selection("part", pair.name) for pair in found.time_s)
    return [title, *(row._replace(selection=s) for row, s in zip(rows, parts, strict=True))]


def _sizes(found: Comparison) -> list[_Row]:
    return _barred("Peak GiB", found.memory_gib, gib)
