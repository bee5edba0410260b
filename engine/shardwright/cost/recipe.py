"""The sharding that a framework itself would use: a table from dim names to axes.

No collective is written down here. Each one appears because two layouts differ.
"""

from collections.abc import Sequence
from typing import TypeAlias

from shardwright.cost.setting import Setting
from shardwright.cost.strategies import Strategy, input_port, output_port, with_kv_heads
from shardwright.mesh.layout import Axes, Layout
from shardwright.model.graph import Kind, Operator

# In order of priority: an axis goes to the first of an operator's dims that asks for it.
Table: TypeAlias = Sequence[tuple[str, Axes]]

_SCAN_HEADS = ("linear_heads", "mamba_groups")
_TENSOR_DIMS = ("heads", "ffn", "shared_ffn", "vocab", *_SCAN_HEADS)


def table_for(setting: Setting, operator: Operator) -> Table:
    axes = setting.grid.axes
    tp, cp = axes("tp_kv", "tp_query"), axes("ring", "cp_kv", "cp_query")
    table: list[tuple[str, Axes]] = [("batch", axes("dp"))]
    if operator.kind is Kind.ATTENTION:
        table.append(("heads", tp + axes("cp_kv", "cp_query")))
    if operator.kind is Kind.SCAN:
        table += [(dim, tp + cp) for dim in _SCAN_HEADS]
    table += [(dim, tp) for dim in _TENSOR_DIMS]
    table.append(("kv_heads", axes("tp_kv")))
    if operator.kind is Kind.CONTRACTION:  # Above the KV heads, their weights still split evenly.
        table += [(dim, axes("tp_query")) for dim in ("head_dim", "value_dim")]
    table += [("experts", axes("ep")), ("expert_ffn", axes("etp")), ("slots", axes("edp", "etp"))]

    has_tensor_dim = any(dim in operator.dims for dim in (*_TENSOR_DIMS, "kv_heads"))
    # Tokens go to the experts once, so a door splits them over tp even without sp.
    on_sequence = setting.plans.sp[0] or operator.kind in (Kind.DISPATCH, Kind.COMBINE)
    return [*table, ("seq", cp + tp if on_sequence and not has_tensor_dim else cp)]


def recipe(setting: Setting) -> dict[str, Strategy]:
    graph = setting.graph
    chosen = {
        operator.name: _by_table(setting, operator, table_for(setting, operator))
        for operator in graph.order
        if operator.kind not in (Kind.PARAMETER, Kind.FORK)
    }
    for operator in reversed(graph.order):  # Consumers first.
        if operator.kind is Kind.PARAMETER:
            (edge,) = graph.consumers(operator.name)
            port = input_port(graph[edge.target], edge.input, chosen[edge.target])
            chosen[operator.name] = parameter_as_used(setting, operator, port.gradient)
        elif operator.kind is Kind.FORK:
            chosen[operator.name] = _fork(setting, operator, chosen)
    for operator in graph.order:
        if operator.tied_to:
            chosen[operator.name] = chosen[operator.tied_to]
    return {name: chosen[name] for name in graph.operators}


def axes_for(setting: Setting, operator: Operator, dim: str) -> Axes:
    """The axes of the view in which the operator has this dim."""
    tensors = (operator.output, *operator.inputs)
    return setting.grid.views[next(tensor.view for tensor in tensors if dim in tensor.dims)]


def divides(size: float, ways: int) -> bool:
    """A float is a mean, as of an expert's tokens, and any number of devices can share it."""
    return isinstance(size, float) or size % ways == 0


def _by_table(setting: Setting, operator: Operator, table: Table) -> Strategy:
    mesh, sizes = setting.grid.shape, setting.first_sizes
    splits: dict[str, Axes] = {}
    ways = dict.fromkeys(operator.dims, 1)
    for dim, wanted in table:
        if dim not in operator.dims or dim in operator.whole:
            continue
        for axis in wanted:
            free = all(axis not in axes for axes in splits.values())
            fits = divides(sizes[dim], ways[dim] * mesh[axis])
            if free and fits and axis in axes_for(setting, operator, dim):
                splits[dim] = (*splits.get(dim, ()), axis)
                ways[dim] *= mesh[axis]
    return Strategy.of(with_kv_heads(operator, splits, mesh, sizes.get("kv_heads", 0)))


def _splits(layout: Layout) -> dict[str, Axes]:
    return dict(zip(layout.dims, layout.splits, strict=True))


def parameter_as_used(setting: Setting, parameter: Operator, gradient: Layout) -> Strategy:
    """Stored as its operator uses it, with its gradient left partial until the step's end."""
    in_view = setting.grid.views[parameter.output.view]
    copies = {axis for axis in setting.grid.data_axes if axis in in_view} - gradient.split_axes
    return Strategy.of(_splits(gradient), gradient.partial | copies)


def _fork(setting: Setting, fork: Operator, chosen: dict[str, Strategy]) -> Strategy:
    graph = setting.graph
    ports = [
        input_port(graph[edge.target], edge.input, chosen[edge.target])
        for edge in graph.consumers(fork.name)
    ]
    producer = graph[fork.inputs[0].producer]
    while producer.kind is Kind.FORK:
        producer = graph[producer.inputs[0].producer]
    arriving = output_port(producer, chosen[producer.name]).value
    if len({port.value for port in ports}) > 1:
        return Strategy.of(_splits(arriving))  # Consumers that disagree each take a copy.
    layout = ports[0].value
    partial = frozenset().union(*(port.gradient.partial for port in ports))
    gathers = layout.split_axes < arriving.split_axes
    regather = gathers and bool(fork.keeps) and setting.job.framework.regathers
    return Strategy.of(_splits(layout), partial, regather)
