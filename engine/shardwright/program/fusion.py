"""Fuses element-wise chains, and gives each group of nodes one factor rule.

Going backwards, a light node joins the light group that holds all its consumers. That yields
norms, rotary embeddings, gated activations and softmax without any pattern. Views become part of
the rule of each group that reads through them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

from shardwright.core.progress import give_way
from shardwright.program.factor_rules import Factoring, FactorRule
from shardwright.program.factors import FactorClass, leaves, unify
from shardwright.program.trace import DataFlow, Node, NodeKind, Value

_Axes: TypeAlias = list[list[FactorClass]]

# Within the width of a head, a whole factor this small is not worth a dim of its own.
_SMALL, _WIDEST_HEAD = 4, 512
# Longer chains are cut, as a compiler's are.
_MAX_MEMBERS = 96


@dataclass(frozen=True, eq=False)
class Group:
    """Nodes that become one operator. The last of them makes its result."""

    nodes: tuple[Node, ...]
    # Behind their views, and as the nodes read them.
    operands: tuple[Value, ...]
    read: tuple[Value, ...]
    rule: FactorRule
    # For a single heavy node, the factors of each operand as it reads them.
    read_factors: tuple[Factoring, ...] = ()
    # For each reduction: the factors that it sums over, and those of what it leaves.
    reductions: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...] = ()

    @property
    def root(self) -> Node:
        return self.nodes[-1]


def fuse(flow: DataFlow, nodes: Sequence[Node], exposed: Collection[Value]) -> list[Group]:
    """The groups of one section, in order. An `exposed` value is needed outside it."""
    members: dict[Node, list[Node]] = {}
    users: dict[Value, set[Node]] = defaultdict(set)
    for node in reversed(nodes):
        root, *others = users[node.output] or [node]
        joins = _fuses(node) and _fuses(root) and len(members.get(root, ())) < _MAX_MEMBERS
        if others or node.output in exposed or not joins:
            root = node
        members.setdefault(root, []).append(node)
        for x in node.inputs:
            users[flow.base(x)].add(root)
    return [_composed(flow, group[::-1]) for group in reversed(members.values())]


def _composed(flow: DataFlow, nodes: Sequence[Node]) -> Group:
    """A chain reads each operand once, unless it meets it two ways round, as in `x + x.T`."""
    give_way()
    if nodes[-1].kind is NodeKind.LIGHT:
        composer = _Composer(flow, reads_once=True)
        group = composer.group(nodes)
        if not composer.met_twice:
            return group
    return _Composer(flow).group(nodes)


def _fuses(node: Node) -> bool:
    return node.kind is NodeKind.LIGHT and not node.attributes.get("unfused")


def entry_rule(flow: DataFlow, first: Value, later: Value) -> FactorRule:
    """From the base of `first` to that of `later`, which the same node of two repeats reads."""
    return _Composer(flow).between(first, later)


class _Composer:
    def __init__(self, flow: DataFlow, reads_once: bool = False) -> None:
        self._flow, self._reads_once = flow, reads_once
        self.met_twice = False
        self._whole: list[FactorClass] = []
        self._made: dict[Value, _Axes] = {}
        self._reductions: list[tuple[list[FactorClass], list[FactorClass]]] = []

    def group(self, nodes: Sequence[Node]) -> Group:
        heavy = nodes[-1].kind is not NodeKind.LIGHT
        operands: list[tuple[Value, Value, _Axes]] = []
        read: list[_Axes] = []
        for node in nodes:
            given: list[_Axes | None] = []
            for x in node.inputs:
                # A matmul's cost depends on both operands, even if one of them is data.
                needed = node.kind in (NodeKind.CONTRACTION, NodeKind.ATTENTION)
                if x not in self._flow.active and not needed:
                    given.append(None)
                    continue
                base = self._flow.base(x)
                axes = self._made.get(base) or [[FactorClass(size)] for size in base.shape]
                if base not in self._made:
                    operands.append((base, x, axes))
                    if self._reads_once:
                        self._made[base] = axes
                given.append(self._through_views(x, axes))
            self._made[node.output] = self._apply(node.rule, given)
            read = [axes for axes in given if axes is not None] if heavy else []
        tensors = [*(axes for _, _, axes in operands), self._made[nodes[-1].output]]
        rule, numbers = self._rule(tensors, read)

        def numbered(factors: Iterable[FactorClass]) -> tuple[int, ...]:
            return tuple(numbers[leaf] for leaf in leaves(factors) if leaf in numbers)

        return Group(
            tuple(nodes),
            tuple(base for base, _, _ in operands),
            tuple(seen for _, seen, _ in operands),
            rule,
            tuple(tuple(map(numbered, axes)) for axes in read),
            tuple((numbered(over), numbered(rest)) for over, rest in self._reductions),
        )

    def between(self, first: Value, later: Value) -> FactorRule:
        bases = [[[FactorClass(n)] for n in self._flow.base(x).shape] for x in (first, later)]
        ends = [self._through_views(x, axes) for x, axes in zip((first, later), bases, strict=True)]
        self._whole += unify(*([factor for axis in axes for factor in axis] for axes in ends))
        return self._rule(bases, [])[0]

    def _through_views(self, value: Value, axes: _Axes) -> _Axes:
        for view in reversed(list(self._flow.views(value))):
            axes = self._apply(view.rule, [axes])
        return axes

    def _apply(self, rule: FactorRule, operands: Sequence[_Axes | None]) -> _Axes:
        factors = [FactorClass(size) for size in rule.sizes]
        for tensor, axes in zip(rule.operands, operands, strict=True):
            for numbers, axis in zip(tensor, axes or (), strict=False):
                self._whole += unify(axis, [factors[number] for number in numbers])
        self._whole += [factors[number] for number in rule.whole]
        result = [[factors[number] for number in numbers] for numbers in rule.result]
        if rule.reduced:
            over = [factors[number] for number in sorted(rule.reduced)]
            self._reductions.append((over, [f for axis in result for f in axis if f not in over]))
        return result

    def _rule(
        self, tensors: Sequence[_Axes], read: Sequence[_Axes]
    ) -> tuple[FactorRule, dict[FactorClass, int]]:
        """Factors that only ever stand side by side, as inside a rotary embedding, are merged."""
        whole = set(leaves(self._whole))
        for axes in (*tensors, *self._made.values()):
            flat = leaves(factor for axis in axes for factor in axis)
            if len(set(flat)) < len(flat):
                self.met_twice = True
                whole.update(leaf for leaf in flat if flat.count(leaf) > 1)
        reduced = set(leaves(factor for over, _ in self._reductions for factor in over))
        runs = [leaves(axis) for axes in (*tensors, *read) for axis in axes]
        after: dict[FactorClass, set[FactorClass | None]] = defaultdict(set)
        before: dict[FactorClass, set[FactorClass | None]] = defaultdict(set)
        for run in runs:
            for at, leaf in enumerate(run):
                before[leaf].add(run[at - 1] if at else None)
                after[leaf].add(run[at + 1] if at + 1 < len(run) else None)

        def merges(major: FactorClass, minor: FactorClass) -> bool:
            together = after[major] == {minor} and before[minor] == {major}
            alike = all((major in some) == (minor in some) for some in (whole, reduced))
            pairs = any(leaf in whole and leaf.size <= _SMALL for leaf in (major, minor))
            return together and (alike or (pairs and major.size * minor.size <= _WIDEST_HEAD))

        merged: dict[FactorClass, list[FactorClass]] = {}
        for run in runs:
            parts: list[list[FactorClass]] = []
            for leaf in run:
                if parts and merges(parts[-1][-1], leaf):
                    parts[-1].append(leaf)
                else:
                    parts.append([leaf])
            merged.update((part[0], part) for part in parts)
        numbers = {leaf: number for number, leaf in enumerate(merged)}
        sizes = [prod(leaf.size for leaf in part) for part in merged.values()]
        unsplit = {numbers[leaf] for leaf, part in merged.items() if whole.intersection(part)}

        def factoring(axes: _Axes) -> Factoring:
            """A factor that a tensor has twice gets a second number."""
            seen: list[int] = []
            found = []
            for axis in axes:
                start = len(seen)
                for number in (numbers[leaf] for leaf in leaves(axis) if leaf in numbers):
                    if number in seen:
                        sizes.append(sizes[number])
                        unsplit.add(len(sizes) - 1)
                    seen.append(len(sizes) - 1 if number in seen else number)
                found.append(tuple(seen[start:]))
            return tuple(found)

        *operands, result = map(factoring, tensors)
        summed = frozenset(numbers[leaf] for leaf in merged if leaf in reduced)
        return FactorRule(
            tuple(operands), result, tuple(sizes), frozenset(unsplit), summed
        ), numbers
