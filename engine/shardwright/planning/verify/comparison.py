"""The sharded run against the unsharded one."""

from dataclasses import dataclass

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost.strategies import Sharding
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Verification:
    max_relative_error: float
    # The tensor with that error.
    worst: str
    # How many tensors were compared, on how many simulated devices, after how many collectives.
    tensors: int
    devices: int
    collectives: int
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.max_relative_error <= TOLERANCE


def verify(
    job: Job, plan: Plan, sharding: Sharding, progress: Progress | None = None
) -> Verification:
    raise InputError("no operator can be run on simulated devices yet")
