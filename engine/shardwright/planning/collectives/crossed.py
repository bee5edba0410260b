"""Weights that have a mesh axis on the wrong one of their dims, as a transposed spec gives."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from shardwright.core.arrays import first
from shardwright.mesh.layout import divides
from shardwright.model.counts import elements
from shardwright.model.graph import Edge, Kind, Operator
from shardwright.planning.collectives.runs import readers
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.strategies import Sharding, Strategy, input_port, output_port
from shardwright.spec.dim_roles import DimRole


class CrossedWeight(NamedTuple):
    matmul: Operator
    weight: Operator
    axis: str
    # The weight's dim that has the axis, and the one that the matmul's neighbour splits over it.
    stored: str
    wanted: str
    # On which the activations are resharded for it.
    edges: tuple[Edge, ...]

    def mended(self, sharding: Sharding) -> dict[str, Strategy]:
        """A weight that is also stored over the batch's axes has its two dims exchanged."""
        return {op.name: self._moved(sharding[op.name]) for op in (self.matmul, self.weight)}

    def _moved(self, strategy: Strategy) -> Strategy:
        splits = {d: tuple(a for a in axes if a != self.axis) for d, axes in strategy.splits}
        splits[self.stored] = (*splits.get(self.stored, ()), *splits.get(self.wanted, ()))
        return Strategy.of(splits | {self.wanted: (self.axis,)}, strategy.partial)


def _can_be_mended(context: ShardingContext, crossed: CrossedWeight, sharding: Sharding) -> bool:
    """A matmul that splits both dims of its weight is two-dimensional by design."""
    mesh = context.stage_mesh.shape
    return not sharding[crossed.matmul.name].axes(crossed.wanted) and all(
        divides(context.first_sizes[dim], prod(mesh[axis] for axis in axes))
        for strategy in crossed.mended(sharding).values()
        for dim, axes in strategy.splits
    )


def crossed_weights(context: ShardingContext, sharding: Sharding) -> Iterator[CrossedWeight]:
    """The matmul undoes the split of its input, or scatters a sum that it need not have made.

    To gather or scatter the hidden dim is a way to do tensor parallelism, and no fault. Nor is it
    one to scatter a result that is smaller than the input, which would be gathered instead.
    """
    graph, data_axes = context.graph, context.stage_mesh.data_axes
    for matmul in (op for op in graph.order if op.kind is Kind.CONTRACTION):
        producers = [graph[x.producer] for x in matmul.inputs]
        if [op.kind is Kind.PARAMETER for op in producers] not in ([False, True], [True, False]):
            continue
        operand, weight = sorted(producers, key=lambda op: op.kind is Kind.PARAMETER)
        coming = tuple(e for e in graph.consumers(operand.name) if e.target == matmul.name)
        made = output_port(matmul, sharding[matmul.name]).value
        sizes = [first(elements(op.output.dims, context.sizes)) for op in (operand, matmul)]
        for stored, axes in sharding[weight.name].splits:
            for axis in (axis for axis in axes if axis not in data_axes):
                ends = [(output_port(operand, sharding[operand.name]).value, coming, False)]
                if axis in made.partial and sizes[1] >= sizes[0]:
                    for edge in readers(graph, matmul.name):
                        needed = input_port(graph[edge.target], edge.input, sharding[edge.target])
                        route = tuple(dict.fromkeys([edge, *graph.consumers(matmul.name)]))
                        ends.append((needed.value, route, True))
                found = (
                    CrossedWeight(matmul, weight, axis, stored, dim, edges)
                    for layout, edges, in_result in ends
                    for dim, splitting in layout.by_dim.items()
                    if axis in splitting
                    and dim != stored
                    and dim in weight.output.dims
                    and (dim in matmul.output.dims) == in_result
                    and graph.role(dim) is not DimRole.HIDDEN
                )
                if (crossed := next(found, None)) and _can_be_mended(context, crossed, sharding):
                    yield crossed
