"""What the views show, and what can be picked in them. Imports no Matplotlib."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from shardwright.mesh.mesh import Mesh
from shardwright.planning.reshard import Resharding
from shardwright.planning.search import Ranking
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job


@dataclass(frozen=True)
class Subject:
    """What is dear starts as None, and is filled in by `needs.supplied`."""

    job: Job
    sharded: Sharded
    ranking: Ranking | None = None
    # The plan to compare with, which is the caller's to choose.
    other: Subject | None = None
    breakdown: Any = None
    timeline: Any = None
    curve: Any = None
    scaling: Any = None
    # For the selected edge.
    edge_costs: Any = None


@dataclass(frozen=True)
class Reshard:
    """What the Reshard tool shows: the arguments of `planning.reshard.reshard`, and its answer."""

    mesh: Mesh
    sizes: Mapping[str, int]
    resharding: Resharding


Kind: TypeAlias = Literal[
    "operator",  # its name
    "edge",  # (source, target, input)
    "block",  # its name
    "device",  # its rank
    "dimension",  # its name
    "stage",  # its index
    "item",  # of memory: (stage, name)
    "part",  # of the step's time: its name
    "micro_batch",  # its index
    "plan",  # its index in `Ranking.plans`
    "candidate",  # its index in `Ranking.cloud`, for a plan that is not among `Ranking.plans`
    "departures",  # the index of a point of the curve
    "size",  # the index of a point of the scaling
    "step",  # of a resharding: its index; `activate` uses it up
    "layouts",  # a cell of an edge's costs: (row, column)
]


@dataclass(frozen=True)
class Selection:
    """One thing, picked in any view. A view ignores a selection that it does not show."""

    kind: Kind
    key: Hashable
