"""Other objectives over the same choices, each stated as a problem of its own."""

from dataclasses import replace

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.solver.problem import Edge, EdgeMemory, NodeMemory, Problem, per_row


def fewest_departures(problem: Problem) -> Problem:
    """Allows the same choices, and costs their departures."""
    nodes = tuple(
        replace(
            node,
            compute=_forbidding(node.compute + node.communication),
            communication=np.zeros(node.strategy_count)
            if node.departure is None
            else node.departure,
        )
        for node in problem.nodes
    )
    edges = _free_edges(problem)
    # The ceiling becomes rows: the cost alone (the last), and the cost plus each soft row's excess.
    ceiling = np.inf if problem.max_cost is None else problem.max_cost
    row_count, coeff = len(problem.budgets), problem.overbudget_coeff
    if coeff is None:
        budgets, cost_weights = problem.budgets, np.append(np.zeros(row_count), 1.0)
    else:
        budgets = ceiling + coeff * problem.budgets if coeff else np.full(row_count, np.inf)
        cost_weights = np.ones(row_count + 1)
    memory = [
        replace(t, weights=np.append(per_row(t.weights, row_count) * (coeff or 1), 0.0))
        for t in problem.memory
    ]
    if problem.max_cost is not None:
        for index, node in enumerate(problem.nodes):
            memory.append(NodeMemory(index, node.compute + node.communication, cost_weights))
        memory += [EdgeMemory(edge.nodes, edge.cost, cost_weights) for edge in problem.edges]
    budgets = np.append(budgets, ceiling)
    return Problem(nodes, edges, tuple(memory), budgets, max_departures=problem.max_departures)


def least_peak(problem: Problem) -> Problem:
    """Allows the same choices but for the budgets, and costs the fullest row."""
    nodes = tuple(
        replace(
            node,
            compute=_forbidding(node.compute + node.communication),
            communication=np.zeros(node.strategy_count),
        )
        for node in problem.nodes
    )
    budgets = np.zeros(len(problem.budgets))
    return Problem(
        nodes, _free_edges(problem), problem.memory, budgets, 1.0, problem.max_departures
    )


def _free_edges(problem: Problem) -> tuple[Edge, ...]:
    return tuple(
        Edge(edge.nodes, replace(edge.cost, values=_forbidding(edge.cost.values)))
        for edge in problem.edges
    )


def _forbidding(cost: Floats) -> Floats:
    return np.where(np.isfinite(cost), 0.0, np.inf)
