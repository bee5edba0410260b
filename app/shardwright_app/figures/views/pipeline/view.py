"""The Pipeline view: each stage's passes through one step, its bubbles, and memory under them."""

from math import ceil

import numpy as np
from matplotlib.figure import Figure

from shardwright.core.arrays import Floats, Ints
from shardwright.core.units import format_time
from shardwright.cost.estimate import Estimate, Stage
from shardwright.cost.memory.peak import of_capacity
from shardwright.planning.reports.timeline import Pass, Timeline
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject, marked_stages
from shardwright_app.figures.toolkit.axes import round_ticks
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, advance, width_of
from shardwright_app.figures.toolkit.theme import Theme, mix
from shardwright_app.figures.toolkit.viewport import Viewport
from shardwright_app.figures.view import View
from shardwright_app.figures.views.pipeline.colours import idle_colour, pass_colour
from shardwright_app.figures.views.pipeline.lanes import Lanes
from shardwright_app.figures.views.pipeline.overview import paint_overview
from shardwright_app.figures.wording import SMALL, TEXT, gib, heading, percent, plan_line
from shardwright_app.phrases import counted, spaced
from shardwright_app.plan_words import DOT

_LEFT, _TOP, _RIGHT, _BOTTOM, _BETWEEN = 76.0, 66.0, 24.0, 10.0, 28.0
_TALLEST_LANE, _OVERVIEW, _SHORTEST_WITH_OVERVIEW, _RULER = 76.0, 24.0, 300.0, 18.0
# The first zoom gives the mean pass so many pixels; a still picture is content with fewer.
_FIRST_PASS, _EXPORTED_PASS = 26.0, 5.0
# A stage's lane has one for its communication under it, if it is this tall.
_WITH_SENDS, _SENDS = 12.0, 0.26
# What fills the step after the last pass, in order.
_AFTER_PASSES = ("gradient_sync", "optimizer", "weight_sync")
_CAUSES = {
    "fill_and_drain": "as the pipeline fills and drains",
    "imbalance": "from uneven stages",
    "transfers": "for transfers",
}
# Beyond so many in sight, or under so many pixels each, passes are summed over slices of time.
_MAX_BOXES, _NARROWEST = 9000, 1.2
_MAX_NUMBERS = 1500
_CAPACITY_KEY = 70.0
_SLICE, _MAX_SLICES = 8.0, 5000


class PipelineView(View):
    """The viewport runs along the step, in seconds; the stages always fit."""

    title = "Pipeline"
    lazy_fields = ("timeline",)

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self._lanes: Lanes | None = None
        # The pass that was last under the pointer, to say more than its micro-batch's number.
        self._pointed: int | None = None
        self._overview: Box | None = None
        self._first_pass = _FIRST_PASS

    def prepare(self, subject: Subject) -> None:
        if not (self._lanes and self._lanes.timeline is subject.timeline):
            self._lanes = Lanes(subject.timeline) if subject.timeline else None
            self._pointed = None

    def arrange(self, subject: Subject) -> None:
        if timeline := subject.timeline:
            (width, height), span_s = self.size, max(timeline.step_s, timeline.total_s)
            top, self._overview = _TOP, None
            if height >= _SHORTEST_WITH_OVERVIEW:
                self._overview = Box(_LEFT, top + 2, width - _LEFT - _RIGHT, _OVERVIEW)
                top = self._overview.bottom + 4
            top += _RULER
            room = height - top - _BOTTOM - _BETWEEN
            tall = min(0.74 * room, _TALLEST_LANE * len(timeline.peak_gib))
            rect = Box(_LEFT, top, width - _LEFT - _RIGHT, tall)
            least, pass_s = rect.width / span_s, float((timeline.end_s - timeline.start_s).mean())
            self.viewport.moved &= self.viewport.extent[0] == span_s
            # The whole step is worth passes of half the width.
            first = least if 2 * least * pass_s > self._first_pass else self._first_pass / pass_s
            self.set_viewport(
                Viewport(rect, (span_s, 1e-12), first, least, max(least, 120 / pass_s))
            )

    def fit(self) -> None:
        """Back to the first picture; from there, out to the whole step."""
        if self.viewport.moved:
            super().fit()
        else:
            self.viewport.zoom(0, 0, 0)

    def activate(self, selection: Selection) -> bool:
        match selection:
            case Selection("place", (float(time_s), _)):
                self.viewport.moved = True
                self.viewport.scroll_to(time_s - self.viewport.visible.width / 2, 0)
                return True
        return False

    def prepare_export(self) -> Point:
        self._first_pass = 2 * _EXPORTED_PASS
        super().fit()
        stages = self.subject.plan.pp if self.subject else 1
        return 1500, min(360 + 44 * stages, 1100)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        if self._lanes is None:
            self.say(sheet, "Running the schedule…")
            return
        theme, timeline, rect = self.theme, self._lanes.timeline, self.viewport.rect
        marked = marked_stages(subject, self.selection)
        estimate = subject.estimate
        stage = marked[0] if marked else estimate.fullest_stage
        top = rect.bottom + _BETWEEN
        plot = rect._replace(y=top, height=self.size[1] - _BOTTOM - top)
        most_gib = 1.08 * max(estimate.capacity_gib, estimate.device_gib)
        merged = self._paint_passes(sheet, self._lanes)
        self._paint_end(sheet, timeline, estimate)
        keys = self._paint_memory(sheet, self._lanes, stage, estimate.stages[stage], plot, most_gib)
        sheet.cover(self.viewport.margins(self.size)[1:3], theme.background)
        if area := self._overview:
            paint_overview(sheet, theme, area, self._lanes, self.viewport)
            sheet.text(
                area.x - 8, area.centre[1], (TextRun("whole step", theme.muted),), SMALL, align=1
            )
        self._paint_labels(sheet, timeline, marked)
        self._paint_scales(sheet, subject, plot, most_gib)
        fullest = ", the fullest" if not marked and len(timeline.peak_gib) > 1 else ""
        peak = of_capacity(estimate.stages[stage].device_gib, estimate.capacity_gib)
        caption = TextRun(f"Memory of stage {stage}{fullest}: {peak}     ", theme.text)
        lines, room = [(caption, *key) for key in keys], plot.width - _CAPACITY_KEY
        line = next((line for line in lines if width_of(line, TEXT) <= room), (caption,))
        sheet.text(plot.x, plot.y - 9, line, TEXT, room=room)
        self._paint_heading(sheet, subject, timeline, merged)

    def pick(self, x: float, y: float) -> Selection | None:
        rect = self.viewport.rect
        if self._overview and self._overview.contains(x, y):
            return Selection("place", ((x - rect.x) / rect.width * self.viewport.extent[0], 0.0))
        if self._lanes is None or not rect.y <= y < rect.bottom or x > rect.right:
            return None
        stage, time_s = int((y - rect.y) / self._pitch), self.viewport.to_scene(x, y)[0]
        if x < rect.x or not (found := self._lanes.between(stage, time_s, time_s)):
            return Selection("stage", stage)
        self._pointed = found[0]
        return Selection("micro_batch", int(self._lanes.timeline.micro_batch[found[0]]))

    def outline(self, selection: Selection) -> Box | None:
        if self._lanes and (at := self._pointed_in(selection)) is not None:
            return Box(*self._boxes(self._lanes.timeline, np.array([at]))[0])
        return super().outline(selection)

    def describe(self, selection: Selection) -> str:
        if self._lanes is None or self.subject is None:
            return ""
        timeline, estimate = self._lanes.timeline, self.subject.estimate
        plan = estimate.plan
        if (stage := selection.index("stage", plan.pp)) is not None:
            busy_s = float((timeline.end_s - timeline.start_s)[timeline.stage == stage].sum())
            times = f"works {format_time(busy_s)}, waits {format_time(timeline.total_s - busy_s)}"
            peak = of_capacity(estimate.stages[stage].device_gib, estimate.capacity_gib)
            return f"Stage {stage}\n{times}\n{peak} at the peak"
        if (number := selection.index("micro_batch", plan.micro_batches)) is None:
            return ""
        own = timeline.micro_batch == number
        span = format_time(timeline.start_s[own].min()), format_time(timeline.end_s[own].max())
        lines = [f"Micro-batch {number}, in flight from {span[0]} to {span[1]}"]
        if (at := self._pointed_in(selection)) is not None:
            kind, took_s = Pass(timeline.kind[at]), timeline.end_s[at] - timeline.start_s[at]
            place = f"chunk {timeline.chunk[at]} on stage {timeline.stage[at]}"
            lines.append(f"{spaced(kind.name.lower())} of {place}: {format_time(took_s)}")
            overhead_gib = sum(estimate.stages[timeline.stage[at]].overhead_gib.values())
            held = of_capacity(timeline.memory_gib[at] + overhead_gib, estimate.capacity_gib)
            lines.append(f"{held} meanwhile")
        return "\n".join(lines)

    @property
    def _pitch(self) -> float:
        stages = len(self._lanes.timeline.peak_gib) if self._lanes else 1
        return self.viewport.rect.height / stages

    def _pointed_in(self, selection: Selection) -> int | None:
        if self._lanes is None or self._pointed is None:
            return None
        number = int(self._lanes.timeline.micro_batch[self._pointed])
        return self._pointed if selection == Selection("micro_batch", number) else None

    @property
    def _sends_height(self) -> int:
        return round(min(_SENDS * self._pitch, 15)) if self._pitch >= _WITH_SENDS else 0

    def _across(self, starts_s: Floats, ends_s: Floats) -> Floats:
        """Rows of x and width, cut off just outside the window."""
        rect = self.viewport.rect
        x = self.viewport.point(0, 0)[0] + np.column_stack([starts_s, ends_s]) * self.viewport.scale
        x = x.clip(rect.x - 4, rect.right + 4)
        return np.column_stack([x[:, 0], x[:, 1] - x[:, 0]])

    def _placed(self, stages: Ints, starts_s: Floats, ends_s: Floats, every: int = 1) -> Floats:
        pitch, (x, width) = self._pitch, self._across(starts_s, ends_s).T
        top, bottom = (self.viewport.rect.y + pitch * (stages + n) for n in (0, every))
        height = bottom.round() - top.round() - (pitch >= 5) - self._sends_height
        return np.column_stack([x, top.round(), width, height.clip(1)])

    def _under(self, boxes: Floats) -> Floats:
        """The same spans, in the lane of communication; at least wide enough to be seen."""
        x, y, width, height = boxes.T
        tall = np.full(len(x), max(self._sends_height - 3, 1))
        return np.column_stack([x, y + height + 1, width.clip(2), tall])

    def _boxes(self, timeline: Timeline, passes: Ints) -> Floats:
        start_s, end_s = timeline.start_s[passes], timeline.end_s[passes]
        return self._placed(timeline.stage[passes], start_s, end_s)

    def _paint_passes(self, sheet: Sheet, lanes: Lanes) -> bool:
        """True if they were too many to tell apart."""
        theme, timeline, visible = self.theme, lanes.timeline, self.viewport.visible
        every = ceil(2 / self._pitch)
        stages = range(0, len(timeline.peak_gib), every)
        seen = [lanes.between(stage, visible.x, visible.right) for stage in stages]
        most = min(_MAX_BOXES, len(stages) * self.viewport.rect.width / _NARROWEST)
        starts_s, ends_s = np.zeros(len(stages)), np.full(len(stages), timeline.total_s)
        whole = self._placed(np.array(stages), starts_s, ends_s, every)
        sheet.boxes(whole, idle_colour(theme), depth=Depth.BACKDROP)
        if self._sends_height:
            sheet.boxes(self._under(whole), theme.panel, depth=Depth.BACKDROP)
        if merged := sum(map(len, seen)) > most or every > 1:
            self._paint_shares(sheet, lanes, stages)
        else:
            passes = np.concatenate([np.array(r, int) for r in seen])
            self._paint_each(sheet, timeline, passes)
            if self._sends_height:
                sent = passes[timeline.sends[passes]]
                ends_s = timeline.end_s[sent]
                sends = self._placed(timeline.stage[sent], ends_s, ends_s + timeline.transfer_s)
                sheet.boxes(self._under(sends), theme.dimension("pp"))
        if isinstance(number := self.selected("micro_batch"), int):
            boxes = self._boxes(timeline, np.flatnonzero(timeline.micro_batch == number))
            sheet.boxes(boxes, None, theme.selection, weight=2.2, depth=Depth.MARKS)
        return merged

    def _paint_end(self, sheet: Sheet, timeline: Timeline, estimate: Estimate) -> None:
        """What the step waits for after its last pass, each for its share of that time."""
        times_s = np.array([estimate.time_s.get(name, 0.0) for name in _AFTER_PASSES])
        if timeline.step_s <= timeline.total_s or not times_s.sum():
            return
        shares = np.cumsum([0, *times_s]) / times_s.sum()
        edges_s = timeline.total_s + shares * (timeline.step_s - timeline.total_s)
        stages = np.arange(len(timeline.peak_gib))
        for name, start_s, end_s in zip(_AFTER_PASSES, edges_s, edges_s[1:], strict=False):
            if end_s > start_s:
                boxes = self._placed(
                    stages, np.full(len(stages), start_s), np.full(len(stages), end_s)
                )
                if name == "optimizer":
                    sheet.boxes(boxes, self.theme.series[-1])
                else:
                    in_lane = self._under(boxes) if self._sends_height else boxes
                    sheet.boxes(in_lane, self.theme.dimension("dp"))

    def _paint_shares(self, sheet: Sheet, lanes: Lanes, stages: range) -> None:
        """Each slice of a lane is as full as the stage is busy, so thin bubbles still show."""
        visible, rect = self.viewport.visible, self.viewport.rect
        count = max(min(int(rect.width / _SLICE), _MAX_SLICES // len(stages)), 8)
        x = np.linspace(rect.x, rect.right, count + 1).round()
        edges_s = visible.x + (x - rect.x) / self.viewport.scale
        shares = np.hstack([lanes.shares(stage, edges_s) for stage in stages])
        rows, slices = np.repeat(stages, count), len(stages)
        starts_s, ends_s = np.tile(edges_s[:-1], slices), np.tile(edges_s[1:], slices)
        boxes = self._placed(rows, starts_s, ends_s, stages.step)
        for kind, share, depth in (
            (Pass.BACKWARD, shares[1], Depth.LINES),
            (Pass.FORWARD, shares[0], Depth.SHAPES),
        ):
            empty = np.outer(boxes[:, 3] * (1 - share), (0, 1, 0, -1))
            sheet.boxes(boxes + empty, pass_colour(kind), depth=depth)

    def _paint_each(self, sheet: Sheet, timeline: Timeline, passes: Ints) -> None:
        theme, boxes = self.theme, self._boxes(timeline, passes)
        # The hairline between two passes is not idle time.
        sheet.boxes(boxes, theme.background, depth=Depth.LINES)
        boxes[:, 2] -= np.where(boxes[:, 2] >= 4, 1, 0)
        # A stage's chunks alternate in shade, so that interleaving shows.
        styles = 2 * timeline.kind[passes] + timeline.chunk[passes] // len(timeline.peak_gib) % 2
        size = min(self._pitch - 3, TEXT)
        wide = boxes[:, 2] >= size * advance(str(timeline.micro_batch[passes].max(initial=0))) + 1
        wide &= size >= 8 and wide.sum() <= _MAX_NUMBERS
        for style in np.unique(styles).tolist():
            colour = mix(pass_colour(style // 2), theme.background, 0.28 * (style % 2))
            sheet.boxes(boxes[styles == style], colour)
            ink = theme.ink_on(colour)
            for at in np.flatnonzero(wide & (styles == style)):
                number = TextRun(str(timeline.micro_batch[passes[at]]), ink)
                sheet.text(*Box(*boxes[at].tolist()).centre, (number,), size, align=0.5)

    def _paint_memory(
        self, sheet: Sheet, lanes: Lanes, index: int, stage: Stage, plot: Box, most_gib: float
    ) -> tuple[Line, Line]:
        """Level bands, and on them what comes and goes. Gives the key, with sizes and without."""
        theme, visible, count = self.theme, self.viewport.visible, int(plot.width)
        base_gib, per_gib = float(lanes.timeline.base_gib[index]), plot.height / most_gib
        bands = {
            "runtime": (stage.overhead_gib["runtime_overhead"], theme.line),
            "reserve": (stage.overhead_gib["allocator_reserve"], theme.series[4]),
            "always held": (base_gib, mix(theme.series[1], theme.background, 0.6)),
        }
        top = plot.bottom
        for size_gib, colour in bands.values():
            top -= size_gib * per_gib
            sheet.box(Box(plot.x, top, count, size_gib * per_gib), colour)
        held_gib = lanes.memory_gib(index, np.linspace(visible.x, visible.right, count + 1))
        heights = (held_gib - base_gib) * per_gib
        lefts = plot.x + np.arange(count)
        columns = np.column_stack([lefts, top - heights, np.ones(count), heights])
        sheet.boxes(columns, theme.series[1], depth=Depth.LINES)
        bands["in flight"] = stage.allocated_gib - base_gib, theme.series[1]
        sized: Line = ()
        bare: Line = ()
        for name, (size_gib, colour) in bands.items():
            sized += (TextRun("■ ", colour), TextRun(f"{name} {gib(size_gib)} GiB   ", theme.muted))
            bare += (TextRun("■ ", colour), TextRun(f"{name}   ", theme.muted))
        return sized, bare

    def _paint_labels(self, sheet: Sheet, timeline: Timeline, marked: tuple[int, ...]) -> None:
        theme, rect, pitch = self.theme, self.viewport.rect, self._pitch
        every = next(2**power for power in range(20) if pitch * 2**power >= 12)
        for stage in range(len(timeline.peak_gib)):
            lane = Box(6, rect.y + stage * pitch, rect.right - 6, pitch)
            sheet.targets.append((lane, Selection("stage", stage)))
            if stage % every == 0:
                label = (TextRun(f"stage {stage}", theme.text),)
                y = lane.centre[1] - self._sends_height / 2
                sheet.text(rect.x - 8, y, label, TEXT, align=1)
            if self._sends_height >= SMALL:
                y, label = (
                    lane.bottom - self._sends_height / 2 - 1,
                    (TextRun("sends", theme.muted),),
                )
                sheet.text(rect.x - 8, y, label, SMALL, align=1)
            if stage in marked:
                sheet.ring(lane, theme.selection)

    def _paint_scales(self, sheet: Sheet, subject: Subject, plot: Box, most_gib: float) -> None:
        theme, visible = self.theme, self.viewport.visible
        base = round(self.viewport.rect.y) - 1.5
        sheet.line([(plot.x, base), (plot.right, base)], theme.line)
        unit, per_s = ("s", 1) if visible.right >= 1 else ("ms", 1e3)
        for tick in round_ticks(max(visible.x, 0), visible.right, plot.width / 80):
            x = round(self.viewport.point(tick, 0)[0]) + 0.5
            sheet.line([(x, base), (x, base - 4)], theme.line)
            label = (TextRun(f"{tick * per_s:,.7g} {unit}", theme.muted),)
            sheet.text(x, base - 10, label, TEXT, align=0.5)
        for tick in round_ticks(0, most_gib, plot.height / 26):
            y = plot.bottom - plot.height * tick / most_gib
            sheet.text(plot.x - 8, y, (TextRun(f"{tick:,.6g} GiB", theme.muted),), TEXT, align=1)
        y = round(plot.bottom - plot.height * subject.estimate.capacity_gib / most_gib) + 0.5
        sheet.line([(plot.x, y), (plot.right, y)], theme.text, dashed=True)
        limit = (TextRun("- - capacity", theme.text),)
        sheet.text(plot.right, plot.y - 9, limit, SMALL, align=1)

    def _paint_heading(
        self, sheet: Sheet, subject: Subject, timeline: Timeline, merged: bool
    ) -> None:
        theme, width, plan = self.theme, self.size[0], subject.plan
        idle = percent(sum(timeline.bubble_s.values()) / timeline.step_s)
        # As in the Time view, the bubble is the wait of the stage that sets the pace.
        bubble = percent(subject.estimate.time_s.get("pipeline_bubble", 0.0) / timeline.step_s)
        lead = f"The bubble is {bubble} of the step"
        causes = sorted(timeline.bubble_s.items(), key=lambda cause: -cause[1])
        facts = ", ".join(f"{format_time(s)} {_CAUSES[name]}" for name, s in causes[:2] if s > 1e-9)
        if idle != bubble:
            facts = f"on the busiest stage; the mean one idles {idle}, most {_CAUSES[causes[0][0]]}"
        if plan.pp == 1:
            lead, facts = "No pipeline", "one stage runs the micro-batches in turn, and never waits"
        count = counted(plan.micro_batches, "micro-batch", "es")
        order = TextRun(f"{DOT}{count}, {plan.schedule}", theme.muted)
        below = (*plan_line(subject.plan, theme), order)
        heading(sheet, theme, width, lead, facts, below)
        kinds = np.flatnonzero(np.bincount(timeline.kind)).tolist()
        keys = {spaced(Pass(kind).name.lower()): pass_colour(kind) for kind in kinds}
        if merged:
            keys = {"forward": pass_colour(Pass.FORWARD), "backward": pass_colour(Pass.BACKWARD)}
        keys |= {"idle": idle_colour(theme), "send to a stage": theme.dimension("pp")}
        keys |= {"gradient and weight sync": theme.dimension("dp"), "optimizer": theme.series[-1]}
        key: Line = ()
        for name, colour in keys.items():
            key += (TextRun("■ ", colour), TextRun(f"{name}   ", theme.muted))
        hint = "numbers are micro-batches"
        if plan.vpp > 1:
            hint += "; the shade alternates by chunk"
        if merged:
            hint = "stacked by share of time; zoom in for passes"
        if width_of((*key, TextRun(hint, "")), SMALL) < width - 24:
            key += (TextRun(hint, theme.muted),)
        sheet.text(12, _TOP - 12, key, SMALL, room=width - 24)
