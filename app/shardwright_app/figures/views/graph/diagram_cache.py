"""What the graph needs of a description, whatever its options. Each is worked out once."""

from functools import cached_property

from shardwright.core.progress import Progress
from shardwright.planning.ilp.description import Description, ShardedEdge, ShardedOperator
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.views.graph.blocks import Diagram
from shardwright_app.figures.views.graph.cards import common_splits
from shardwright_app.figures.views.graph.traffic import Places, edge_selection, places_of


class DiagramCache:
    def __init__(self, description: Description) -> None:
        self.description = description

    @cached_property
    def operators(self) -> dict[Selection, ShardedOperator]:
        return {Selection("operator", op.name): op for op in self.description.operators}

    @cached_property
    def edges(self) -> dict[Selection, ShardedEdge]:
        return {edge_selection(edge): edge for edge in self.description.edges}

    @cached_property
    def places(self) -> Places:
        return places_of(self.description)

    @cached_property
    def common(self) -> tuple[str, ...]:
        return common_splits(self.description)

    @cached_property
    def diagrams(self) -> dict[bool, list[Diagram]]:
        """With their weights, and without."""
        description = self.description
        named = {operator.name: operator for operator in description.operators}
        written = {edge.target for edge in description.edges}
        return {
            weights: [
                Diagram(block, named, description.by_block[block.name], weights, written)
                for block in description.blocks
            ]
            for weights in (True, False)
        }

    def lay_out(self, progress: Progress) -> None:
        """All of them, so that no control has to wait. Safe in a worker, before it is shared."""
        _ = self.operators, self.edges, self.places, self.common
        every = [*self.diagrams[True], *self.diagrams[False]]
        for done, diagram in enumerate(every):
            progress.report("Laying out", done, len(every))
            _ = diagram.skeleton, diagram.counts
