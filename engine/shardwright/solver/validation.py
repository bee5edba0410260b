"""Checks that a problem's arrays fit together, so that a builder's slip fails by name."""

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.solver.problem import NodeMemory, Problem, Table


def validate(problem: Problem) -> None:
    """Raises ValueError: a malformed problem is its builder's fault, not the user's."""
    check = _Checker(problem)
    for node, count in zip(problem.nodes, check.counts, strict=True):
        if count == 0:
            raise ValueError(f"{node.name} has no strategies")
        check.values("the compute of", node.name, node.compute, count)
        check.values("the communication of", node.name, node.communication, count)
        if node.departure is not None:
            check.values("the departure of", node.name, node.departure, count, finite=True)
        if node.follows is not None and check.count(node.follows) != count:
            raise ValueError(f"{node.name} and its leader differ in their number of strategies")
    for edge in problem.edges:
        check.table("the cost of edge", edge.nodes, edge.nodes, edge.cost)
    rows = len(problem.budgets)
    for index, term in enumerate(problem.memory):
        weights = term.weights
        if not isinstance(weights, range):
            check.values("the weights of memory term", index, weights, rows, finite=True)
        elif weights and (weights.step != 1 or weights.start < 0 or weights.stop > rows):
            raise ValueError(f"memory term {index}: {weights} is no run of the {rows} rows")
        if isinstance(term, NodeMemory):
            check.values("the size of memory term", index, term.size, check.count(term.node))
        else:
            check.table("the size of memory term", index, term.nodes, term.size)
    check.values("the array", "budgets", problem.budgets, rows)
    if problem.overbudget_coeff is not None and not 0 <= problem.overbudget_coeff < np.inf:
        raise ValueError(f"overbudget_coeff {problem.overbudget_coeff} is negative or not finite")


class _Checker:
    """An array or a table that many entries share is checked once."""

    def __init__(self, problem: Problem) -> None:
        self._nodes = problem.nodes
        self.counts = [len(node.compute) for node in problem.nodes]
        self._sound: set[tuple[int, ...]] = set()

    def count(self, node: int) -> int:
        if not 0 <= node < len(self.counts):
            raise ValueError(f"there is no node {node} among {len(self.counts)}")
        return self.counts[node]

    def values(
        self, what: str, owner: object, values: Floats, length: int, finite: bool = False
    ) -> None:
        if (key := (id(values), length, finite)) in self._sound:
            return
        if values.shape != (length,):
            raise ValueError(f"{what} {owner}: shape {values.shape}, expected {(length,)}")
        if not (np.isfinite(values) if finite else values > -np.inf).all():
            raise ValueError(f"{what} {owner}: holds NaN or {'inf' if finite else '-inf'}")
        self._sound.add(key)

    def table(self, what: str, owner: object, nodes: tuple[int, int], table: Table) -> None:
        if (key := (id(table), self.count(nodes[0]), self.count(nodes[1]))) in self._sound:
            return
        if table.values.ndim != 2:
            raise ValueError(f"{what} {owner}: shape {table.values.shape} is not a table's")
        if not (table.values > -np.inf).all():
            raise ValueError(f"{what} {owner}: holds NaN or -inf")
        maps = (table.rows, table.columns)
        for node, given, size in zip(nodes, maps, table.values.shape, strict=True):
            count = self.counts[node]
            if given is None:
                fits = size == count
            else:
                fits = len(given) == count and given.min() >= 0 and given.max() < size
            if not fits:
                name = self._nodes[node].name
                raise ValueError(
                    f"{what} {owner}: {size} classes do not fit the {count} strategies of {name}"
                )
        self._sound.add(key)
