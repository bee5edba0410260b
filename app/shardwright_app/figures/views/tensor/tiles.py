"""Draws one tiling as a grid over two of its dims, and says who holds each tile."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod

from shardwright.mesh.layout import Axes
from shardwright.mesh.mesh import Mesh
from shardwright.planning.reports.tiles import Tiling
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.sheet import Box, Depth, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, advance, width_of
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.wording import TEXT, axes_line, layout_line

_SMALL = 9.5
_NARROWEST, _LOWEST = 44.0, 15.0
_MAX_TILES = 16
# The room that stands for tiles left out.
_BREAK = 11.0
_SHEET = 2.5


def ranks_text(holders: Mesh) -> list[str]:
    """Ways to name these ranks, the fullest first."""
    size, first = holders.size, holders.offset
    last = holders.rank({axis: ways - 1 for axis, ways in holders.shape.items()})
    if size == 1:
        return [f"rank {first}", str(first)]
    texts = [f"{first}\N{EN DASH}{last}"] if last - first + 1 == size else []
    if size <= 8 and not texts:
        texts = [", ".join(map(str, sorted(holders.ranks().ravel())))]
    step = min(s for s, ways in zip(holders.strides, holders.sizes, strict=True) if ways > 1)
    if size > 3:
        texts.append(f"{first}, {first + step}, …, {last}")
    return [f"ranks {texts[0]}", *texts, f"{first} and {size - 1} more", f"{first}, …"]


def _spans(count: int, own: int, length: float, least: float) -> list[tuple[int, float, float]]:
    """The tiles that there is room for, with where each starts and ends: both ends, and `own`."""
    most = min(int(length // least), _MAX_TILES)
    shown = list(range(count))
    if count > most:
        most = max(min(int((length - 2 * _BREAK) // least), _MAX_TILES), 2)
        shown = [*range(most - 1), count - 1]
        if own not in shown:
            shown[-2] = own
    breaks = [index > 0 and index - 1 not in shown for index in shown]
    size, at, spans = (length - _BREAK * sum(breaks)) / len(shown), 0.0, []
    for index, broken in zip(shown, breaks, strict=True):
        at += _BREAK * broken
        spans.append((index, at, at + size))
        at += size
    return spans


@dataclass(frozen=True)
class TileGrid:
    sheet: Sheet
    theme: Theme
    tiling: Tiling
    rows: str | None
    columns: str | None
    # The device that is followed: its tile stands out, and it fixes the dims that are not drawn.
    rank: int
    selected: bool
    # The axes of the collective, whose group is tinted.
    moving: Axes = ()

    def paint(self, area: Box, caption: str) -> None:
        sheet, theme, tiling = self.sheet, self.theme, self.tiling
        title: Line = (TextRun(f"{caption}  " if caption else "", theme.muted),)
        title += layout_line(tiling.text or "a scalar", theme)
        size = max(min(11.5, 11.5 * area.width / width_of(title, 11.5)), 9)
        sheet.text(area.x, area.y + 7, title, size, room=area.width)
        notes = self._notes(area.width)
        for number, note in enumerate(reversed(notes)):
            sheet.text(area.x, area.bottom - 6 - 13 * number, note, _SMALL, room=area.width)
        left = 8 + _SMALL * advance(str(tiling.sizes[self.rows])) if self.rows else 0
        top = 46 if self.columns else 20
        height = area.height - top - 13 * len(notes) - 6
        self._paint_grid(Box(area.x + left, area.y + top, area.width - left, height), area.x)

    def _notes(self, room: float) -> list[Line]:
        theme, tiling = self.theme, self.tiling
        shape = "×".join(map(str, tiling.local_shape)) or "1"
        notes: list[Line] = [(TextRun(f"{shape} elements per device", theme.text),)]
        if tiling.gathered_axes:
            along = axes_line(tiling.named(tiling.gathered_axes), theme)
            notes = [
                (TextRun(f"{shape} elements per device while in use", theme.text),),
                (TextRun("otherwise in ZeRO 3's shards along ", theme.text), *along),
            ]
        for axes, words in ((tiling.summed_axes, "partial sums"), (tiling.copied_axes, "copies")):
            if axes:
                count = TextRun(f"{tiling.ways(axes):,} {words} along ", theme.text)
                notes.append((count, *axes_line(tiling.named(axes), theme)))
        for dim, held in tiling.ranges(self.rank).items():
            if dim not in (self.rows, self.columns) and tiling.count(dim) > 1:
                notes.append((TextRun(f"at {dim} {held.start}:{held.stop}", theme.muted),))
        lines: list[Line] = []
        for note in notes:
            joined = (*lines[-1], TextRun("  ·  ", theme.muted), *note) if lines else ()
            if lines and width_of(joined, _SMALL) <= room:
                lines[-1] = joined
            else:
                lines.append(note)
        return lines[:3]

    def _paint_grid(self, grid: Box, margin_x: float) -> None:
        sheet, theme, tiling = self.sheet, self.theme, self.tiling
        own, local = (
            tiling.tile(self.rank),
            dict(zip(tiling.sizes, tiling.local_shape, strict=True)),
        )

        def spans(dim: str | None, length: float, least: float) -> list[tuple[int, float, float]]:
            return _spans(tiling.count(dim), own[dim], length, least) if dim else [(0, 0, length)]

        down = spans(self.rows, grid.height, _LOWEST + 2 * _SHEET * bool(tiling.summed_axes))
        across = spans(self.columns, grid.width, _NARROWEST)
        if self.rows:
            downward = self._dim("↓", self.rows)
            sheet.text(margin_x, grid.y - 22, downward, _SMALL, room=grid.width / 2)
        if self.columns:
            name = self._dim("→", self.columns)
            sheet.text(grid.right, grid.y - 22, name, _SMALL, align=1, room=grid.width / 2)
        for row, top, bottom in down:
            if self.rows:
                start = (TextRun(str(row * local[self.rows]), theme.muted),)
                sheet.text(grid.x - 4, grid.y + top + 6, start, _SMALL, align=1)
            for column, left, right in across:
                place = {dim: i for dim, i in ((self.rows, row), (self.columns, column)) if dim}
                x, y = round(grid.x + left), round(grid.y + top)
                size = round(grid.x + right) - x - 2, round(grid.y + bottom) - y - 2
                self._paint_tile(Box(x + 0.5, y + 0.5, *size), own | place, own | place == own)
        for column, left, right in across if self.columns else ():
            start = (TextRun(str(column * local[str(self.columns)]), theme.muted),)
            sheet.text(grid.x + left, grid.y - 7, start, _SMALL, room=right - left - 2)
        for (index, _, end), (following, _, _) in pairwise(across):
            if following > index + 1:
                self._dots(grid.x + end + _BREAK / 2 - 1, grid.centre[1], 3, 0)
        for (index, _, end), (following, _, _) in pairwise(down):
            if following > index + 1:
                self._dots(grid.centre[0], grid.y + end + _BREAK / 2 - 1, 0, 3)

    def _dim(self, arrow: str, dim: str) -> Line:
        count, theme = self.tiling.count(dim), self.theme
        size = f" {self.tiling.sizes[dim]}" + (f", cut in {count:,}" if count > 1 else "")
        return TextRun(f"{arrow} {dim}", theme.text), TextRun(size, theme.muted)

    def _dots(self, x: float, y: float, dx: float, dy: float) -> None:
        for step in (-1, 0, 1):
            self.sheet.dot(x + step * dx, y + step * dy, 0.9, self.theme.text)

    def _paint_tile(self, box: Box, tile: dict[str, int], own: bool) -> None:
        sheet, theme, tiling = self.sheet, self.theme, self.tiling
        drawn = [a for d in (self.rows, self.columns) if d for a in tiling.layout.by_dim[d]]
        colour = theme.dimension(next(iter((*self.moving, *reversed(drawn))), ""))
        involved = bool(self.moving) and tiling.in_group(self.rank, self.moving, tile)
        fill = theme.tint(colour, 0.42 if own else 0.16) if own or involved else theme.panel
        stroke = colour if own or involved else theme.border
        sheet.targets.append((box, Selection("device", tiling.partner(self.rank, tile))))
        if summed := bool(tiling.summed_axes):  # A pile of sheets, which are still to be added.
            box = Box(box.x, box.y + 2 * _SHEET, box.width - 2 * _SHEET, box.height - 2 * _SHEET)
            for number, depth in ((2, Depth.BACKDROP), (1, Depth.LINES)):
                behind = box._replace(x=box.x + number * _SHEET, y=box.y - number * _SHEET)
                sheet.box(behind, theme.background, stroke, radius=2, depth=depth)
        sheet.box(box, fill, stroke, radius=2)
        if own and self.selected:
            sheet.ring(box, theme.selection)
        size = TEXT if box.height >= 22 and box.width >= 64 else _SMALL
        texts = [f"Σ {text}" if summed else text for text in ranks_text(tiling.holders(tile))]
        text = next((t for t in texts if advance(t, own) * size < box.width - 4), texts[-1])
        roomy = box.height >= 44 and self.rows and self.columns
        x, y = box.centre
        line = (TextRun(text, theme.text, own),)
        sheet.text(x, y - 7 * bool(roomy), line, size, align=0.5, room=box.width - 2)
        if roomy:
            held = tiling.ranges(tiling.partner(self.rank, tile))
            ranges = [held[dim] for dim in (self.rows, self.columns) if dim]
            part = ", ".join(f"{each.start}:{each.stop}" for each in ranges)
            if advance(f"[{part}]") * _SMALL < box.width - 4:
                sheet.text(x, y + 8, (TextRun(f"[{part}]", theme.text),), _SMALL, align=0.5)


def dims_by_interest(tilings: list[Tiling]) -> list[str]:
    """Those that the steps change first, then those that are split, then the largest."""
    first = tilings[0]

    def score(dim: str) -> tuple[bool, bool, int, int]:
        counts = [tiling.count(dim) for tiling in tilings]
        changes = len({tiling.layout.by_dim[dim] for tiling in tilings}) > 1
        return changes, prod(counts) > 1, dim not in first.batch_dims, first.sizes[dim]

    return sorted(first.layout.dims, key=score, reverse=True)
