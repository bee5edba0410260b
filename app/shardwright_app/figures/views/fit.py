"""The Fit view: for each method, the sequence lengths and micro-batches that fit, and how fast."""

from shardwright.planning.fit.fit import Cell, FitResult
from shardwright.planning.fit.point import FitPoint
from shardwright.planning.fit.setups import Method
from shardwright_app import fit_phrases
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.sheet import Box, Depth, Sheet
from shardwright_app.figures.toolkit.text import Line, TextRun, width_of, wrapped
from shardwright_app.figures.view import Picture
from shardwright_app.figures.wording import TEXT, TOP, heading
from shardwright_app.phrases import job_title

# What a cell takes to fit, from the least to the most.
_NEEDS = (
    "without checkpointing",
    "with checkpointing",
    "with 8-bit Adam or bf16 weights",
    "with offload",
)
_TICKS, _TITLE, _AXIS, _LEGEND, _GAP = 28.0, 52.0, 36.0, 24.0, 14.0
_TALLEST_ROW, _LINE = 96.0, 14.0
# Of a grid's width, for a method that has only a sentence.
_EMPTY_SHARE = 0.6


class FitView(Picture[FitResult]):
    title = "Fit"
    min_size = (640, 320)
    export_size = (1240, 470)

    def paint(self, sheet: Sheet, subject: FitResult) -> None:
        theme, (width, height) = self.theme, self.size
        about = f"{job_title(subject.job)}. {fit_phrases.why_not_faster(subject)}".rstrip()
        if any(_enlarges(subject, size) for _, _, size in subject.grid):
            about += " * takes a larger global batch."
        heading(sheet, theme, width, *self._headline(subject), (TextRun(about, theme.muted),))
        if not subject.grid:
            self.say(sheet, "Trying each sequence length and micro-batch…", TOP)
            return
        rows = len({size for _, _, size in subject.grid})
        tall = min(height - TOP - _LEGEND - 6, _TITLE + rows * _TALLEST_ROW + _AXIS)
        shares = {m: 1.0 if its.longest else _EMPTY_SHARE for m, its in subject.methods.items()}
        x, each = 12.0, (width - 24 + _GAP) / sum(shares.values())
        for method, share in shares.items():
            self._paint_method(
                sheet, subject, method, Box(x, TOP, share * each - _GAP, tall), each - _GAP
            )
            x += share * each
        self._paint_legend(sheet, subject, TOP + tall + _LEGEND / 2)

    def describe(self, selection: Selection) -> str:
        point = self.subject.point(selection.key) if self.subject else None
        if selection.kind != "fit" or point is None:
            return ""
        lines = [fit_phrases.point_line(point), f"With {fit_phrases.point_settings(point)}"]
        return "\n".join([*lines, f"To install: {fit_phrases.to_install(point)}"])

    def _headline(self, found: FitResult) -> tuple[str, str]:
        best, names = found.recommended, fit_phrases.METHOD_NAMES
        points = (*found.grid.values(), *(each.fastest for each in found.methods.values()))
        picked = next((p for p in points if p and cell_of(p) == self.selected("fit")), None)
        if picked is None or (best and cell_of(picked) == cell_of(best)):
            return fit_phrases.answer(found), ""
        size = f"{picked.seq:,} tokens, micro-batch {picked.micro_batch:,}"
        advice = (
            f"Recommended: {names[best.method]}, micro-batch {best.micro_batch:,}." if best else ""
        )
        return f"Your pick: {names[picked.method]} at {size}.", advice

    def _colour(self, need: int, speed: float = 0.7) -> str:
        """`speed` is a share of the fastest cell's."""
        theme = self.theme
        colours = (theme.verdicts["fits"], theme.dimensions["tp"], theme.dimensions["pp"])
        return theme.tint((*colours, theme.dimensions["dp"])[need], 0.14 + 0.46 * speed**2)

    def _paint_method(
        self, sheet: Sheet, found: FitResult, method: Method, area: Box, grid_width: float
    ) -> None:
        theme, limits = self.theme, found.methods[method]
        name = TextRun(fit_phrases.METHOD_NAMES[method], theme.text, bold=True)
        sheet.text(area.x, area.y + 10, (name,), 12, room=area.width)
        reaches = {
            each: [
                line
                for part in fit_phrases.reach(its).split("; ")
                for line in wrapped(part, TEXT, grid_width)
            ]
            for each, its in found.methods.items()
        }
        for number, line in enumerate(reaches[method]):
            y = area.y + 26 + number * _LINE
            sheet.text(area.x, y, (TextRun(line, theme.text),), TEXT, room=area.width)
        # The longest caption sets every grid's top, so that their rows line up.
        title = _TITLE + (max(map(len, reaches.values())) - 1) * _LINE
        plot = Box(
            area.x + _TICKS, area.y + title, area.width - _TICKS, area.height - title - _AXIS
        )
        if limits.longest is None:
            self._paint_fixes(
                sheet, [fix.text for fix in limits.fixes], plot._replace(x=area.x, width=area.width)
            )
            return
        lengths = sorted({seq for _, seq, _ in found.grid})
        sizes = sorted({size for _, _, size in found.grid}, reverse=True)
        wide, tall = plot.width / len(lengths), plot.height / len(sizes)
        self._paint_axes(sheet, plot, lengths, sizes, found)
        fastest = max((point.tokens_per_s for point in found.grid.values() if point), default=1)
        for column, seq in enumerate(lengths):
            for row, size in enumerate(sizes):
                box = Box(plot.x + column * wide, plot.y + row * tall, wide, tall).grown(-1)
                if point := found.grid[method, seq, size]:
                    self._paint_cell(sheet, box, point, point.tokens_per_s / fastest)
                    if cell_of(point) == (found.recommended and cell_of(found.recommended)):
                        sheet.box(box, None, theme.text, radius=3, weight=2, depth=Depth.DETAILS)
                else:
                    sheet.box(box, theme.panel, radius=3)

    def _paint_cell(self, sheet: Sheet, box: Box, point: FitPoint, speed: float) -> None:
        theme, fill = self.theme, self._colour(_need(point), speed)
        sheet.box(box, fill, radius=3)
        if box.width >= width_of((TextRun("8888", fill),), TEXT) + 3:
            rate = TextRun(_rate(point.tokens_per_s), theme.ink_on(fill))
            sheet.text(*box.centre, (rate,), TEXT, align=0.5, room=box.width)
        cell = cell_of(point)
        sheet.targets.append((box, Selection("fit", cell)))
        if self.selected("fit") == cell:
            sheet.ring(box, theme.selection, 3)

    def _paint_axes(
        self, sheet: Sheet, plot: Box, lengths: list[int], sizes: list[int], found: FitResult
    ) -> None:
        muted, wide = self.theme.muted, plot.width / len(lengths)
        every = 1 if wide >= width_of((TextRun("128k", muted),), TEXT) + 3 else 2
        for column in range(0, len(lengths), every):
            x, label = plot.x + (column + 0.5) * wide, TextRun(_length(lengths[column]), muted)
            if lengths[column] == found.job.training.seq:
                label = TextRun(label.text, self.theme.accent, bold=True)
            sheet.text(x, plot.bottom + 9, (label,), TEXT, align=0.5)
        for row, size in enumerate(sizes):
            y = plot.y + (row + 0.5) * plot.height / len(sizes)
            sheet.text(
                plot.x - 6,
                y,
                (TextRun(f"{'*' * _enlarges(found, size)}{size}", muted),),
                TEXT,
                align=1,
            )
        title = (TextRun("Sequence length (tokens)", muted),)
        sheet.text(plot.centre[0], plot.bottom + 25, title, TEXT, align=0.5, room=plot.width)
        sheet.text(plot.x - _TICKS, plot.y - 9, (TextRun("Micro-batch", muted),), TEXT)
        sheet.text(
            plot.right, plot.y - 9, (TextRun("tokens/s; fainter is slower", muted),), TEXT, align=1
        )

    def _paint_fixes(self, sheet: Sheet, fixes: list[str], box: Box) -> None:
        sheet.box(box, self.theme.panel, radius=3, depth=Depth.BACKDROP)
        sentence = f"It takes {', or '.join(fixes)}." if fixes else "It takes a smaller model."
        lines = wrapped(sentence, 12, box.width - 24)
        for number, line in enumerate(lines):
            y = box.centre[1] + (number - (len(lines) - 1) / 2) * 18
            sheet.text(box.centre[0], y, (TextRun(line, self.theme.text),), 12, align=0.5)

    def _paint_legend(self, sheet: Sheet, found: FitResult, y: float) -> None:
        needs = sorted({_need(point) for point in found.grid.values() if point})
        entries = [(self._colour(need), _NEEDS[need]) for need in needs]
        x = 12.0
        for colour, words in (*entries, (self.theme.panel, "does not fit")) if entries else ():
            sheet.box(Box(x, y - 6, 12, 12), colour, self.theme.border, radius=2)
            x += 32 + sheet.text(x + 17, y, (TextRun(words, self.theme.text),), TEXT)
        label: Line = (TextRun("recommended", self.theme.text),)
        offloads = found.recommended is not None and found.recommended.host_gib > 0
        avoids = "" if offloads else "it avoids offload, and "
        reason = (TextRun(f": {avoids}a near tie goes to the simpler", self.theme.muted),)
        if x + 17 + width_of((*label, *reason), TEXT) <= self.size[0]:
            label += reason
        shown = found.recommended and found.grid.get(cell_of(found.recommended))
        if shown and x + 17 + width_of(label, TEXT) <= self.size[0]:
            sheet.box(Box(x, y - 6, 12, 12), None, self.theme.text, radius=2, weight=2)
            sheet.text(x + 17, y, label, TEXT)


def cell_of(point: FitPoint) -> Cell:
    return point.method, point.seq, point.micro_batch


def _enlarges(found: FitResult, micro_batch: int) -> bool:
    return micro_batch > max(found.job.training.global_batch / found.job.cluster.devices, 1)


def _need(point: FitPoint) -> int:
    return 3 if point.host_gib else 2 if point.alters_numerics else int(point.recomputes)


def _length(seq: int) -> str:
    return (
        f"{seq / 2**20:.3g}M" if seq >= 2**20 else f"{seq / 1024:.3g}k" if seq >= 1024 else str(seq)
    )


def _rate(tokens_per_s: float) -> str:
    """In four characters at most."""
    for scale, unit in ((1e6, "M"), (1e3, "k")):
        if tokens_per_s >= max(0.9995 * scale, 9999.5):
            return f"{tokens_per_s / scale:.{int(tokens_per_s < 9.95 * scale)}f}{unit}"
    return f"{tokens_per_s:.0f}"
