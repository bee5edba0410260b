"""The whole graph in small, with the part that is in sight. A click on it goes there."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shardwright.core.arrays import Floats
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.theme import Theme, mix
from shardwright_app.figures.toolkit.viewport import Viewport
from shardwright_app.figures.views.graph.heat import Heat
from shardwright_app.figures.views.graph.scene import Scene

_WIDTH, _MARGIN = 96.0, 10.0
# Cooler collectives would only be noise at this size.
_WARM = 0.3


@dataclass(frozen=True)
class Minimap:
    """A long graph is squeezed more in height than in width."""

    area: Box
    viewport: Viewport

    @staticmethod
    def of(viewport: Viewport, selected: Box | None) -> "Minimap | None":
        """None if all is in sight. It takes the other corner where it would hide the selection."""
        rect, (width, height) = viewport.rect, viewport.extent
        if viewport.scale <= 1.005 * viewport.fit_scale:
            return None
        tall = min(max(_WIDTH * height / width, 48), 0.55 * rect.height)
        corner = round(rect.right - _WIDTH - _MARGIN), round(rect.bottom - tall - _MARGIN)
        area = Box(*corner, _WIDTH, round(tall))
        if selected and area.grown(_MARGIN).overlaps(selected):
            area = area._replace(x=round(rect.x + _MARGIN))
        return Minimap(area, viewport)

    def to_scene(self, x: float, y: float) -> Point:
        across, down = self._scales
        return (x - self.area.x) / across, (y - self.area.y) / down

    def paint(self, sheet: Sheet, theme: Theme, scene: Scene, heat: Heat) -> None:
        area, scales = self.area, np.tile(self._scales, 2)

        def small(rows: ArrayLike, least: float) -> Floats:
            placed: Floats = np.reshape(np.asarray(rows, float), (-1, 4)) * scales + (
                area.x,
                area.y,
                0,
                0,
            )
            placed[:, 2:] = placed[:, 2:].clip(least)
            return placed

        sheet.cover([area.grown(3)], theme.background)
        sheet.box(area.grown(3.5), None, theme.border, radius=3)
        sheet.boxes(small([f for _, f in scene.frames], 1), theme.panel, depth=Depth.BACKDROP)
        sheet.boxes(
            small(scene.card_rows, 0.6), mix(theme.border, theme.line, 0.4), depth=Depth.LINES
        )
        warm = [box for card, box in scene.cards if heat.share(card) >= _WARM]
        sheet.boxes(small(warm, 1.2), mix(theme.panel, theme.heat, 0.55))
        hottest = [box for card, box in scene.cards if card.place in heat.costliest]
        sheet.boxes(small(hottest, 3), theme.heat, depth=Depth.DETAILS)
        seen, (width, height) = self.viewport.visible, self.viewport.extent
        x, y = max(seen.x, 0), max(seen.y, 0)
        sight = Box(x, y, min(seen.right, width) - x, min(seen.bottom, height) - y)
        sheet.boxes(small(sight, 3), None, theme.accent, weight=1.5, depth=Depth.MARKS)

    @property
    def _scales(self) -> Point:
        width, height = self.viewport.extent
        return self.area.width / width, self.area.height / height
