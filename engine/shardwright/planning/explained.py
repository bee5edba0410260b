"""What an explanation says. Times are seconds of the step as the ILP prices them."""

from dataclasses import dataclass

from shardwright.core.arrays import Floats
from shardwright.planning.description import ShardedEdge, ShardedOperator


@dataclass(frozen=True)
class Alternative:
    """One strategy of an operator, and what it adds to the sharding that is explained."""

    inputs: tuple[str, ...]
    output: str
    local_shape: tuple[int, ...]
    # What a fork or a weight chooses beside its layout, such as `gradient +tp | regather`.
    variant: str
    # As a value of `sharding.pins`, it admits this strategy alone.
    pin: str
    chosen: bool
    is_recipe: bool
    # With the neighbours fixed and its own weights moved; None if an edge cannot be made.
    fixed_s: float | None
    fixed_gib: float | None
    # The pins, options and limits that this one change would break, as fields of the job.
    breaks: tuple[str, ...]
    # After solving again: the best sharding found. None if none was, or none was looked for.
    solved_s: float | None = None
    solved_gib: float | None = None
    # No sharding with this strategy adds less. None if there is none, or without solving again.
    bound_s: float | None = None
    # Whether `solved_s` is as near `bound_s` as the solver's own answers are to their bound.
    settled: bool = False
    # Proved: no sharding with this strategy meets the other pins and the limits.
    infeasible: bool = False


@dataclass(frozen=True)
class OperatorExplanation:
    operator: ShardedOperator
    # The chosen one first, and then the cheapest.
    alternatives: tuple[Alternative, ...]
    edges: tuple[ShardedEdge, ...]
    solved_again: bool
    summary: str


@dataclass(frozen=True, eq=False)
class EdgeExplanation:
    edge: ShardedEdge
    # One sentence each: the two layouts, and the collectives that they force.
    forward: str
    backward: str
    # What the edge adds to the step, by part, and to the fullest stage.
    time_s: dict[str, float]
    memory_gib: float
    # `cost_s[row, column]` for each layout that the source can make and the target can want.
    # It is infinite where the pair is forbidden.
    made: tuple[str, ...]
    wanted: tuple[str, ...]
    cost_s: Floats
    chosen: tuple[int, int]
