"""A plan's sharding as the solver's problem, under the estimate's own prices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shardwright.core.arrays import Floats, Ints
from shardwright.core.progress import Progress
from shardwright.core.units import GIB
from shardwright.cost.choices import choices
from shardwright.cost.estimate import plan_moments, plan_pipeline
from shardwright.cost.memory import workspace_bytes
from shardwright.cost.operators import price_operator
from shardwright.cost.parts import Part, Parts
from shardwright.cost.setting import Setting
from shardwright.cost.strategies import Sharding, Strategy
from shardwright.cost.tables import edge_tables
from shardwright.cost.weights import time_weights
from shardwright.model.graph import Graph, Kind
from shardwright.solver.problem import Edge, EdgeMemory, Node, NodeMemory, Problem, Table
from shardwright.spec.plan import Plan

# The price of leaving the recipe, as a share of the step, so that ties go to the recipe.
TIE_SHARE = 1e-6
_COMPUTE = (Part.COMPUTE_FORWARD_S, Part.COMPUTE_BACKWARD_S, Part.SELECTIVE_S, Part.OPTIMIZER_S)


@dataclass(frozen=True, eq=False)
class Formulation:
    problem: Problem
    # One entry per node, whose first strategy is the recipe's.
    choices: Mapping[str, Sequence[Strategy]]
    # The pipeline stage of each memory row.
    row_stages: Ints

    def sharding(self, choice: Sequence[int]) -> dict[str, Strategy]:
        pairs = zip(self.choices.items(), choice, strict=True)
        return {name: strategies[index] for (name, strategies), index in pairs}


class _Prices:
    """Turns parts into seconds of the step and into bytes on each memory row."""

    def __init__(self, setting: Setting, plan: Plan) -> None:
        moments = plan_moments(setting.job, plan)
        stages = [np.flatnonzero(moments.stage == stage) for stage in range(plan.pp)]
        rows = np.concatenate([moments.undominated(stage) for stage in stages])
        self.row_stages = moments.stage[rows]
        self._rows = moments.coefficients[rows]
        self._weights = time_weights(setting, plan_pipeline(setting.job, plan))
        self._block = {block.name: number for number, block in enumerate(setting.graph.blocks)}

    def time_s(self, block: str, parts: Parts, shape: tuple[int, ...]) -> Floats:
        total = np.zeros(shape)
        for part, amount in parts.items():
            total += self._weights[part, self._block[block]] * amount
        return total

    def memory(
        self, block: str, parts: Parts, shape: tuple[int, ...]
    ) -> Iterator[tuple[Floats, Floats]]:
        for part, amount in parts.items():
            weights = self._rows[:, part, self._block[block]]
            if weights.any() and np.any(amount):
                yield np.broadcast_to(amount, shape).astype(float), weights


def formulate(
    setting: Setting,
    plan: Plan,
    recipe: Sharding,
    limit_gib: float,
    step_s: float,
    progress: Progress,
) -> Formulation:
    graph, prices = setting.graph, _Prices(setting, plan)
    fixed = setting.job.sharding.max_departures == 0
    options: Mapping[str, Sequence[Strategy]]
    options = {name: (recipe[name],) for name in recipe} if fixed else choices(setting, recipe)
    number = {name: index for index, name in enumerate(options)}
    leaders = _leaders(graph)
    nodes, edges = [], []
    memory: list[NodeMemory | EdgeMemory] = []

    for name, strategies in options.items():
        progress.report("Pricing operators", number[name], len(options))
        operator, shape = graph[name], (len(strategies),)
        parts = price_operator(setting, operator, strategies).parts
        compute = {part: amount for part, amount in parts.items() if part in _COMPUTE}
        traffic = {part: amount for part, amount in parts.items() if part not in _COMPUTE}
        departs = 1.0 * (np.arange(len(strategies)) > 0)
        nodes.append(
            Node(
                name,
                prices.time_s(operator.block, compute, shape),
                prices.time_s(operator.block, traffic, shape) + TIE_SHARE * step_s * departs,
                departs * operator.kind.computes,
                number[leaders[name]] if name in leaders else None,
            )
        )
        terms = prices.memory(operator.block, parts, shape)
        memory += [NodeMemory(number[name], size, weights) for size, weights in terms]

    for edge, table in edge_tables(setting, options, progress).items():
        ends, area = (number[edge.source], number[edge.target]), table.allowed.shape
        time_s = np.where(table.allowed, prices.time_s(edge.block, table.parts, area), np.inf)
        edges.append(Edge(ends, Table(time_s, table.rows, table.columns)))
        memory += [
            EdgeMemory(ends, Table(size, table.rows, table.columns), weights)
            for size, weights in prices.memory(edge.block, table.parts, area)
        ]

    budget_bytes = limit_gib * GIB - workspace_bytes(setting.job)
    problem = Problem(
        tuple(nodes),
        tuple(edges),
        tuple(memory),
        budgets=np.full(len(prices.row_stages), max(budget_bytes, 0.0)),
        max_departures=setting.job.sharding.max_departures,
    )
    return Formulation(problem, options, prices.row_stages)


def _leaders(graph: Graph) -> dict[str, str]:
    """A tied parameter lies as its twin does, and tokens return where they were dispatched from."""
    leaders = {name: op.tied_to for name, op in graph.operators.items() if op.tied_to}
    for block in graph.blocks:
        doors = {operator.kind: operator.name for operator in graph.members(block.name)}
        if Kind.COMBINE in doors:
            leaders[doors[Kind.COMBINE]] = doors[Kind.DISPATCH]
    return leaders
