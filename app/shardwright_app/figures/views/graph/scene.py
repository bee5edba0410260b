"""The blocks stacked on one page, with quick answers to what lies where."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from shardwright.core.arrays import Floats, Ints
from shardwright.model.graph import Kind
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.sheet import Box, Point
from shardwright_app.figures.toolkit.text import width_of
from shardwright_app.figures.views.graph.blocks import BETWEEN_WEIGHTS, Diagram, DiagramNode
from shardwright_app.figures.views.graph.cards import HEIGHT, PADDING, SIZE, Card, CardFactory
from shardwright_app.figures.views.graph.traffic import PlacedTraffic, edge_selection

HEADER = 21.0
_MARGIN, _BETWEEN = 4.0, 3.0
_INSET = _MARGIN + 10.0
_NARROWEST = 480.0
_DOT = 6.0
# A collective alone in its gap says all that fits in this width.
_WIDEST_COLLECTIVE = 600.0
# Above the middle of its gap, so that the arrow under it shows, but clear of the row above.
_LIFT, _CLEARANCE = 2.2, 2.2


@dataclass(frozen=True)
class Wire:
    selection: Selection
    points: list[Point]
    arrow: bool = True


@dataclass(frozen=True)
class Page:
    """Which blocks are open, and the gap between their rows."""

    diagrams: Sequence[Diagram]
    opened: Collection[str]
    gap: float

    @cached_property
    def reach(self) -> Point:
        """To the left and the right of the main track, which all blocks share."""
        routers = [d.skeleton.router for d in self.diagrams if d.block.name in self.opened]
        least = _NARROWEST / 2
        return max([least, *(r.left for r in routers)]), max([least, *(r.right for r in routers)])

    @property
    def size(self) -> Point:
        heights = sum(self.height_of(diagram) + _BETWEEN for diagram in self.diagrams)
        return sum(self.reach) + 2 * _INSET, heights - _BETWEEN + 2 * _MARGIN

    def height_of(self, diagram: Diagram) -> float:
        is_open = diagram.block.name in self.opened
        return HEADER + (diagram.skeleton.router.height(self.gap) + _DOT if is_open else 0)


class Scene:
    def __init__(
        self, page: Page, least: Point, factory: CardFactory, traffic: PlacedTraffic
    ) -> None:
        """The page is at least this large, and its frames are as wide as it is."""
        self._factory, self._traffic, self._gap = factory, traffic, page.gap
        needed, height = page.size
        self.size = max(needed, least[0]), max(height, least[1])
        self.frames: list[tuple[Diagram, Box]] = []
        self.cards: list[tuple[Card, Box]] = []
        self.wires: list[Wire] = []
        top, track = _MARGIN, _INSET + page.reach[0] + (self.size[0] - needed) / 2
        for diagram in page.diagrams:
            if diagram.block.name in page.opened:
                self._place(diagram, track, top + HEADER + 2)
            frame = Box(_MARGIN, top, self.size[0] - 2 * _MARGIN, page.height_of(diagram))
            self.frames.append((diagram, frame))
            top = frame.bottom + _BETWEEN
        self.card_rows: Floats = np.array([box for _, box in self.cards]).reshape(-1, 4)
        ends = np.reshape([pair for w in self.wires for pair in pairwise(w.points)], (-1, 2, 2))
        # Every straight piece of wire as a box of no thickness, and the wire that it is part of.
        self.piece_rows: Floats = np.hstack([ends.min(axis=1), np.ptp(ends, axis=1)])
        pieces = np.array([len(wire.points) - 1 for wire in self.wires], dtype=np.int64)
        self._wire_of = np.repeat(np.arange(len(self.wires)), pieces)

    def cards_in(self, area: Box) -> list[tuple[Card, Box]]:
        return [self.cards[index] for index in _touching(self.card_rows, area)]

    def wires_in(self, area: Box) -> list[Wire]:
        found = np.unique(self._wire_of[_touching(self.piece_rows, area)])
        return [self.wires[index] for index in found]

    def at(self, x: float, y: float, reach: float) -> Selection | None:
        point = Box(x, y, 0, 0)
        if cards := self.cards_in(point) or self.cards_in(point.grown(reach / 3)):
            return cards[-1][0].selection
        if wires := self.wires_in(point.grown(reach / 3)) or self.wires_in(point.grown(reach)):
            return wires[0].selection
        for diagram, frame in self.frames:
            if frame._replace(height=HEADER).contains(x, y):
                return Selection("block", diagram.block.name)
        return None

    def locate(self, selection: Selection) -> Box | None:
        return self._located.get(selection)

    @cached_property
    def _located(self) -> dict[Selection, Box]:
        """An operator is at its card; an edge at its collectives, or else at its wire's end."""
        found = {wire.selection: Box(*wire.points[-1], 0, 0) for wire in self.wires}
        for card, box in self.cards:
            for selection in card.selections:
                if card.role != "collective" or selection.kind == "edge":
                    found[selection] = box
        return found

    def _place(self, diagram: Diagram, track: float, top: float) -> None:
        skeleton = diagram.skeleton
        layers, routes = skeleton.router.layers, skeleton.router.routes(self._gap, track, top)
        # For the gap under each row: the places whose collectives lie there, and at which x.
        gaps: defaultdict[int, list[tuple[float, Selection]]] = defaultdict(list)
        for node, x, row in zip(skeleton.nodes, layers.x, layers.row, strict=False):
            self._place_node(diagram, node, track + x, routes.tops[row])
            if not node.is_port:
                gaps[row].append((track + x, Selection("operator", node.operator.name)))
        for edge, number in skeleton.fan_outs:
            x, row = track + layers.x[number], layers.row[number]
            start = routes.tops[row] + layers.extents[number].height
            self.wires.append(
                Wire(edge_selection(edge), [(x, start), (x, routes.gaps[row])], False)
            )
            self._place_dot(edge.target, x, routes.gaps[row])
            gaps[row].append((x, edge_selection(edge)))
        for edge, route, line in zip(skeleton.links, layers.routes, routes.lines, strict=True):
            # A fan-out's branches share their start, so each has its collectives at its end.
            branches = diagram.operators[edge.source].kind is Kind.FAN_OUT
            beside = route[-2 if len(route) > 2 else -1] if branches else route[0]
            row = layers.row[route[-2] if branches else route[0]]
            gaps[row].append((track + layers.x[beside], edge_selection(edge)))
            self.wires.append(
                Wire(edge_selection(edge), line, not skeleton.nodes[route[-1]].is_port)
            )
        for row, places in gaps.items():
            self._place_collectives(places, routes.gaps[row])

    def _place_node(self, diagram: Diagram, node: DiagramNode, x: float, y: float) -> None:
        box = Box(x - node.width / 2, y, node.width, HEIGHT)
        if node.is_port:
            self._place_dot(node.operator.name, x, y)
        else:
            self.cards.append((self._factory.operator(node.operator), box))
        if not node.weights:
            return
        left, end = x - node.extent.left, box.x - node.wire_length - BETWEEN_WEIGHTS
        for edge, width in zip(node.weights, node.weight_widths, strict=True):
            card = self._factory.weight(diagram.operators[edge.source], edge)
            self.cards.append((card, Box(left, y, width, HEIGHT)))
            left += width + BETWEEN_WEIGHTS
        place, middle = edge_selection(node.weights[0]), box.centre[1]
        self.wires.append(Wire(place, [(end, middle), (box.x, middle)]))
        if entries := self._traffic.at.get(place):
            slot = Box(end + 4, y + 1, node.wire_length - 10, HEIGHT - 2)
            self.cards.append((self._factory.collective(place, entries), slot))

    def _place_dot(self, name: str, x: float, y: float) -> None:
        card = Card("dot", (Selection("operator", name),))
        self.cards.append((card, Box(x, y, 0, 0).grown(_DOT / 2)))

    def _place_collectives(self, places: list[tuple[float, Selection]], y: float) -> None:
        """Side by side, each as near its wire as the others allow."""
        found = [(x, place) for x, place in places if place in self._traffic.at]
        if not found:
            return
        found.sort(key=lambda each: each[0])
        cards = [self._factory.collective(place, self._traffic.at[place]) for _, place in found]
        room, height = _WIDEST_COLLECTIVE / len(cards), min(self._gap - 5, HEIGHT)
        lift = min(_LIFT, (self._gap - height) / 2 - _CLEARANCE)
        boxes: list[Box] = []
        for (x, _), card in zip(found, cards, strict=True):
            widths = [width_of(lines[0], SIZE) + 2 * PADDING + 4 for lines in card.wordings]
            width = next((width for width in widths if width <= room), widths[-4])
            left = max(x - width / 2, boxes[-1].right + 4 if boxes else _INSET)
            boxes.append(Box(left, y - height / 2 - lift, width, height))
        right = self.size[0] - _INSET
        for card, box in zip(reversed(cards), reversed(boxes), strict=True):
            self.cards.append((card, box._replace(x=min(box.x, right - box.width))))
            right = self.cards[-1][1].x - 4


def _touching(rows: Floats, area: Box) -> Ints:
    x, y, width, height = rows.T
    across = (x <= area.right) & (x + width >= area.x)
    return np.flatnonzero(across & (y <= area.bottom) & (y + height >= area.y))
