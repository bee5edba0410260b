"""The sharding that a JAX program gets: its stated ones, spread along the factor rules.

This follows Shardy's propagation. Nodes that pass a tensor through go first, then all of them,
forward and backward until nothing changes. Where two factors want one mesh axis, the larger
tensor has its way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import prod
from operator import mul
from typing import TypeAlias

from shardwright.core.progress import give_way
from shardwright.program.factor_rules import Factoring, FactorRule
from shardwright.program.trace import DataFlow, Node, NodeKind, SourceLine, Spec, Trace, Value

MeshAxes: TypeAlias = tuple[str, ...]
# For each axis of a tensor, the mesh axes that split it.
Splits: TypeAlias = tuple[MeshAxes, ...]

# A sweep carries a split across the whole program, so only zigzags need more than two.
_MAX_SWEEPS = 12


@dataclass(frozen=True)
class BrokenSplit:
    """A reshape whose result cannot be split as its operand is."""

    source: SourceLine | None
    before: tuple[int, ...]
    after: tuple[int, ...]
    # The operand's axis, and the mesh axes that it loses.
    axis: int
    lost: MeshAxes

    def reordered(self, ways: int) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        """The dims that the axis is cut into or merged with, and an order that keeps its split."""
        before, after = ([1, *accumulate(shape, mul)] for shape in (self.before, self.after))
        shared = set(before) & set(after)
        start = max(size for size in shared if size <= before[self.axis])
        end = min(size for size in shared if size >= before[self.axis + 1])
        old, new = (
            [n for n, size in enumerate(shape) if size > 1 and start <= ends[n] < end]
            for shape, ends in ((self.before, before), (self.after, after))
        )
        if len(old) == 1:
            dims = [self.after[n] for n in new]
            place = next((n for n, size in enumerate(dims) if size % ways == 0), 0)
        elif len(new) == 1 and self.axis in old:
            dims, place = [self.before[n] for n in old], old.index(self.axis)
        else:
            return None
        return (tuple(dims), (dims[place], *dims[:place], *dims[place + 1 :])) if place else None


def propagate(trace: Trace) -> tuple[dict[Value, Splits], list[BrokenSplit]]:
    """Every value's splits. A node that breaks a split becomes a constraint on what survives."""
    flow, mesh = DataFlow(trace), trace.mesh
    values = [*(x for node in flow.nodes for x in node.inputs), *flow.producer]
    stated = {x: x.spec or (None,) * len(x.shape) for x in values}
    for node in reversed(flow.nodes):
        # A constraint also binds what makes its operand, unless that has a sharding of its own.
        x = node.inputs[0] if node.kind is NodeKind.CONSTRAINT else None
        if x and x.kind == "computed" and not x.spec and x.shape == node.output.shape:
            stated[x] = stated[node.output]
    splits = {x: tuple(axes or () for axes in spec) for x, spec in stated.items()}

    @cache
    def spread(rule: FactorRule, now: tuple[Splits, ...], specs: tuple[Spec, ...]) -> list[Splits]:
        return _spread(rule, now, specs, mesh)

    passing = [node for node in flow.nodes if _passes_through(node)]
    for nodes in (passing, flow.nodes):
        for _ in range(_MAX_SWEEPS):
            before = dict(splits)
            for node in (*nodes, *reversed(nodes)):
                give_way()
                tensors = (*node.inputs, node.output)
                now = tuple([splits[x] for x in tensors])
                if any(map(any, now)):
                    new = spread(node.rule, now, tuple([stated[x] for x in tensors]))
                    splits.update(zip(tensors, new, strict=True))
            if splits == before:
                break
    _drop_gathers(flow)
    return splits, _mark_breaks(trace, DataFlow(trace), splits)


def _drop_gathers(flow: DataFlow) -> None:
    """A gather and a constraint on a weight become edges, whose gradients are reduce-scattered."""
    weights = {x for node in flow.nodes for x in node.inputs if x.kind == "weight"}
    for node in flow.nodes:
        if node.kind is NodeKind.CONSTRAINT and node.inputs[0].shape == node.output.shape:
            of_weight = node.inputs[0] in weights and "permuted" not in node.attributes
            moves = of_weight or node.function == "all_gather"
            node.kind = NodeKind.VIEW if moves else node.kind
        if node.kind is NodeKind.VIEW and node.inputs[0] in weights:
            weights.add(node.output)


def _passes_through(node: Node) -> bool:
    same = all(x.elements == node.output.elements for x in node.inputs)
    return same and node.kind in (NodeKind.VIEW, NodeKind.LIGHT, NodeKind.CONSTRAINT)


def _on_factors(
    rule: FactorRule, tensor: Factoring, splits: Splits, mesh: Mapping[str, int]
) -> dict[int, MeshAxes]:
    """Mesh axes fill an axis's factors from the major one, for as long as they divide."""
    found: dict[int, MeshAxes] = {}
    for factors, axes in zip(tensor, splits, strict=True):
        real = [factor for factor in factors if rule.sizes[factor] > 1]
        if len(real) == 1:
            found[real[0]] = axes
            continue
        left = [rule.sizes[factor] for factor in real]
        for axis in axes:
            at = next((n for n, size in enumerate(left) if size > 1), None)
            if at is None:
                break
            ways = mesh[axis]
            # XLA cuts a mesh axis in two where it spans two factors.
            spans = ways % left[at] == 0 and prod(left[at:]) % ways == 0
            if left[at] % ways and not spans:
                break
            found[real[at]] = (*found.get(real[at], ()), axis)
            left[at] = max(left[at] // ways, 1)
    return {factor: axes for factor, axes in found.items() if axes and factor not in rule.whole}


def _on_axes(
    rule: FactorRule, tensor: Factoring, chosen: Mapping[int, MeshAxes], mesh: Mapping[str, int]
) -> Splits:
    """A minor factor's split counts only if the factors before it are split completely."""
    found = []
    for factors in tensor:
        axes: MeshAxes = ()
        for factor in factors:
            axes += chosen.get(factor, ())
            if prod(mesh[axis] for axis in chosen.get(factor, ())) < rule.sizes[factor]:
                break
        found.append(axes)
    return tuple(found)


def _spread(
    rule: FactorRule, now: Sequence[Splits], stated: Sequence[Spec], mesh: Mapping[str, int]
) -> list[Splits]:
    tensors = rule.tensors
    held = [_on_factors(rule, *pair, mesh) for pair in zip(tensors, now, strict=True)]
    sizes = [prod(rule.sizes[f] for factors in tensor for f in factors) for tensor in tensors]
    wanted: dict[int, MeshAxes] = {}
    for number in sorted(range(len(tensors)), key=lambda number: -sizes[number]):
        for factor, axes in held[number].items():
            if axes[: len(wanted.get(factor, ()))] == wanted.get(factor, ()):
                wanted[factor] = axes
    updated = []
    for tensor, splits, spec, own in zip(tensors, now, stated, held, strict=True):
        used = {axis for axes in splits for axis in axes}
        is_open = {f for factors, axes in zip(tensor, spec, strict=True) if axes is None
                   for f in factors}  # fmt: skip
        for factor, axes in wanted.items():
            had = own.get(factor, ())
            if factor not in is_open or axes[: len(had)] != had:
                continue
            for axis in axes[len(had) :]:
                if axis in used:
                    break
                used.add(axis)
                own[factor] = (*own.get(factor, ()), axis)
        longer = zip(_on_axes(rule, tensor, own, mesh), splits, strict=True)
        updated.append(tuple(new if new[: len(old)] == old else old for new, old in longer))
    return updated


def _mark_breaks(trace: Trace, flow: DataFlow, splits: dict[Value, Splits]) -> list[BrokenSplit]:
    inputs = [x for x in trace.arguments if x.kind == "input" and x in splits]
    data_axes = {axis for x in inputs for axes in splits[x][:1] for axis in axes}
    broken, surviving = [], {}
    for node in flow.nodes:
        if node.function not in ("reshape", "slice") or node.inputs[0] not in flow.active:
            continue
        x, rule = node.inputs[0], node.rule
        carried = _on_factors(rule, rule.operands[0], splits[x], trace.mesh)
        after = _on_axes(rule, rule.result, carried, trace.mesh)
        kept = {axis for axes in after for axis in axes}
        # A weight that is stored over the batch's axes is gathered anyway.
        if flow.base(x).kind == "weight":
            kept |= data_axes
        for place, axes in enumerate(splits[x]):
            lost = tuple(axis for axis in axes if axis not in kept and trace.mesh[axis] > 1)
            if not lost or node.attributes.get("manual"):
                continue
            surviving[node.output] = after
            if node.function == "reshape":
                node.kind = NodeKind.CONSTRAINT
                broken.append(BrokenSplit(node.source, x.shape, node.output.shape, place, lost))
            else:
                node.attributes["unfused"] = True
    splits.update(surviving)
    return list(dict.fromkeys(broken))
