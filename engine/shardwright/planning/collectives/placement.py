"""Where in a program's graph each collective that XLA emitted belongs."""

from collections.abc import Sequence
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
    firsts = {op.source: op.name for op in reversed(description.operators) if op.source}
    alike: dict[object, list[ListedCollective]] = {}
    for entry in modelled:
        alike.setdefault(_likeness(entry), []).append(entry)
    found = {}
    for entry in emitted:
        if entry.source not in firsts:
            continue
        if twins := alike.get(_likeness(entry)):
            twins.append(twin := twins.pop(0))  # In turn, so that each gets one.
            found[entry] = replace(entry, operator=twin.operator, edge=twin.edge)
        else:
            found[entry] = replace(entry, operator=firsts[entry.source])
    return found


def _likeness(entry: ListedCollective) -> object:
    return entry.source, entry.kind, frozenset(entry.axes), entry.phase
