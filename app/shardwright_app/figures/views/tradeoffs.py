"""The Trade-offs view: every plan by time and memory, with the Pareto front and the capacity."""

import numpy as np
from matplotlib.figure import Figure

from shardwright.core.units import format_time
from shardwright.cost.estimate import Estimate
from shardwright.planning.reports.tradeoffs import TradeOffs
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.axes import Chart, Scale
from shardwright_app.figures.toolkit.scatter import Scatter
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, width_of
from shardwright_app.figures.toolkit.theme import Theme, mix
from shardwright_app.figures.view import Option, View
from shardwright_app.figures.wording import TEXT, TOP, gib, heading, percent, plan_line
from shardwright_app.phrases import counted
from shardwright_app.plan_words import plan_text

# By default the picture ends at so many times the fastest step, and the capacity.
_SLOWEST, _LARGEST = 3.0, 1.6
_REACH = 6.0


class TradeoffsView(View):
    """Times are those of a step of the shown plan's batch."""

    title = "Trade-offs"
    export_size = (1100, 620)
    lazy_fields = ("ranking", "trade_offs")
    options = (Option("whole", "Far plans too", False),)

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self.chart: Chart | None = None
        self._found: TradeOffs | None = None
        self._batch = 1
        self._scales: tuple[Scale, Scale] | None = None
        self._scatter: tuple[Box, Scatter] | None = None

    def prepare(self, subject: Subject) -> None:
        found, own, before = subject.trade_offs, subject.estimate, self._scales
        self._found = found if found and found.ranking is subject.ranking else None
        self._scales, self._batch = None, own.plan.global_batch
        if not (self._found and found and len(found.fails)):
            return
        times_s = [found.sequence_s.min() * self._batch, found.sequence_s.max() * self._batch]
        most_gib = max(float(found.device_gib.max()), own.device_gib, own.capacity_gib)
        least_gib = min(float(found.device_gib.min()), own.device_gib, own.capacity_gib)
        x_scale = Scale("GiB on the fullest device", least_gib / 1.2, most_gib * 1.2, log=True)
        if found.front and not self.values["whole"]:
            best_s = self._step_s(next(iter(found.front.values())))
            slowest_s = max([_SLOWEST * best_s, *map(self._step_s, found.ranking.plans)])
            times_s = [max(times_s[0], best_s / 2), min(times_s[1], slowest_s)]
            most_gib = max(min(most_gib, _LARGEST * own.capacity_gib), own.device_gib)
            x_scale = Scale(x_scale.title, 0, 1.04 * most_gib)
        title = "time of a step" if found.one_batch else f"time for {self._batch:,} sequences"
        low_s, high_s = min(times_s[0], own.step_s), max(times_s[1], own.step_s)
        # Room for a mark at either end, and above for the labels of the limits.
        spare = max((high_s / low_s) ** 0.08, 1.1)
        self._scales = x_scale, Scale(title, low_s / spare, high_s * spare, format_time, log=True)
        self.viewport.moved &= before == self._scales

    def arrange(self, subject: Subject) -> None:
        (width, height), self._scatter, self.chart = self.size, None, None
        if self._scales:
            self.set_viewport(
                Chart.viewport_for(Box(0, TOP - 2, width - 26, height - TOP + 2), max_scale=200)
            )
            self.chart = Chart(self.viewport, *self._scales)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        theme, found, chart = self.theme, self._found, self.chart
        if found is None or chart is None:
            none = "The framework's rules refuse every candidate, so there is no plan to draw."
            self.say(sheet, none if found else "Pricing every plan, and tracing the front…")
            return
        chart.paint_grid(sheet, theme)
        scatter, shades = self._cells(found, chart), self._shades()
        scatter.paint(sheet, found.fails, shades)
        self._paint_capacity(sheet, subject, chart)
        self._paint_marks(sheet, subject, found, chart)
        sheet.cover(self.viewport.margins(self.size), theme.background)
        chart.paint_axes(sheet, theme)
        rect, own = (
            self.viewport.rect,
            (TextRun("◆  ", theme.text), *plan_line(subject.plan, theme)),
        )
        sheet.text(rect.right, rect.y - 14, own, TEXT, align=1, room=rect.width - 110)
        beyond = len(found.fails) - int(scatter.counts.sum())
        facts = f"{np.count_nonzero(~found.fails):,} fit, with {len(found.front):,} on the front"
        if beyond:
            facts += f"; {beyond:,} lie outside the picture"
        key: Line = (
            *(TextRun("◆", theme.text), TextRun(" the plan shown    ", theme.muted)),
            *(TextRun("●", theme.verdicts["fits"]), TextRun(" Pareto front    ", theme.muted)),
            *(
                TextRun("○", theme.muted),
                TextRun(" ranked in All plans    ", theme.muted),
            ),
            *(TextRun("■", shades[0][2]), TextRun(" fits    ", theme.muted)),
            *(
                TextRun("■", shades[1][2]),
                TextRun(" does not    stronger where crowded", theme.muted),
            ),
        )
        heading(sheet, theme, self.size[0], counted(len(found.fails), "valid plan"), facts, key)

    def pick(self, x: float, y: float) -> Selection | None:
        if not (self._found and self.chart and self.viewport.rect.contains(x, y)):
            return None
        apart = {
            selection: float(np.hypot(*np.subtract(self._place(self.chart, plan), (x, y))))
            for selection, plan in self._known(self._found).items()
        }
        if apart and apart[nearest := min(apart, key=apart.__getitem__)] <= _REACH:
            return nearest
        index = self._cells(self._found, self.chart).at(x, y)
        return None if index is None else Selection("candidate", index)

    def outline(self, selection: Selection) -> Box | None:
        found, chart = self._found, self.chart
        if not (found and chart):
            return None
        if plan := self._known(found).get(selection):
            return Box(*self._place(chart, plan), 0, 0).grown(7)
        if (index := selection.index("candidate", len(found.fails))) is None:
            return None
        place = chart.point(found.device_gib[index], found.sequence_s[index] * self._batch)
        return Box(*place, 0, 0).grown(6)

    def describe(self, selection: Selection) -> str:
        if (found := self._found) is None:
            return ""
        if plan := self._known(found).get(selection):
            number = selection.index("plan", len(found.ranking.plans))
            figures = f"{format_time(plan.step_s)} a step, {percent(plan.mfu)} MFU"
            lines = ["On the Pareto front" if number is None else f"Rank {number + 1}"]
            lines += [plan_text(plan.plan), figures]
            return "\n".join([*lines, f"{gib(plan.device_gib)} GiB: {plan.verdict}"])
        if (index := selection.index("candidate", len(found.fails))) is None:
            return ""
        time = format_time(found.sequence_s[index] * self._batch)
        verdict = "does not fit" if found.fails[index] else "fits"
        return f"About {time} and {gib(found.device_gib[index])} GiB: {verdict}\nClick for its plan"

    def _step_s(self, plan: Estimate) -> float:
        return plan.step_s * self._batch / plan.plan.global_batch

    def _place(self, chart: Chart, plan: Estimate) -> Point:
        return chart.point(plan.device_gib, self._step_s(plan))

    def _known(self, found: TradeOffs) -> dict[Selection, Estimate]:
        """The ranked first, so that a plan that is both goes by its rank."""
        known = {Selection("plan", index): plan for index, plan in enumerate(found.ranking.plans)}
        return known | {Selection("candidate", index): plan for index, plan in found.front.items()}

    def _cells(self, found: TradeOffs, chart: Chart) -> Scatter:
        if self._scatter is None or self._scatter[0] != self.viewport.visible:
            x, y = chart.x(found.device_gib), chart.y(found.sequence_s * self._batch)
            self._scatter = self.viewport.visible, Scatter.of(self.viewport.rect, x, y)
        return self._scatter[1]

    def _shades(self) -> list[list[str]]:
        theme = self.theme
        return [
            [mix(theme.background, colour, strength) for strength in (0.45, 0.62, 0.8, 1)]
            for colour in (theme.series[1], mix(theme.border, theme.line, 0.3))
        ]

    def _paint_capacity(self, sheet: Sheet, subject: Subject, chart: Chart) -> None:
        theme, rect, own = self.theme, self.viewport.rect, subject.estimate
        if rect.x < (x := round(chart.x(own.capacity_gib)) + 0.5) < rect.right:
            sheet.line([(x, rect.y), (x, rect.bottom)], theme.text, depth=Depth.SHAPES)
            label = (TextRun(f"capacity {gib(own.capacity_gib)} GiB", theme.text),)
            width = width_of(label, TEXT) + 8
            left = x + 2 if x + 2 + width < rect.right else x - width - 2
            self._label(sheet, Box(left, rect.y + 1, width, 16), label)

    def _label(self, sheet: Sheet, box: Box, line: Line) -> None:
        """On a plate, since the cloud may lie behind; left out where there is no room."""
        rect = self.viewport.rect
        within = rect.contains(box.x, box.y) and rect.contains(box.right, box.bottom)
        if within and not any(box.overlaps(other) for _, other in sheet.texts):
            sheet.box(box, self.theme.background, radius=3, depth=Depth.MARKS)
            sheet.text(box.x + 4, box.centre[1], line, TEXT)

    def _paint_marks(self, sheet: Sheet, subject: Subject, found: TradeOffs, chart: Chart) -> None:
        theme, green = self.theme, self.theme.verdicts["fits"]
        places = [self._place(chart, plan) for plan in found.front.values()]
        stairs = places[:1]
        for x, y in places[1:]:
            stairs += [(stairs[-1][0], y), (x, y)]
        if len(stairs) > 1:
            sheet.line(stairs, green, weight=1.6, depth=Depth.SHAPES)
        for plan in found.ranking.plans:
            ring = Box(*self._place(chart, plan), 0, 0).grown(3.5)
            sheet.box(ring, theme.background, theme.muted, radius=3.5, weight=0.7)
        for place in places:
            sheet.dot(*place, 3, green)
        own = subject.estimate
        x, y = self._place(chart, own)
        # With a rim of the ground, or it would be lost among its neighbours.
        for r, ink, depth in ((11, theme.background, Depth.DETAILS), (7, theme.text, Depth.MARKS)):
            sheet.polygon([(x - r, y), (x, y - r), (x + r, y), (x, y + r)], ink, depth)
        if self.selection and (box := self.outline(self.selection)):
            sheet.ring(box.grown(3), theme.selection, 10)
