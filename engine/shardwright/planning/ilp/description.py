"""A sharding spelt out for people: each operator's layouts and cost, each edge's collectives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from shardwright.core.arrays import first
from shardwright.core.collectives import Collective
from shardwright.core.progress import Progress
from shardwright.cost.ops import edges
from shardwright.cost.ops.operators import price_operator
from shardwright.cost.terms import (
    KEPT_TERMS,
    Direction,
    OperatorCost,
    Term,
    Terms,
    When,
    select_terms,
)
from shardwright.mesh.layout import Layout, whole_names
from shardwright.mesh.steps import ReshardStep
from shardwright.model.graph import AttentionMask, Block, Edge, Kind, Operator
from shardwright.planning.ilp.constraints import ShardingConstraints
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.strategies import Sharding, input_port, output_port

_STATE = select_terms(period="resting", label=("weights", "gradients", "optimizer"))
_BUFFERS = (Term.SCRATCH_BYTES, Term.GATHERED_WEIGHT_BYTES, Term.GATHERED_GRADIENT_BYTES)


@dataclass(frozen=True)
class Transfer:
    """One collective, with the layout that it leaves. `size_bytes` is what a device receives."""

    collective: Collective
    axes: tuple[str, ...]
    layout: str
    local_shape: tuple[int, ...]
    size_bytes: float
    time_s: float
    when: When


@dataclass(frozen=True)
class ShardedOperator:
    """Times and sizes are per device, for one repeat and one micro-batch."""

    name: str
    block: str
    kind: Kind
    function: str
    # Of attention; None for any other operator.
    mask: AttentionMask | None
    inputs: tuple[str, ...]
    output: str
    shape: tuple[int, ...]
    local_shape: tuple[int, ...]
    # Whether the strategy differs from the baseline's, and from the recipe's.
    differs: bool
    leaves_recipe: bool
    pinned: bool
    recipe_output: str
    forward_s: float
    backward_s: float
    kept_bytes: float
    state_bytes: float
    # Collectives of its own, such as attention's ring.
    forward: tuple[Transfer, ...]
    backward: tuple[Transfer, ...]
    # In a program: its line, as `file:line`; and its module, parameter path or argument name.
    source: str | None = None
    path: str | None = None

    @property
    def mask_suffix(self) -> str:
        """What follows its name wherever it is shown, such as " (causal)"."""
        return f" ({self.mask})" if self.mask else ""


@dataclass(frozen=True)
class ShardedEdge:
    """A parameter's edge also lists what zero and the gradient's reduction move."""

    source: str
    target: str
    input: int
    block: str
    made: str
    wanted: str
    # The gradient's layout as the target gives it, and as the source takes it.
    gradient_made: str
    gradient_wanted: str
    forward_s: float
    backward_s: float
    parameter_s: float
    copy_s: float
    kept_bytes: float
    buffer_bytes: float
    forward: tuple[Transfer, ...]
    backward: tuple[Transfer, ...]


@dataclass(frozen=True)
class Description:
    """Operators are in running order, after the stream that every block leaves and returns to."""

    mesh: Mapping[str, int]
    blocks: tuple[Block, ...]
    operators: tuple[ShardedOperator, ...]
    edges: tuple[ShardedEdge, ...]

    @cached_property
    def sources(self) -> frozenset[str | None]:
        return frozenset(operator.source for operator in self.operators)

    @cached_property
    def by_block(self) -> Mapping[str, tuple[list[ShardedOperator], list[ShardedEdge]]]:
        found: dict[str, tuple[list[ShardedOperator], list[ShardedEdge]]] = {}
        for operator in self.operators:
            found.setdefault(operator.block, ([], []))[0].append(operator)
        for edge in self.edges:
            found.setdefault(edge.block, ([], []))[1].append(edge)
        return found


def describe(
    context: ShardingContext,
    sharding: Sharding,
    constraints: ShardingConstraints,
    progress: Progress,
) -> Description:
    writer, graph = _Writer(context, sharding, constraints, progress), context.graph
    position = {operator.name: index for index, operator in enumerate(graph.order)}

    def running_order(edge: Edge) -> int:
        return max(position[edge.source], position[edge.target])

    return Description(
        context.stage_mesh.shape,
        graph.blocks,
        tuple(writer.operator(operator) for operator in progress.checked(graph.order)),
        tuple(
            writer.edge(edge) for edge in progress.checked(sorted(graph.edges, key=running_order))
        ),
    )


def _total(terms: Terms, wanted: Iterable[Term]) -> float:
    return first(sum(terms.get(term, 0.0) for term in wanted))


class _Writer:
    def __init__(
        self,
        context: ShardingContext,
        sharding: Sharding,
        constraints: ShardingConstraints,
        progress: Progress,
    ) -> None:
        self._setting, self._sharding, self._constraints = context, sharding, constraints
        self._mesh = context.stage_mesh.shape
        self._priced = {
            name: price_operator(context, operator, [sharding[name]])
            for name, operator in progress.checked(context.graph.operators.items())
        }

    def operator(self, operator: Operator) -> ShardedOperator:
        strategy, priced = self._sharding[operator.name], self._priced[operator.name]
        output = output_port(operator, strategy).value
        own = OperatorCost({}) if operator.kind is Kind.PARAMETER else priced
        recipe = self._constraints.recipe[operator.name]
        positions, origin = range(len(operator.inputs)), operator.origin
        return ShardedOperator(
            name=operator.name,
            block=operator.block,
            kind=operator.kind,
            function=operator.function,
            mask=operator.mask,
            inputs=tuple(self._text(input_port(operator, i, strategy).value) for i in positions),
            output=self._text(output),
            shape=self._shape(Layout.of(output.dims, {})),
            local_shape=self._shape(output),
            differs=strategy != self._constraints.baseline[operator.name],
            leaves_recipe=strategy != recipe,
            pinned=operator.name in self._constraints.pins,
            recipe_output=self._text(output_port(operator, recipe).value),
            forward_s=_total(priced.terms, [Term.COMPUTE_FORWARD_S]),
            backward_s=_total(priced.terms, [Term.COMPUTE_BACKWARD_S]),
            kept_bytes=_total(priced.terms, KEPT_TERMS),
            state_bytes=_total(priced.terms, _STATE),
            forward=self._own(own, "forward", output),
            backward=self._own(own, "backward", output),
            source=str(origin.source) if origin and origin.source else None,
            path=origin.path if origin else None,
        )

    def edge(self, edge: Edge) -> ShardedEdge:
        context, sharding = self._setting, self._sharding
        source, target = context.graph[edge.source], context.graph[edge.target]
        made, returned = output_port(source, sharding[edge.source])
        wanted, given = input_port(target, edge.input, sharding[edge.target])
        way = edges.paths(context, edge, sharding)
        value_bytes, gradient_bytes = edges.element_bytes(context, edge)
        forward = tuple(self._step(step, value_bytes) for step in way.forward)
        backward = tuple(self._step(step, gradient_bytes) for step in way.backward)
        regathers = sharding[edge.target].regather or source.kind is Kind.PARAMETER
        if regathers and not context.job.sharding.forward_only:
            backward = forward + backward
        if source.kind is Kind.PARAMETER:
            forward = self._own(self._priced[edge.source], "forward", made) + forward
            backward += self._own(self._priced[edge.source], "backward", made)
        terms = edges.edge_terms(context, edge, edges.edge_layouts(context, edge, sharding))
        of_weight = source.kind is Kind.PARAMETER
        return ShardedEdge(
            source=edge.source,
            target=edge.target,
            input=edge.input,
            block=edge.block,
            made=self._text(made),
            wanted=self._text(wanted),
            gradient_made=self._text(given),
            gradient_wanted=self._text(returned),
            forward_s=0.0 if of_weight else sum(step.time_s for step in forward),
            backward_s=0.0 if of_weight else sum(step.time_s for step in backward),
            parameter_s=sum(step.time_s for step in forward + backward) if of_weight else 0.0,
            copy_s=_total(terms, select_terms(kind="copy")),
            kept_bytes=_total(terms, KEPT_TERMS),
            buffer_bytes=_total(terms, _BUFFERS),
            forward=forward,
            backward=backward,
        )

    def _text(self, layout: Layout) -> str:
        return layout.text(self._mesh)

    def _shape(self, layout: Layout) -> tuple[int, ...]:
        return layout.local_shape(self._mesh, self._setting.first_sizes)

    def _step(self, step: ReshardStep, width: float) -> Transfer:
        context = self._setting
        received = step.collective.received(context.stage_mesh.group(step.axes).members)
        return Transfer(
            step.collective,
            whole_names(step.axes, tuple(self._mesh)),
            self._text(step.after),
            self._shape(step.after),
            first(received * context.local_elements(step.before) * width),
            first(edges.step_s(context, step, width)),
            "micro_batch",
        )

    def _own(
        self, priced: OperatorCost, direction: Direction, layout: Layout
    ) -> tuple[Transfer, ...]:
        return tuple(
            Transfer(
                item.collective,
                whole_names(item.axes, tuple(self._mesh)),
                self._text(layout),
                self._shape(layout),
                first(item.received_bytes),
                first(item.time_s),
                "step" if first(item.per_step) else "micro_batch",
            )
            for item in priced.traffic
            if item.direction == direction and first(item.received_bytes) > 0
        )
