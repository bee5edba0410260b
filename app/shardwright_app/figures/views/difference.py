"""The Difference view: the changes from the user's sharding to the solver's, with their gains."""

import re

from shardwright.core.units import format_time
from shardwright.planning.collectives.difference import Difference, ShardingChange
from shardwright.planning.collectives.edits import Edit
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, advance, wrapped
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.view import View
from shardwright_app.figures.wording import TEXT, TOP, heading, plan_line
from shardwright_app.phrases import change_gain, counted, difference_lead, printable, without_folder

_BAR, _LINE, _GAP = 26.0, 18.0, 8.0
# The edits are what the view is for.
_EDIT = 13.0
_EXPORTED_LINES = 24
# The bars start at this share of the width, and leave room for their times.
_BARS, _TIME_ROOM = 0.6, 80.0

_UNBROKEN = "\N{NO-BREAK SPACE}"

# A line of text, and the edit that it is part of, if any.
_Lines = list[tuple[Edit | None, str]]


class DifferenceView(View):
    title = "Difference"
    lazy_fields = ("difference",)
    min_size = (480, 120)
    zooms = False

    def prepare_export(self) -> Point:
        return self.export_size[0], self.height_at(self.export_size[0])

    def height_at(self, width: float) -> float:
        """The height in which every change has its edits."""
        found = self.subject and self.subject.difference
        changes = found.changes if found else ()
        lines = sum(1 + len(_lines(change, width, _EXPORTED_LINES)) for change in changes)
        height = (
            TOP
            + (len(changes) + 1 + bool(found and _has_rest(found))) * (_BAR + _GAP)
            + lines * _LINE
            + _GAP
        )
        return max(height, self.min_size[1])

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        theme, (width, height), found = self.theme, self.size, subject.difference
        if found is None:
            self.say(sheet, "Comparing your sharding with the solver's…")
            return
        below = plan_line(subject.plan, theme)
        if not found.changes:
            heading(sheet, theme, width, "Nothing to change", "", below)
            self.say(sheet, "The solver found no sharding that is faster than this one.", TOP)
            return
        heading(sheet, theme, width, difference_lead(found), "", below)
        others = 1 + _has_rest(found)
        between = height - TOP - others * (_BAR + _GAP)
        changes = found.changes[: max(int(between // (_BAR + _GAP + 2 * _LINE)), 1)]
        room = int((height - TOP - (len(changes) + others) * (_BAR + _GAP)) // _LINE)
        self._paint_bar(sheet, found, TOP, "Mine", found.mine.step_s)
        y = TOP + _BAR + _GAP
        for number, change in enumerate(changes, 1):
            # Each change has a line for its gain, and at least one for its edits.
            most = min(max(room - 1 - 2 * (len(changes) - number), 1), _EXPORTED_LINES)
            lines = [(None, change_gain(change, found)), *_lines(change, width, most)]
            card = Box(6, y, width - 12, _BAR + len(lines) * _LINE + 4)
            sheet.box(card, theme.panel, radius=3, depth=Depth.BACKDROP)
            title = printable(f"{number}. {change.title}")
            self._paint_bar(sheet, found, y, title, change.step_s, change.gain_s)
            self._paint_lines(sheet, lines, y + _BAR)
            y, room = y + _BAR + len(lines) * _LINE + _GAP, room - len(lines)
        if _has_rest(found) or len(changes) < len(found.changes):
            self._paint_bar(sheet, found, y, "With the solver's other changes", found.solver.step_s)

    def describe(self, selection: Selection) -> str:
        found = self.subject and self.subject.difference
        edits = [edit for change in (found.changes if found else ()) for edit in change.edits]
        own = [edit for edit in edits if selection == Selection("operator", edit.operator)]
        return "\n".join(printable(edit.text) for edit in own)

    def _paint_bar(
        self,
        sheet: Sheet,
        found: Difference,
        y: float,
        title: str,
        step_s: float,
        gain_s: float = 0.0,
    ) -> None:
        """The step, and after it what this change has saved."""
        theme, width, middle = self.theme, self.size[0], y + _BAR / 2
        start = width * _BARS
        line = (TextRun(title, theme.text, bold=True),)
        sheet.text(12, middle, line, _EDIT, room=start - 24)
        longest_s = max(found.mine.step_s, found.solver.step_s, *(c.step_s for c in found.changes))
        scale = (width - start - _TIME_ROOM) / longest_s
        bar = Box(start, middle - 7, step_s * scale, 14)
        saved = Box(bar.right, bar.y, max(gain_s, 0) * scale, bar.height)
        sheet.box(bar, theme.series[1])
        sheet.box(saved, theme.tint(theme.verdicts["fits"], 0.4))
        sheet.text(width - 14, middle, (TextRun(format_time(step_s), theme.text),), TEXT, align=1)

    def _paint_lines(self, sheet: Sheet, lines: _Lines, top: float) -> None:
        theme, width = self.theme, self.size[0]
        for number, (edit, words) in enumerate(lines):
            row = Box(22, top + number * _LINE, width - 34, _LINE)
            line = _as_diff(words, edit, theme) if edit else (TextRun(words, theme.muted),)
            sheet.text(row.x + 4, row.centre[1], line, _EDIT, room=row.width - 8)
            if edit:
                sheet.targets.append((row, Selection("operator", edit.operator)))
                if self.selected("operator") == edit.operator:
                    sheet.ring(row, theme.selection)


def _as_diff(words: str, edit: Edit, theme: Theme) -> Line:
    """What goes is red, and what comes is green."""
    colours = {edit.before: theme.verdicts["fails"], edit.after: theme.verdicts["fits"]}
    specs = "|".join(map(re.escape, sorted(colours, key=len, reverse=True)))
    parts = re.split(f"({specs})", words)
    return tuple(TextRun(part, colours.get(part, theme.text)) for part in parts if part)


def _has_rest(found: Difference) -> bool:
    """Whether the solver gains more than the changes do."""
    last_s = found.changes[-1].step_s if found.changes else found.solver.step_s
    return found.solver.step_s < last_s and format_time(found.solver.step_s) != format_time(last_s)


def _lines(change: ShardingChange, width: float, most: int) -> _Lines:
    """As many whole edits as fit in so many lines, and a count of the rest."""
    lines: _Lines = []
    for number, edit in enumerate(change.edits):
        text = printable(without_folder(edit.text, edit.source))
        for spec in (edit.before, edit.after):
            if _EDIT * advance(spec) < width / 2:
                text = text.replace(spec, spec.replace(" ", _UNBROKEN))
        own = [line.replace(_UNBROKEN, " ") for line in wrapped(text, _EDIT, width - 44)]
        left = len(change.edits) - number
        if len(lines) + len(own) + (left > 1) > most:
            return [*lines, (None, f"{counted(left, 'more edit')}, which the shard command lists")]
        lines += [(edit, words) for words in own]
    return lines
