"""The step time as a weighted sum of cost terms, which is what the ILP can minimise.

A term's weight is how often a step spends it, by its period, times the share that is exposed, by
its overlap. Fill and drain pass once through the other stages, over vpp. CPU overhead is not
linear, and adds its tangent at the recipe. The exposed shares are the recipe's too.
"""

import numpy as np

from shardwright.core.arrays import Floats, Numbers
from shardwright.core.progress import Progress
from shardwright.cost.blocks import block_terms
from shardwright.cost.pipeline.stages import Pipeline
from shardwright.cost.terms import TIME_TERMS, Overlap, Period, Term
from shardwright.cost.time.cpu_overhead import idle_slopes
from shardwright.cost.time.step import exposed_shares, transfer_share
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.recipe import recipe

# The tangent flattens out far from the recipe, where time on the device counts again.
_LEAST_SHARE = 0.25


def time_weights(
    context: ShardingContext, pipeline: Pipeline, progress: Progress | None = None
) -> Floats:
    """[term, block]. Each block counts as on the stage that has most of it.

    Hidden traffic weighs `gamma`: were it free, the solver would pile it up until it showed.
    """
    job, gamma = context.job, context.job.sharding.gamma
    micro_batches = context.plans.micro_batches[0]

    def on_critical_path(counts: Floats) -> Floats:
        fullest = _on_fullest_stage(pipeline, counts)
        elsewhere = counts.sum(axis=(0, 1)) - fullest
        return np.asarray(micro_batches * fullest + elsewhere / pipeline.vpp)

    passes, recomputed = on_critical_path(pipeline.repeats), on_critical_path(pipeline.recomputed)
    sends = 2 * (micro_batches + (pipeline.pp - 1) / pipeline.vpp)
    repeats = _on_fullest_stage(pipeline, pipeline.repeats)
    counts: dict[Period, Numbers] = {
        "micro_batch": passes,
        "step": repeats,
        # Every block reads the same stream, so the last one stands for all.
        "boundary": sends * (np.arange(len(repeats)) == len(repeats) - 1),
        "recompute": 0.0,  # Only as the mode repeats it.
        "deferrable": 0.0,
    }
    terms = block_terms(context, recipe(context), progress)[:, :, 0]
    parameter_share = gamma if job.software.overlap else 1.0
    shares: dict[Overlap, Numbers] = {
        **exposed_shares(job, context.plans, terms),
        "prefetch": parameter_share,
        "bucketed": parameter_share,
        "hidden": gamma,
        "pipeline": transfer_share(job, pipeline),
    }
    weights = np.zeros((len(Term), len(repeats)))
    for term in TIME_TERMS:
        count = counts[term.row.period] + recomputed * (term in pipeline.recompute.repeats)
        weights[term] = shares[term.row.overlap] * count
    if not job.software.weight_overlap:
        weights[Term.WEIGHT_SYNC_S] = counts["step"]
    # Where the host cannot keep up, faster kernels gain less and each collective costs a launch.
    slopes = idle_slopes(job, terms, shares)
    idle = passes * (slopes[0] + slopes[1])
    idle += recomputed * pipeline.recompute.repeats_forward * slopes[0]
    return np.asarray(np.maximum(weights + idle, _LEAST_SHARE * weights))


def _on_fullest_stage(pipeline: Pipeline, counts: Floats) -> Floats:
    """Untied layers share the count of the block that they come from."""
    own = counts.sum(axis=1)
    together = own @ pipeline.graph.same_origin
    return np.asarray(own.sum(axis=0) / np.maximum(together.sum(axis=0), 1) * together.max(axis=0))
