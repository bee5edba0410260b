"""Where in a program's graph each collective that XLA emitted belongs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from shardwright.model.graph import Kind
from shardwright.planning.collectives.entry import ListedCollective
from shardwright.planning.ilp.description import Description, ShardedOperator


def placed(
    emitted: Sequence[ListedCollective],
    modelled: Sequence[ListedCollective],
    description: Description,
) -> dict[ListedCollective, ListedCollective]:
    """Each with an operator and an edge of the graph. One whose line is not there is left out.

    HLO keeps only the source line, so it takes the place of a like collective that the model has
    on that line; or else of the line's weight, if it has its size, or of its first operator.
    """
    # A weight has the line of its use.
    ordered = sorted(description.operators, key=lambda op: not op.kind.computes)
    firsts = {op.source: op.name for op in reversed(ordered) if op.source}
    lines = {op.name: op.source for op in description.operators if op.kind.computes}
    weights = [op for op in description.operators if op.kind is Kind.PARAMETER]
    alike: dict[object, list[ListedCollective]] = {}
    for entry in modelled:
        # XLA may put it at either end of its edge.
        ends = map(lines.get, (entry.edge.source, entry.edge.target) if entry.edge else ())
        for source in {entry.source, *ends}:
            alike.setdefault((source, *_likeness(entry)), []).append(entry)
    found = {}
    for entry in emitted:
        if entry.source not in firsts:
            continue
        if twins := alike.get((entry.source, *_likeness(entry))):
            # The nearest in size; and among equals in turn, so that each gets one.
            twin = min(twins, key=lambda twin: abs(twin.elements - entry.elements))
            twins.append(twins.pop(twins.index(twin)))
            found[entry] = replace(entry, operator=twin.operator, edge=twin.edge)
        else:
            moved = (op.name for op in weights if op.source == entry.source and _moves(entry, op))
            found[entry] = replace(entry, operator=next(moved, firsts[entry.source]))
    return found


def _moves(entry: ListedCollective, weight: ShardedOperator) -> bool:
    """Whether its result has the size of the weight's shards, gathered, or holds one's gradient."""
    shard = prod(weight.local_shape)
    if entry.kind == "all-gather":
        return entry.elements == shard * entry.group_size <= prod(weight.shape)
    has_it = entry.elements == shard or (entry.combined > 1 and entry.elements > shard)
    return entry.phase == "backward" and has_it


def _likeness(entry: ListedCollective) -> tuple[object, ...]:
    return entry.kind, frozenset(entry.axes), entry.phase


def repeats_joined(
    entries: Sequence[ListedCollective], places: Mapping[ListedCollective, ListedCollective]
) -> dict[ListedCollective, ListedCollective | None]:
    """An unrolled layer's copies as one entry, with its place if it has one; costliest first."""
    copies: dict[object, list[ListedCollective]] = {}
    for entry in entries:
        place = (at.operator, at.edge) if (at := places.get(entry)) else None
        key = place, entry.source, entry.cause, entry.received_bytes, *_likeness(entry)
        copies.setdefault(key, []).append(entry)
    found = {}
    for some in sorted(copies.values(), key=lambda some: -sum(each.time_s for each in some)):
        whole = replace(
            some[0],
            times=sum(each.times for each in some),
            time_s=sum(each.time_s for each in some),
            exposed_s=sum(each.exposed_s for each in some),
        )
        at = places.get(some[0])
        found[whole] = at and replace(whole, operator=at.operator, edge=at.edge)
    return found
