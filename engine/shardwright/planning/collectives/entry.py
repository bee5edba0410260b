"""One line of a list of collectives, whether the cost model or XLA's compiler put it there."""

from collections.abc import Iterable
from dataclasses import dataclass

from shardwright.core.collectives import Collective
from shardwright.model.graph import Edge

# XLA's names, so that both lists read alike.
KINDS = {
    Collective.ALL_GATHER: "all-gather",
    Collective.REDUCE_SCATTER: "reduce-scatter",
    Collective.ALL_REDUCE: "all-reduce",
    Collective.ALL_TO_ALL: "all-to-all",
    Collective.PERMUTE: "collective-permute",
}


@dataclass(frozen=True)
class ListedCollective:
    """A collective on one device. Sizes are of one run, and seconds of all its runs in a step."""

    kind: str
    axes: tuple[str, ...]
    group_size: int
    # Of its result.
    elements: int
    received_bytes: float
    times: float
    time_s: float
    exposed_s: float
    # The graph's operator, or XLA's `op_name`.
    operator: str
    # In a program, as `file:line`.
    source: str | None
    cause: str
    # forward, backward or recompute.
    phase: str
    # Of the cost model: the key of the estimate's `time_s` that holds `exposed_s`, the pipeline
    # stage on which it is counted, and the edge that it runs on, if not inside an operator.
    part: str | None = None
    stage: int | None = None
    edge: Edge | None = None
    # Of compiled HLO: the instruction's name.
    instruction: str | None = None
    # How many collectives XLA has made into this one. `source` is that of the largest.
    combined: int = 1


def costliest_first(entries: Iterable[ListedCollective]) -> tuple[ListedCollective, ...]:
    return tuple(sorted(entries, key=lambda entry: -entry.time_s))


def by_kind(
    entries: Iterable[ListedCollective],
) -> dict[tuple[str, tuple[str, ...]], list[ListedCollective]]:
    """By kind and axes, in which two lists of one program can be compared."""
    found: dict[tuple[str, tuple[str, ...]], list[ListedCollective]] = {}
    for entry in entries:
        found.setdefault((entry.kind, tuple(sorted(entry.axes))), []).append(entry)
    return found


def step_bytes(entries: Iterable[ListedCollective]) -> float:
    """What a device receives in a step."""
    return sum(entry.received_bytes * entry.times for entry in entries)
