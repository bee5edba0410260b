"""The collectives that one repeat of a block runs for one micro-batch, each with its cause."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from shardwright.core.arrays import first
from shardwright.core.collectives import Collective
from shardwright.cost.ops import edges
from shardwright.cost.ops.operators import price_operator
from shardwright.cost.terms import Direction, Terms, Traffic
from shardwright.mesh.steps import ReshardStep
from shardwright.model.graph import Edge, Graph, Kind, Operator
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.strategies import Sharding, output_port

_REDUCTIONS = (Collective.ALL_REDUCE, Collective.REDUCE_SCATTER)
_OWN_CAUSES = {
    Kind.ATTENTION: "attention needs the keys and values of the whole sequence",
    Kind.DISPATCH: "tokens go to their experts",
    Kind.COMBINE: "tokens return from their experts",
    Kind.LOOKUP: "each device looks up tokens that others loaded",
    Kind.LOSS: "the loss sums its softmax over a split vocabulary",
}


class Run(NamedTuple):
    traffic: Traffic
    operator: Operator
    cause: str


class TrafficSite(NamedTuple):
    """An operator or an edge, with its cost terms and the collectives that are in them."""

    owner: str | Edge
    block: str
    of_weight: bool
    terms: Terms
    runs: list[Run]


def sites(context: ShardingContext, sharding: Sharding) -> Iterator[TrafficSite]:
    graph = context.graph
    for operator in graph.order:
        priced = price_operator(context, operator, [sharding[operator.name]])
        sent = [item for item in priced.traffic if first(item.received_bytes) > 0]
        runs = [Run(item, operator, _own_cause(operator, item)) for item in sent]
        of_weight = operator.kind is Kind.PARAMETER
        yield TrafficSite(operator.name, operator.block, of_weight, priced.terms, runs)
    for edge in graph.edges:
        terms = edges.edge_terms(context, edge, edges.edge_layouts(context, edge, sharding))
        of_weight = graph[edge.source].kind is Kind.PARAMETER
        yield TrafficSite(edge, edge.block, of_weight, terms, _edge_runs(context, edge, sharding))


def pipeline_send(context: ShardingContext, edge: Edge, sharding: Sharding, time_s: float) -> Run:
    """The send of a stream, which leaves it by `edge`, to the next stage."""
    stream, width = context.graph[edge.source], edges.element_bytes(context, edge)[0]
    held = context.local_elements(output_port(stream, sharding[stream.name]).value)
    sent_bytes = edges.pipeline_send_bytes(context, edge, held)
    traffic = Traffic("forward", Collective.PERMUTE, ("pp",), sent_bytes, time_s, 2, width)
    return Run(traffic, stream, "activations pass between pipeline stages")


def display_name(operator: Operator) -> str:
    """A program's own name for a weight or an argument, and the graph's for anything else."""
    is_argument = operator.kind in (Kind.PARAMETER, Kind.INPUT)
    return (is_argument and operator.origin and operator.origin.path) or operator.name


def source_of(operator: Operator) -> str | None:
    return str(operator.origin.source) if operator.origin and operator.origin.source else None


def caller_of(operator: Operator) -> str | None:
    """Of a constraint that goes through a helper, the line that calls it."""
    caller = operator.origin and operator.origin.source and operator.origin.source.caller
    return str(caller) if caller else None


def line_to_edit(operator: Operator) -> str | None:
    return caller_of(operator) or source_of(operator)


def readers(graph: Graph, name: str) -> Iterator[Edge]:
    """The edges on which a result reaches its consumers, behind any fan-outs."""
    for edge in graph.consumers(name):
        if graph[edge.target].kind is Kind.FAN_OUT:
            yield from readers(graph, edge.target)
        else:
            yield edge


def _own_cause(operator: Operator, item: Traffic) -> str:
    if operator.kind is Kind.PARAMETER:
        name = display_name(operator)
        if item.collective is Collective.ALL_GATHER:
            when = "after its update" if first(item.per_step) else "for use"
            return f"the weight {name} is gathered {when}"
        whose = "between its tied copies" if item.axes == ("pp",) else "over its copies"
        return f"the gradient of {name} is summed {whose}"
    if operator.permuted:
        return "the program asks for a ppermute"
    return _OWN_CAUSES.get(operator.kind, f"{operator.function} reduces over a split dim")


def _edge_runs(context: ShardingContext, edge: Edge, sharding: Sharding) -> list[Run]:
    way = edges.paths(context, edge, sharding)
    value_bytes, gradient_bytes = edges.element_bytes(context, edge)

    def runs(steps: tuple[ReshardStep, ...], direction: Direction, width: float) -> list[Run]:
        return [
            Run(_traffic(context, step, direction, width), *_blame(context, edge, step, direction))
            for step in steps
            if not step.collective.is_local
        ]

    forward, again = runs(way.forward, "forward", value_bytes), []
    repeats = sharding[edge.target].regather or context.graph[edge.source].kind is Kind.PARAMETER
    if repeats and not context.job.sharding.forward_only:
        again = [
            Run(replace(item, direction="backward"), operator, f"{cause}, again")
            for item, operator, cause in forward
        ]
    return forward + again + runs(way.backward, "backward", gradient_bytes)


def _traffic(
    context: ShardingContext, step: ReshardStep, direction: Direction, width: float
) -> Traffic:
    members = context.stage_mesh.group(step.axes).members
    received = step.collective.received(members) * context.local_elements(step.before) * width
    time_s = edges.step_s(context, step, width)
    return Traffic(direction, step.collective, step.axes, received, time_s, members, width)


def _blame(
    context: ShardingContext, edge: Edge, step: ReshardStep, direction: Direction
) -> tuple[Operator, str]:
    """A sum is owed to what left it partial, and a move to what wants the other layout."""
    graph = context.graph
    maker, user = graph[edge.source], graph[edge.target]
    if maker.kind is Kind.FAN_OUT:
        maker = graph.source(maker)
    if user.kind is Kind.FAN_OUT:
        user = graph[next(readers(graph, user.name)).target]
    name, reduces = display_name(maker), step.collective in _REDUCTIONS
    after = step.after.text(context.stage_mesh.shape)
    if maker.kind is Kind.PARAMETER:
        if direction == "forward":
            return maker, f"{user.name} needs the weight {name} as {after}"
        return maker, f"the gradient of {name} is {'summed' if reduces else 'moved'} to its shards"
    if direction == "forward" and reduces:
        return maker, f"{name} sums over a split dim"
    if reduces:
        return user, f"{user.name} leaves the gradient of {name} as a partial sum"
    if direction == "backward":
        return maker if maker.kind.computes else user, f"{name} needs its gradient as {after}"
    if user.function == "reshape":
        return user, f"a reshape breaks the split of {name}"
    if user.kind is Kind.STREAM:
        return maker, f"the next block takes {name} as {after}"
    if binding := _constraint_on(context, user):
        return binding, f"a constraint on {user.name} needs {name} as {after}"
    asker = "a constraint" if user.function == "constraint" else user.name
    return user, f"{asker} needs {name} as {after}"


def _constraint_on(context: ShardingContext, operator: Operator) -> Operator | None:
    """An elementwise operator needs no layout of itself, and takes that of a constraint on it."""
    graph = context.graph
    users = (graph[edge.target] for edge in readers(graph, operator.name))
    if operator.kind is not Kind.ELEMENTWISE or operator.function == "constraint":
        return None
    return next((user for user in users if user.function == "constraint"), None)
