"""The cost terms of each block: the sum over its operators and edges."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shardwright.core.arrays import Floats, Ints, Numbers
from shardwright.core.progress import Progress
from shardwright.cost.merged_walk import merged_walks
from shardwright.cost.ops.activations import policy_terms
from shardwright.cost.ops.edges import EdgeLayouts, edge_layouts, edge_terms
from shardwright.cost.ops.operators import price_operator
from shardwright.cost.terms import Term, Terms
from shardwright.model.decoder import graph_of
from shardwright.model.graph import DISPATCH_COMBINE, Edge, Graph, View
from shardwright.parallel.plan_batch import COLUMNS, PlanBatch, distinct
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.recipe import recipe
from shardwright.sharding.strategies import Sharding
from shardwright.spec.job import Job

# An operator's name, or an edge's source, target and input.
Owner: TypeAlias = str | tuple[str, str, int]

# A row of the terms, and a block.
_Cell: TypeAlias = tuple[int, int]

# So few are quicker to price whole than view by view.
_FEW_PLANS = 200


def owned_terms(context: ShardingContext, sharding: Sharding) -> Iterator[tuple[Owner, str, Terms]]:
    """Each operator and edge, with its block and its cost terms."""
    graph, layouts = context.graph, partial(edge_layouts, context, sharding=sharding)
    return _owned(context, sharding, graph.operators, graph.edges, layouts)


def _owned(
    context: ShardingContext,
    sharding: Sharding,
    names: Iterable[str],
    edges: Iterable[Edge],
    layouts: Callable[[Edge], EdgeLayouts],
) -> Iterator[tuple[Owner, str, Terms]]:
    for name in names:
        operator = context.graph[name]
        yield name, operator.block, price_operator(context, operator, [sharding[name]]).terms
    for edge in edges:
        terms = edge_terms(context, edge, layouts(edge))
        yield (edge.source, edge.target, edge.input), edge.block, terms


def block_terms(
    context: ShardingContext, sharding: Sharding, progress: Progress | None = None
) -> Floats:
    """[term, block, plan], for one repeat of each block."""
    job, plans = context.job, context.plans
    totals = np.zeros((_height(job, plans), len(context.graph.blocks), len(plans)))
    for cell, amount in _summed(context, owned_terms(context, sharding), progress or Progress()):
        totals[cell] = amount
    return totals


def _summed(
    context: ShardingContext, owned: Iterable[tuple[Owner, str, Terms]], progress: Progress
) -> Iterator[tuple[_Cell, Numbers]]:
    """Under `priced_policies`, a term that depends on them has a row for each, after all others."""
    sums: dict[str, Terms] = {block.name: {} for block in context.graph.blocks}
    for _, name, terms in owned:
        progress.check()
        for term, amount in terms.items():
            if isinstance(amount, np.ndarray) or amount:
                own = sums[name]
                own[term] = own[term] + amount if term in own else amount
    count = len(context.plans.priced_policies)
    varying = policy_terms(context.job) if count else ()
    for block, terms in enumerate(sums.values()):
        for term, amount in terms.items():
            if term not in varying:
                yield (term, block), amount
                continue
            rows = np.broadcast_to(amount, (count, len(context.plans)))
            for row, each in enumerate(rows, start=len(Term) + varying.index(term) * count):
                yield (row, block), each


def _height(job: Job, plans: PlanBatch) -> int:
    return len(Term) + len(plans.priced_policies) * len(policy_terms(job))


def under_policy(job: Job, terms: Floats, number: int) -> Floats:
    """From terms with rows for each of the `priced_policies`, those of one. It writes in place."""
    varying = policy_terms(job)
    count = (len(terms) - len(Term)) // len(varying)
    terms[list(varying)] = terms[len(Term) + number :: count]
    return terms[: len(Term)]


def _view(graph: Graph, *names: str) -> View:
    for name in names:
        if graph[name].output.view == "experts" or graph[name].kind in DISPATCH_COMBINE:
            return "experts"
    return "main"


class _Table(NamedTuple):
    """The terms of one view that are not 0, for the plans that differ in it."""

    cells: Ints  # Into [term, block], flattened.
    amounts: Floats  # [cell, distinct plan]
    which: Ints  # [plan]: its column.


class RecipeTerms:
    """The cost terms of any valid plans under their recipes.

    Attention's choices multiply the experts', so the two views are priced and kept apart, and are
    added only for the plans that are asked for.
    """

    def __init__(self, job: Job, plans: PlanBatch, progress: Progress) -> None:
        self._shape = _height(job, plans), len(graph_of(job).blocks)
        self._tables = []
        for view, ignored in _views(job, plans).items():
            some, which = plans, np.arange(len(plans))
            if ignored:
                first, which = distinct(plans, (key for key in COLUMNS if key not in ignored))
                plain: dict[str, Any] = {k: np.full(len(first), v) for k, v in ignored.items()}
                some = replace(plans[first], **plain)
            priced = _priced(job, some, view, progress)
            cells = np.array([row * self._shape[1] + block for row, block in priced], dtype=int)
            amounts = np.empty((len(cells), len(some)))
            for row, cell in enumerate(list(priced)):
                amounts[row] = priced.pop(cell)
            self._tables.append(_Table(cells, amounts, which))

    def take(self, rows: Ints) -> Floats:
        """[term, block, plan], for some of the plans."""
        totals = np.zeros((prod(self._shape), len(rows)))
        (cells, amounts, which), *others = self._tables
        totals[cells] = amounts.take(which[rows], axis=1)
        for cells, amounts, which in others:
            totals[cells] += amounts.take(which[rows], axis=1)
        return totals.reshape(*self._shape, len(rows))

    def mapped(
        self, linear: Callable[[Floats], Floats], known: dict[bytes, Floats]
    ) -> list[Floats]:
        """For all plans, a linear function from [term, block, plan] to [figure, plan].

        `known` gathers the figures by their weights, since other functions have many of the same.
        """
        weights = []
        for table in self._tables:
            units = np.zeros((prod(self._shape), len(table.cells)))
            units[table.cells, np.arange(len(table.cells))] = 1
            weights.append(linear(units.reshape(*self._shape, len(table.cells))))
        figures = []
        for rows in zip(*weights, strict=True):
            if (key := np.concatenate(rows).tobytes()) not in known:
                known[key] = np.zeros(len(self._tables[0].which))
                for row, (_, amounts, which) in zip(rows, self._tables, strict=True):
                    if len(used := np.flatnonzero(row)):
                        known[key] += (row[used] @ amounts[used]).take(which)
            figures.append(known[key])
        return figures


def recipe_terms(job: Job, plans: PlanBatch, progress: Progress) -> Floats:
    """[term, block, plan], for a few valid plans under their recipes."""
    return RecipeTerms(job, plans, progress).take(np.arange(len(plans)))


def _views(job: Job, plans: PlanBatch) -> dict[View | None, dict[str, int]]:
    """The parts to price, each with the keys that it does not depend on and a value for them."""
    inseparable = job.sharding.rules or job.training.method != "sft"
    if not job.model.experts or inseparable or len(plans) < _FEW_PLANS:
        return {None: {}}
    # On a torus, ep decides which physical axes the other degrees run along.
    main = {"etp": 1} if job.cluster.is_torus else {"ep": 1, "etp": 1}
    return {"main": main, "experts": {"cp_algo_index": 0, "ulysses": 0}}


def _priced(
    job: Job, plans: PlanBatch, view: View | None, progress: Progress
) -> dict[_Cell, Floats]:
    graph, done = graph_of(job), 0
    if job.mesh:  # Its plans have one structure, whose axes have no roles.
        context = ShardingContext(job, plans)
        summed = _summed(context, owned_terms(context, recipe(context)), progress)
        return {cell: amount + np.zeros(len(plans)) for cell, amount in summed}
    names = [name for name in graph.operators if view in (None, _view(graph, name))]
    edges = [edge for edge in graph.edges if view in (None, _view(graph, edge.source, edge.target))]
    ends = dict.fromkeys([*names, *(end for edge in edges for end in (edge.source, edge.target))])
    totals: dict[_Cell, Floats] = defaultdict(lambda: np.zeros(len(plans)))
    for walk in merged_walks(job, plans, list(ends), progress):
        progress.report("Pricing", done, len(plans))
        owned = _owned(walk.context, walk.sharding, names, edges, walk.layouts)
        for cell, amount in _summed(walk.context, owned, progress):
            if np.count_nonzero(amount):
                totals[cell][walk.rows] = amount
        done += len(walk.rows)
    return totals
