"""The problem: each node takes one strategy, and the total cost is least within the budgets.

Costs may be in any one unit and sizes in any other. An infinite cost forbids an entry. Equal
arrays may be one object, and a large problem is read and checked the sooner for it.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from shardwright.core.arrays import Floats, Ints

# A weight per memory row, or the run of rows in which a size is live with weight 1.
Weights: TypeAlias = Floats | range


@dataclass(frozen=True, eq=False)
class Node:
    """Each array has one entry per strategy. A follower takes the index that its leader takes."""

    name: str
    compute: Floats
    communication: Floats
    departure: Floats | None = None
    follows: int | None = None

    @property
    def strategy_count(self) -> int:
        return len(self.compute)


@dataclass(frozen=True, eq=False)
class Table:
    """A value per pair of strategies, stored per pair of classes (distinct layouts).

    `rows` maps the first node's strategies to rows of `values`, and `columns` the second's to
    columns. None is the identity.
    """

    values: Floats
    rows: Ints | None = None
    columns: Ints | None = None

    def at(self, first: int, second: int) -> float:
        row = first if self.rows is None else self.rows[first]
        column = second if self.columns is None else self.columns[second]
        return float(self.values[row, column])

    def column(self, second: int) -> Floats:
        """The value for each strategy of the first node."""
        values = self.values[:, second if self.columns is None else self.columns[second]]
        return values if self.rows is None else values[self.rows]

    def dense(self) -> Floats:
        """The values with one row and one column per strategy."""
        values = self.values if self.rows is None else self.values[self.rows]
        return values if self.columns is None else values[:, self.columns]


@dataclass(frozen=True, eq=False)
class Edge:
    """Parallel edges add up. An alias or an identity tie is an edge with infinite entries.

    `alias` only changes how an evaluation reports such an entry: by that name, and at no cost.
    """

    nodes: tuple[int, int]
    cost: Table
    alias: bool = False


@dataclass(frozen=True, eq=False)
class NodeMemory:
    """Adds `weights[row] * size[strategy]` to each memory row."""

    node: int
    size: Floats
    weights: Weights


@dataclass(frozen=True, eq=False)
class EdgeMemory:
    """Adds `weights[row] * size.at(first, second)` to each memory row."""

    nodes: tuple[int, int]
    size: Table
    weights: Weights


@dataclass(frozen=True, eq=False)
class Problem:
    """A memory row is a pipeline stage or a time step; `budgets` has one entry each, maybe inf.

    With `overbudget_coeff` the budgets are soft, and cost that much per unit of the peak excess.
    `minimize_departures` makes the sum of departures the first objective and the cost the second.
    `max_cost` is a ceiling on the objective.
    """

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    memory: tuple[NodeMemory | EdgeMemory, ...] = ()
    budgets: Floats = field(default_factory=lambda: np.empty(0))
    overbudget_coeff: float | None = None
    max_departures: float | None = None
    minimize_departures: bool = False
    max_cost: float | None = None


def variables(problem: Problem) -> Ints:
    """Per node, its variable: a leader and its followers share one. Numbered by first node."""
    root = list(range(len(problem.nodes)))

    def find(node: int) -> int:
        while root[node] != node:
            root[node] = node = root[root[node]]
        return node

    for index, node in enumerate(problem.nodes):
        if node.follows is not None:
            low, high = sorted((find(index), find(node.follows)))
            root[high] = low
    for index in range(len(root)):  # a root is never after its members
        root[index] = root[root[index]]
    return np.unique(root, return_inverse=True)[1]


def per_row(weights: Weights, row_count: int) -> Floats:
    if not isinstance(weights, range):
        return weights
    dense = np.zeros(row_count)
    dense[weights.start : weights.stop] = 1.0
    return dense
