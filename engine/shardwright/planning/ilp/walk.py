"""From the user's sharding towards the solver's, by the few changes that buy most.

One operator's strategy seldom gains alone, since its neighbours then reshard. So a change moves
operators that touch one another, with or without their weights. Each round estimates all such
changes in full, and of those that gain nearly the most, takes the one with the fewest edits.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from shardwright.core.arrays import Floats, first
from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate, from_terms
from shardwright.cost.ops.edges import edge_layouts, edge_terms
from shardwright.cost.ops.operators import price_operator
from shardwright.cost.terms import Term, Terms
from shardwright.mesh.layout import Axes
from shardwright.model.counts import elements
from shardwright.model.graph import Edge, Graph, Kind, Operator
from shardwright.planning.collectives.crossed import crossed_weights
from shardwright.planning.collectives.edits import edits_between
from shardwright.planning.collectives.runs import readers
from shardwright.planning.ilp.constraints import constraints_of
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.recipe import fan_out_for, leaders, parameter_stored_as
from shardwright.sharding.strategies import Sharding, Strategy, input_port, output_port

# The solver stops this near its bound, and a smaller gain is not worth leaving the recipe for.
GAP = 1e-3
_MAX_GROUPS = 12
# A shorter change is taken before the best one if it gains this share as much.
_NEARLY = 0.7
# Of the whole gain, a share that is not worth a change of its own.
_NEGLIGIBLE = 0.02

_Group: TypeAlias = frozenset[str]


class WalkPoint(NamedTuple):
    sharding: Sharding
    terms: Floats
    estimate: Estimate


class ShardingWalk:
    def __init__(
        self,
        context: ShardingContext,
        goal: Sharding,
        priced: Estimate,
        limit_gib: float,
        progress: Progress,
        allows: Callable[[Sharding, Sharding], bool] | None = None,
    ) -> None:
        """`allows` says whether a step from one sharding to another may be taken."""
        self._allows = allows
        self._job, self._context, self._progress = context.job, context, progress
        self._goal, self._priced, self._limit_gib = goal, priced, limit_gib
        self._graph, self._leaders = context.graph, leaders(context)
        self._blocks = {block.name: number for number, block in enumerate(context.graph.blocks)}
        constraints = constraints_of(context)
        mine, self._pins = constraints.pinned, constraints.pins
        self.start = self._point(mine, self._terms(mine, frozenset(mine)))

    def points(self) -> Iterator[WalkPoint]:
        """After the start, each better than the last."""
        here = self.start
        while there := self._best_from(here):
            yield (here := there)

    def _best_from(self, here: WalkPoint) -> WalkPoint | None:
        """A fault first. Only where no single group gains are all taken at once."""
        goal = self._goal
        groups = dict.fromkeys(self._groups(here.sharding))
        moves: list[Sharding] = [{name: goal[name] for name in group} for group in groups]
        mended = [*self._mended_reshapes(here.sharding), *self._mended_constraints(here.sharding)]
        mended += self._mended_weights(here.sharding)
        return self._best(here, mended) or self._best(here, moves) or self._best(here, [goal])

    def _best(self, here: WalkPoint, moves: list[Sharding]) -> WalkPoint | None:
        whole_s = self._cost_s(self.start.estimate) - self._cost_s(self._priced)
        least_s = max(GAP * here.estimate.step_s, _NEGLIGIBLE * whole_s)
        gains = []
        for move in moves if whole_s > 0 else ():
            self._progress.report("Comparing shardings")
            there = self._moved(here, move)
            if self._allows and not self._allows(here.sharding, there.sharding):
                continue
            if (gain_s := self._cost_s(here.estimate) - self._cost_s(there.estimate)) > least_s:
                gains.append((gain_s, there))
        best_s = max((gain_s for gain_s, _ in gains), default=0.0)
        near = [
            (len(edits_between(self._context, here.sharding, there.sharding)), -gain_s, there)
            for gain_s, there in gains
            if gain_s >= _NEARLY * best_s
        ]
        return min(near, key=lambda each: each[:2])[2] if near else None

    def _cost_s(self, priced: Estimate) -> float:
        """A GiB past the solver's limit counts as a whole step, so that fitting comes first."""
        excess_gib = max(priced.allocated_gib - self._limit_gib, 0)
        coefficient = self._job.sharding.overbudget_coeff
        each_s = self._priced.step_s if coefficient is None else coefficient
        return priced.step_s + each_s * excess_gib

    def _groups(self, sharding: Sharding) -> Iterator[_Group]:
        """Connected operators that differ, in the whole graph and by block; and weights alone."""
        graph, goal = self._graph, self._goal
        left = [op for op in graph.order if sharding[op.name] != goal[op.name]]
        weights = frozenset(op.name for op in left if op.kind is Kind.PARAMETER)
        others = [op.name for op in left if op.name not in weights]
        streams = [name for name in others if graph[name].kind is Kind.STREAM]
        groups = list(self._connected(others))
        for block in graph.blocks:
            own = [name for name in others if graph[name].block == block.name]
            groups += self._connected(own + streams if block.place == "layers" else own)
        for group in sorted(dict.fromkeys(groups), key=len, reverse=True)[:_MAX_GROUPS]:
            feeding = {x.producer for name in group for x in graph[name].inputs}
            yield group | (weights & feeding)
            if self._job.mesh:  # In a framework's recipe, a weight is stored as it is used.
                yield group
        for weight in sorted(weights, key=self._parameters, reverse=True)[:_MAX_GROUPS]:
            yield frozenset({weight})

    def _parameters(self, name: str) -> tuple[float, str]:
        weight = self._graph[name]
        count = first(elements(weight.output.dims, self._context.sizes))
        return count * self._graph.block(weight.block).repeats, name

    def _mended_reshapes(self, sharding: Sharding) -> Iterator[Sharding]:
        """A reshape that keeps its operand's split. The solver may mend it amid other changes."""
        graph, moves = self._graph, dict[str, dict[str, Strategy]]()
        for reshape in (op for op in graph.order if op.function == "reshape" and op.origin):
            maker, operand = graph.source(reshape), reshape.inputs[0]
            made = output_port(maker, sharding[maker.name]).value.by_dim
            kept = {own: made.get(dim, ()) for dim, own in operand.arrival if own}
            if reshape.name in self._pins or any(kept.get(dim) for dim in reshape.whole):
                continue
            move = moves.setdefault(maker.name, {})
            move[reshape.name] = Strategy.of(kept)
            if operand.producer not in (maker.name, *self._pins):
                move[operand.producer] = Strategy.of(made)
        yield from moves.values()

    def _mended_constraints(self, sharding: Sharding) -> Iterator[Sharding]:
        """A constraint that leaves whole what its consumer splits takes that split."""
        graph = self._graph
        for stated in (op for op in graph.order if op.function == "constraint"):
            own = output_port(stated, sharding[stated.name]).value
            for edge in readers(graph, stated.name):
                wanted = input_port(graph[edge.target], edge.input, sharding[edge.target]).value
                added = {d: axes for d, axes in wanted.by_dim.items() if axes != own.by_dim.get(d)}
                # It binds its producer too, and a fan-out between the two.
                bound = {stated.name, stated.inputs[0].producer, graph.source(stated).name}
                move = {
                    name: Strategy.of(dict(sharding[name].splits) | added)
                    for name in sorted(bound)
                    if self._can_add(graph[name], sharding[name], added)
                }
                if added and stated.name in move:
                    yield move

    def _mended_weights(self, sharding: Sharding) -> Iterator[Sharding]:
        """A fan-out before the matmul follows, so that its branches can share one gather."""
        graph, context = self._graph, self._context
        for crossed in crossed_weights(context, sharding) if self._job.mesh else ():
            move = crossed.mended(sharding)
            for x in crossed.matmul.inputs:
                if graph[x.producer].kind is Kind.FAN_OUT:
                    move[x.producer] = fan_out_for(context, graph[x.producer], {**sharding, **move})
            if move.keys().isdisjoint(self._pins):
                yield move

    def _can_add(self, operator: Operator, strategy: Strategy, splits: Mapping[str, Axes]) -> bool:
        free = set(operator.output.dims) - set(operator.whole)
        unused = all(axes and strategy.used.isdisjoint(axes) for axes in splits.values())
        return operator.name not in self._pins and splits.keys() <= free and unused

    def _connected(self, names: list[str]) -> Iterator[_Group]:
        left = dict.fromkeys(names)
        while left:
            group = [left.popitem()[0]]
            for name in group:
                for neighbour in neighbours(self._graph, name):
                    if neighbour in left:
                        del left[neighbour]
                        group.append(neighbour)
            yield frozenset(group)

    def _moved(self, here: WalkPoint, move: Sharding) -> WalkPoint:
        graph, new = self._graph, {**here.sharding, **move}
        new |= {leader: move[name] for name, leader in self._leaders.items() if name in move}
        for name in {x.producer for user in move for x in graph[user].inputs} - move.keys():
            if graph[name].kind is Kind.PARAMETER and self._job.mesh and name not in self._pins:
                new[name] = parameter_stored_as(self._context, graph[name], new[name], new)
        for follower, leader in self._leaders.items():
            new[follower] = new[leader]
        changed = frozenset(name for name in new if new[name] != here.sharding[name])
        if not changed:
            return here
        total, gone = here.terms + self._terms(new, changed), self._terms(here.sharding, changed)
        # Rounding must leave no rest of a term that is gone. Some terms are savings, and negative.
        rest = np.where(np.isclose(total, gone, rtol=1e-12, atol=0), 0, total - gone)
        return self._point(new, rest)

    def _point(self, sharding: Sharding, terms: Floats) -> WalkPoint:
        return WalkPoint(sharding, terms, from_terms(self._job, self._priced.plan, terms))

    def _terms(self, sharding: Sharding, names: _Group) -> Floats:
        """[term, block, 1] of these operators, and of the edges that touch them."""
        context, graph = self._context, self._graph
        totals = np.zeros((len(Term), len(self._blocks), 1))

        def add(block: str, *key: object, price: Callable[[], Terms]) -> None:
            for term, amount in context.once(("difference", *key), price).items():
                totals[term, self._blocks[block]] += amount

        for operator in (op for op in graph.order if op.name in names):
            strategy = sharding[operator.name]
            add(
                operator.block,
                operator.name,
                strategy,
                price=partial(self._operator_terms, operator, strategy),
            )
        for edge in graph.edges:
            if edge.source in names or edge.target in names:
                ends = sharding[edge.source], sharding[edge.target]
                add(edge.block, edge, ends, price=partial(self._edge_terms, edge, sharding))
        return totals

    def _operator_terms(self, operator: Operator, strategy: Strategy) -> Terms:
        return price_operator(self._context, operator, [strategy]).terms

    def _edge_terms(self, edge: Edge, sharding: Sharding) -> Terms:
        return edge_terms(self._context, edge, edge_layouts(self._context, edge, sharding))


def neighbours(graph: Graph, name: str) -> list[str]:
    made = [edge.target for edge in graph.consumers(name)]
    return made + [x.producer for x in graph[name].inputs]
