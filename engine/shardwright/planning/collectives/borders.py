"""Where a JAX program must state a layout, so that a change spreads no further than is meant.

Shardy carries a split along every tensor until a constraint stops it. So where the new sharding
reshards beside a changed operator, the operators on both sides need one, changed or not.
"""

from collections.abc import Collection, Iterator

from shardwright.model.graph import Graph, Kind, Operator
from shardwright.planning.collectives.runs import readers
from shardwright.sharding.strategies import Sharding, input_port, output_port

_PASSING = (Kind.FAN_OUT, Kind.STREAM)


def borders(graph: Graph, new: Sharding, changed: Collection[str]) -> set[str]:
    found: set[str] = set()
    for user in (op for op in graph.order if op.kind.computes):
        for position, x in enumerate(user.inputs):
            wanted = input_port(user, position, new[user.name]).value.by_dim
            for maker, between in _makers(graph, graph[x.producer], ()):
                if maker.kind is Kind.PARAMETER:  # Its spec is closed, so nothing spreads to it.
                    continue
                ends = (maker, *between)
                differs = any(output_port(op, new[op.name]).value.by_dim != wanted for op in ends)
                if differs and any(op.name in changed for op in (user, *ends)):
                    found |= {op.name for op in (maker, user) if op.kind.computes}
    return found


def can_be_stated(graph: Graph, old: Sharding, new: Sharding) -> bool:
    """Not a partial sum that is scattered along an axis on which its weight is not stored.

    The constraint on its result would win that axis, and the matmul would be split otherwise.
    """
    for matmul in graph.order:
        names = matmul.name, *(x.producer for x in matmul.inputs)
        if matmul.kind is not Kind.CONTRACTION or all(old[name] == new[name] for name in names):
            continue
        weights = [graph[name] for name in names[1:] if graph[name].kind is Kind.PARAMETER]
        summed = output_port(matmul, new[matmul.name]).value.partial
        for edge in readers(graph, matmul.name) if weights and summed else ():
            wanted = input_port(graph[edge.target], edge.input, new[edge.target]).value
            stored = output_port(weights[0], new[weights[0].name]).value
            if summed.intersection(wanted.split_axes).difference(stored.split_axes):
                return False
    return True


def _makers(
    graph: Graph, operator: Operator, between: tuple[Operator, ...]
) -> Iterator[tuple[Operator, tuple[Operator, ...]]]:
    """Behind fan-outs and the residual stream, which are no operators of the program."""
    if operator.kind not in _PASSING:
        yield operator, between
    elif operator not in between:
        for x in operator.inputs:
            yield from _makers(graph, graph[x.producer], (*between, operator))
