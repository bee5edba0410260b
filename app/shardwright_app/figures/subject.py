"""What the views show, and what can be picked in them. Imports no Matplotlib."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from shardwright.planning.search import Ranking
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job


@dataclass(frozen=True)
class Subject:
    job: Job
    sharded: Sharded
    ranking: Ranking | None = None


@dataclass(frozen=True)
class Selection:
    """One thing, picked in any view. A view ignores a selection that it does not show.

    The key of an operator, a block or a dimension is its name; of an edge, (source, target,
    input); of a device, its rank; of a stage or a plan, its index.
    """

    kind: Literal["operator", "edge", "block", "device", "dimension", "stage", "plan"]
    key: Hashable
