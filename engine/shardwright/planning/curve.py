"""The gain against the number of departures, which shows the few changes that buy most."""

from dataclasses import dataclass

from shardwright.planning.shard import Sharder


@dataclass(frozen=True)
class CurvePoint:
    """The best sharding with this many departures, estimated in full."""

    departures: int
    step_s: float
    # The share of the baseline's step that it saves.
    gain: float
    allocated_gib: float
    operators: tuple[str, ...]


def departure_curve(sharder: Sharder) -> tuple[CurvePoint, ...]:
    """By rising departures, each faster than the last. Counts that gain nothing are left out."""
    raise NotImplementedError
