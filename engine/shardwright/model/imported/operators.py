"""One operator for each of a program's groups of nodes, with tensors over named dims."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from shardwright.model.builder import EAGER_NORM_PASSES
from shardwright.model.graph import FusedReduction, Kind, Operator, Origin, Tensor, View
from shardwright.model.imported.chains import chain_function, chain_of
from shardwright.model.imported.dims import Dims
from shardwright.model.imported.sites import OperatorSite, Slot
from shardwright.program.factor_rules import Factoring
from shardwright.program.fusion import Group
from shardwright.program.passes import Program
from shardwright.program.trace import Node, NodeKind
from shardwright.spec.dim_roles import WHOLE_ROLES, DimRole

_KINDS = {
    NodeKind.CONTRACTION: Kind.CONTRACTION,
    NodeKind.ATTENTION: Kind.ATTENTION,
    NodeKind.LOOKUP: Kind.LOOKUP,
    NodeKind.LOSS: Kind.LOSS,
    NodeKind.DISPATCH: Kind.DISPATCH,
    NodeKind.COMBINE: Kind.COMBINE,
}


def function_of(group: Group) -> str:
    return chain_function(group.nodes) if group.root.kind is NodeKind.LIGHT else group.root.function


class OperatorWriter:
    """Turns sites into operators. Every site's `output` comes before any operator."""

    def __init__(self, program: Program, dims: Dims, fused: bool) -> None:
        self._program, self._dims, self._fused = program, dims, fused
        self._names: dict[OperatorSite, dict[Slot, str]] = {}
        self._batch = dims.named("batch", DimRole.BATCH, 1) if dims.adds_batch else ""

    def names(self, site: OperatorSite) -> dict[Slot, str]:
        if site not in self._names:
            names = self._names[site] = self._dims.of(site)
            if site.kind is NodeKind.ATTENTION:
                _share_positions(site, names)
        return self._names[site]

    def output(self, site: OperatorSite, name: str, view: View) -> Tensor:
        value, dims = site.value, self._tensor_dims(site, site.rule.result, site, view)
        if site.kind is NodeKind.ATTENTION:
            dims = self._as_attended(site, dims, 3)
        # Only what is not a float has a width of its own.
        dtype = None if value.is_float or site.is_weight else value.dtype
        return Tensor(name, dims or (self._unit("one"),), view, dtype)

    def argument(self, site: OperatorSite, output: Tensor) -> Operator:
        value = site.value
        kind, function = (Kind.PARAMETER, "parameter") if site.is_weight else (Kind.INPUT, "data")
        return Operator(
            output.producer, kind, function, (), output, self._whole(site, output.dims),
            trainable=value.trainable, origin=self._origin(site),
        )  # fmt: skip

    def operator(self, site: OperatorSite, output: Tensor, made: Sequence[Tensor]) -> Operator:
        """`made` is the output of each of its operands' producers."""
        tensors = site.rule.operands
        if site.is_stream:
            tensors += (site.rule.result,) * (len(made) - len(tensors))
        inputs, unlinked = [], set()
        for tensor, producer, source in zip(tensors, site.operands, made, strict=True):
            x = self._input(site, tensor, producer, source)
            unlinked |= set(x.dims) - {own for _, own in x.arrival}
            inputs.append(x)
        every = [dim for x in (output, *inputs) for dim in x.dims]
        plain = Operator(
            output.producer, Kind.STREAM, "stream", tuple(inputs), output, origin=self._origin(site)
        )
        if not site.group:
            inputs = [_narrowed(x, output.dims) for x in inputs]
            return replace(plain, inputs=tuple(inputs), whole=self._whole(site, output.dims))
        operator = replace(
            plain,
            kind=_KINDS.get(site.group.root.kind, Kind.ELEMENTWISE),
            function=function_of(site.group),
            whole=self._whole(site, every) | unlinked,
            needs_gradient=site.value in self._program.flow.differentiable,
        )
        operator = replace(operator, **self._details(site, site.group, operator))
        if operator.needs_gradient:
            return operator
        return replace(operator, keeps=frozenset(), keeps_output=False, kept_bytes_per_output=0.0)

    def _unit(self, base: str, role: DimRole = DimRole.OTHER) -> str:
        return self._dims.named(base, role, 1)

    def _tensor_dims(
        self, site: OperatorSite, tensor: Factoring, of: OperatorSite, view: View
    ) -> tuple[str, ...]:
        names = self.names(site)
        dims = tuple(dict.fromkeys(names[slot] for slot in site.flat(tensor)))
        sampled = of.value in self._program.flow.per_sample and view == "main"
        return (self._batch, *dims) if self._batch and sampled else dims

    def _input(
        self, site: OperatorSite, tensor: Factoring, producer: OperatorSite, source: Tensor
    ) -> Tensor:
        mine, theirs = self.names(site), self.names(producer)
        same = {self._batch: self._batch}
        for wanted, given in zip(
            site.axes(tensor), producer.axes(producer.rule.result), strict=True
        ):
            pairs = takewhile(lambda p: p[0].leaf is p[1].leaf, zip(wanted, given, strict=False))
            same |= {theirs[made]: mine[read] for read, made in pairs}
        dims = self._tensor_dims(site, tensor, producer, source.view)
        return _arriving(source, dims, same)

    def _whole(self, site: OperatorSite, dims: Sequence[str]) -> frozenset[str]:
        names, roles = self.names(site), self._dims.roles
        stated = site.slots(sorted(site.rule.whole)) if site.group else []
        whole = {names[slot] for slot in stated if slot in names}
        if site.kind is NodeKind.ATTENTION:  # Splitting the positions of both is a ring.
            whole -= {names[slot] for slot in site.slots(site.rule.result[-2])[:1]}
        return frozenset(whole | {dim for dim in dims if roles[dim] in WHOLE_ROLES})

    def _details(self, site: OperatorSite, group: Group, operator: Operator) -> dict[str, Any]:
        kind, inputs, flow = group.root.kind, operator.inputs, self._program.flow
        if kind is NodeKind.CONTRACTION:
            # The weight goes second, or else the operand that has a gradient.
            ranks = [(p.is_weight, p.value not in flow.per_sample) for p in site.operands[:2]]
            order = (1, 0) if ranks[0] > ranks[1] else (0, 1)
            x, w = (site.operands[at] for at in order)
            learns = [p.value in flow.differentiable for p in (x, w)]
            needs = (learns[1] and not x.is_weight, learns[0] and not w.is_weight)
            return {
                "inputs": (*(inputs[at] for at in order), *inputs[2:]),
                "keeps": frozenset(at for at in (0, 1) if needs[at]),
                "trainable": learns[1],
                "quantised": w.is_weight and bool(site.section and site.section.folded),
            }
        if kind is NodeKind.ATTENTION:
            mask = group.root.attributes["mask"]
            ordered = [
                replace(x, dims=self._as_attended(site, x.dims, at), renames=x.arrival)
                for at, x in enumerate(inputs[:3])
            ]
            return {
                "inputs": (*ordered, *inputs[3:]),
                "keeps": frozenset(range(len(inputs))),
                "keeps_output": True,
                "mask": "causal" if mask.causal else "full",
                "window": mask.window,
                "chunk": mask.chunk,
                "key_length": group.read[1].shape[-2],
            }
        if kind is NodeKind.LOOKUP:
            return {"trainable": site.operands[0].value.trainable}
        if kind is NodeKind.LOSS:
            logits = inputs[0]
            classes = [dim for dim in logits.dims if dim not in operator.output.dims]
            dims = (*(dim for dim in logits.dims if dim not in classes[:1]), *classes[:1])
            last = replace(logits, dims=dims, renames=logits.arrival)
            return {"inputs": (last,), "whole": operator.whole.union(classes[1:])}
        if kind is NodeKind.COMBINE:
            return {"inputs": inputs[:1]}
        if kind is NodeKind.DISPATCH:
            self._dims.named("top_k", DimRole.TOP_K, group.root.attributes["top_k"])
            return {}
        if kind is NodeKind.CONSTRAINT:
            return {"passes": 0.0, "permuted": group.root.attributes.get("permuted", ())}
        return self._chain_details(site, group, operator)

    def _chain_details(
        self, site: OperatorSite, group: Group, operator: Operator
    ) -> dict[str, Any]:
        chain, names = chain_of(self._program, group, self._fused), self.names(site)

        def dims(factors: Sequence[int]) -> tuple[str, ...]:
            return tuple(names[slot] for slot in site.slots(factors) if slot in names)

        batch = (self._batch,) if self._batch in operator.dims else ()
        found = (FusedReduction(dims(over), batch + dims(rest)) for over, rest in group.reductions)
        reductions = tuple(r for r in found if not operator.whole.issuperset(r.over))
        # A dim that is neither in the result nor summed over is consumed in some other way.
        accounted = {*operator.output.dims, *(dim for r in reductions for dim in r.over)}
        # The cost of an eager norm's pass is fitted to this count of them.
        is_eager_norm = not self._fused and replace(operator, passes=chain.passes).is_eager_norm
        return {
            "passes": EAGER_NORM_PASSES if is_eager_norm else chain.passes,
            "keeps": frozenset(at for at, x in enumerate(group.operands) if x in chain.keeps),
            "keeps_output": chain.keeps_output,
            "kept_bytes_per_output": chain.kept_bytes_per_output,
            "reductions": reductions,
            "whole": operator.whole | (set(operator.dims) - accounted),
        }

    def _as_attended(self, site: OperatorSite, dims: Sequence[str], number: int) -> tuple[str, ...]:
        """Operand `number`, or the result, as (batch, positions, heads, any others, width)."""
        assert site.group
        names, roles = self.names(site), self._dims.roles
        tensors = (*site.group.read_factors[:3], site.rule.result)
        axes = [
            [names[s] for s in axis if names.get(s) in dims] for axis in site.axes(tensors[number])
        ]
        batch = [dim for dim in dims if roles[dim] is DimRole.BATCH]
        heads = [dim for axis in axes[-3:-2] for dim in axis if dim not in batch]
        role = DimRole.KV_HEADS if number in (1, 2) else DimRole.HEADS
        first = (
            (batch or [self._unit("one_sample")])[0],
            (axes[-2] or [self._unit("one_position")])[0],
            (heads or [self._unit(role.value, role)])[0],
        )
        width = (axes[-1] or [self._unit("one")])[0]
        return (*first, *(dim for dim in dims if dim not in (*first, width)), width)

    def _origin(self, site: OperatorSite) -> Origin:
        names, splits, group = self.names(site), self._program.splits, site.group

        def axes(tensor: Factoring) -> tuple[tuple[str, ...], ...]:
            return tuple(tuple(names[slot] for slot in axis) for axis in site.axes(tensor))

        result = axes(site.rule.result)
        stated = list(zip(result, splits.get(site.value, ()), strict=False))
        if not group:
            path = "" if site.is_stream else site.value.name
            own = tuple(pair for pair in stated if pair[1])
            return Origin(None, path, result, own, stacked_axis=site.value.stacked_axis)
        summed = []
        if splits and group.root.kind is not NodeKind.CONSTRAINT:
            made = {dim for axis in result for dim in axis}
            operands = zip(site.rule.operands, group.operands, group.read, strict=True)
            for tensor, base, read in sorted(operands, key=lambda entry: -entry[1].elements):
                arriving = {axis for run in splits[read] for axis in run}
                for dims, run in zip(axes(tensor), splits[base], strict=True):
                    if made.isdisjoint(dims):
                        summed += [(dims, (axis,)) for axis in run if axis in arriving]
        # Where both operands split a summed dim alike, XLA multiplies the shards as they are.
        agreed = [pair for pair in summed if summed.count(pair) > 1]
        return Origin(
            group.root.source,
            group.root.module,
            tuple(result[axis] for axis in self._returned_order(group.root, len(result))),
            tuple(dict.fromkeys(pair for pair in (*agreed, *stated, *summed) if pair[1])),
            tuple((node.function, node.source) for node in group.nodes),
        )

    def _returned_order(self, root: Node, axes: int) -> Sequence[int]:
        """An einsum is a product and then a transpose, and its line has the transpose's result."""
        match self._program.flow.consumers.get(root.output):
            case [after] if after.function == "permute" and after.source == root.source:
                before = after.rule.operands[0]
                if len(before) == axes and sorted(before) == sorted(after.rule.result):
                    return sorted(range(axes), key=lambda n: after.rule.result.index(before[n]))
        return range(axes)


def _share_positions(site: OperatorSite, names: dict[Slot, str]) -> None:
    """In self-attention, queries and keys lie along one dim."""
    assert site.group
    queries, keys = (site.slots(tensor[-2]) for tensor in site.group.read_factors[:2])
    same = [slot.leaf for slot in queries] == [slot.leaf for slot in keys]
    if same and len(site.operands) == 3 and all(slot in names for slot in queries):
        names.update((key, names[query]) for query, key in zip(queries, keys, strict=True))


def _arriving(source: Tensor, dims: tuple[str, ...], same: Mapping[str, str]) -> Tensor:
    renames = tuple((dim, same[dim] if same.get(dim) in dims else "") for dim in source.dims)
    if tuple(own for _, own in renames) == dims == source.dims:
        return source
    return replace(source, dims=dims, renames=renames)


def _narrowed(x: Tensor, dims: Sequence[str]) -> Tensor:
    made = Tensor(x.producer, tuple(dim for dim, _ in x.arrival), x.view, x.dtype)
    return _arriving(made, tuple(dim for dim in x.dims if dim in dims), dict(x.arrival))
