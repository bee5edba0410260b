"""The step's time as a weighted sum of parts, which is what the ILP can minimise."""

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.cost.blocks import block_parts
from shardwright.cost.launches import idle_slopes
from shardwright.cost.parts import Part
from shardwright.cost.pipeline import Pipeline
from shardwright.cost.recipe import recipe
from shardwright.cost.setting import Setting
from shardwright.cost.step import expert_share, tensor_share, transfer_share

# The tangent flattens out far from the recipe, where time on the device counts again.
_LEAST_SHARE = 0.25


def time_weights(setting: Setting, pipeline: Pipeline) -> Floats:
    """[part, block]. Each block counts as on the stage that has most of it.

    Hidden traffic weighs `gamma`: were it free, the solver would pile it up until it showed.
    """
    job, gamma = setting.job, setting.job.sharding.gamma
    passes = setting.plans.micro_batches[0] + (pipeline.pp - 1) / pipeline.vpp
    repeats = _on_fullest_stage(pipeline, pipeline.repeats)
    again = passes * _on_fullest_stage(pipeline, pipeline.recomputed)
    backward = passes * repeats
    forward = backward + again * (pipeline.recompute == "full")
    tensor = tensor_share(job, setting.plans)[0]
    parameter_share = gamma if job.overlap else 1.0

    weights = np.zeros((len(Part), len(repeats)))
    weights[[Part.COMPUTE_FORWARD_S, Part.CONTEXT_FORWARD_S]] = forward
    weights[[Part.COMPUTE_BACKWARD_S, Part.CONTEXT_BACKWARD_S]] = backward
    weights[Part.EXPERT_FORWARD_S] = expert_share(job, pipeline) * forward
    weights[Part.EXPERT_BACKWARD_S] = expert_share(job, pipeline) * backward
    weights[Part.COPY_FORWARD_S], weights[Part.COPY_BACKWARD_S] = forward, backward
    weights[Part.TENSOR_FORWARD_S] = tensor * forward
    weights[Part.TENSOR_BACKWARD_S] = tensor * backward
    weights[Part.HIDDEN_S] = gamma * backward
    weights[Part.SELECTIVE_S] = again * (pipeline.recompute == "selective")
    weights[[Part.WEIGHT_FORWARD_S, Part.WEIGHT_BACKWARD_S]] = parameter_share * backward
    weights[[Part.GRADIENT_SYNC_S, Part.WEIGHT_SYNC_S]] = parameter_share * repeats
    weights[Part.OPTIMIZER_S] = repeats
    # Every block reads the same stream, so the last one stands for all.
    weights[Part.TRANSFER_S, -1] = 2 * passes * transfer_share(job, pipeline)
    # Where the host cannot keep up, faster kernels gain less and each collective costs a launch.
    slopes = idle_slopes(job, block_parts(setting, recipe(setting))[:, :, 0])
    idle = forward * slopes[0] + backward * slopes[1]
    return np.asarray(np.maximum(weights + idle, _LEAST_SHARE * weights))


def _on_fullest_stage(pipeline: Pipeline, counts: Floats) -> Floats:
    """Untied layers share the count of the block that they come from."""
    own = counts.sum(axis=1)
    together = own @ pipeline.graph.kin
    return np.asarray(own.sum(axis=0) / np.maximum(together.sum(axis=0), 1) * together.max(axis=0))
