"""What is wrong with a sharding that the user wrote, in words and with the line."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

from shardwright.core.arrays import first
from shardwright.core.units import GIB, format_bytes
from shardwright.cost.estimate import Estimate
from shardwright.cost.ops.operators import price_operator
from shardwright.cost.ops.parameters import bytes_per_param
from shardwright.cost.terms import Term
from shardwright.mesh.layout import Layout
from shardwright.model.graph import Edge, Kind, Operator
from shardwright.planning.collectives.crossed import crossed_weights
from shardwright.planning.collectives.entry import ListedCollective, step_bytes
from shardwright.planning.collectives.runs import (
    caller_of,
    display_name,
    line_to_edit,
    readers,
    source_of,
)
from shardwright.planning.collectives.specs import axis_splits, partition_spec
from shardwright.program.propagation import BrokenSplit
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.strategies import Sharding, input_port, output_port
from shardwright.spec.custom_graph import ProgramModel, is_jax_program
from shardwright.spec.dim_roles import DimRole

# Traffic below this share of the step is not worth a change to the program.
_LEAST_SHARE = 0.01
# A sharded weight is gathered for both passes, and its gradient is reduce-scattered.
_WEIGHT_TRIPS = 3
# Of a weight, with its gradient and optimizer state in all layers; and of one activation.
_LARGE_STATE_BYTES = GIB
_LARGE_ACTIVATION_BYTES = GIB / 8
_STATE = (Term.WEIGHT_BYTES, Term.GRADIENT_BYTES, Term.OPTIMIZER_BYTES)
_COMPUTE = (Term.COMPUTE_FORWARD_S, Term.COMPUTE_BACKWARD_S)


@dataclass(frozen=True)
class ShardingDiagnosis:
    """One fault. `time_s` is of its collectives or idle work in a step, not what a fix saves."""

    rule: str
    message: str
    operator: str | None
    source: str | None
    time_s: float
    # The line to edit, where that is another.
    fix_source: str | None = None


def diagnose(
    context: ShardingContext,
    sharding: Sharding,
    priced: Estimate,
    entries: Sequence[ListedCollective],
) -> tuple[ShardingDiagnosis, ...]:
    """Costliest first, after any broken split. A framework's own recipe gets none."""
    if not (context.job.mesh or context.job.sharding.pins):
        return ()
    case = _Case(context, sharding, priced, entries)
    traffic = [*case.reduced_activations(), *case.fighting_specs(), *case.crossed_weights()]
    found = [each for each in traffic if each.time_s >= _LEAST_SHARE * priced.step_s]
    found += [*case.replicated_activations(), *case.replicated_weights()]
    return (*case.broken_splits(), *sorted(found, key=lambda each: -each.time_s))


def reshape_message(broken: BrokenSplit, mesh: dict[str, int]) -> str:
    before, after = (" × ".join(map(str, shape)) for shape in (broken.before, broken.after))
    axes, ways = " and ".join(broken.lost), prod(mesh[axis] for axis in broken.lost)
    at = f" at {broken.source}" if broken.source else ""
    fix = reshape_fix(broken, mesh) or f"put first a dim that divides by {ways}, and split that one"
    return (
        f"the reshape{at} from {before} to {after} breaks the split of dim "
        f"{broken.axis} over {axes}, so the tensor is gathered; {fix}"
    )


def reshape_fix(broken: BrokenSplit, mesh: dict[str, int]) -> str | None:
    if not (orders := broken.reordered(prod(mesh[axis] for axis in broken.lost))):
        return None
    old, new = orders
    if prod(old) > broken.before[broken.axis]:
        return f"transpose before merging: {old} → {new}"
    return f"cut it in another order, {old} → {new}, and lay out its weights to match"


def located(operator: Operator) -> str:
    source = line_to_edit(operator)
    return f"{display_name(operator)} at {source}" if source else display_name(operator)


def _diagnosis(rule: str, message: str, operator: Operator, time_s: float) -> ShardingDiagnosis:
    source, caller = source_of(operator), caller_of(operator)
    return ShardingDiagnosis(f"program.{rule}", message, operator.name, source, time_s, caller)


def _seconds(entries: Sequence[ListedCollective]) -> float:
    return sum(entry.time_s for entry in entries)


def _likewise(count: int) -> str:
    return f" (and {count - 1} more like it)" if count > 1 else ""


def _places(layout: Layout) -> dict[str, str]:
    """The dim that each mesh axis splits."""
    return {axis: dim for dim, axes in layout.by_dim.items() for axis in axes}


class _Case:
    def __init__(
        self,
        context: ShardingContext,
        sharding: Sharding,
        priced: Estimate,
        entries: Sequence[ListedCollective],
    ) -> None:
        self._context, self._graph, self._sharding = context, context.graph, sharding
        self._priced, self._entries = priced, entries
        self._mesh, self._data = context.stage_mesh.shape, set(context.stage_mesh.data_axes)
        self._on_edge: dict[Edge | None, list[ListedCollective]] = defaultdict(list)
        for entry in entries:
            self._on_edge[entry.edge].append(entry)

    def broken_splits(self) -> Iterator[ShardingDiagnosis]:
        model = self._context.job.model
        if not (isinstance(model, ProgramModel) and model.states_shardings):
            return
        for broken in model.program.broken_splits:
            source = str(broken.source) if broken.source else None
            own = [
                entry
                for entry in self._entries
                if entry.source == source and self._graph[entry.operator].function == "reshape"
            ]
            message = reshape_message(broken, model.program.trace.mesh)
            operator = own[0].operator if own else None
            yield ShardingDiagnosis("program.reshape", message, operator, source, _seconds(own))

    def reduced_activations(self) -> Iterator[ShardingDiagnosis]:
        """Matmuls that leave a weight split over an axis that should split the batch.

        Tensor parallelism reduces activations too, but over an axis of its own.
        """
        sums: dict[tuple[str, str], list[ListedCollective]] = defaultdict(list)
        for entry in self._entries:
            if entry.edge and entry.kind in ("all-reduce", "reduce-scatter"):
                for axis in self._data.intersection(entry.axes):
                    sums[axis, entry.operator].append(entry)
        wasteful: dict[str, list[tuple[Operator, Operator, float, list[ListedCollective]]]] = (
            defaultdict(list)
        )
        for (axis, name), entries in sums.items():
            matmul = self._graph[name]
            weight, gathered_bytes = self._split_weight(matmul, axis)
            runs = max(entry.times for entry in entries)
            if weight and step_bytes(entries) > (instead := _WEIGHT_TRIPS * runs * gathered_bytes):
                wasteful[axis].append((matmul, weight, instead, entries))
        for axis, found in wasteful.items():
            matmul, weight, instead, entries = max(found, key=lambda each: _seconds(each[3]))
            remedy = f"constrain its input to split the batch over {axis}"
            if constraint := self._constraint_off_batch(matmul, axis):
                remedy = f"make the constraint {located(constraint)} split the batch over {axis}"
            message = (
                f"{located(matmul)}{_likewise(len(found))} reduces "
                f"{format_bytes(step_bytes(entries))} of activations over {axis} in a step, where "
                f"gathering {display_name(weight)} would move {format_bytes(instead)}; {remedy}"
            )
            time_s = sum(_seconds(each[3]) for each in found)
            diagnosis = _diagnosis("activations", message, matmul, time_s)
            yield replace(diagnosis, fix_source=line_to_edit(constraint) if constraint else None)

    def _split_weight(self, matmul: Operator, axis: str) -> tuple[Operator | None, float]:
        """The weight that a matmul uses split over `axis`, and what a gather of it receives."""
        for position, x in enumerate(matmul.inputs if matmul.kind is Kind.CONTRACTION else ()):
            weight = self._graph[x.producer]
            used = input_port(matmul, position, self._sharding[matmul.name]).value
            if weight.kind is Kind.PARAMETER and axis in used.split_axes:
                width = bytes_per_param(self._context, weight).compute
                shard_bytes = first(self._context.local_elements(used)) * width
                return weight, shard_bytes * (self._mesh[axis] - 1)
        return None, 0.0

    def _constraint_off_batch(self, matmul: Operator, axis: str) -> Operator | None:
        """The last constraint before a matmul, in its block, that gives `axis` to another dim."""
        members = self._graph.members(matmul.block)
        for operator in reversed(members[: members.index(matmul)]):
            dim = _places(self._made(operator)).get(axis)
            states_other = dim and self._graph.role(dim) is not DimRole.BATCH
            if operator.function == "constraint" and states_other:
                return operator
        return None

    def fighting_specs(self) -> Iterator[ShardingDiagnosis]:
        """Stated layouts that their consumer undoes. Between two constraints, a move is meant."""
        for stated in self._graph.order:
            is_argument = stated.kind in (Kind.PARAMETER, Kind.INPUT)
            if is_argument or stated.function == "constraint":
                found = filter(None, (self._fight(stated, e) for e in self._real_readers(stated)))
                if worst := max(found, key=lambda each: each.time_s, default=None):
                    yield worst

    def _real_readers(self, stated: Operator) -> Iterator[Edge]:
        for edge in readers(self._graph, stated.name):
            user = self._graph[edge.target]
            if user.kind.computes and user.passes and user.output.view == stated.output.view:
                yield edge

    def _fight(self, stated: Operator, edge: Edge) -> ShardingDiagnosis | None:
        user, given = self._graph[edge.target], _places(self._made(stated))
        wanted = input_port(user, edge.input, self._sharding[user.name]).value
        route = dict.fromkeys([edge, *self._graph.consumers(stated.name)])
        after = [entry for each in route for entry in self._on_edge[each]]
        for axis, dim in _places(wanted).items():
            if self._suits_operand(stated, user, axis):
                continue
            if given.get(axis, dim) != dim:
                fault, entries = f"puts {axis} on {given[axis]}", after
            elif axis not in given and stated.inputs:
                before = [entry for entry in self._gathers_for(stated) if axis in entry.axes]
                # Its gradient is gathered too.
                fault, entries = f"has the tensor gathered over {axis}", before and before + after
            else:
                continue
            if entries := [entry for entry in entries if axis in entry.axes]:
                what = "constraint" if stated.inputs else "spec of"
                message = (
                    f"the {what} {located(stated)} {fault}, but its consumer {located(user)} "
                    f"splits {dim} over {axis}, which moves {format_bytes(step_bytes(entries))} "
                    f"in a step; state {self._spelt(stated, wanted)} there"
                )
                return _diagnosis("spec", message, stated, _seconds(entries))
        return None

    def _suits_operand(self, weight: Operator, matmul: Operator, axis: str) -> bool:
        """A weight that is split as its input comes is right. The fault lies further on."""
        if weight.kind is not Kind.PARAMETER or axis in self._data:
            return False
        operands = (self._graph[x.producer] for x in matmul.inputs if x.producer != weight.name)
        coming = {_places(self._made(operand)).get(axis) for operand in operands}
        dim = _places(self._made(weight)).get(axis)
        return dim is not None and dim in coming and self._graph.role(dim) is not DimRole.HIDDEN

    def _spelt(self, operator: Operator, layout: Layout) -> str:
        if is_jax_program(self._context.job.model) and operator.origin:
            return partition_spec(axis_splits(operator.origin, layout))
        return layout.text(self._mesh)

    def crossed_weights(self) -> Iterator[ShardingDiagnosis]:
        for matmul, weight, axis, stored, wanted, edges in crossed_weights(
            self._context, self._sharding
        ):
            if moved := [each for e in edges for each in self._on_edge[e] if axis in each.axes]:
                fault = f"gets its input with {wanted} split over {axis}"
                if wanted in matmul.output.dims:
                    fault = f"must give its result with {wanted} split over {axis}"
                message = (
                    f"the spec of {located(weight)} puts {axis} on {stored}, but its consumer "
                    f"{located(matmul)} {fault}, which moves {format_bytes(step_bytes(moved))} of "
                    f"activations in a step; put {axis} on the weight's {wanted} instead"
                )
                yield _diagnosis("spec", message, weight, _seconds(moved))

    def _gathers_for(self, constraint: Operator) -> list[ListedCollective]:
        """A constraint binds its producer too, so the gather may come before that."""
        targets = (constraint.name, self._graph.source(constraint).name)
        return [
            entry
            for entry in self._entries
            if entry.edge and entry.edge.target in targets and entry.kind == "all-gather"
        ]

    def replicated_activations(self) -> Iterator[ShardingDiagnosis]:
        """Large results that every device of a data axis, or of the whole mesh, computes alike."""
        found = []
        for operator in self._graph.order:
            used = self._sharding[operator.name].used
            in_view = set(self._context.stage_mesh.views[operator.output.view])
            idle = (self._data & in_view) - used if used else in_view
            has_batch = DimRole.BATCH in map(self._graph.role, operator.output.dims)
            size_bytes = first(self._context.local_elements(self._made(operator)))
            size_bytes *= self._context.job.activation_bytes
            large = has_batch and size_bytes >= _LARGE_ACTIVATION_BYTES
            if operator.kind.computes and operator.passes and idle and large:
                spare = 1 - 1 / prod(self._mesh[axis] for axis in idle)
                time_s = spare * self._priced.plan.micro_batches * self._total(operator, _COMPUTE)
                found.append((size_bytes, time_s, operator, " and ".join(sorted(idle))))
        if found:
            size_bytes, _, operator, axes = max(found, key=lambda each: each[0])
            message = (
                f"the result of {located(operator)}{_likewise(len(found))} is replicated over "
                f"{axes}, so each device computes and holds the same {format_bytes(size_bytes)}; "
                f"constrain it to split the batch over {axes}"
            )
            yield _diagnosis("replicated", message, operator, sum(each[1] for each in found))

    def replicated_weights(self) -> Iterator[ShardingDiagnosis]:
        """Plain data parallelism is no fault while it fits; one weight left out of the rest is."""
        weights = [op for op in self._graph.order if op.kind is Kind.PARAMETER]
        whole = [weight for weight in weights if not self._sharding[weight.name].used]
        plain = len(whole) == len(weights) and self._priced.verdict == "fits"
        if plain or self._priced.plan.zero or not self._mesh:
            return
        sizes = {weight.name: self._total(weight, _STATE) for weight in whole}
        if large := [name for name, size in sizes.items() if size >= _LARGE_STATE_BYTES]:
            weight = self._graph[max(large, key=sizes.__getitem__)]
            message = (
                f"the weight {located(weight)}{_likewise(len(large))} is replicated, and takes "
                f"{format_bytes(sizes[weight.name])} of every device with its gradient and "
                f"optimizer state; split it over {' or '.join(self._mesh)}"
            )
            yield _diagnosis("replicated", message, weight, 0.0)

    def _made(self, operator: Operator) -> Layout:
        return output_port(operator, self._sharding[operator.name]).value

    def _total(self, operator: Operator, wanted: Sequence[Term]) -> float:
        """Over all repeats of its block."""
        terms = price_operator(self._context, operator, [self._sharding[operator.name]]).terms
        repeats = self._graph.block(operator.block).repeats
        return repeats * sum(first(terms.get(term, 0.0)) for term in wanted)
