"""An edge's parts for every pair of strategies, indexed by the distinct layouts at its ends."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shardwright.core.arrays import Floats, Ints, Mask
from shardwright.core.progress import Progress
from shardwright.cost.edges import Crossing, data_places, edge_parts, price_by_time
from shardwright.cost.parts import Parts
from shardwright.cost.setting import Setting
from shardwright.cost.strategies import Port, Strategy, input_port, output_port
from shardwright.mesh.layout import Layout
from shardwright.mesh.resharding import Routes
from shardwright.model.graph import Edge, Kind, Tensor

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True, eq=False)
class EdgeTable:
    # The row of each of the source's strategies, and the column of each of the target's.
    rows: Ints
    columns: Ints
    allowed: Mask
    parts: Parts


@dataclass(frozen=True, eq=False)
class _Ends:
    made: list[Port]
    rows: Ints
    wanted: list[Port]
    regather: Mask
    columns: Ints


def _distinct(items: Sequence[T]) -> tuple[list[T], Ints]:
    numbers: dict[T, int] = {}
    index = np.array([numbers.setdefault(item, len(numbers)) for item in items])
    return list(numbers), index


def _equal(first: Sequence[Hashable], second: Sequence[Hashable]) -> Mask:
    index = _distinct([*first, *second])[1]
    same: Mask = index[: len(first), None] == index[len(first) :]
    return same


def edge_tables(
    setting: Setting, choices: Mapping[str, Sequence[Strategy]], progress: Progress
) -> dict[Edge, EdgeTable]:
    graph, tables = setting.graph, {}
    by_tensor: dict[Tensor, dict[Edge, _Ends]] = defaultdict(dict)
    for edge in graph.edges:
        ends, source = _ends(setting, edge, choices), graph[edge.source]
        if source.kind is Kind.PARAMETER:
            tables[edge] = _as_used(ends)
        else:  # Tensors of one shape share their routes.
            by_tensor[Tensor("", source.output.dims, source.output.view)][edge] = ends
    for number, (tensor, edges) in enumerate(by_tensor.items()):
        progress.report("Pricing edges", number, len(by_tensor))
        ports = [port for ends in edges.values() for port in (*ends.made, *ends.wanted)]
        layouts = _distinct([layout for port in ports for layout in port])[0]
        price = price_by_time(setting, setting.job.activation_bytes)
        routes = Routes(layouts, setting.mesh(tensor.view), setting.first_sizes, price)
        costs = _Costs(layouts, routes.costs(layouts, layouts))
        tables |= {edge: _resharded(setting, edge, ends, costs) for edge, ends in edges.items()}
    return tables


class _Costs:
    def __init__(self, layouts: list[Layout], time_s: Floats) -> None:
        self._number = {layout: number for number, layout in enumerate(layouts)}
        self._time_s = time_s

    def between(self, starts: list[Layout], ends: list[Layout]) -> Floats:
        rows, columns = ([self._number[layout] for layout in side] for side in (starts, ends))
        return self._time_s[np.ix_(rows, columns)]


def _ends(setting: Setting, edge: Edge, choices: Mapping[str, Sequence[Strategy]]) -> _Ends:
    source, target = setting.graph[edge.source], setting.graph[edge.target]
    made, rows = _distinct([output_port(source, strategy) for strategy in choices[edge.source]])
    wanted, columns = _distinct(
        [(input_port(target, edge.input, s), s.regather) for s in choices[edge.target]]
    )
    ports, regather = zip(*wanted, strict=True)
    return _Ends(made, rows, list(ports), np.array(regather), columns)


def _as_used(ends: _Ends) -> EdgeTable:
    """Nothing moves: a weight lies as it is used, and its accumulator takes what is partial."""
    allowed = _equal([port.value for port in ends.made], [port.value for port in ends.wanted])
    for row, column in zip(*np.nonzero(allowed), strict=True):
        allowed[row, column] = (
            ends.wanted[column].gradient.partial <= ends.made[row].gradient.partial
        )
    return EdgeTable(ends.rows, ends.columns, allowed, {})


def _resharded(setting: Setting, edge: Edge, ends: _Ends, costs: _Costs) -> EdgeTable:
    made, wanted = ([port.value for port in side] for side in (ends.made, ends.wanted))
    returned = costs.between([p.gradient for p in ends.wanted], [p.gradient for p in ends.made])
    crossed = Crossing(
        forward_s=costs.between(made, wanted),
        backward_s=returned.T,
        source_elements=np.array([setting.local_elements(layout) for layout in made]),
        target_elements=np.concatenate([setting.local_elements(layout) for layout in wanted]),
        same_layout=_equal(made, wanted),
        regather=ends.regather,
        on_context=~_equal(
            [data_places(setting, layout) for layout in made],
            [data_places(setting, layout) for layout in wanted],
        ),
    )
    allowed = np.ones((len(made), len(wanted)), dtype=bool)
    return EdgeTable(ends.rows, ends.columns, allowed, edge_parts(setting, edge, crossed))
