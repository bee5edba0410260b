"""Draws the part of a scene that is in sight, in as much detail as can be read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from shardwright.core.units import format_time
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.sheet import Box, Depth, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, width_of
from shardwright_app.figures.toolkit.theme import Theme, mix
from shardwright_app.figures.toolkit.viewport import Viewport
from shardwright_app.figures.views.graph import cards
from shardwright_app.figures.views.graph.blocks import Diagram
from shardwright_app.figures.views.graph.heat import Heat
from shardwright_app.figures.views.graph.kinds import kind_fill
from shardwright_app.figures.views.graph.scene import HEADER, Scene, Wire
from shardwright_app.figures.wording import TITLE
from shardwright_app.phrases import counted

# Below this zoom no text could be read, and cards are bare boxes.
_TEXT_ZOOM = 0.55
_SMALLEST_TEXT = 8.5
# Text grows no further, so that zooming in makes room for more words.
_LARGEST_TEXT = 13.0
_LEADING = 1.15
_WARM, _NEGLIGIBLE = 0.25, 0.01


@dataclass(frozen=True)
class Painter:
    sheet: Sheet
    viewport: Viewport
    theme: Theme
    selected: Selection | None
    # Operators that depart from the baseline, and fan-outs that are pinned.
    stressed: Collection[Selection]
    heat: Heat
    # Each block's collectives, in a step.
    block_s: Mapping[str, float]
    # What the minimap will cover.
    covered: Box | None

    def scene(self, scene: Scene) -> None:
        visible = self.viewport.visible
        for diagram, frame in scene.frames:
            if frame.overlaps(visible):
                self._frame(diagram, frame)
        if self.viewport.scale < _TEXT_ZOOM:
            self._overview(scene)
            return
        for wire in scene.wires_in(visible):
            self._wire(wire)
        for card, box in scene.cards_in(visible):
            self._card(card, self.viewport.box(box))
        for diagram, frame in scene.frames:
            if frame.y + 1 < visible.y < frame.bottom - 2 * HEADER:
                # A long block's header stays in sight.
                header = frame._replace(y=visible.y, height=HEADER + 0.01)
                self.sheet.cover([self.viewport.box(header)], self.theme.background)
                self._frame(diagram, header)

    def _overview(self, scene: Scene) -> None:
        viewport, theme = self.viewport, self.theme
        origin = (*viewport.point(0, 0), 0, 0)
        pieces = scene.piece_rows * viewport.scale + origin + (-0.25, -0.25, 0.5, 0.5)
        self.sheet.boxes(pieces, theme.line, depth=Depth.LINES)
        self.sheet.boxes(scene.card_rows * viewport.scale + origin, theme.border)
        for card, box in scene.cards_in(viewport.visible):
            if fill := self.heat.fill(card, theme):
                self.sheet.box(viewport.box(box), fill, depth=Depth.DETAILS)
            if card.selection in self.stressed:
                self.sheet.box(viewport.box(box), None, theme.text, depth=Depth.MARKS)
            if self.selected in card.selections:
                self.sheet.ring(viewport.box(box).grown(1), theme.selection, 0)

    def _frame(self, diagram: Diagram, frame: Box) -> None:
        sheet, theme, scale = self.sheet, self.theme, self.viewport.scale
        box, radius, rect = _crisp(self.viewport.box(frame)), min(5 * scale, 7), self.viewport.rect
        edge = mix(theme.panel, theme.border, 0.6)
        sheet.box(box, theme.panel, edge, radius=radius, depth=Depth.BACKDROP)
        if self.selected == Selection("block", diagram.block.name):
            sheet.ring(box, theme.selection, radius)
        if HEADER * scale < _SMALLEST_TEXT + 1 or box.y + HEADER * scale < rect.y:
            return
        size = min(max(12 * scale, _SMALLEST_TEXT), TITLE)
        x, y = max(box.x, rect.x) + 0.8 * size, box.y + HEADER * scale / 2
        half = 0.28 * size
        arrow = [(x, y - 1.2 * half), (x + 2 * half, y), (x, y + 1.2 * half)]
        if frame.height > HEADER:
            arrow = [(x, y - half), (x + 2.4 * half, y - half), (x + 1.2 * half, y + half)]
        sheet.polygon(arrow, theme.muted)
        x, right, small = x + 1.3 * size, min(box.right, rect.right) - size, self._text_size
        if self.covered and self.covered.grown(size / 2).contains(self.covered.x, y):
            if self.covered.x > rect.centre[0]:
                right = min(right, self.covered.x - size)
            else:
                x = max(x, self.covered.right + size)
        if time_s := self.block_s.get(diagram.block.name):
            share = time_s / max(self.block_s.values())
            cost = (
                TextRun("collectives  ", theme.muted),
                TextRun(format_time(time_s), theme.text, bold=True),
                TextRun(" a step", theme.muted),
            )
            track = Box(right - 5 * size, y - size / 4, 5 * size, size / 2)
            sheet.box(track, edge, radius=2, depth=Depth.LINES)
            bar = track._replace(width=max(track.width * share, 2))
            sheet.box(bar, mix(theme.panel, theme.heat, 0.7), radius=2)
            right = track.x - 2 * size - sheet.text(track.x - size / 2, y, cost, small, align=1)
        title = TextRun(diagram.title, theme.text, True)
        x += sheet.text(x, y, (title,), size, room=right - x) + size
        computing, departures, pins = diagram.counts
        notes = [counted(computing, "operator")] * bool(computing)
        notes += [f"{cards.DEPARTURE} {departures:,} changed"] * bool(departures)
        notes += [f"{cards.PIN} {pins:,} pinned"] * bool(pins)
        if width_of(line := (TextRun("    ".join(notes), theme.muted),), small) <= right - x:
            sheet.text(x, y, line, small)

    def _wire(self, wire: Wire) -> None:
        scale, chosen = self.viewport.scale, wire.selection == self.selected
        colour = self.theme.selection if chosen else self.theme.line
        points = [self.viewport.point(*point) for point in wire.points]
        points = [(round(x) + 0.5, round(y) + 0.5) for x, y in points]
        self.sheet.line(points, colour, weight=2.2 if chosen else 1, radius=5 * scale)
        if wire.arrow:
            (x, y), long, wide = points[-1], min(4.5 * scale, 7), min(2.8 * scale, 4.5)
            tip = [(x, y), (x - wide, y - long), (x + wide, y - long)]
            if points[-2][1] == y:
                back = x - long if points[-2][0] < x else x + long
                tip = [(x, y), (back, y - wide), (back, y + wide)]
            self.sheet.polygon(tip, colour, Depth.LINES)

    def _card(self, card: cards.Card, box: Box) -> None:
        sheet, theme, scale = self.sheet, self.theme, self.viewport.scale
        box, radius = _crisp(box), min(3.5 * scale, 6)
        fill, stroke, depth = theme.card, theme.line, Depth.SHAPES
        if card.role == "dot":
            fill, radius = theme.line, box.width
        elif card.role == "weight":
            fill, stroke = mix(theme.panel, theme.border, 0.3), theme.border
        elif card.role == "given":
            fill = theme.panel
        elif card.role == "operator" and not self.heat.of_operators:
            fill = kind_fill(card.kind, theme)
        elif card.role == "collective":
            stroke, radius, depth = theme.dimension(card.axis), box.height / 2, Depth.DETAILS
            if self.heat.of_collectives and not self.heat.fill(card, theme):
                stroke = theme.tint(stroke, 0.45)
            # A weight's collective has a slot, of which it takes what its words need.
            needed = max(width_of(line, self._text_size) for line in self._lines(card, box))
            spare = max(round((box.width - needed - box.height) / 2), 0)
            box = box._replace(x=box.x + spare, width=box.width - 2 * spare)
        heated = self.heat.fill(card, theme)
        fill, weight = heated or fill, 1
        if solid := fill == theme.heat:
            stroke = fill
        elif card.role != "collective" and card.selection in self.stressed:
            stroke, weight = theme.text, 2
        sheet.box(box, fill, stroke, radius=radius, weight=weight, depth=depth)
        if self.selected in card.selections:
            sheet.ring(box.grown(1.5 * solid), theme.selection, radius + 1.5 * solid)
        if card.role != "dot":
            # The axes' colours cannot be read on a warm ground.
            warm = solid or (heated and self.heat.share(card) >= _WARM)
            of_traffic = card.role == "collective" and self.heat.of_collectives
            faint = theme.muted if of_traffic and self.heat.share(card) < _NEGLIGIBLE else None
            self._words(card, box, theme.ink_on(fill) if warm else faint)

    def _room(self, box: Box) -> float:
        """Rounding the box must not cost a line its last letter."""
        return box.width - 2 * cards.PADDING * min(self.viewport.scale, 1) + 2

    def _lines(self, card: cards.Card, box: Box) -> tuple[Line, ...]:
        size, room = self._text_size, self._room(box)

        def fits(lines: tuple[Line, ...]) -> bool:
            if len(lines) > 1 and len(lines) * size * _LEADING > box.height - 3:
                return False
            return all(width_of(line, size) <= room for line in lines)

        return next(filter(fits, card.wordings), card.wordings[-1])

    def _words(self, card: cards.Card, box: Box, ink: str | None) -> None:
        size, room, lines = self._text_size, self._room(box), self._lines(card, box)
        x, y = box.centre
        for number, line in enumerate(lines):
            down = (number - (len(lines) - 1) / 2) * size * _LEADING
            inked = tuple(run._replace(colour=ink) for run in line) if ink else line
            self.sheet.text(x, y + down, inked, size, align=0.5, room=room)

    @property
    def _text_size(self) -> float:
        return min(max(cards.SIZE * self.viewport.scale, _SMALLEST_TEXT), _LARGEST_TEXT)


def _crisp(box: Box) -> Box:
    """With its outline on the middles of pixels."""
    x, y = round(box.x), round(box.y)
    return Box(x + 0.5, y + 0.5, round(box.right) - x, round(box.bottom) - y)
