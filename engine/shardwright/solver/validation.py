"""Checks that a problem's arrays fit together, so that a builder's slip fails by name."""

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.solver.problem import NodeMemory, Problem, Table


def validate(problem: Problem) -> None:
    """Raises ValueError: a malformed problem is its builder's fault, not the user's."""
    for node in problem.nodes:
        count = node.strategy_count
        if count == 0:
            raise ValueError(f"{node.name} has no strategies")
        _check_values(f"the compute of {node.name}", node.compute, (count,))
        _check_values(f"the communication of {node.name}", node.communication, (count,))
        if node.departure is not None:
            _check_values(f"the departure of {node.name}", node.departure, (count,), finite=True)
        if node.follows is not None and _strategy_count(problem, node.follows) != count:
            raise ValueError(f"{node.name} and its leader differ in their number of strategies")
    for edge in problem.edges:
        _check_table(problem, f"the cost of edge {edge.nodes}", edge.nodes, edge.cost)
    for index, term in enumerate(problem.memory):
        what = f"memory term {index}"
        if not isinstance(term.weights, range):
            _check_values(
                f"the weights of {what}", term.weights, problem.budgets.shape, finite=True
            )
        if isinstance(term, NodeMemory):
            _check_values(f"the size of {what}", term.size, (_strategy_count(problem, term.node),))
        else:
            _check_table(problem, f"the size of {what}", term.nodes, term.size)
    _check_values("budgets", problem.budgets, (len(problem.budgets),))
    if problem.overbudget_coeff is not None and not 0 <= problem.overbudget_coeff < np.inf:
        raise ValueError(f"overbudget_coeff {problem.overbudget_coeff} is negative or not finite")


def _strategy_count(problem: Problem, node: int) -> int:
    if not 0 <= node < len(problem.nodes):
        raise ValueError(f"there is no node {node} among {len(problem.nodes)}")
    return problem.nodes[node].strategy_count


def _check_values(what: str, values: Floats, shape: tuple[int, ...], finite: bool = False) -> None:
    if values.shape != shape:
        raise ValueError(f"{what}: shape {values.shape}, expected {shape}")
    if not np.all(np.isfinite(values) if finite else values > -np.inf):
        raise ValueError(f"{what}: holds NaN or {'inf' if finite else '-inf'}")


def _check_table(problem: Problem, what: str, nodes: tuple[int, int], table: Table) -> None:
    _check_values(what, table.values, (len(table.values), table.values.shape[-1]))
    for node, given, size in zip(
        nodes, (table.rows, table.columns), table.values.shape, strict=True
    ):
        classes = np.arange(size) if given is None else given
        count = _strategy_count(problem, node)
        if len(classes) != count or classes.min() < 0 or classes.max() >= size:
            name = problem.nodes[node].name
            raise ValueError(f"{what}: {size} classes do not fit the {count} strategies of {name}")
