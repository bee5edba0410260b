"""Tiles before and after each step of a move: what the Tensor view and the Reshard tool share."""

from matplotlib.figure import Figure

from shardwright.core.units import format_bytes, format_time
from shardwright.planning.reports.tiles import Move, Tiling
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.sheet import Box, Point, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, width_of
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.view import Option, Picture, Shown
from shardwright_app.figures.views.graph.cards import PHASES, long_name
from shardwright_app.figures.views.tensor.tiles import TileGrid, dims_by_interest, ranks_text
from shardwright_app.figures.wording import TEXT, axes_line

_CHIP = 19.0
_SIDE_BY_SIDE = 540.0
_EXPORT_ROW = 330.0


class Stepper(Picture[Shown]):
    """A subclass's `prepare` calls `follow`."""

    min_size = (240, 240)
    options = (
        Option("step", "Step", "1", ("1",)),
        Option("rows", "Rows", "auto", ("auto",)),
        Option("columns", "Columns", "auto", ("auto",)),
    )

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self.tiling: Tiling | None = None
        self.moves: tuple[Move, ...] = ()
        self._name, self._remark, self._colours = "", "", theme
        self._exporting = False

    def follow(
        self, name: str, remark: str, tiling: Tiling, moves: tuple[Move, ...], colours: Theme
    ) -> None:
        """`remark` stands in place of the steps, where there are none."""
        self._name, self._remark, self._colours = name, remark, colours
        self.tiling, self.moves = tiling, moves
        for option in self.options:
            if self.values[option.name] not in self.choices(option.name):
                self.values[option.name] = option.default

    def choices(self, name: str) -> tuple[str, ...]:
        if name == "step":
            return tuple(str(number + 1) for number in range(len(self.moves) or 1))
        return ("auto", *(self.tiling.layout.dims if self.tiling else ()))

    def activate(self, selection: Selection) -> bool:
        if (index := selection.index("step", len(self.moves))) is not None:
            self.set_option("step", str(index + 1))
        return index is not None

    def prepare_export(self) -> Point:
        self._exporting = True
        return (900, 30 + _EXPORT_ROW * len(self.moves)) if self.moves else (640, 440)

    def describe(self, selection: Selection) -> str:
        if (index := selection.index("step", len(self.moves))) is not None:
            move = self.moves[index]
            sentence = "".join(run.text for line in self._sentence(move) for run in line)
            return f"{sentence}\nfrom {move.before.text}\nto {move.after.text}"
        if (rank := self._member(selection)) is None:
            return ""
        lines = [f"Rank {rank}"]
        for caption, tiling in self._shown(self._move):
            held = ", ".join(f"{d} {r.start}:{r.stop}" for d, r in tiling.ranges(rank).items())
            holders = tiling.holders(tiling.tile(rank))
            lines.append(f"{caption or 'holds'}: {held or 'one number'}")
            if holders.size > 1:
                how = "partial sums on" if tiling.summed_axes else "copies on"
                lines.append(f"  {holders.size:,} {how} {ranks_text(holders)[0]}")
        return "\n".join(lines)

    def paint(self, sheet: Sheet, subject: Shown) -> None:
        if self.tiling is None:
            self.say(sheet, "Select an operator or an edge, to see its tensor on the devices.")
            return
        theme, (width, height) = self.theme, self.size
        sheet.text(8, 12, (TextRun(self._name, theme.text, True),), 11.5, room=width - 16)
        if self._exporting and self.moves:
            for number, each in enumerate(self.moves):
                area = Box(8, 30 + number * _EXPORT_ROW, width - 16, _EXPORT_ROW - 14)
                self._paint_move(sheet, area, each, f"{number + 1}.  ")
        elif move := self._move:
            top = self._paint_chips(sheet) if len(self.moves) > 1 else 22
            self._paint_move(sheet, Box(8, top, width - 16, height - top - 4), move)
        else:
            sheet.text(8, 29, (TextRun(self._remark, theme.muted),), TEXT, room=width - 16)
            self._paint_tilings(sheet, Box(8, 42, width - 16, height - 46), None)

    @property
    def _move(self) -> Move | None:
        return self.moves[int(self.values["step"]) - 1] if self.moves else None

    def _member(self, selection: Selection | None) -> int | None:
        if self.tiling and selection and selection.kind == "device":
            rank = selection.key
            return rank if isinstance(rank, int) and rank in self.tiling.mesh else None
        return None

    def _shown(self, move: Move | None) -> list[tuple[str, Tiling]]:
        if move and move.before != move.after:
            return [("before", move.before), ("after", move.after)]
        tiling = move.after if move else self.tiling
        return [("", tiling)] if tiling else []

    def _paint_chips(self, sheet: Sheet) -> float:
        theme, x, y = self._colours, 8.0, 24.0
        for number, move in enumerate(self.moves):
            mark, current = PHASES[move.direction], move is self._move
            name = long_name(move.collective)
            line = (TextRun(f"{mark} {name} ", theme.text, current), *axes_line(move.axes, theme))
            width = min(width_of(line, 10) + 12, self.size[0] - 16)
            if x + width > self.size[0] - 8:
                x, y = 8.0, y + _CHIP + 3
            box = Box(round(x) + 0.5, y + 0.5, round(width), _CHIP - 1)
            colour = theme.dimension(next(iter(move.axes), ""))
            fill = theme.tint(colour, 0.16) if current else theme.panel
            sheet.box(box, fill, theme.text if current else theme.border, radius=5)
            sheet.text(*box.centre, line, 10, align=0.5, room=width - 4)
            sheet.targets.append((box, Selection("step", number)))
            x += width + 4
        return y + _CHIP + 3

    def _sentence(self, move: Move) -> tuple[Line, Line]:
        theme, cost = self._colours, "nothing is sent"
        if not move.collective.is_local:
            cost = f"receives {move.received_elements or 0:,.0f} elements"
            if move.received_bytes is not None:
                cost = f"receives {format_bytes(move.received_bytes)}"
            cost += f" in {format_time(move.time_s)}" if move.time_s else ""
            cost = ("each device " if move.before != move.after else "as flat shards, each ") + cost
        backward = "backward " if move.direction == "backward" else ""
        name = TextRun(f"{backward}{long_name(move.collective)} over ", theme.text)
        lead = (name, *axes_line(move.axes, theme), TextRun(": ", theme.text))
        return lead, (TextRun(cost, theme.muted),)

    def _paint_move(self, sheet: Sheet, area: Box, move: Move, number: str = "") -> None:
        what, cost = self._sentence(move)
        what = (TextRun(number, self.theme.text, True), *what)
        lines = [what + cost] if width_of(what + cost, TEXT) <= area.width else [what, cost]
        for row, line in enumerate(lines):
            sheet.text(area.x, area.y + 8 + 14 * row, line, TEXT, room=area.width)
        taken = 14 * len(lines) + 7
        below = area._replace(y=area.y + taken, height=area.height - taken)
        self._paint_tilings(sheet, below, move)

    def _paint_tilings(self, sheet: Sheet, area: Box, move: Move | None) -> None:
        shown = self._shown(move)
        tilings = [tiling for _, tiling in shown]
        rows, columns = self._dims(tilings)
        rank = self._member(self.selection)
        followed = tilings[0].mesh.offset if rank is None else rank
        if area.width >= _SIDE_BY_SIDE:
            step, size = ((area.width + 28) / len(shown), 0.0), (-28.0, area.height)
        else:
            step, size = (0.0, (area.height + 6) / len(shown)), (area.width, -6.0)
        for number, (caption, tiling) in enumerate(shown):
            corner = area.x + number * step[0], area.y + number * step[1]
            grid = TileGrid(
                sheet, self._colours, tiling, rows, columns, followed, rank is not None,
                move.axes if move else (),
            )  # fmt: skip
            grid.paint(Box(*corner, size[0] + step[0], size[1] + step[1]), caption)

    def _dims(self, tilings: list[Tiling]) -> tuple[str | None, str | None]:
        """Of the rows and the columns."""
        rows, columns = str(self.values["rows"]), str(self.values["columns"])
        dims = tilings[0].layout.dims
        free = [dim for dim in dims_by_interest(tilings) if dim not in (rows, columns)]
        if rows == columns == "auto":
            pair = sorted(free[:2], key=dims.index)
            return pair[0] if len(pair) > 1 else None, pair[-1] if pair else None
        spare = next(iter(free), None)
        if rows == "auto":
            return spare, columns
        return (rows, columns) if columns not in ("auto", rows) else (rows, spare)
