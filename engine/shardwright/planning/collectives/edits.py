"""A change of strategies in the user's own terms: specs, constraints, placements or pins."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import prod
from typing import Literal

from shardwright.mesh.layout import Layout
from shardwright.model.graph import Kind, Operator, Origin
from shardwright.planning.collectives.borders import borders
from shardwright.planning.collectives.diagnoses import located, reshape_fix
from shardwright.planning.collectives.runs import display_name, line_to_edit, readers, source_of
from shardwright.planning.collectives.specs import axis_splits, partition_spec, placements
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.pins import pin_text
from shardwright.sharding.strategies import Sharding, input_port, output_port
from shardwright.spec.custom_graph import ProgramModel, is_jax_program

EditKind = Literal["argument", "constraint", "reshape", "placements", "redistribute", "pin"]
# What states a layout in a JAX program.
_STATING = ("constraint", "shard_map", "all_reduce", "reduce_scatter", "all_to_all")


@dataclass(frozen=True)
class Edit:
    """One thing to type. `after` is the code or the pin, and `text` the whole instruction."""

    kind: EditKind
    operator: str
    # An argument's name, a parameter's path, or else the operator's name.
    target: str
    source: str | None
    before: str
    after: str
    text: str


def edits_between(
    context: ShardingContext, old: Sharding, new: Sharding, constrained: Collection[str] = ()
) -> tuple[Edit, ...]:
    """In running order. What follows from these, as a fan-out does, has no edit of its own.

    Earlier edits have put a constraint on the operators that are `constrained`.
    """
    changed = [op for op in context.graph.order if old[op.name] != new[op.name]]
    if isinstance(model := context.job.model, ProgramModel):
        writer = _ProgramEdits(context, old, new, is_jax_program(model))
        if found := {edit.text: edit for edit in writer.edits(changed, constrained)}:
            return tuple(found.values())
    return tuple(_pin(context, operator, old, new) for operator in changed)


def _pin(context: ShardingContext, operator: Operator, old: Sharding, new: Sharding) -> Edit:
    name = operator.name
    before, after = (pin_text(context, operator, each[name]) for each in (old, new))
    return Edit("pin", name, name, source_of(operator), before, after, f"pin {name}: {after}")


def _axis_order(operator: Operator, origin: Origin) -> str:
    """Where it is easily mistaken: an einsum transposes its product, which the graph shows."""
    returned = [dim for dims in origin.axes for dim in dims if dim in operator.output.dims]
    transposed = returned != [dim for dim in operator.output.dims if dim in returned]
    if len(origin.axes) <= 3 and not transposed:
        return ""
    order = ", ".join("·".join(dims) or "1" for dims in origin.axes)
    aside = " as the line returns them, and not in the graph's order" * transposed
    return f", its axes being ({order}){aside}"


class _ProgramEdits:
    def __init__(self, context: ShardingContext, old: Sharding, new: Sharding, jax: bool) -> None:
        self._context, self._graph, self._jax = context, context.graph, jax
        self._old, self._new = old, new

    def edits(self, changed: Collection[Operator], earlier: Collection[str]) -> Iterator[Edit]:
        constrained = {op.block for op in changed if op.function == "constraint"}
        names = {op.name for op in changed}
        bordering = borders(self._graph, self._new, names) if self._jax else set()
        concerned = {*names, *bordering, *earlier}
        for operator in (op for op in self._graph.order if op.name in concerned):
            if operator.origin is None or operator.tied_to or operator.kind is Kind.STREAM:
                continue
            before, after = (
                self._spelt(operator, operator.origin, each) for each in (self._old, self._new)
            )
            if operator.function == "reshape":
                yield from self._reshape(operator, before, after)
                continue
            needed = operator.name in bordering and not self._is_bound(operator)
            if is_stated := operator.name in earlier or operator.function in _STATING:
                needed = before != after
            elif before != after:
                needed |= self._needs_stating(operator, operator.block in constrained)
            if needed:
                yield self._stated(operator, operator.origin, before, after)
            if self._jax and operator.kind.computes and (needed or is_stated):
                yield from self._handed_on(operator, operator.origin, earlier)

    def _handed_on(
        self, maker: Operator, origin: Origin, earlier: Collection[str]
    ) -> Iterator[Edit]:
        """The layers take their input in one layout, which the first has to be given."""
        graph, source = self._graph, source_of(maker)
        users = (graph[edge.target] for edge in readers(graph, maker.name))
        streams = [user.name for user in users if user.kind is Kind.STREAM]
        for name in streams if graph.block(maker.block).repeats == 1 else ():
            old, new = (self._spelt(graph[name], origin, each) for each in (self._old, self._new))
            if new != (old if name in earlier else self._spelt(maker, origin, self._new)):
                text = f"after {located(maker)}, give the layers {new} in a second constraint"
                yield Edit("constraint", name, name, source, old, new, text)

    def _is_bound(self, operator: Operator) -> bool:
        """By a constraint of the program's own on its result."""
        made = self._layout(operator, self._new).by_dim
        users = (self._graph[edge.target] for edge in readers(self._graph, operator.name))
        return any(
            user.function == "constraint" and self._layout(user, self._new).by_dim == made
            for user in users
        )

    def _needs_stating(self, operator: Operator, constrained: bool) -> bool:
        """Layouts spread from arguments and constraints. They are in doubt where a weight meets an
        activation, unless a constraint in that block already brings it in the right layout."""
        if operator.kind in (Kind.PARAMETER, Kind.INPUT) or operator.function in _STATING:
            return True
        producers = [self._graph[x.producer] for x in operator.inputs]
        has_weight = any(producer.kind is Kind.PARAMETER for producer in producers)
        if operator.kind not in (Kind.CONTRACTION, Kind.LOOKUP) or not has_weight:
            return False
        return not constrained or any(
            input_port(operator, position, self._new[operator.name]).value
            != self._layout(producer, self._new)
            for position, producer in enumerate(producers)
            if producer.kind is not Kind.PARAMETER
        )

    def _stated(self, operator: Operator, origin: Origin, before: str, after: str) -> Edit:
        name, source = display_name(operator), line_to_edit(operator)
        kind: EditKind = "constraint" if self._jax else "redistribute"
        if operator.kind in (Kind.PARAMETER, Kind.INPUT):
            kind = "argument" if self._jax else "placements"
            text = f"give {name} {after}, in place of {before}"
            if operator.kind is Kind.PARAMETER and self._context.plans.zero[0] == 3:
                text += ", as ZeRO 3 gathers it for use" * (not self._jax)
        elif operator.function in _STATING:
            users = (self._graph[edge.target] for edge in readers(self._graph, name))
            user = next(
                (each for each in users if each.kind.computes and each.function not in _STATING),
                None,
            )
            place = f" at {source}" if source else f" {name}"
            place += f", before {located(user)}," if user else ""
            text = f"change the {operator.function}{place} from {before} to {after}"
        else:
            verb = "constrain" if self._jax else "redistribute"
            text = f"{verb} the result of {located(operator)} to {after}"
            if before == after:
                text = f"keep the change from spreading: {text}, as it is now"
            text += _axis_order(operator, origin)
        if (
            repeats := self._graph.block(operator.block).repeats
        ) > 1 and origin.stacked_axis is None:
            text += f", in all {repeats} layers like it"
        if buried := self._buried(operator, origin):
            text += f", once {buried} is outermost in its axis"
        return Edit(kind, operator.name, name, source, before, after, text)

    def _reshape(self, operator: Operator, before: str, after: str) -> Iterator[Edit]:
        """A broken split is mended where the reshape keeps a dim split that it had whole."""
        old, new = (self._layout(operator, each).by_dim for each in (self._old, self._new))
        if kept := [dim for dim, axes in new.items() if axes and not old[dim]]:
            source = source_of(operator)
            at = f" at {source}" if source else ""
            text = f"make {kept[0]} the outermost of the dims that the reshape{at} cuts or merges"
            if fix := self._reordering(source):
                text = f"mend the reshape{at}, so that {kept[0]} stays split: {fix}"
            yield Edit("reshape", operator.name, operator.name, source, before, after, text)

    def _reordering(self, source: str | None) -> str | None:
        """Where all the broken splits of this line have one remedy."""
        model = self._context.job.model
        assert isinstance(model, ProgramModel)
        own = (each for each in model.program.broken_splits if str(each.source) == source)
        fixes = {reshape_fix(each, model.program.trace.mesh) for each in own}
        return fixes.pop() if len(fixes) == 1 else None

    def _layout(self, operator: Operator, sharding: Sharding) -> Layout:
        return output_port(operator, sharding[operator.name]).value

    def _spelt(self, operator: Operator, origin: Origin, sharding: Sharding) -> str:
        layout = self._layout(operator, sharding)
        if self._jax:
            return partition_spec(axis_splits(origin, self._summed(operator, layout, sharding)))
        mesh_axes = self._context.stage_mesh.views[operator.output.view]
        return placements(axis_splits(origin, layout), mesh_axes)

    def _summed(self, operator: Operator, layout: Layout, sharding: Sharding) -> Layout:
        """A partial sum as its consumer splits it. To state it whole would force an all-reduce."""
        for edge in readers(self._graph, operator.name) if operator.kind.computes else ():
            wanted = input_port(self._graph[edge.target], edge.input, sharding[edge.target]).value
            if layout.partial & set(wanted.split_axes):
                return wanted
        return layout

    def _buried(self, operator: Operator, origin: Origin) -> str | None:
        """A split dim behind another in one axis of the program, which no spec can name."""
        by_dim, mesh = self._layout(operator, self._new).by_dim, self._context.stage_mesh.shape
        for dims in origin.axes:
            outer_is_left = False
            for dim in (dim for dim in dims if dim in by_dim):
                if by_dim[dim] and outer_is_left:
                    return dim
                ways = prod(mesh[axis] for axis in by_dim[dim])
                outer_is_left |= ways < self._context.first_sizes[dim]
        return None
