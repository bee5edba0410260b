"""Where a JAX program must state a layout, so that a change spreads no further than is meant.

Shardy carries a split along every tensor until a constraint stops it. So where the new sharding
reshards beside a changed operator, the operators on both sides need one, changed or not.
"""

from collections.abc import Collection, Iterator

from shardwright.model.graph import Graph, Kind, Operator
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


def _makers(
    graph: Graph, operator: Operator, between: tuple[Operator, ...]
) -> Iterator[tuple[Operator, tuple[Operator, ...]]]:
    """Behind fan-outs and the residual stream, which are no operators of the program."""
    if operator.kind not in _PASSING:
        yield operator, between
    elif operator not in between:
        for x in operator.inputs:
            yield from _makers(graph, graph[x.producer], (*between, operator))
