"""The sharding of a plan as an integer linear program (ILP), in the form of the solver's `Problem`.

Variables: x[v, i] = 1 if operator v takes strategy i, and y[e, i, j] = 1 if the ends of edge e take
i and j. Costs are the estimate's terms, each weighted by what it adds to the step.

    minimise    sum cost[v, i] x[v, i] + sum resharding[e, i, j] y[e, i, j]
    subject to  sum_i x[v, i] = 1                                        each operator v
                sum_j y[e, i, j] = x[u, i],  sum_i y[e, i, j] = x[v, j]  each edge e = (u, v)
                sum bytes[r, v, i] x + sum bytes[r, e, i, j] y <= limit  each memory row r
                sum share[v] (1 - x[v, baseline]) <= max_departures      over computing operators

A memory row is a snapshot of one pipeline stage. A pin or an option forbids entries, by an infinite
cost. With `overbudget_coeff`, the largest excess over the limit joins the objective instead.

For example, let two matmuls take 4 ms each when replicated, and 2 ms when split over two devices:

    resharding, ms         down replicated   down row-parallel (and 1 ms to all-reduce its output)
    up replicated          0                 0 (a local slice)
    up column-parallel     1 (an all-gather) 0

Row by row, the four choices cost 8, 7, 7 and 5 ms, so column- then row-parallel wins.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from shardwright.core.arrays import Floats, Ints, Mask, Numbers
from shardwright.core.progress import Progress
from shardwright.core.units import GIB
from shardwright.cost.estimate import plan_pipeline, plan_snapshots
from shardwright.cost.memory.peak import workspace_bytes
from shardwright.cost.ops.operators import price_operator
from shardwright.cost.terms import Terms, select_terms
from shardwright.cost.time.linear_objective import time_weights
from shardwright.model.graph import Edge as GraphEdge
from shardwright.model.graph import Graph, Kind
from shardwright.planning.ilp.constraints import Admits, ShardingConstraints
from shardwright.planning.ilp.edge_tables import EdgeTable, edge_tables
from shardwright.planning.ilp.strategies import choices, representatives
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.recipe import leaders
from shardwright.sharding.strategies import Sharding, Strategy, input_port, output_port
from shardwright.solver.evaluation import Evaluation
from shardwright.solver.problem import (
    EdgeMemory,
    NodeMemory,
    Problem,
    ProblemEdge,
    ProblemNode,
    Table,
)
from shardwright.solver.transforms import restricted
from shardwright.spec.plan import Plan

# The cost of leaving the baseline, as a share of the step, so that ties go to it.
TIE_SHARE = 1e-6
_COMPUTE = select_terms(kind="compute", period=("micro_batch", "recompute", "step"))
MEMORY, DEPARTURES = "sharding.memory_gib", "sharding.max_departures"


@dataclass(frozen=True, eq=False)
class Restriction:
    """What one field of the job forbids."""

    # Per node that it narrows, the strategies that remain.
    admitted: Mapping[int, Mask]
    edges: tuple[ProblemEdge, ...] = ()

    def admits(self, choice: Sequence[int]) -> bool:
        pairs = (edge.cost.at(*(choice[node] for node in edge.nodes)) for edge in self.edges)
        narrowed = all(mask[choice[node]] for node, mask in self.admitted.items())
        return narrowed and np.inf not in pairs


@dataclass(frozen=True, eq=False)
class Formulation:
    """The ILP of one plan, and the way between its choices and shardings."""

    # With the limits on memory and departures, and without the restrictions.
    base: Problem
    # One entry per node, whose first strategy is the baseline's.
    choices: Mapping[str, Sequence[Strategy]]
    # By the job's field that asks for it.
    restrictions: Mapping[str, Restriction]
    # The pipeline stage of each memory row.
    row_stages: Ints
    # Each edge's cost terms, and what turns terms into the problem's costs and sizes.
    tables: Mapping[GraphEdge, EdgeTable]
    term_weights: "TermWeights"

    @property
    def fields(self) -> tuple[str, ...]:
        """All that can be lifted and can rule a sharding out."""
        hard, counted = self.base.overbudget_coeff is None, self.base.max_departures is not None
        return (*self.restrictions, *compress((MEMORY, DEPARTURES), (hard, counted)))

    def broken(self, choice: Sequence[int], scored: Evaluation) -> tuple[str, ...]:
        """The fields that a choice does not meet, given its evaluation under `base`."""
        limits = {MEMORY: "memory", DEPARTURES: "max_departures"}
        return (
            *(name for name, rule in self.restrictions.items() if not rule.admits(choice)),
            *(name for name, violation in limits.items() if violation in scored.violations),
        )

    def problem(self, lifted: Collection[str] = ()) -> Problem:
        """`lifted` names the restrictions to leave out, among them MEMORY and DEPARTURES."""
        problem = replace(
            self.base,
            budgets=self.base.budgets + (np.inf if MEMORY in lifted else 0),
            max_departures=None if DEPARTURES in lifted else self.base.max_departures,
        )
        for rule in (rule for name, rule in self.restrictions.items() if name not in lifted):
            problem = replace(restricted(problem, rule.admitted), edges=problem.edges + rule.edges)
        return problem

    def sharding(self, choice: Sequence[int]) -> dict[str, Strategy]:
        pairs = zip(self.choices.items(), choice, strict=True)
        return {name: strategies[index] for (name, strategies), index in pairs}

    def choice(self, sharding: Sharding) -> tuple[int, ...]:
        return tuple(strategies.index(sharding[name]) for name, strategies in self.choices.items())


class TermWeights:
    """Turns cost terms into seconds of the step and into bytes on each memory row."""

    def __init__(self, context: ShardingContext, plan: Plan, progress: Progress) -> None:
        moments = plan_snapshots(context.job, plan)
        stages = [np.flatnonzero(moments.stage == stage) for stage in range(plan.pp)]
        rows = np.concatenate([moments.undominated(stage) for stage in stages])
        self.row_stages = moments.stage[rows]
        self._rows = moments.coefficients[rows]
        self._weights = time_weights(context, plan_pipeline(context.job, plan), progress)
        self._block = {block.name: number for number, block in enumerate(context.graph.blocks)}
        # Untied layers share their arrays. An amount is held so that its `id` stays its own.
        self._costs: dict[tuple[EdgeTable, bytes], Table] = {}
        self._sizes: dict[tuple[int, tuple[int, ...]], tuple[Numbers, Floats]] = {}

    def time_s(self, block: str, terms: Terms, shape: tuple[int, ...]) -> Floats:
        total = np.zeros(shape)
        for term, amount in terms.items():
            total += self._weights[term, self._block[block]] * amount
        return total

    def edge_cost(self, block: str, table: EdgeTable) -> Table:
        if (key := (table, self._weights[:, self._block[block]].tobytes())) not in self._costs:
            time_s = self.time_s(block, table.terms, table.allowed.shape)
            allowed_s = np.where(table.allowed, time_s, np.inf)
            self._costs[key] = Table(allowed_s, table.rows, table.columns)
        return self._costs[key]

    def _size(self, amount: Numbers, shape: tuple[int, ...]) -> Floats:
        if (key := (id(amount), shape)) not in self._sizes:
            self._sizes[key] = amount, np.broadcast_to(amount, shape).astype(float)
        return self._sizes[key][1]

    def memory(
        self, block: str, terms: Terms, shape: tuple[int, ...]
    ) -> Iterator[tuple[Floats, Floats]]:
        for term, amount in terms.items():
            weights = self._rows[:, term, self._block[block]]
            if weights.any() and np.any(amount):
                yield self._size(amount, shape), weights


def formulate(
    context: ShardingContext,
    plan: Plan,
    constraints: ShardingConstraints,
    limit_gib: float,
    step_s: float,
    progress: Progress,
    earlier: Formulation | None = None,
) -> Formulation:
    """`step_s` only scales the tie-break. `earlier` differs in its constraints alone."""
    graph, section = context.graph, context.job.sharding
    term_weights = context.once(
        ("weights", section.gamma), lambda: TermWeights(context, plan, progress)
    )
    options, followed = choices(context, constraints), leaders(context)
    number = {name: index for index, name in enumerate(options)}
    nodes, edges, following = [], [], []
    like, priced = representatives(context, options), dict[str, Terms]()
    memory: list[NodeMemory | EdgeMemory] = []

    for name, strategies in options.items():
        progress.report("Pricing operators", number[name], len(options))
        operator, shape = graph[name], (len(strategies),)
        if like[name] == name:
            price = partial(price_operator, context, operator, strategies)
            priced[name] = context.once(("priced", name, strategies), price).terms
        terms = priced[like[name]]
        compute = {term: amount for term, amount in terms.items() if term in _COMPUTE}
        traffic = {term: amount for term, amount in terms.items() if term not in _COMPUTE}
        # An untied layer departs for its share, so that untying changes no choice's figures.
        share = 1.0 if operator.kind is Kind.STREAM else graph.block(operator.block).share
        departs = share * (np.arange(len(strategies)) > 0)
        nodes.append(
            ProblemNode(
                name,
                term_weights.time_s(operator.block, compute, shape),
                term_weights.time_s(operator.block, traffic, shape) + TIE_SHARE * step_s * departs,
                departs * operator.kind.computes,
                number[followed[name]] if name in followed else None,
            )
        )
        held = term_weights.memory(operator.block, terms, shape)
        memory += [NodeMemory(number[name], size, weights) for size, weights in held]

    known = _still_valid(graph, options, earlier) if earlier else {}
    tables = edge_tables(context, options, _fetched(context, constraints), progress, known)
    for edge, table in tables.items():
        ends, area = (number[edge.source], number[edge.target]), table.allowed.shape
        edges.append(ProblemEdge(ends, term_weights.edge_cost(edge.block, table)))
        if table.same_splits is not None and _follows_first_input(graph, edge):
            forbidden = np.where(table.same_splits, 0, np.inf)
            following.append(ProblemEdge(ends, Table(forbidden, table.rows, table.columns)))
        memory += [
            EdgeMemory(ends, Table(size, table.rows, table.columns), weights)
            for size, weights in term_weights.memory(edge.block, table.terms, area)
        ]

    budget_bytes = limit_gib * GIB - workspace_bytes(context.job)
    problem = Problem(
        tuple(nodes),
        tuple(edges),
        tuple(memory),
        budgets=np.full(len(term_weights.row_stages), max(budget_bytes, 0.0)),
        overbudget_coeff=section.overbudget_coeff and section.overbudget_coeff / GIB,
        max_departures=section.max_departures,
    )
    restrictions = {
        field: _narrowing(graph, options, admits)
        for field, admits in constraints.restrictions.items()
    }
    if section.elementwise_follows:
        restrictions["sharding.elementwise_follows"] = Restriction({}, tuple(following))
    return Formulation(
        problem, options, restrictions, term_weights.row_stages, tables, term_weights
    )


def _still_valid(
    graph: Graph, options: Mapping[str, Sequence[Strategy]], earlier: Formulation
) -> dict[GraphEdge, EdgeTable]:
    """Pins change how weights may be fetched, so only the edges of activations can be kept."""
    same = {name for name, listed in options.items() if listed == earlier.choices[name]}
    return {
        edge: table
        for edge, table in earlier.tables.items()
        if {edge.source, edge.target} <= same and graph[edge.source].kind is not Kind.PARAMETER
    }


def _narrowing(
    graph: Graph, options: Mapping[str, Sequence[Strategy]], admits: Admits
) -> Restriction:
    masks = [np.array([admits(graph[name], s) for s in listed]) for name, listed in options.items()]
    return Restriction({node: mask for node, mask in enumerate(masks) if not mask.all()})


def _follows_first_input(graph: Graph, edge: GraphEdge) -> bool:
    """Where a dim must be whole, the operator cannot simply follow."""
    target = graph[edge.target]
    return (
        target.kind is Kind.ELEMENTWISE
        and edge.input == 0
        and not target.whole & {dim for dim in target.inputs[0].dims if dim != "gate"}
    )


def _fetched(
    context: ShardingContext, constraints: ShardingConstraints
) -> dict[str, list[Strategy]]:
    """The strategies under which a parameter is fetched for use: by rule, or by pin."""
    graph, followed = context.graph, leaders(context)
    found: dict[str, list[Strategy]] = defaultdict(list)
    parameters = [op for op in graph.operators.values() if op.kind is Kind.PARAMETER]
    data_axes = set(context.stage_mesh.data_axes)
    for parameter in parameters:
        name, (edge,) = parameter.name, graph.consumers(parameter.name)
        found[followed.get(name, name)] += constraints.pins.get(name, ())
        for sharding in (constraints.recipe, constraints.pinned):
            stored = output_port(parameter, sharding[name])
            used = input_port(graph[edge.target], edge.input, sharding[edge.target])
            moves = (
                stored.value != used.value or not used.gradient.partial <= stored.gradient.partial
            )
            # On a mesh of one's own, one stored over the batch's axes can be gathered, as in FSDP.
            # A program's compiler gathers an argument over whichever axes its spec has.
            gathered = (
                stored.value.split_axes if graph.batch else stored.value.split_axes & data_axes
            )
            if moves or (context.job.mesh and gathered):
                found[followed.get(name, name)].append(sharding[name])
    return {op.name: found[followed.get(op.name, op.name)] for op in parameters}
