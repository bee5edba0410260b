"""The Hardware view: each device and cluster size by the run's duration and its cost."""

from itertools import pairwise
from math import dist

import numpy as np

from shardwright.core.units import format_count
from shardwright.planning.search.sizing import HardwareOption, HardwareOptions
from shardwright.spec.search import SizeSection
from shardwright_app import sizing_words
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.axes import Chart, Scale
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, shortened, width_of
from shardwright_app.figures.toolkit.theme import mix
from shardwright_app.figures.view import View
from shardwright_app.figures.wording import TEXT, TOP, heading, plan_line
from shardwright_app.plan_words import plan_text

_PITCH = 17
_CHART_HEIGHT = 330
_GAP = 14
_DEVICE_WIDTH = 150
# Where a point's label may lie: across and down from it, and its alignment.
# Clear of the ring around a chosen point.
_LABEL_PLACES = ((0, -15, 0.5), (0, 15, 0.5), (11, 0, 0.0), (-11, 0, 1.0))


class HardwareView(View):
    title = "Hardware"
    lazy_fields = ("hardware",)
    min_size = (560, 320)

    def prepare_export(self) -> Point:
        rows = len(self.subject.hardware.every) if self.subject and self.subject.hardware else 0
        return 1100, TOP + _CHART_HEIGHT + _PITCH * (rows + 1) + 12

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        (width, height), sizing = self.size, subject.hardware
        if sizing is None:
            self.say(sheet, "Searching for the best plan on each cluster…")
            return
        below = (TextRun(sizing_words.about(subject.job), self.theme.muted),)
        heading(sheet, self.theme, width, *sizing_words.answer(subject.job, sizing), below)
        charted = any(option.best for option in sizing.every)
        room = height - TOP - 8 - charted * min(_CHART_HEIGHT, 0.6 * (height - TOP))
        rows = min(len(sizing.every), int(room // _PITCH) - 1)
        table_y = height - 8 - _PITCH * (rows + 1) if charted else TOP
        if charted:
            self._paint_chart(sheet, subject, sizing, Box(0, TOP - 2, width - 22, table_y - TOP))
        self._paint_table(sheet, sizing, table_y, rows)

    def describe(self, selection: Selection) -> str:
        every = self.subject.hardware.every if self.subject and self.subject.hardware else ()
        if (index := selection.index("hardware", len(every))) is None:
            return ""
        option = every[index]
        lines = [sizing_words.cluster(option), option.obstacle]
        if option.best:
            shown = list(sizing_words.figures(option).items())[2:]
            lines += [plan_text(option.best.plan), f"memory: {option.best.verdict}"]
            lines += [f"{name}: {text}" for name, text in shown if text]
        return "\n".join(filter(None, lines))

    def _colours(self, sizing: HardwareOptions) -> dict[str, str]:
        hues = list(self.theme.dimensions.values())
        hues += [mix(hue, self.theme.text, 0.45) for hue in hues]
        names = sorted({option.device for option in sizing.every})
        return {name: hues[number % len(hues)] for number, name in enumerate(names)}

    def _paint_chart(
        self, sheet: Sheet, subject: Subject, sizing: HardwareOptions, area: Box
    ) -> None:
        theme, limits, priced = self.theme, subject.job.size, sizing.priced
        planned = {index: option for index, option in enumerate(sizing.every) if option.best}
        values = {
            index: (sizing_words.duration(o)[0], (priced and o.cost) or o.device_hours)
            for index, o in planned.items()
        }
        times = [*(x for x, _ in values.values()), *filter(None, [limits.days])]
        costs = [*(y for _, y in values.values()), *filter(None, [limits.budget])]
        unit = sizing_words.duration(planned[0])[1]
        across = f"{unit}; each point is labelled with its nodes"
        up = "cost" if priced else "device-hours"
        chart = Chart(
            Chart.viewport_for(area),
            Scale(across, min(times) / 1.25, max(times) * 1.25, log=True),
            Scale(up, min(costs) / 1.12, max(costs) * 1.12, format_count, log=True),
        )
        chart.paint_grid(sheet, theme)
        chart.paint_axes(sheet, theme)
        places = {index: chart.point(*value) for index, value in values.items()}
        colours = self._colours(sizing)
        titles = {option.device: sizing_words.device(option) for option in sizing.every}
        legend: Line = ()
        lines: list[tuple[Point, Point]] = []
        for device, colour in colours.items():
            line = sorted((o.nodes, places[i]) for i, o in planned.items() if o.device == device)
            if len(line) > 1:
                sheet.line([place for _, place in line], colour, weight=1.5)
            legend += (TextRun(f"   {titles[device]}", colour, bold=True),) if line else ()
            lines += pairwise(place for _, place in line)
        if any(option.obstacle for option in planned.values()):
            legend += (TextRun("   hollow: over a limit", theme.muted),)
        sheet.text(area.right, area.y + 6, legend, TEXT, align=1, room=area.width - 110)
        dots = [Box(x, y, 0, 0).grown(4) for x, y in places.values()]
        self._paint_limits(sheet, chart, limits, dots)
        along = (np.linspace(*ends, max(int(dist(*ends) / 5), 2)) for ends in lines)
        crossed = [
            *dots,
            *(Box(x, y, 0, 0).grown(1) for points in along for x, y in points.tolist()),
        ]
        for index, option in planned.items():
            colour, (x, y) = colours[option.device], places[index]
            sheet.dot(x, y, 4, theme.background if option.obstacle else colour, colour)
            box = Box(x, y, 0, 0).grown(7)
            sheet.targets.append((box, Selection("hardware", index)))
            if self.selected("hardware") == index:
                sheet.ring(box, theme.selection, 7)
            elif index == 0 and sizing.options:
                sheet.ring(box, theme.text, 7)
            label = (TextRun(f"{option.nodes:,}", colour, bold=index == 0),)
            near = [box for box in crossed if abs(box.x - x) < 50 and abs(box.y - y) < 30]
            if not _label(sheet, chart.viewport.rect, near, (x, y), label):
                _label(sheet, chart.viewport.rect, dots, (x, y), label)

    def _paint_limits(
        self, sheet: Sheet, chart: Chart, limits: SizeSection, dots: list[Box]
    ) -> None:
        rect, colour = chart.viewport.rect, self.theme.verdicts["fails"]
        if days := limits.days:
            x = float(chart.x(days))
            sheet.line([(x, rect.y), (x, rect.bottom)], colour, dashed=True)
            place = x, rect.bottom - 9
            _label(
                sheet,
                rect,
                [*dots, Box(x, rect.y, 1, rect.height)],
                place,
                _words("deadline", colour),
            )
        if budget := limits.budget:
            y = float(chart.y(budget))
            sheet.line([(rect.x, y), (rect.right, y)], colour, dashed=True)
            _label(
                sheet,
                rect,
                [*dots, Box(rect.x, y, rect.width, 1)],
                (rect.x + 26, y),
                _words("budget", colour),
            )

    def _paint_table(self, sheet: Sheet, sizing: HardwareOptions, top: float, rows: int) -> None:
        theme, width, colours = self.theme, self.size[0], self._colours(sizing)
        # Where not all have room, the last row says so.
        shown = sizing.every if rows == len(sizing.every) else sizing.every[: rows - 1]
        cells = [
            sizing_words.figures(o)
            if o.best
            else {"device": sizing_words.device(o), "nodes": f"{o.nodes:,}"}
            for o in shown
        ]
        ends, x = {}, 4.0
        for name in (name for name in cells[0] if any(row.get(name) for row in cells)):
            texts = [name, *(row.get(name, "") for row in cells)]
            widest = max(width_of((TextRun(text, "", bold=True),), TEXT) for text in texts)
            ends[name] = x = x + _GAP + min(widest, _DEVICE_WIDTH)

        def cell(name: str, y: float, run: TextRun) -> None:
            line, left = shortened((run,), TEXT, _DEVICE_WIDTH), name == "device"
            sheet.text(4 + _GAP if left else ends[name], y, line, TEXT, align=not left)

        for name in ends:
            cell(name, top + _PITCH / 2, TextRun(name, theme.muted))
        sheet.text(x + _GAP, top + _PITCH / 2, _words("best plan", theme.muted), TEXT)
        rule = round(top + _PITCH) - 0.5
        sheet.line([(12, rule), (width - 12, rule)], theme.border)
        for index, (option, texts_of) in enumerate(zip(shown, cells, strict=True)):
            row = Box(12, rule + 1 + index * _PITCH, width - 24, _PITCH)
            y, ink = row.centre[1], theme.muted if option.obstacle else theme.text
            if option.own:
                sheet.box(row, theme.panel, radius=3, depth=Depth.BACKDROP)
            for name in ends.keys() & texts_of.keys():
                colour = colours[option.device] if name == "device" else ink
                cell(name, y, TextRun(texts_of[name], colour, index == 0 and not option.obstacle))
            left = (x if option.best else ends["nodes"]) + _GAP
            sheet.text(left, y, self._remarks(option), TEXT, room=width - 14 - left)
            sheet.targets.append((row, Selection("hardware", index)))
            if self.selected("hardware") == index:
                sheet.ring(row, theme.selection)
        if more := len(sizing.every) - len(shown):
            y = rule + 1 + (len(shown) + 0.5) * _PITCH
            sheet.text(4 + _GAP, y, _words(f"and {more} more", theme.muted), TEXT)

    def _remarks(self, option: HardwareOption) -> Line:
        theme, best = self.theme, option.best
        if not best:
            return _words(option.obstacle, theme.muted)
        marks = {
            option.obstacle: theme.verdicts["fails"],
            "tight" if best.verdict == "tight" else "": theme.verdicts["tight"],
            "this cluster" if option.own else "": theme.text,
        }
        runs = (TextRun(f"{text}   ", colour) for text, colour in marks.items() if text)
        return (*runs, *plan_line(best.plan, theme))


def _words(text: str, colour: str) -> Line:
    return (TextRun(text, colour),)


def _label(sheet: Sheet, within: Box, avoided: list[Box], point: Point, line: Line) -> bool:
    """Write beside a point, where there is room."""
    width = width_of(line, TEXT)
    taken = [*avoided, *(box for _, box in sheet.texts)]
    for across, down, align in _LABEL_PLACES:
        x, y = point[0] + across, point[1] + down
        box = Box(x - align * width, y - TEXT / 2, width, TEXT)
        inside = within.contains(box.x, box.y) and within.contains(box.right, box.bottom)
        if inside and not any(map(box.grown(1).overlaps, taken)):
            sheet.text(x, y, line, TEXT, align=align)
            return True
    return False
