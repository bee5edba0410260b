"""A step's collectives, by the place in the graph at which each is drawn."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TypeAlias

from shardwright.model.graph import Kind
from shardwright.planning.collectives.entry import ListedCollective
from shardwright.planning.ilp.description import Description, ShardedEdge
from shardwright_app.figures.selection import Selection

# Times this near are written alike.
_TIE = 0.995

# For each edge and operator: the one at which its collectives are drawn, and in which block.
Places: TypeAlias = dict[Selection, tuple[Selection, str]]


def edge_selection(edge: ShardedEdge) -> Selection:
    return Selection("edge", (edge.source, edge.target, edge.input))


def entry_selection(entry: ListedCollective) -> Selection:
    if edge := entry.edge:
        return Selection("edge", (edge.source, edge.target, edge.input))
    return Selection("operator", entry.operator)


def total_s(entries: Iterable[ListedCollective]) -> float:
    return sum(entry.time_s for entry in entries)


def places_of(description: Description) -> Places:
    """Those of an operator's weights share the place of its first weight's edge."""
    weights = {op.name for op in description.operators if op.kind is Kind.PARAMETER}
    places: Places = {}
    firsts: dict[tuple[str, str], Selection] = {}
    for edge in description.edges:
        own = edge_selection(edge)
        places[own] = own, edge.block
        if edge.source in weights:
            places[own] = firsts.setdefault((edge.block, edge.target), own), edge.block
            places.setdefault(Selection("operator", edge.source), places[own])
    for operator in description.operators:
        own = Selection("operator", operator.name)
        places.setdefault(own, (own, operator.block))
    return places


class PlacedTraffic:
    def __init__(self, places: Places, entries: Sequence[ListedCollective]) -> None:
        self.at: dict[Selection, list[ListedCollective]] = {}
        self.block_s: defaultdict[str, float] = defaultdict(float)
        # The place and the block of the first entry, which is the costliest.
        self.costliest: tuple[Selection, str] | None = None
        for entry in entries:
            place, block = places[entry_selection(entry)]
            self.at.setdefault(place, []).append(entry)
            self.block_s[block] += entry.time_s
            self.costliest = self.costliest or (place, block)

    @property
    def solid_s(self) -> float:
        """The time at the costliest collective's place, with the others that are there."""
        return total_s(self.at[self.costliest[0]]) if self.costliest else 0.0

    @cached_property
    def solid(self) -> frozenset[Selection]:
        """That place and each that takes as long, so that colour follows the figure shown."""
        least_s = _TIE * self.solid_s
        return frozenset(place for place, some in self.at.items() if total_s(some) >= least_s)
