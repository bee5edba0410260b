"""A step's collectives, by the place in the graph at which each is drawn."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from shardwright.model.graph import Kind
from shardwright.planning.collectives.entry import ListedCollective
from shardwright.planning.ilp.description import Description, ShardedEdge
from shardwright_app.figures.selection import Selection

# Times this near are written alike.
_TIE = 0.995


def edge_selection(edge: ShardedEdge) -> Selection:
    return Selection("edge", (edge.source, edge.target, edge.input))


def entry_selection(entry: ListedCollective) -> Selection:
    if edge := entry.edge:
        return Selection("edge", (edge.source, edge.target, edge.input))
    return Selection("operator", entry.operator)


def total_s(entries: Iterable[ListedCollective]) -> float:
    return sum(entry.time_s for entry in entries)


class PlacedTraffic:
    """A place is an edge or an operator. Those of an operator's weights share its first edge's."""

    def __init__(self, description: Description, entries: Sequence[ListedCollective]) -> None:
        named = {operator.name: operator for operator in description.operators}
        moved: dict[Selection, tuple[Selection, str]] = {}
        firsts: dict[tuple[str, str], Selection] = {}
        for edge in description.edges:
            own = edge_selection(edge)
            moved[own] = own, edge.block
            if named[edge.source].kind is Kind.PARAMETER:
                moved[own] = firsts.setdefault((edge.block, edge.target), own), edge.block
                moved.setdefault(Selection("operator", edge.source), moved[own])
        self.at: dict[Selection, list[ListedCollective]] = {}
        self.block_s: defaultdict[str, float] = defaultdict(float)
        # The place and the block of the first entry, which is the costliest.
        self.costliest: tuple[Selection, str] | None = None
        for entry in entries:
            own = entry_selection(entry)
            place, block = moved.get(own) or (own, named[entry.operator].block)
            self.at.setdefault(place, []).append(entry)
            self.block_s[block] += entry.time_s
            self.costliest = self.costliest or (place, block)

    @property
    def solid_s(self) -> float:
        """The time at the costliest collective's place, with the others that are there."""
        return total_s(self.at[self.costliest[0]]) if self.costliest else 0.0

    @property
    def solid(self) -> frozenset[Selection]:
        """That place and each that takes as long, so that colour follows the figure shown."""
        least_s = _TIE * self.solid_s
        return frozenset(place for place, some in self.at.items() if total_s(some) >= least_s)
