"""The sharding that a framework itself would use: a table from the roles of dims to axes.

No collective is written down here. Each one appears because two layouts differ.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from shardwright.mesh.layout import Axes, Layout, divides
from shardwright.model.graph import DISPATCH_COMBINE, Graph, Kind, Operator
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.pins import strategies_with
from shardwright.sharding.stated import stated_strategy
from shardwright.sharding.strategies import (
    Sharding,
    Strategy,
    input_port,
    output_port,
    splittable_sizes,
    with_kv_heads,
)
from shardwright.spec.custom_graph import ProgramModel
from shardwright.spec.dim_roles import SCAN_ROLES, TP_ROLES, DimRole

# In order of priority: an axis goes to the first of an operator's dims that asks for it.
Table: TypeAlias = Sequence[tuple[str, Axes]]
# An operator's name, the layout typed for it, and the job's field that holds it.
Typed: TypeAlias = Iterable[tuple[str, str, str]]


class _OnDemand(dict[str, Strategy]):
    """Strategies, each chosen when it is first asked for."""

    def __init__(self, choose: Callable[[str], Strategy]) -> None:
        self._choose = choose

    def __missing__(self, name: str) -> Strategy:
        return self.setdefault(name, self._choose(name))


def recipe(
    context: ShardingContext, pins: Typed = (), only: Iterable[str] | None = None
) -> dict[str, Strategy]:
    """The strategy of each operator, or `only` of some.

    Pinned ones take their layouts; weights and fan-outs follow their consumers.
    """
    graph, sharding = context.graph, context.job.sharding
    own_rules = bool(sharding.dim_rules or context.job.mesh)
    table_for = _users_table if own_rules else _frameworks_table
    model = context.job.model
    stated = isinstance(model, ProgramModel) and model.states_shardings and bool(context.job.mesh)
    ruled = ((name, text, f"sharding.rules.{name}") for name, text in sharding.operator_rules)
    entries = (*by_operator(graph, ruled), *by_operator(graph, pins))
    typed = {graph[name].tied_to or name: (text, field) for name, text, field in entries}
    alike, by_table = _alike(graph), dict[int, Strategy]()

    def default(operator: Operator) -> Strategy:
        routed = operator.output.view == "experts" or operator.kind in DISPATCH_COMBINE
        if stated and (operator.kind is Kind.PARAMETER or not routed):
            return stated_strategy(context, operator)
        if (like := alike[operator.name]) not in by_table:
            by_table[like] = _by_table(context, operator, table_for(context, operator))
        return by_table[like]

    def choose(name: str) -> Strategy:
        operator = graph[name]
        if operator.kind is Kind.FAN_OUT:
            strategy = fan_out_for(context, operator, chosen)
        elif operator.kind is Kind.PARAMETER:
            stored = default(operator) if own_rules else None
            strategy = parameter_stored_as(context, operator, stored, chosen)
        else:
            strategy = default(operator)
        if entry := typed.get(operator.tied_to or name):
            return strategies_with(context, operator, entry[0], strategy, entry[1])[0]
        return strategy

    chosen = _OnDemand(choose)
    found = {name: chosen[name] for name in (graph.operators if only is None else only)}
    for follower, leader in leaders(context).items():
        for name in found.keys() & {follower, leader}:
            found[name] = chosen[follower if follower in typed else leader]
    return found


@lru_cache(maxsize=64)
def _alike(graph: Graph) -> dict[str, int]:
    """A number for each operator, which is the same for those that no table can tell apart."""
    kinds: dict[Hashable, int] = {}

    def kind(operator: Operator) -> Hashable:
        tensors = tuple((x.dims, x.view) for x in (*operator.inputs, operator.output))
        return operator.kind, operator.whole, tensors

    return {name: kinds.setdefault(kind(op), len(kinds)) for name, op in graph.operators.items()}


def by_operator(graph: Graph, typed: Typed) -> list[tuple[str, str, str]]:
    """One entry for each operator. One for all layers holds in each that has none of its own."""
    found = {}
    for name, text, field in sorted(typed, key=lambda entry: entry[0] in graph.operators):
        for each in graph.named.get(name) or (graph[name].name,):
            found[each] = (each, text, field)
    return list(found.values())


def replicated(context: ShardingContext) -> dict[str, Strategy]:
    """The sharding that replicates all but the experts, which stay where the plan has them."""
    graph, chosen = context.graph, recipe(context)
    for name, operator in graph.operators.items():
        if operator.output.view == "main" and operator.kind not in DISPATCH_COMBINE:
            chosen[name] = Strategy.of({})
            if operator.kind is Kind.PARAMETER:
                chosen[name] = parameter_as_used(context, operator, Layout.of((), {}))
    return chosen


def leaders(context: ShardingContext) -> dict[str, str]:
    """The operator whose strategy each follows: a tied weight its twin, a combine its dispatch."""
    graph = context.graph
    found = {name: op.tied_to for name, op in graph.operators.items() if op.tied_to}
    dispatches, combines = (
        [name for name, op in graph.operators.items() if op.kind is k] for k in DISPATCH_COMBINE
    )
    return found | dict(zip(combines, dispatches, strict=True))


def _rows(context: ShardingContext, axes: Axes, *roles: DimRole) -> list[tuple[str, Axes]]:
    return [(dim, axes) for dim in context.graph.dims(*roles)] if axes else []


def _experts_table(context: ShardingContext) -> Table:
    axes = context.stage_mesh.axes
    return [
        *_rows(context, axes("ep"), DimRole.EXPERTS),
        *_rows(context, axes("etp"), DimRole.EXPERT_FFN),
        *_rows(context, axes("edp", "etp"), DimRole.SLOTS),
    ]


def _frameworks_table(context: ShardingContext, operator: Operator) -> Table:
    tp_dims = context.graph.dims(*TP_ROLES, DimRole.KV_HEADS)
    # Tokens go to the experts once, so MoE dispatch splits them over tp even without sp.
    sp = bool(context.plans.sp[0] or operator.kind in DISPATCH_COMBINE)
    sp = sp and not any(dim in operator.dims for dim in tp_dims)
    return context.once(
        ("recipe table", operator.kind, sp), lambda: _table_for_kind(context, operator.kind, sp)
    )


def _table_for_kind(context: ShardingContext, kind: Kind, sp: bool) -> Table:
    axes = context.stage_mesh.axes
    tp, cp = axes("tp_kv", "tp_query"), axes("ring", "cp_kv", "cp_query")
    table = _rows(context, axes("dp"), DimRole.BATCH)
    if kind is Kind.ATTENTION:
        table += _rows(context, tp + axes("cp_kv", "cp_query"), DimRole.HEADS)
    if kind is Kind.SCAN:
        table += _rows(context, tp + cp, *SCAN_ROLES)
    whole_vocab = kind is Kind.LOSS and context.job.software.gathers_logits
    roles = [role for role in TP_ROLES if not (whole_vocab and role is DimRole.VOCAB)]
    table += _rows(context, tp, *roles)
    table += _rows(context, axes("tp_kv"), DimRole.KV_HEADS)
    if kind is Kind.CONTRACTION:  # Above the KV heads, their weights still split evenly.
        table += _rows(context, axes("tp_query"), DimRole.HEAD_DIM, DimRole.VALUE_DIM)
    table += _experts_table(context)
    return table + _rows(context, cp + tp if sp else cp, DimRole.SEQ)


def _users_table(context: ShardingContext, operator: Operator) -> Table:
    """The job's rules. The batch comes first, and KV heads without a rule follow heads."""
    graph, stage_mesh = context.graph, context.stage_mesh
    rules = {dim: stage_mesh.sub_axes(axes) for dim, axes in context.job.sharding.dim_rules.items()}
    table = [(dim, rules.pop(dim, ())) for dim in graph.dims(DimRole.BATCH)]
    if operator.output.view == "experts" or operator.kind in DISPATCH_COMBINE:
        table += _experts_table(context)
    for dim, axes in rules.items():
        table.append((dim, axes))
        if graph.role(dim) is DimRole.HEADS:
            table += [(kv, axes) for kv in graph.dims(DimRole.KV_HEADS) if kv not in rules]
    if operator.kind in DISPATCH_COMBINE:
        table += _rows(context, stage_mesh.views["main"], DimRole.SEQ, DimRole.BATCH)
    return table


def _by_table(context: ShardingContext, operator: Operator, table: Table) -> Strategy:
    mesh, sizes = context.stage_mesh.shape, splittable_sizes(operator, context.first_sizes)
    view_of = {dim: x.view for x in (*operator.inputs, operator.output) for dim in x.dims}
    splits: dict[str, Axes] = {}
    ways, taken = dict.fromkeys(operator.dims, 1), set()
    for dim, wanted in table:
        if dim not in view_of or dim in operator.whole or dim == operator.kv_heads:
            continue
        view = view_of[dim]
        for axis in wanted:
            free = axis in context.stage_mesh.views[view] and (view, axis) not in taken
            if free and divides(sizes[dim], ways[dim] * mesh[axis]):
                splits[dim] = (*splits.get(dim, ()), axis)
                ways[dim] *= mesh[axis]
                taken.add((view, axis))
    return Strategy.of(with_kv_heads(operator, splits, mesh, sizes))


def parameter_stored_as(
    context: ShardingContext, parameter: Operator, stored: Strategy | None, chosen: Sharding
) -> Strategy:
    """A parameter with the splits of `stored`, or else those in which its consumer uses it."""
    graph = context.graph
    (edge,) = graph.consumers(parameter.name)
    layout = input_port(graph[edge.target], edge.input, chosen[edge.target]).gradient
    if stored:  # Rules may store a weight on more axes than it is used on, as FSDP does.
        layout = Layout.of(layout.dims, dict(stored.splits), layout.partial - stored.used)
    return parameter_as_used(context, parameter, layout)


def parameter_as_used(context: ShardingContext, parameter: Operator, gradient: Layout) -> Strategy:
    """The strategy that stores a parameter in this layout, and leaves its gradient partial."""
    mesh = context.stage_mesh
    return _as_used(mesh.views[parameter.output.view], mesh.data_axes, gradient)


@lru_cache(maxsize=4096)
def _as_used(in_view: Axes, data_axes: Axes, gradient: Layout) -> Strategy:
    copies = {axis for axis in data_axes if axis in in_view} - gradient.split_axes
    return Strategy.of(gradient.by_dim, gradient.partial | copies)


def fan_out_for(context: ShardingContext, fan_out: Operator, chosen: Sharding) -> Strategy:
    """The strategy of a fan-out, which follows its consumers."""
    graph = context.graph
    ports = [
        input_port(graph[edge.target], edge.input, chosen[edge.target])
        for edge in graph.consumers(fan_out.name)
    ]
    producer = graph.source(fan_out)
    arriving = output_port(producer, chosen[producer.name]).value
    # Consumers that disagree each take a copy of what arrives.
    agree = len({port.value for port in ports}) == 1
    layout = ports[0].value if agree else arriving.with_partial(())
    shares = [port.gradient.partial for port in ports if port.value == layout]
    gathers = layout.split_axes < arriving.split_axes
    regather = gathers and bool(fan_out.keeps) and context.job.software.sp_regather
    return Strategy.of(layout.by_dim, frozenset().union(*shares), regather)
