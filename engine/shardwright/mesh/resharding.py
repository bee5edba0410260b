"""Resharding as a shortest path (Bellman-Ford) over layouts, each step priced on its own shard."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod

import numpy as np

from shardwright.core.arrays import Floats, Ints
from shardwright.core.collectives import Collective
from shardwright.mesh.directed import directed_path
from shardwright.mesh.layout import Axes, Layout, whole_axis
from shardwright.mesh.layout_graph import (
    COLLECTIVES,
    LayoutGraph,
    LayoutState,
    layout_count,
    layout_graph,
)
from shardwright.mesh.steps import Price, ReshardStep, common_prefix

_TOLERANCE = 1e-9
# Five axes on three dims make 5,056 layouts, whose steps take a second to list.
MAX_LAYOUTS = 6_000
# The steps among so few are small enough to remember.
_FEW_LAYOUTS = 400


class TooManyLayoutsError(Exception):
    """The layouts are too many to list, so only `directed_path` can find a path."""


def shortest_path(
    source: Layout,
    target: Layout,
    mesh: Mapping[str, int],
    sizes: Mapping[str, float],
    price: Price,
) -> tuple[ReshardStep, ...]:
    """The cheapest steps from one layout to the other; among equals, the fewest."""
    if source == target:
        return ()
    try:
        return Routes([source, target], mesh, sizes, price).path(source, target)
    except TooManyLayoutsError:
        return directed_path(source, target, mesh, sizes, price)


def has_choice(source: Layout, target: Layout, mesh: Axes) -> bool:
    """Whether several axes may move, so that sizes and prices decide which path is cheapest."""
    fixed, partial, units = _moving_between(source, target, mesh)
    count = layout_count(len(fixed), len(units), source.partial | target.partial != partial)
    return len(units) > 1 and count <= MAX_LAYOUTS


def lone_move(source: Layout, target: Layout, mesh: Axes) -> tuple[Axes, Hashable] | None:
    """Where only one axis may move: it, and a key that any other shares if it moves alike."""
    units = _moving_between(source, target, mesh)[2]
    if len(units) != 1:
        return None
    axis = units[0][0]
    places = ((*(axis in run for run in x.splits), axis in x.partial) for x in (source, target))
    return units[0], tuple(places)


def cheapest_costs(
    source: Layout,
    target: Layout,
    meshes: Mapping[str, Ints],
    sizes: Mapping[str, Ints | Floats],
    price: Callable[[Collective, Axes], tuple[Floats, Floats]],
) -> Floats:
    """The cost of `shortest_path` in many cases at once. Every array is [case]."""
    fixed, _, units = _moving([source, target], meshes)
    unit_sizes = [np.prod([meshes[axis] for axis in unit], axis=0) for unit in units]
    held = [
        sizes[dim] / prod(meshes[a] for a in axes)
        for dim, axes in zip(source.dims, fixed, strict=True)
    ]
    # Cases have the same steps to choose from if the same layouts are even.
    factors = [np.gcd(size.astype(np.int64), prod(unit_sizes)) for size in held]
    alike: dict[tuple[int, ...], list[int]] = {}
    for case, key in enumerate(np.column_stack([*unit_sizes, *factors]).tolist()):
        alike.setdefault(tuple(key), []).append(case)
    costs, elements = np.empty(len(unit_sizes[0])), np.prod(held, axis=0)
    for cases in alike.values():
        mesh, first = ({k: v[cases[0]].item() for k, v in each.items()} for each in (meshes, sizes))
        routes = Routes([source, target], mesh, first, lambda collective, axes: (0.0, 0.0))
        prices = np.array([price(*kind) for kind in routes.kinds])[:, :, cases]
        prices[:, 1] *= elements[cases] / elements[cases[0]]
        costs[cases] = routes.cost_under(source, target, prices)
    return costs


def _moving(
    layouts: Sequence[Layout], mesh: Iterable[str]
) -> tuple[tuple[Axes, ...], frozenset[str], list[Axes]]:
    """The splits and partial sums that all layouts share, and the units that may move."""
    splits = zip(*(layout.splits for layout in layouts), strict=True)
    fixed = tuple(common_prefix(list(runs)) for runs in splits)
    partial = frozenset.intersection(*(layout.partial for layout in layouts))
    still = partial.union(*fixed)
    return fixed, partial, _units([axis for axis in mesh if axis not in still], layouts)


@lru_cache(maxsize=1024)
def _moving_between(
    source: Layout, target: Layout, mesh: Axes
) -> tuple[tuple[Axes, ...], frozenset[str], list[Axes]]:
    return _moving([source, target], mesh)


class Routes:
    """The paths among some layouts of one tensor. A float size divides by anything."""

    def __init__(
        self,
        layouts: Sequence[Layout],
        mesh: Mapping[str, int],
        sizes: Mapping[str, float],
        price: Price,
    ) -> None:
        first = layouts[0]
        self._dims = first.dims
        self._fixed, self._fixed_partial, self._units = _moving(layouts, mesh)
        with_partials = any(layout.partial != self._fixed_partial for layout in layouts)
        if layout_count(len(first.dims), len(self._units), with_partials) > MAX_LAYOUTS:
            raise TooManyLayoutsError
        self._graph = layout_graph(len(first.dims), len(self._units), with_partials)
        self._price_steps(mesh, sizes, price)

    def costs(self, sources: Sequence[Layout], targets: Sequence[Layout]) -> Floats:
        """[source, target]: the cost of the cheapest path, found from the shorter list's side."""
        if len(targets) < len(sources):
            return self._spread(targets, sources, self._target, self._source).T
        return self._spread(sources, targets, self._source, self._target)

    def _spread(
        self, origins: Sequence[Layout], ends: Sequence[Layout], tails: Ints, heads: Ints
    ) -> Floats:
        order = np.argsort(heads, kind="stable")
        tails, cost = tails[order], self._cost[order, None]
        reached, first_into = np.unique(heads[order], return_index=True)
        starts, rows = np.unique([self._number(layout) for layout in origins], return_inverse=True)
        distance = np.full((len(self._graph.states), len(starts)), np.inf)
        distance[starts, np.arange(len(starts))] = 0
        _relax(distance, tails, cost, reached, first_into)
        table: Floats = distance[[self._number(layout) for layout in ends]].T[rows]
        return table

    def cost_under(self, source: Layout, target: Layout, prices: Floats) -> Floats:
        """[case]: the cheapest path's cost under other prices, which are [kind, 2, case]."""
        order = np.argsort(self._target, kind="stable")
        tails, (latency, each) = self._source[order], prices[self._kind_of[order]].swapaxes(0, 1)
        cost = latency + each * self._elements[tails, None]
        reached, first_into = np.unique(self._target[order], return_index=True)
        distance = np.full((len(self._graph.states), prices.shape[2]), np.inf)
        distance[self._number(source)] = 0
        _relax(distance, tails, cost, reached, first_into)
        return np.asarray(distance[self._number(target)])

    def path(self, source: Layout, target: Layout) -> tuple[ReshardStep, ...]:
        start, here = self._number(source), self._number(target)
        distance = np.full(len(self._graph.states), np.inf)
        distance[start] = 0
        last_step = np.full(len(distance), -1)
        while True:
            arriving = distance[self._source] + self._cost
            better = np.flatnonzero(arriving < distance[self._target] * (1 - _TOLERANCE))
            if not len(better):
                break
            better = better[np.argsort(-arriving[better], kind="stable")]  # The best writes last.
            distance[self._target[better]] = arriving[better]
            last_step[self._target[better]] = better
        if distance[here] == np.inf:
            raise ValueError("no collectives lead to this layout, which does not divide its dims")
        steps = []
        while here != start:
            step = last_step[here]
            before = int(self._source[step])
            collective, axes = COLLECTIVES[self._collective[step]], self._axes(self._bits[step])
            steps.append(ReshardStep(collective, axes, self._layout(before), self._layout(here)))
            here = before
        return tuple(reversed(steps))

    def _price_steps(
        self, mesh: Mapping[str, int], sizes: Mapping[str, float], price: Price
    ) -> None:
        unit_sizes = tuple(prod(mesh[axis] for axis in unit) for unit in self._units)
        fixed_ways = [prod(mesh[axis] for axis in axes) for axes in self._fixed]
        ways = _ways(self._graph, len(self._dims), unit_sizes)
        shards = np.array([sizes[dim] for dim in self._dims]) / fixed_ways / ways
        ragged = np.array([isinstance(sizes[dim], float) for dim in self._dims], dtype=bool)
        even = ((shards % 1 == 0) | ragged).all(axis=1)
        listing = _remembered_steps if len(even) <= _FEW_LAYOUTS else _usable_steps
        steps, kinds, self._kind_of = listing(
            self._graph, len(self._dims), unit_sizes, even.tobytes()
        )
        self._source, self._target, self._collective, self._bits = steps
        self.kinds = [(collective, self._axes(bits)) for collective, bits in kinds]
        prices = np.array([price(*kind) for kind in self.kinds]).reshape(-1, 2)[self._kind_of]
        self._elements: Floats = shards.prod(axis=1)
        self._cost: Floats = prices[:, 0] + prices[:, 1] * self._elements[self._source]

    def _axes(self, bits: int) -> Axes:
        return tuple(axis for i, unit in enumerate(self._units) if bits >> i & 1 for axis in unit)

    def _number(self, layout: Layout) -> int:
        leads = {unit[0]: number for number, unit in enumerate(self._units)}
        splits = tuple(tuple(leads[a] for a in axes if a in leads) for axes in layout.splits)
        partial = frozenset(leads[axis] for axis in layout.partial if axis in leads)
        return self._graph.index[LayoutState(splits, partial)]

    def _layout(self, number: int) -> Layout:
        splits, partial = self._graph.states[number]
        moving = (tuple(axis for unit in run for axis in self._units[unit]) for run in splits)
        axes = tuple(fixed + run for fixed, run in zip(self._fixed, moving, strict=True))
        summed = self._fixed_partial.union(*(self._units[unit] for unit in partial))
        return Layout(self._dims, axes, summed)


def _relax(distance: Floats, tails: Ints, cost: Floats, reached: Ints, first_into: Ints) -> None:
    """Bellman-Ford on each column of `distance`, over steps that are sorted by where they lead."""
    while len(tails):
        best = np.minimum.reduceat(distance[tails] + cost, first_into, axis=0)
        if not (best < distance[reached] * (1 - _TOLERANCE)).any():
            break
        distance[reached] = np.minimum(best, distance[reached])


@lru_cache(maxsize=256)
def _ways(table: LayoutGraph, dims: int, unit_sizes: tuple[int, ...]) -> Ints:
    """[layout, dim]: the shards that the moving axes cut it in."""
    on_dim = table.dim_of[:, :, None] == np.arange(dims)
    ways: Ints = np.where(on_dim, np.array(unit_sizes, dtype=np.int64)[:, None], 1).prod(axis=1)
    return ways


def _usable_steps(
    table: LayoutGraph, dims: int, unit_sizes: tuple[int, ...], even_mask: bytes
) -> tuple[Ints, list[tuple[Collective, int]], Ints]:
    """The steps between even layouts, in four rows; their kinds to price; and each one's kind."""
    even, subsets = np.frombuffer(even_mask, dtype=bool), 1 << len(unit_sizes)
    usable = even[table.source] & even[table.target]
    columns = (table.source, table.target, table.collective, table.axis_bits)
    permutes = _permutes(table, _ways(table, dims, unit_sizes), unit_sizes, np.flatnonzero(even))
    steps = np.concatenate([np.stack(columns)[:, usable], permutes], 1)
    codes, kind_of = np.unique(steps[2] * subsets + steps[3], return_inverse=True)
    kinds = [(COLLECTIVES[code // subsets], code % subsets) for code in codes.tolist()]
    return steps, kinds, kind_of


_remembered_steps = lru_cache(maxsize=256)(_usable_steps)


def _permutes(table: LayoutGraph, ways: Ints, unit_sizes: tuple[int, ...], states: Ints) -> Ints:
    """Layouts with the same shards, on other devices, are one exchange apart."""
    subsets = range(1 << len(unit_sizes))
    members = np.array([prod(n for i, n in enumerate(unit_sizes) if b >> i & 1) for b in subsets])
    shapes = np.column_stack([ways, table.partial_bits])[states].tolist()
    kinds: dict[tuple[int, ...], int] = {}
    kind = np.array([kinds.setdefault(tuple(shape), len(kinds)) for shape in shapes])
    first, second = np.nonzero((kind[:, None] == kind) & ~np.eye(len(kind), dtype=bool))
    source, target = states[first], states[second]
    moved = (table.dim_of[source] != table.dim_of[target]) | (
        members[table.outer_bits[source]] != members[table.outer_bits[target]]
    )
    axis_bits = moved @ (1 << np.arange(len(unit_sizes)))
    code = np.full(len(source), COLLECTIVES.index(Collective.PERMUTE))
    return np.stack([source, target, code, axis_bits])


def _units(axes: Sequence[str], layouts: Sequence[Layout]) -> list[Axes]:
    """The axes in groups that move as one: sub-axes that every layout keeps side by side."""

    def together(outer: str, inner: str, layout: Layout) -> bool:
        if layout.split_axes & {outer, inner}:
            return any((outer, inner) in pairwise(run) for run in layout.splits)
        return (outer in layout.partial) == (inner in layout.partial)

    units: list[Axes] = []
    for axis in axes:
        siblings = units and whole_axis(units[-1][-1]) == whole_axis(axis)
        if siblings and all(together(units[-1][-1], axis, layout) for layout in layouts):
            units[-1] += (axis,)
        else:
            units.append((axis,))
    return units
