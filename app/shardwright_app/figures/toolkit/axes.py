"""A chart's two axes in a viewport: where a value lies, and the ticks."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np
from matplotlib.ticker import MaxNLocator

from shardwright.core.arrays import Numbers
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import TextRun
from shardwright_app.figures.toolkit.theme import Theme, mix
from shardwright_app.figures.toolkit.viewport import Viewport
from shardwright_app.figures.wording import TEXT

# What the ticks and titles take, left of the window, above and below it.
LEFT, ABOVE, BELOW = 62.0, 20.0, 38.0


def plain(value: float) -> str:
    return f"{value:,.6g}"


def as_percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def round_ticks(low: float, high: float, most: float, integer: bool = False) -> list[float]:
    locator = MaxNLocator(max(int(most), 2), steps=[1, 2, 5, 10], integer=integer)
    return [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]


@dataclass(frozen=True)
class Scale:
    title: str
    low: float
    high: float
    text: Callable[[float], str] = plain
    log: bool = False
    integer: bool = False
    # In place of round numbers.
    fixed_ticks: tuple[float, ...] = ()

    def share(self, value: Numbers) -> Numbers:
        if self.log:
            return np.log(value / self.low) / np.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def ticks(self, first_share: float, last_share: float, most: float) -> list[float]:
        low, high = self._value(first_share), self._value(last_share)
        if self.fixed_ticks:
            every = ceil(len(self.fixed_ticks) / max(most, 1))
            return [tick for tick in self.fixed_ticks[::every] if low <= tick <= high]
        if not self.log or high < 4 * low:
            return round_ticks(
                low, high, max(most * 0.7, min(most, 5)) if self.log else most, self.integer
            )
        powers = range(floor(log10(low)), ceil(log10(high)) + 1)
        for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            found = [t for p in powers for step in steps if low <= (t := step * 10.0**p) <= high]
            if len(found) <= most:
                break
        return found[:: ceil(len(found) / max(most, 1)) or 1]

    def _value(self, share: float) -> float:
        if self.log:
            return float(self.low * (self.high / self.low) ** share)
        return self.low + share * (self.high - self.low)


@dataclass(frozen=True)
class Chart:
    viewport: Viewport
    x_scale: Scale
    y_scale: Scale

    @staticmethod
    def viewport_for(area: Box, max_scale: float = 1) -> Viewport:
        """`area` includes the ticks and titles."""
        size = area.width - LEFT, area.height - ABOVE - BELOW
        return Viewport(Box(area.x + LEFT, area.y + ABOVE, *size), size, max_scale=max_scale)

    def x(self, value: Numbers) -> Numbers:
        return self.viewport.point(self.x_scale.share(value) * self.viewport.extent[0], 0)[0]

    def y(self, value: Numbers) -> Numbers:
        return self.viewport.point(0, (1 - self.y_scale.share(value)) * self.viewport.extent[1])[1]

    def point(self, x: float, y: float) -> Point:
        return float(self.x(x)), float(self.y(y))

    def paint_grid(self, sheet: Sheet, theme: Theme) -> None:
        rect, faint = self.viewport.rect, mix(theme.background, theme.border, 0.35)
        for _, x in self._columns():
            sheet.line([(x, rect.y), (x, rect.bottom)], faint, depth=Depth.BACKDROP)
        for _, y in self._rows():
            sheet.line([(rect.x, y), (rect.right, y)], faint, depth=Depth.BACKDROP)

    def paint_axes(self, sheet: Sheet, theme: Theme) -> None:
        rect = self.viewport.rect
        left, bottom = round(rect.x) - 0.5, round(rect.bottom) + 0.5
        sheet.line([(left, rect.y), (left, bottom), (rect.right, bottom)], theme.line)
        for value, x in self._columns():
            label = TextRun(self.x_scale.text(value), theme.muted)
            sheet.text(x, bottom + 11, (label,), TEXT, align=0.5)
        for value, y in self._rows():
            label = TextRun(self.y_scale.text(value), theme.muted)
            sheet.text(left - 6, y, (label,), TEXT, align=1)
        title = (TextRun(self.x_scale.title, theme.text),)
        sheet.text(rect.centre[0], bottom + 27, title, TEXT, align=0.5, room=rect.width)
        title = (TextRun(self.y_scale.title, theme.text),)
        sheet.text(left - LEFT + 13, rect.y - 14, title, TEXT, room=rect.width + LEFT - 13)

    def _columns(self) -> list[tuple[float, float]]:
        visible, width = self.viewport.visible, self.viewport.extent[0]
        most = self.viewport.rect.width / (42 if self.x_scale.fixed_ticks else 75)
        ticks = self.x_scale.ticks(visible.x / width, visible.right / width, most)
        return [(tick, round(float(self.x(tick))) + 0.5) for tick in ticks]

    def _rows(self) -> list[tuple[float, float]]:
        visible, height = self.viewport.visible, self.viewport.extent[1]
        most = self.viewport.rect.height / 36
        ticks = self.y_scale.ticks(1 - visible.bottom / height, 1 - visible.y / height, most)
        return [(tick, round(float(self.y(tick))) + 0.5) for tick in ticks]
