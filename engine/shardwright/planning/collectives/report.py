"""The answer to `collectives`: a sharding's list, with its diagnoses."""

from dataclasses import dataclass

from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.planning.collectives.diagnoses import ShardingDiagnosis, diagnose
from shardwright.planning.collectives.entry import ListedCollective
from shardwright.planning.collectives.listing import list_collectives
from shardwright.planning.ilp.shard import Sharded
from shardwright.sharding.context import ShardingContext
from shardwright.spec.job import Job


@dataclass(frozen=True)
class Collectives:
    """A step's collectives, costliest first. Only the user's own sharding has diagnoses."""

    entries: tuple[ListedCollective, ...]
    diagnoses: tuple[ShardingDiagnosis, ...]
    estimate: Estimate
    solved: bool
    notes: tuple[str, ...]


def collectives_of(job: Job, sharded: Sharded, progress: Progress | None = None) -> Collectives:
    priced, solved = sharded.estimate, sharded.objective is not None
    context = ShardingContext.of(job, priced.plan)
    entries = list_collectives(context, sharded.sharding, priced, progress)
    diagnoses = () if solved else diagnose(context, sharded.sharding, priced, entries)
    return Collectives(entries, diagnoses, priced, solved, sharded.notes)
