"""Gives the rows of a layered layout their heights, and routes the edges down between them.

Edges turn in the gaps between rows, where no node stands, or beyond the last node of a row.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise

from shardwright_app.figures.toolkit.sheet import Point
from shardwright_app.figures.views.graph.layered_layout import Layers, hops

_LANE, _ARROW = 4.0, 8.0


@dataclass(frozen=True, eq=False)
class RoutedRows:
    height: float
    # For each row: its top, and the middle of the gap under it.
    tops: list[float]
    gaps: list[float]
    lines: list[list[Point]]


class WireRouter:
    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        self._heights = [0.0] * (max(layers.row, default=0) + 1)
        for row, extent in zip(layers.row, layers.extents, strict=True):
            self._heights[row] = max(self._heights[row], extent.height)
        joined = hops(layers)
        self._lanes = [self._assign_lanes(joined.get(row, [])) for row in range(len(self._heights))]
        self._extra = [_LANE * max(lanes.values(), default=0) for lanes in self._lanes]
        self._rightmost = {
            layers.row[n]: n for n in sorted(range(len(layers.x)), key=layers.x.__getitem__)
        }
        self._from_right = Counter(
            r[-1] for r in layers.routes if layers.x[r[-2]] > layers.x[r[-1]]
        )
        spans = list(zip(layers.x, layers.extents, strict=True))
        # How far the nodes reach to each side of the main track, which runs at x = 0.
        self.left = max((extent.left - x for x, extent in spans), default=0.0)
        self.right = max((extent.right + x for x, extent in spans), default=0.0)

    def height(self, gap: float) -> float:
        """The last row has a gap under it only if it has a height."""
        gaps = len(self._heights) - (not self._heights[-1])
        return sum(self._heights) + sum(self._extra) + gap * gaps

    def routes(self, gap: float, left: float, top: float) -> RoutedRows:
        layers = self.layers
        pitches = (h + gap + extra for h, extra in zip(self._heights, self._extra, strict=True))
        tops = list(accumulate(pitches, initial=top))
        gaps = [y + height + gap / 2 for y, height in zip(tops, self._heights, strict=False)]
        lines = []
        for route in layers.routes:
            first, last = route[0], route[-1]
            line = [
                (left + layers.x[first], tops[layers.row[first]] + layers.extents[first].height)
            ]
            from_side = self._enters_from_the_side(route)
            for source, target in pairwise(route[:-1] if from_side else route):
                if layers.x[source] != layers.x[target]:
                    row = layers.row[source]
                    y = gaps[row] + _LANE * self._lanes[row][source, target]
                    line += [(left + layers.x[source], y), (left + layers.x[target], y)]
            x, y, extent = left + layers.x[last], tops[layers.row[last]], layers.extents[last]
            if from_side:
                y += extent.height / 2
                lines.append([*line, (left + layers.x[route[-2]], y), (x + extent.right, y)])
            else:
                lines.append([*line, (x, y)])
        return RoutedRows(self.height(gap), tops, gaps, lines)

    def _enters_from_the_side(self, route: list[int]) -> bool:
        """As a residual does. In the gap above, it would seem to end in a collective there."""
        layers, (before, last) = self.layers, route[-2:]
        is_rightmost = self._rightmost[layers.row[last]] == last and layers.extents[last].height > 0
        room = layers.x[before] - layers.x[last] - layers.extents[last].right
        return len(route) > 2 and is_rightmost and room >= _ARROW and self._from_right[last] == 1

    def _assign_lanes(self, pairs: list[tuple[int, int]]) -> dict[tuple[int, int], int]:
        """Edges share a lane if they share an end or lie apart. Those that fan out turn first."""
        x, fan = self.layers.x, Counter(source for source, _ in pairs)
        bundles: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for source, target in pairs:
            if x[source] != x[target]:
                key = (0, source) if fan[source] > 1 else (1, target)
                bundles.setdefault(key, []).append((source, target))
        lanes: dict[tuple[int, int], int] = {}
        taken: list[tuple[float, float, int]] = []
        for _, bundle in sorted(bundles.items()):
            ends = [x[node] for pair in bundle for node in pair]
            low, high = min(ends), max(ends)
            lane = max((at + 1 for a, b, at in taken if a <= high and low <= b), default=0)
            taken.append((low, high, lane))
            lanes |= dict.fromkeys(bundle, lane)
        return lanes
