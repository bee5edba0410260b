"""Simulated devices and their collectives.

Every array here has the device as its first axis, and only this file ever indexes that axis:
whatever a device learns of another passes through `exchange` or `fetch`, and is counted.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from shardwright.core.arrays import Floats, Ints, Numbers
from shardwright.core.collectives import Collective
from shardwright.mesh.layout import Axes, Layout


@dataclass(frozen=True, eq=False)
class Peers:
    """Per device, the members of its group, and its own place among them."""

    axes: Axes
    members: Ints
    place: Ints

    @property
    def size(self) -> int:
        return int(self.members.shape[1])

    def cut(self, inner: int) -> tuple["Peers", "Peers"]:
        """Into runs of `inner` neighbours, and the groups that go across those runs."""
        table = self.members.reshape(len(self.place), -1, inner)
        each, (run, place) = np.arange(len(self.place)), divmod(self.place, inner)
        across = Peers(self.axes, table[each, :, place], run)
        return Peers(self.axes, table[each, run], place), across


class Devices:
    """Each view numbers the same devices by its own axes, the slowest first."""

    def __init__(self, *views: Mapping[str, int]) -> None:
        self.count = prod(views[0].values())
        self.mesh = {axis: size for view in views for axis, size in view.items()}
        self._each = np.arange(self.count)
        self._stride = {
            axis: prod(list(view.values())[number + 1 :])
            for view in views
            for number, axis in enumerate(view)
        }
        self._peers: dict[Axes, Peers] = {}
        self._indices: dict[tuple[Axes, int], Ints] = {}
        self.log: list[tuple[Collective, Axes]] = []
        self.received_elements = np.zeros(self.count, dtype=np.int64)

    def along(self, axes: Iterable[str]) -> Peers:
        if (key := tuple(axes)) not in self._peers:
            shape = [self.mesh[axis] for axis in key]
            strides = np.array([self._stride[axis] for axis in key], dtype=np.int64)
            offsets = np.array(list(product(*map(range, shape))), dtype=np.int64) @ strides
            first = self._each - (self._each[:, None] // strides % np.array(shape, int)) @ strides
            members = first[:, None] + offsets
            self._peers[key] = Peers(key, members, (members == self._each[:, None]).argmax(axis=1))
        return self._peers[key]

    def indices(self, axes: Axes, size: int) -> Ints:
        """[device, i]: which indices of a dim it holds, when these axes split the dim."""
        if (axes, size) not in self._indices:
            layout, places = Layout(("dim",), (axes,)), {a: self.along([a]).place for a in axes}
            coordinates = ({axis: int(places[axis][d]) for axis in axes} for d in self._each)
            held = [layout.index_ranges(self.mesh, {"dim": size}, at)[0] for at in coordinates]
            self._indices[axes, size] = np.array(held)
        return self._indices[axes, size]

    def shards(self, whole: Numbers, layout: Layout) -> Numbers:
        """What each device holds of a whole tensor, if the layout's partial sums are taken."""
        picks = []
        for dim, (axes, size) in enumerate(zip(layout.splits, whole.shape, strict=True)):
            shape = [self.count] + [-1 if other == dim else 1 for other in range(whole.ndim)]
            picks.append(self.indices(axes, size).reshape(shape))
        return whole[tuple(picks)] if picks else np.broadcast_to(whole, self.count)

    def summed(self, x: Floats, layout: Layout) -> Floats:
        """For an observer, not a device: the shards with their partial sums taken."""
        total: Floats = x[self.along(sorted(layout.partial)).members].sum(axis=1)
        return total

    def exchange(self, pieces: Floats, to: Peers, by: Peers) -> Floats:
        """[device, member of `to`] pieces sent -> [device, member of `by`] pieces received."""
        self.received_elements += (to.size - 1) * pieces[0, 0].size
        return pieces[by.members, to.place[:, None]]

    def fetch(self, x: Floats, source: Ints) -> Floats:
        self.received_elements += (source != self._each) * x[0].size
        return x[source]

    def own_piece(self, x: Floats, peers: Peers, axis: int) -> Floats:
        return _pieces(x, peers.size, axis)[self._each, peers.place]

    def on_first(self, x: Floats, peers: Peers) -> Floats:
        """Zero on all members but one, so that their sum counts `x` once."""
        kept: Floats = x * (peers.place == 0).reshape(-1, *[1] * (x.ndim - 1))
        return kept

    def all_gather(self, x: Floats, peers: Peers, axis: int) -> Floats:
        if not self._begins(Collective.ALL_GATHER, peers):
            return x
        return self._gathered(x, peers, axis)

    def reduce_scatter(self, x: Floats, peers: Peers, axis: int) -> Floats:
        if not self._begins(Collective.REDUCE_SCATTER, peers):
            return x
        total: Floats = self.exchange(_pieces(x, peers.size, axis), peers, peers).sum(axis=1)
        return total

    def all_reduce(self, x: Floats, peers: Peers, reduce: Callable[..., Floats] = np.sum) -> Floats:
        if not self._begins(Collective.ALL_REDUCE, peers):
            return x
        pieces = _pieces(flattened(x, peers.size), peers.size, 1)
        own = reduce(self.exchange(pieces, peers, peers), axis=1)
        return unflattened(self._gathered(own, peers, 1), x.shape)

    def all_to_all(self, x: Floats, to: Peers, cut: int, by: Peers, joined: int) -> Floats:
        """`to` and `by` are one group, in the orders in which the two axes are split."""
        if not self._begins(Collective.ALL_TO_ALL, to):
            return x
        return _joined(self.exchange(_pieces(x, to.size, cut), to, by), joined)

    def permute(self, x: Floats, peers: Peers, source: Ints) -> Floats:
        """Each device takes the shard of the member whose place is its `source`."""
        if not self._begins(Collective.PERMUTE, peers):
            return x
        return self.fetch(x, peers.members[self._each, source])

    def _gathered(self, x: Floats, peers: Peers, axis: int) -> Floats:
        copies = np.broadcast_to(x[:, None], (self.count, peers.size, *x.shape[1:]))
        return _joined(self.exchange(copies, peers, peers), axis)

    def _begins(self, collective: Collective, peers: Peers) -> bool:
        if peers.size > 1:
            self.log.append((collective, peers.axes))
        return peers.size > 1


def flattened(x: Floats, multiple: int) -> Floats:
    """Each device's shard as a flat buffer, padded with zeros."""
    flat = x.reshape(len(x), -1)
    return np.concatenate([flat, np.zeros((len(x), -flat.shape[1] % multiple))], axis=1)


def unflattened(flat: Floats, shape: tuple[int, ...]) -> Floats:
    return flat[:, : prod(shape[1:])].reshape(shape)


def _pieces(x: Floats, count: int, axis: int) -> Floats:
    cut = x.reshape(*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :])
    return np.moveaxis(cut, axis, 1)


def _joined(pieces: Floats, axis: int) -> Floats:
    x = np.moveaxis(pieces, 1, axis)
    return x.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])
