"""From the blocks' parts to the time of a step, in named parts that sum to it."""

import numpy as np

from shardwright.core.arrays import Floats, Numbers
from shardwright.cost.parts import Part, exposed_s
from shardwright.cost.pipeline import Pipeline
from shardwright.parallel.plans import Plans
from shardwright.spec.job import Job


def tensor_share(job: Job, plans: Plans) -> Floats:
    """The share of tp's traffic that is exposed. Only sp's gathers and scatters can be hidden."""
    hides = job.overlap and job.framework.overlaps_tp
    return np.where(hides & plans.sp, job.constants.tp_exposed, 1.0)


def transfer_share(job: Job, pipeline: Pipeline) -> float:
    """Sends per pass, as exposed. Only interleaving leaves other work to do meanwhile."""
    hides = job.overlap and pipeline.vpp > 1
    return (pipeline.pp > 1) * pipeline.vpp * (job.constants.contention if hides else 1.0)


def step_parts_s(job: Job, plans: Plans, pipeline: Pipeline, parts: Floats) -> dict[str, Floats]:
    """Per plan. What repeats for each micro-batch is that of the stage that sets the pace."""
    repeats, share = pipeline.repeats.sum(axis=1), tensor_share(job, plans)

    def exposed(traffic_s: Numbers, cover_s: Numbers) -> Numbers:
        return exposed_s(traffic_s, job.overlap * cover_s, job.constants.contention)

    # Each of these is [block, plan].
    forward = {
        "forward": parts[Part.COMPUTE_FORWARD_S],
        "local_copies": parts[Part.COPY_FORWARD_S],
        "tensor_traffic": share * parts[Part.TENSOR_FORWARD_S],
        "context_traffic": parts[Part.CONTEXT_FORWARD_S],
        "expert_traffic": parts[Part.EXPERT_FORWARD_S],
    }
    backward = {
        "backward": parts[Part.COMPUTE_BACKWARD_S],
        "local_copies": parts[Part.COPY_BACKWARD_S],
        "tensor_traffic": share * parts[Part.TENSOR_BACKWARD_S],
        "context_traffic": parts[Part.CONTEXT_BACKWARD_S],
        "expert_traffic": parts[Part.EXPERT_BACKWARD_S],
    }
    block_forward_s = sum(forward.values())
    repeated_s = block_forward_s if pipeline.recompute == "full" else parts[Part.SELECTIVE_S]

    # And these [stage, plan].
    recompute_s = pipeline.recomputed.sum(axis=1) @ repeated_s
    forward_s = repeats @ block_forward_s
    backward_s = repeats @ sum(backward.values()) + recompute_s
    fetch_s = exposed(repeats @ parts[Part.WEIGHT_FORWARD_S], forward_s)
    return_s = exposed(repeats @ parts[Part.WEIGHT_BACKWARD_S], backward_s)
    transfer_s = transfer_share(job, pipeline) * parts[Part.TRANSFER_S].max(axis=0)
    forward_s, backward_s = forward_s + fetch_s + transfer_s, backward_s + return_s + transfer_s

    count = plans.micro_batches
    ends_s = pipeline.end_s(forward_s, backward_s, count)
    slowest = (forward_s + backward_s).argmax(axis=0)
    pace = slowest, np.arange(len(plans))
    named: dict[str, Floats] = {}
    for name in dict.fromkeys(("forward", "backward", *forward)):
        block_s = forward.get(name, 0.0) + backward.get(name, 0.0)
        named[name] = count * np.einsum("pb,bp->p", repeats[slowest], block_s)
    named["recompute"] = count * recompute_s[pace]
    named["weight_traffic"] = count * (fetch_s[pace] + return_s[pace])
    named["pipeline_transfers"] = count * 2 * transfer_s
    idle_s = ends_s.max(axis=0) - count * (forward_s[pace] + backward_s[pace])
    named["pipeline_bubble"] = np.maximum(idle_s, 0)

    def synchronise_s(part: Part, pass_s: Floats) -> Floats:
        """Behind one pass of the outermost chunk, and a round of passes of each other one."""
        vpp, traffic_s = pipeline.vpp, repeats @ parts[part]
        alone_s = exposed(traffic_s, pass_s)
        if vpp > 1:
            alone_s = (alone_s + (vpp - 1) * exposed(traffic_s, pipeline.pp * pass_s)) / vpp
        # Later stages start later and finish earlier, and use that time.
        slack_s = (np.cumsum(pass_s, axis=0) - pass_s) / vpp
        worst_s: Floats = (alone_s - slack_s).max(axis=0)
        return worst_s

    named["gradient_sync"] = synchronise_s(Part.GRADIENT_SYNC_S, backward_s)
    named["weight_sync"] = synchronise_s(Part.WEIGHT_SYNC_S, forward_s)
    named["optimizer"] = (repeats @ parts[Part.OPTIMIZER_S]).max(axis=0)
    return named
