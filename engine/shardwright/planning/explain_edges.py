"""Why an edge has its collectives: the layouts at its two ends."""

from collections.abc import Sequence

import numpy as np

from shardwright.core.arrays import Ints
from shardwright.core.errors import InputError
from shardwright.core.units import GIB
from shardwright.cost import edges
from shardwright.cost.parts import Part
from shardwright.cost.setting import Setting
from shardwright.cost.strategies import Port, Strategy, input_port, output_port
from shardwright.mesh.layout import whole_names
from shardwright.mesh.steps import Step
from shardwright.model.graph import Edge, Graph, Kind
from shardwright.planning.explained import EdgeExplanation
from shardwright.planning.shard import Sharded, Sharder

_PARTS = {
    "forward": (Part.TENSOR_FORWARD_S, Part.CONTEXT_FORWARD_S, Part.EXPERT_FORWARD_S),
    "backward": (Part.TENSOR_BACKWARD_S, Part.CONTEXT_BACKWARD_S, Part.EXPERT_BACKWARD_S),
    "parameters": (Part.WEIGHT_FORWARD_S, Part.WEIGHT_BACKWARD_S),
    "copying": (Part.COPY_FORWARD_S, Part.COPY_BACKWARD_S),
    "pipeline": (Part.TRANSFER_S,),
}


def edges_between(graph: Graph, source: str, target: str) -> list[Edge]:
    """Several, where an operator takes one tensor twice."""
    outgoing, wanted = graph.consumers(graph[source].name), graph[target].name
    if found := [edge for edge in outgoing if edge.target == wanted]:
        return found
    reached = ", ".join(dict.fromkeys(edge.target for edge in outgoing)) or "nothing"
    raise InputError(f"there is no edge from {source} to {target}; {source} goes to {reached}")


def explain_edge(
    sharder: Sharder, sharded: Sharded, source: str, target: str, input: int
) -> EdgeExplanation:
    setting, posed = sharder.setting, sharder.posed
    between = {edge.input: edge for edge in edges_between(setting.graph, source, target)}
    if input not in between:
        raise InputError(f"{source} is input {min(between)} of {target}, not input {input}")
    edge = between[input]
    table, prices = posed.tables[edge], posed.prices
    area = table.allowed.shape
    row = int(table.rows[posed.choices[source].index(sharded.sharding[source])])
    column = int(table.columns[posed.choices[target].index(sharded.sharding[target])])
    time_s = {}
    for label, members in _PARTS.items():
        parts = {part: amount for part, amount in table.parts.items() if part in members}
        time_s[label] = float(prices.time_s(edge.block, parts, area)[row, column])
    sizes = [
        size[row, column] * rows for size, rows in prices.memory(edge.block, table.parts, area)
    ]
    made, wanted = setting.graph[source], setting.graph[target]
    forward, backward = _sentences(setting, sharded, edge)
    return EdgeExplanation(
        edge=next(
            e
            for e in sharded.description.edges
            if (e.source, e.target, e.input) == (source, target, input)
        ),
        forward=forward,
        backward=backward,
        time_s=time_s,
        memory_gib=float(np.max(sum(sizes))) / GIB,
        made=tuple(
            _label(setting, output_port(made, s), False)
            for s in _one_each(posed.choices[source], table.rows)
        ),
        wanted=tuple(
            _label(setting, input_port(wanted, input, s), s.regather)
            for s in _one_each(posed.choices[target], table.columns)
        ),
        cost_s=np.where(table.allowed, prices.time_s(edge.block, table.parts, area), np.inf),
        chosen=(row, column),
    )


def _one_each(strategies: Sequence[Strategy], classes: Ints) -> list[Strategy]:
    return [strategies[index] for index in np.unique(classes, return_index=True)[1]]


def _label(setting: Setting, port: Port, regather: bool) -> str:
    """Ends that agree on the value's layout may still differ in the way back."""
    mesh = setting.grid.shape
    axes = whole_names(sorted(port.gradient.partial), tuple(mesh))
    gradient = f" | gradient {' '.join(f'+{axis}' for axis in axes)}" if axes else ""
    return port.value.text(mesh) + gradient + " | regather" * regather


def _sentences(setting: Setting, sharded: Sharded, edge: Edge) -> tuple[str, str]:
    graph, mesh, sharding = setting.graph, setting.grid.shape, sharded.sharding
    source, target = edge.source, edge.target
    ports = (
        *output_port(graph[source], sharding[source]),
        *input_port(graph[target], edge.input, sharding[target]),
    )
    made, returned, wanted, given = (layout.text(mesh) for layout in ports)
    way, is_weight = edges.paths(setting, edge, sharding), graph[source].kind is Kind.PARAMETER
    forward = (
        f"{source} {'is stored as' if is_weight else 'makes'} `{made}` and {target} needs "
        f"{'the same' if made == wanted else f'`{wanted}`'}, so {_taking(setting, way.forward)}."
    )
    if is_weight and setting.plans.zero[0] == 3:
        forward += " Zero 3 gathers the weight's shards first."
    if setting.job.sharding.forward_only:
        return forward, "There is no backward pass."
    backward = (
        f"{target} gives the gradient as `{given}` and {source} takes "
        f"{'the same' if given == returned else f'`{returned}`'}, "
        f"so {_taking(setting, way.backward)}."
    )
    if not edges.element_bytes(setting, edge)[1]:
        backward = f"{source} has no gradient."
    elif is_weight and sharding[source].partial:
        backward += " What is still partial is summed on its way to the optimizer."
    if way.forward and (is_weight or sharding[target].regather):
        backward += " The forward steps run again too, since only the shard was kept."
    return forward, backward


def _taking(setting: Setting, steps: Sequence[Step]) -> str:
    words = []
    for step in steps:
        name = step.collective.replace("_", "-")
        axes = ", ".join(whole_names(step.axes, tuple(setting.grid.shape)))
        name = f"local {name}" if step.collective.is_local else name
        words.append(f"{'an' if name[0] in 'aeiou' else 'a'} {name} over {axes}")
    return f"it takes {', then '.join(words)}" if words else "nothing moves"
