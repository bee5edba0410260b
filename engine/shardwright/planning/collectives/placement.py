"""Where in a program's graph each collective that XLA emitted belongs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shardwright.planning.collectives.entry import ListedCollective
from shardwright.planning.ilp.description import Description


def placed(
    emitted: Sequence[ListedCollective],
    modelled: Sequence[ListedCollective],
    description: Description,
) -> dict[ListedCollective, ListedCollective]:
    """Each with an operator and an edge of the graph. One whose line is not there is left out.

    HLO keeps only the source line, so it takes the place of a like collective that the model has
    on that line, or else that of the line's first operator.
    """
    # A weight has the line of its use, and is the last to be taken for it.
    ordered = sorted(description.operators, key=lambda op: not op.kind.computes)
    firsts = {op.source: op.name for op in reversed(ordered) if op.source}
    lines = {op.name: op.source for op in description.operators if op.kind.computes}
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
            found[entry] = replace(entry, operator=firsts[entry.source])
    return found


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
