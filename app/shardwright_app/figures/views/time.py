"""The Time view: the step's parts, what is hidden of each, and the operators behind one."""

from matplotlib.figure import Figure

from shardwright.core.units import format_time
from shardwright.cost.blocks import Owner
from shardwright.planning.reports.breakdown import TimePart
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import TextRun, advance, wrapped
from shardwright_app.figures.toolkit.theme import Theme, mix
from shardwright_app.figures.toolkit.value_list import Entry, paint_value_list
from shardwright_app.figures.view import View
from shardwright_app.figures.views.pipeline.colours import idle_colour
from shardwright_app.figures.wording import SMALL, SUBTITLE, TEXT, TOP, heading, percent, plan_line
from shardwright_app.phrases import part_name

_NAMES, _AMOUNTS = 140.0, 176.0
_BAR = 26.0
_MEANINGS = {
    "forward": "The compute of the forward passes.",
    "backward": "The compute of the backward passes.",
    "reference": "The frozen model's forward passes, with its traffic.",
    "local_copies": "Slicing and packing tensors between layouts, on each device.",
    "tensor_traffic": "Collectives on activations, between operators.",
    "context_traffic": "All-to-alls, gathers of ids, and attention's exchanges along the sequence.",
    "expert_traffic": "Sending tokens to their experts and back.",
    "launch_gaps": "Waiting for the host to launch kernels that are too short to keep it busy.",
    "recompute": "Repeating forward work whose results were not kept, with its traffic.",
    "weight_traffic": "Gathering weights and reducing gradients, in each micro-batch.",
    "pipeline_transfers": "Handing activations and gradients between stages.",
    "pipeline_bubble": "Waiting for other stages. The Pipeline view shows when, and why.",
    "gradient_sync": "Reducing the gradients, once a step.",
    "weight_sync": "Gathering the updated weights, once a step.",
    "optimizer": "Updating the weights.",
}


def part_colour(theme: Theme, name: str) -> str:
    """Traffic has the colour of the dimension that causes it."""
    along, series = theme.dimensions, theme.series
    return {
        "forward": series[1],
        "backward": series[0],
        "recompute": series[2],
        "reference": mix(series[0], series[6], 0.6),
        "local_copies": series[5],
        "optimizer": series[3],
        "tensor_traffic": along["tp"],
        "context_traffic": along["cp"],
        "expert_traffic": along["ep"],
        "weight_traffic": along["dp"],
        "gradient_sync": mix(along["dp"], theme.text, 0.3),
        "weight_sync": mix(along["dp"], theme.background, 0.4),
        "pipeline_transfers": along["pp"],
        "pipeline_bubble": idle_colour(theme),
    }.get(name, series[-1])


def _selection(owner: Owner) -> Selection:
    return Selection("operator" if isinstance(owner, str) else "edge", owner)


def _label(owner: Owner) -> str:
    if isinstance(owner, str):
        return owner
    block = owner[0].partition(".")[0]
    return f"{owner[0]} → {owner[1].removeprefix(f'{block}.')}"


class TimeView(View):
    title = "Time"
    lazy_fields = ("breakdown",)

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self._parts: dict[str, TimePart] = {}
        # It stays open while one of its operators is selected.
        self._opened = ""

    def prepare(self, subject: Subject) -> None:
        parts = subject.breakdown.parts if subject.breakdown else ()
        self._parts = {part.name: part for part in parts if part.exposed_s + part.hidden_s > 0}

    def select(self, selection: Selection | None) -> None:
        super().select(selection)
        if selection is None or selection.kind == "part":
            self._opened = str(selection.key) if selection else ""

    def prepare_export(self) -> Point:
        return 1100, max(150 + 30 * len(self._parts), 380)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        if not self._parts:
            self.say(sheet, "Working out the step's parts…")
            return
        theme, (width, height), parts = self.theme, self.size, self._parts.values()
        step_s = subject.estimate.step_s
        exposed_s = sum(part.exposed_s for part in parts if part.communicates)
        facts = "no communication"
        if traffic_s := exposed_s + sum(part.hidden_s for part in parts):
            # The part `recompute` holds the collectives that it repeats.
            aside = " (both outside recompute)" if "recompute" in self._parts else ""
            facts = f"{percent(exposed_s / step_s)} of it is exposed communication; "
            facts += f"{percent(1 - exposed_s / traffic_s)} of communication is hidden{aside}"
        lead = f"{format_time(step_s)} a step"
        heading(sheet, theme, width, lead, facts, plan_line(subject.plan, theme))
        self._paint_step(sheet, Box(12, TOP, width - 24, _BAR), step_s)
        top, panel = TOP + _BAR + 12, min(max(0.34 * width, 170), 420)
        self._paint_parts(sheet, Box(12, top, width - panel - 42, height - top - 6), step_s)
        self._paint_owners(sheet, Box(width - panel - 12, top, panel, height - top - 6), subject)

    def describe(self, selection: Selection) -> str:
        if selection.kind == "part" and (part := self._parts.get(str(selection.key))):
            amount = f"{self._name(part.name)}: {format_time(part.exposed_s)} of the step"
            if part.hidden_s:
                amount += f", and {format_time(part.hidden_s)} hidden"
            owners = [f"{_label(o)}: {format_time(s)}" for o, s in list(part.owners_s.items())[:5]]
            return "\n".join(filter(None, [amount, _MEANINGS.get(part.name), *owners]))
        shares = [
            f"{self._name(part.name)}: {format_time(own_s)} a step"
            for part in self._parts.values()
            if (own_s := _own_s(part, selection))
        ]
        return "\n".join([_label(selection.key), *shares]) if shares else ""  # type: ignore[arg-type]

    def _name(self, part: str) -> str:
        return part_name(part, self.subject.plan.cp, self.subject.plan.tp) if self.subject else part

    @property
    def _shown(self) -> TimePart:
        """The part that was clicked; else that which the selection, or all, weighs most in."""
        parts, opened = self._parts.values(), self._parts.get(self._opened)
        most = max(parts, key=lambda part: (_own_s(part, self.selection), part.exposed_s))
        if opened and (_own_s(opened, self.selection) or not _own_s(most, self.selection)):
            return opened
        return most

    def _paint_step(self, sheet: Sheet, area: Box, step_s: float) -> None:
        theme, x = self.theme, area.x
        for name, part in self._parts.items():
            box = area._replace(x=x, width=area.width * part.exposed_s / step_s)
            colour, share = part_colour(theme, name), percent(part.exposed_s / step_s)
            sheet.box(box._replace(width=max(box.width - 1, 0.5)), colour)
            for text in (f"{self._name(name)} {share}", share):
                if advance(text) * TEXT < box.width - 6:
                    sheet.text(*box.centre, (TextRun(text, theme.ink_on(colour)),), TEXT, align=0.5)
                    break
            sheet.targets.append((box, Selection("part", name)))
            if self.selected("part") == name:
                sheet.ring(box, theme.selection)
            x = box.right

    def _paint_parts(self, sheet: Sheet, area: Box, step_s: float) -> None:
        theme, parts, shown = self.theme, self._parts, self._shown
        pitch = min((area.height - 20) / len(parts), 52)
        longest_s = max(part.exposed_s + part.hidden_s for part in parts.values())
        left, length = area.x + _NAMES, max(area.width - _NAMES - _AMOUNTS, 0)
        columns = area.right - 118, area.right - 70, area.right - 4
        for x, title in zip(columns, ("exposed", "share", "hidden"), strict=True):
            sheet.text(x, area.y + 9, (TextRun(title, theme.muted),), TEXT, align=1)
        key = (TextRun("■", theme.muted), TextRun(" exposed   □ hidden", theme.muted))
        if length > 110:
            sheet.text(left, area.y + 9, key, TEXT)
        sheet.text(area.x + 4, area.y + 9, (TextRun("Part", theme.text, True),), SUBTITLE)
        rule = round(area.y + 20) - 0.5
        sheet.line([(area.x, rule), (area.right, rule)], theme.border)
        for number, (name, part) in enumerate(parts.items()):
            row = Box(area.x, rule + 2 + number * pitch, area.width, pitch - 1)
            y, colour, size = row.centre[1], part_colour(theme, name), min(TEXT, pitch)
            if part is shown:
                sheet.box(row, theme.panel, radius=3, depth=Depth.BACKDROP)
            sheet.text(area.x + 4, y, (TextRun(self._name(name), theme.text, part is shown),), size)
            thickness, per_s = round(min(0.56 * pitch, 24)), length / longest_s
            bar = Box(left, round(y - thickness / 2), max(part.exposed_s * per_s, 1), thickness)
            sheet.box(bar, colour)
            if part.hidden_s:
                rest = Box(bar.right, bar.y + 0.5, part.hidden_s * per_s, thickness - 1)
                sheet.box(rest, None, colour)
            if own_s := _own_s(part, self.selection):
                own = bar._replace(width=max(own_s * per_s, 2))
                sheet.box(own, theme.selection, depth=Depth.MARKS)
            hidden = format_time(part.hidden_s) if part.hidden_s else ""
            texts = format_time(part.exposed_s), percent(part.exposed_s / step_s), hidden
            for x, text in zip(columns, texts, strict=True):
                sheet.text(x, y, (TextRun(text, theme.text),), size, align=1)
            sheet.targets.append((row, Selection("part", name)))
            if self.selected("part") == name:
                sheet.ring(row, theme.selection)

    def _paint_owners(self, sheet: Sheet, area: Box, subject: Subject) -> None:
        theme, part = self.theme, self._shown
        note = _MEANINGS.get(part.name, "")
        if part.hidden_s:
            note += " Hidden time is included."
        if subject.breakdown and subject.plan.pp > 1 and part.owners_s:
            per_step = part.name.endswith("_sync") or part.name == "optimizer"
            if not per_step:
                note += f" On stage {subject.breakdown.stage}, the slowest."
        lines = wrapped(note, SMALL, area.width - 8)
        most_s = max(part.owners_s.values(), default=1)
        entries = [
            Entry(_label(owner), format_time(time_s), time_s / most_s, _selection(owner))
            for owner, time_s in part.owners_s.items()
        ]
        title = Entry(f"Behind {self._name(part.name)}", "a step" if entries else "")
        area = area._replace(height=area.height - 14 * len(lines) - 4)
        colour = part_colour(theme, part.name)
        y = paint_value_list(sheet, theme, area, title, entries, colour, self.selection)
        for number, text in enumerate(lines):
            sheet.text(area.x + 4, y + 9 + 14 * number, (TextRun(text, theme.muted),), SMALL)


def _own_s(part: TimePart, selection: Selection | None) -> float:
    if selection is None or selection.kind not in ("operator", "edge"):
        return 0.0
    return part.owners_s.get(selection.key, 0.0)  # type: ignore[call-overload, no-any-return]
