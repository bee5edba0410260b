"""Folds repeated layers: tandem repeats of the same nodes, shapes and wiring.

MlirModule paths only break ties and give names, since first layers often differ from the rest and
StableHLO has no modules. What one repeat hands to the next is a stream.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

import numpy as np

from shardwright.core.progress import give_way
from shardwright.program.trace import DataFlow, Node, NodeKind, Value

# A period is looked for among the distances from a node to this many later ones like it.
_NEIGHBOURS = 48
_MAX_PERIODS = 96
_MAX_CUTS = 512


@dataclass(eq=False)
class Stretch:
    """Nodes that become one block."""

    nodes: list[Node]
    repeats: int = 1
    # Whether it is one of the kinds of layer in a run, which may occur only once.
    folded: bool = False


@dataclass(eq=False)
class Stream:
    # As the first repeat and a later one read it, behind whatever views.
    entry: tuple[Value, Value] | None
    # As each section hands it on.
    handed: list[Value]


@dataclass(eq=False)
class Folding:
    sections: list[Stretch] = field(default_factory=list)
    # The sections as they run, with a folded one listed for each repeat.
    order: list[Stretch] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    # The stream that carries a value, and the value that stands for one in another repeat.
    stream_of: dict[Value, Stream] = field(default_factory=dict)
    twin: dict[Value, Value] = field(default_factory=dict)
    # Weights that a repeat shares with something outside it.
    shared: set[Value] = field(default_factory=set)
    # What is used outside its own section or repeat.
    exposed: set[Value] = field(default_factory=set)


@dataclass(frozen=True)
class _Run:
    start: int
    period: int
    count: int

    @property
    def end(self) -> int:
        return self.start + self.period * self.count


def fold(flow: DataFlow, outputs: Sequence[Value]) -> Folding:
    return _Folder(flow).fold(outputs)


class _Folder:
    def __init__(self, flow: DataFlow) -> None:
        self._flow, self._steps = flow, flow.steps()
        self._place = {node.output: at for at, node in enumerate(self._steps)}
        self._first_use: dict[Value, int] = {}
        self._last_use: dict[Value, int] = {}
        for at, node in enumerate(self._steps):
            for x in map(flow.base, node.inputs):
                self._first_use.setdefault(x, at)
                self._last_use[x] = at
        self._result = Folding()

    def fold(self, outputs: Sequence[Value]) -> Folding:
        result, done = self._result, 0
        for run in sorted(self._runs(), key=lambda run: run.start):
            self._add_once(self._steps[done : run.start])
            self._add_run(run)
            done = run.end
        self._add_once(self._steps[done:])
        result.exposed.update(result.twin.get(x, x) for x in map(self._flow.base, outputs))
        return result

    def _token(self, node: Node) -> Hashable:
        bases = [self._flow.base(x) for x in node.inputs]
        weights = tuple(x.shape for x in bases if x.kind == "weight")
        return node.function, node.output.shape, len(bases), weights

    def _runs(self) -> Iterator[_Run]:
        """Runs that do not overlap, those that save the most nodes first."""
        numbers: dict[Hashable, int] = {}
        tokens = np.array([numbers.setdefault(self._token(n), len(numbers)) for n in self._steps])
        matmuls = np.array([node.kind is NodeKind.CONTRACTION for node in self._steps])
        before = np.concatenate([[0], np.cumsum(matmuls)])
        pending = []
        for period in _likely_periods(tokens.tolist(), np.flatnonzero(matmuls).tolist()):
            same = np.concatenate([[False], tokens[period:] == tokens[:-period], [False]])
            starts, ends = np.flatnonzero(np.diff(same)).reshape(-1, 2).T
            worthwhile = (ends - starts >= period) & (before[starts + period] > before[starts])
            pairs = zip(starts[worthwhile].tolist(), ends[worthwhile].tolist(), strict=True)
            pending += [(start, end + period, period) for start, end in pairs]

        def saving(candidate: tuple[int, int, int]) -> tuple[int, int]:
            start, end, period = candidate
            return ((end - start) // period - 1) * period, -period

        free = np.ones(len(tokens), dtype=bool)
        for start, end, period in sorted(pending, key=saving, reverse=True):
            give_way()
            if np.count_nonzero(free[start:end]) < 2 * period:
                continue
            edges = np.flatnonzero(np.diff(np.concatenate([[False], free[start:end], [False]])))
            for first, last in (start + edges.reshape(-1, 2)).tolist():
                for run in self._wired_alike(first, last, period):
                    free[run.start : run.end] = False
                    yield run

    def _wired_alike(self, start: int, end: int, period: int) -> Iterator[_Run]:
        count, slack = divmod(end - start, period)
        if count < 2:
            return
        start += self._best_cut(start, period, slack)
        starts = range(start, start + count * period, period)
        wiring = [self._wiring(at, period) for at in starts]
        first = 0
        while first + 1 < count:
            model, last = wiring[first + 1], first + 2
            if not _opens(self._wiring(starts[first], period, opening=True), model):
                first += 1
                continue
            while last < count and wiring[last] == model:
                last += 1
            yield _Run(starts[first], period, last - first)
            first = last

    def _best_cut(self, start: int, period: int, slack: int) -> int:
        """Where the fewest tensors cross, and then where the most modules end."""
        crossing = np.zeros(period + 1, dtype=int)
        for at in range(start, start + 2 * period):
            last = self._last_use.get(self._steps[at].output, at)
            if last - at <= period:
                crossing[max(at + 1 - start - period, 0)] += 1
                crossing[min(max(last + 1 - start - period, 0), period)] -= 1
        counts = np.cumsum(crossing)

        def shared_modules(cut: int) -> int:
            pair = self._steps[start + period + cut - 1 : start + period + cut + 1]
            return len(common_path([node.module.split(".") for node in pair]))

        cuts = range(min(slack, _MAX_CUTS) + 1)
        return min(cuts, key=lambda cut: (counts[cut], shared_modules(cut)))

    def _wiring(self, start: int, period: int, opening: bool = False) -> list[tuple[str, object]]:
        """Where each operand of one repeat comes from.

        What is made just before an `opening` repeat may be for all of them, as an encoder's is.
        """
        found: list[tuple[str, object]] = []
        for node in self._steps[start : start + period]:
            for x in map(self._flow.base, node.inputs):
                offset = self._place.get(x, -2 * period) - start
                if x not in self._flow.active:
                    found.append(("data", None))
                elif x.kind == "weight" and self._is_own(x, start, period):
                    found.append(("weight", self._first_use[x] - start))
                elif offset >= 0:
                    found.append(("inside", offset))
                elif offset >= -period and not (opening and self._last_use[x] >= start + period):
                    found.append(("previous", offset))
                else:
                    found.append(("outside", x))
        return found

    def _is_own(self, weight: Value, start: int, period: int) -> bool:
        return start <= self._first_use[weight] and self._last_use[weight] < start + period

    def _add_once(self, nodes: Sequence[Node]) -> None:
        """One section for each numbered module. A stretch without weights joins its neighbour."""
        sections: list[Stretch] = []
        current: str | None = None
        nodes = [node for node in nodes if node.output in self._flow.needed]
        for module, group in groupby(nodes, key=_numbered_module):
            stretch = list(group)
            weighs = any(self._flow.base(x).kind == "weight" for n in stretch for x in n.inputs)
            if not sections or (weighs and current not in (None, module)):
                sections.append(Stretch([]))
            sections[-1].nodes += stretch
            current = module if weighs else current
        for section in sections:
            self._expose(section.nodes)
        self._result.sections += sections
        self._result.order += sections

    def _expose(self, nodes: Sequence[Node]) -> None:
        result, own = self._result, {node.output for node in nodes}
        used = (x for node in nodes for x in map(self._flow.base, node.inputs) if x not in own)
        result.exposed.update(result.twin.get(x, x) for x in used)

    def _add_run(self, run: _Run) -> None:
        result, base = self._result, self._flow.base
        repeats = [
            self._steps[at : at + run.period] for at in range(run.start, run.end, run.period)
        ]
        keys = [self._variant(nodes) for nodes in repeats]
        counts = Counter(keys)
        # A later repeat stands for its kind, since the first may be fed otherwise.
        sections: dict[Hashable, Stretch] = {}
        for key, nodes in zip([*keys[1:], keys[0]], [*repeats[1:], repeats[0]], strict=True):
            sections.setdefault(key, Stretch(nodes, counts[key], folded=True))
        if counts[keys[0]] == 1:
            self._add_once(repeats[0])
            if run.count > 2:
                self._add_run(_Run(run.start + run.period, run.period, run.count - 1))
            else:
                self._add_once(repeats[1])
            return
        for key, nodes in zip(keys, repeats, strict=True):
            pairs = zip(nodes, sections[key].nodes, strict=True)
            result.twin.update((node.output, model.output) for node, model in pairs)
            self._expose(nodes)
        result.sections += [sections[key] for key in counts]
        result.order += [sections[key] for key in keys]

        operands = ([x for node in nodes for x in node.inputs] for nodes in repeats[:2])
        wiring = self._wiring(run.start + run.period, run.period)
        streams: dict[int, Stream] = {}
        for (where, _), first, later in zip(wiring, *operands, strict=True):
            if where == "outside" and base(later).kind == "weight":
                result.shared.add(base(later))
            if where != "previous":
                continue
            offset = self._place[base(later)] - run.start
            if offset in streams:
                continue
            stream = result.stream_of.get(base(first))
            shaped_alike = base(first).shape == base(later).shape
            if not stream or not shaped_alike or stream in streams.values():
                stream = Stream((first, later) if first in self._flow.active else None, [])
                result.streams.append(stream)
            streams[offset] = stream
            stream.handed += [section.nodes[offset].output for section in sections.values()]
        for offset, stream in streams.items():
            result.stream_of.update((nodes[offset].output, stream) for nodes in repeats)
            result.exposed.update(stream.handed)

    def _variant(self, nodes: Sequence[Node]) -> Hashable:
        """What sets layers of one shape apart: masks, stated shardings and frozen weights."""
        weights = [x for n in nodes for x in map(self._flow.base, n.inputs) if x.kind == "weight"]
        return (
            tuple((node.attributes.get("mask"), node.output.spec) for node in nodes),
            tuple((x.spec, x.trainable) for x in weights),
        )


def _likely_periods(tokens: Sequence[int], matmuls: Sequence[int]) -> list[int]:
    """The commonest distances at which a matmul recurs, alone or with the one after it."""
    places: dict[Hashable, list[int]] = defaultdict(list)
    for at, following in zip(matmuls, [*matmuls[1:], 0], strict=False):
        places[tokens[at], None].append(at)
        places[tokens[at], tokens[following], following - at].append(at)
    votes: Counter[int] = Counter()
    for run in places.values():
        give_way()
        for rank in range(1, min(len(run), _NEIGHBOURS + 1)):
            for distance, count in Counter(np.subtract(run[rank:], run[:-rank]).tolist()).items():
                votes[distance] += count * _NEIGHBOURS // rank
    return [period for period, _ in votes.most_common(_MAX_PERIODS)]


def _opens(first: Sequence[tuple[str, object]], later: Sequence[tuple[str, object]]) -> bool:
    """Whether `first` is wired as `later`, but for where its streams come from."""
    carried = [theirs[0] == "previous" for theirs in later]
    return any(carried) and all(
        mine[0] not in ("inside", "weight") if is_carried else mine == theirs
        for mine, theirs, is_carried in zip(first, later, carried, strict=True)
    )


def common_path(paths: Sequence[Sequence[str]]) -> list[str]:
    shared = takewhile(lambda words: len(set(words)) == 1, zip(*paths, strict=False))
    return [words[0] for words in shared]


def _numbered_module(node: Node) -> str:
    """`model.layers.3` for `model.layers.3.mlp`, and nothing outside any numbered module."""
    match = re.match(r".*?[._]\d+(?=\.)", node.module)
    return match[0] if match else ""
