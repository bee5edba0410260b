"""Why an operator has its strategy, and why an edge has its collectives."""

from shardwright.planning.explained import Alternative, EdgeExplanation, OperatorExplanation
from shardwright.planning.shard import Sharded, Sharder

__all__ = [
    "Alternative",
    "EdgeExplanation",
    "OperatorExplanation",
    "explain_edge",
    "explain_operator",
]


def explain_operator(
    sharder: Sharder, sharded: Sharded, name: str, solve_again: bool = True
) -> OperatorExplanation:
    raise NotImplementedError


def explain_edge(
    sharder: Sharder, sharded: Sharded, source: str, target: str, input: int
) -> EdgeExplanation:
    raise NotImplementedError
