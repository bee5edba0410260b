"""A setup's memory and speed at one sequence length, for all its plans and many micro-batches.

They are priced as one batch of plans, in one walk of the graph, which takes about 10 ms.
"""

from dataclasses import replace
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from shardwright.core.arrays import Ints
from shardwright.core.units import GIB
from shardwright.cost.blocks import block_terms, under_policy
from shardwright.cost.estimate import plan_pipeline, plan_snapshots
from shardwright.cost.memory import peak
from shardwright.cost.terms import Term
from shardwright.cost.time.step import StepTime
from shardwright.parallel.plan_batch import PlanBatch
from shardwright.planning.defaults import complete
from shardwright.planning.edits import edited
from shardwright.planning.fit.setups import RECOMPUTES, SAVERS, Setup
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.recipe import recipe
from shardwright.spec.job import Job
from shardwright.spec.plan import PlanSection, Recompute, RecomputePolicy

# The rest of the host's memory is for the system and the data loaders.
HOST_SHARE = 0.9
_HOST_STEP_GIB = 16
# Where the job gives no host, offloaded state may take so many times its devices' memory.
HOST_OVER_DEVICES = 2

# What must be gained to take one more setting; one of the last resort; a doubled micro-batch.
_WORTH_SETTING, _WORTH_LAST_RESORT, _WORTH_DOUBLING = 1.01, 1.05, 1.01


class Priced(NamedTuple):
    """One way to run a setup."""

    setup: Setup
    seq: int
    micro_batch: int
    global_batch: int
    zero: int
    recompute: Recompute
    tokens_per_s: float
    device_gib: float
    host_gib: float
    fits_device: bool
    fits_host: bool

    @property
    def runs(self) -> bool:
        """The rules are asked last, since they take longer than the prices."""
        return self.setup.trainers(self.zero, self.recompute) is not None

    @property
    def fits(self) -> bool:
        return self.fits_device and self.fits_host and self.runs

    @property
    def merit(self) -> float:
        """Its speed, less a little for each thing that makes it less simple."""
        resorts = sum(SAVERS[name].last_resort for name in self.setup.savers)
        settings = len(self.setup.savers) - resorts + {0: 0, 3: 1, 2: 2}[self.zero]
        price = _WORTH_SETTING**settings * _WORTH_LAST_RESORT**resorts
        return self.tokens_per_s / price / float(_WORTH_DOUBLING ** log2(self.micro_batch))


def host_needed_gib(offloaded_gib: float) -> int:
    """The memory that a host must have to hold so much, in the steps in which it is sold."""
    return ceil(offloaded_gib / HOST_SHARE / _HOST_STEP_GIB) * _HOST_STEP_GIB


def assumed_host_gib(job: Job) -> float:
    """In the same steps as `host_needed_gib`, so that no state that it admits needs more."""
    host_gib = HOST_OVER_DEVICES * job.cluster.devices_per_node * job.cluster.memory_gib
    return ceil(host_gib / _HOST_STEP_GIB) * _HOST_STEP_GIB


def global_batches(job: Job, micro_batch: Ints) -> Ints:
    """The nearest to the job's own that whole micro-batches make."""
    at_once = job.cluster.devices * micro_batch
    passes: Ints = np.maximum((job.training.global_batch + at_once // 2) // at_once, 1)
    return at_once * passes


def priced(setup: Setup, seq: int, micro_batches: tuple[int, ...]) -> list[Priced]:
    job, stages = edited(setup.job, {"seq": seq}), setup.stages
    sizes, plan = np.tile(micro_batches, len(stages)), complete(job, PlanSection())
    plans = replace(
        PlanBatch.of(plan)[np.zeros(len(sizes), dtype=int)],
        zero=np.repeat(stages, len(micro_batches)),
        micro_batch=sizes,
        global_batch=global_batches(job, sizes),
        priced_policies=tuple(map(RecomputePolicy, RECOMPUTES)),
    )
    context = ShardingContext(job, plans)  # They all have one mesh, and so one recipe.
    all_terms, found = block_terms(context, recipe(context)), []
    for number, recompute in enumerate(RECOMPUTES):
        terms, own = under_policy(job, all_terms, number), replace(plan, recompute=recompute)
        pipeline = plan_pipeline(job, own)
        step_s = StepTime(job, replace(plans, recompute=recompute), pipeline, terms).bound_s()
        peak_bytes = plan_snapshots(job, own).peak_bytes(terms) + peak.workspace_bytes(job)
        host_gib = peak.host_gib(job, pipeline, terms)
        if (host := job.cluster.host_memory_gib) is not None:
            fits_host = host_gib <= HOST_SHARE * host
        else:  # A guess at the host rules a method in or out, and does not cut a sequence short.
            state = terms.copy()
            state[Term.HOST_ACTIVATION_BYTES] = 0
            fits_host = peak.host_gib(job, pipeline, state) <= HOST_SHARE * assumed_host_gib(job)
        columns = (
            sizes,
            plans.global_batch,
            plans.zero,
            plans.global_batch * job.training.sequences_per_sample * seq / step_s,
            peak.device_gib(job, peak_bytes / GIB, plans.zero),
            host_gib,
            peak_bytes / GIB <= peak.safe_gib(job, plans),
            fits_host,
        )
        found += [
            Priced(setup, seq, size, batch, zero, recompute, *figures)
            for size, batch, zero, *figures in zip(*(c.tolist() for c in columns), strict=True)
        ]
    return found
