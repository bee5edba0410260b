"""Limits that several launchers share, and the facts about a plan that they turn on."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from shardwright.formats.export.target import Limit
from shardwright.spec.job import Job
from shardwright.spec.model import Model
from shardwright.spec.plan import Plan
from shardwright.spec.training import OPTIMIZER_BYTES

# Projections that are one matrix wherever attention and the MLP are fused.
FUSED = (("q", "k", "v"), ("out",), ("gate", "up"), ("down",))


def recomputed(plan: Plan) -> tuple[int, ...]:
    """Layers of each chunk."""
    if plan.recompute == "none":
        return (0,) * len(plan.stage_layers)
    return plan.stage_recompute or plan.stage_layers


def recomputes_some(plan: Plan) -> bool:
    return plan.recompute != "none" and recomputed(plan) != plan.stage_layers


def keeps_weights(plan: Plan) -> bool:
    return plan.zero == 3 and not plan.reshard_after_forward


def same_ranks(plan: Plan, order: Sequence[str]) -> bool:
    """Where a dimension of 1 stands makes no difference."""
    ours, theirs = ([d for d in dims if getattr(plan, d) > 1] for dims in (plan.order, order))
    return ours == theirs


def is_blackwell(job: Job) -> bool:
    return bool(re.search(r"\bG?B[123]00\b", job.cluster.device.name))


def rank_order(job: Job, plan: Plan) -> Iterator[Limit]:
    framework = job.framework
    if plan.order not in framework.other_orders and not same_ranks(plan, framework.order):
        message = f"it cannot order ranks as {', '.join(plan.order)}"
        yield Limit(message, {"plan.order": None})


def whole_recompute(plan: Plan) -> Iterator[Limit]:
    if recomputes_some(plan):
        remedy = {} if any(recomputed(plan)) else {"plan.recompute": "none"}
        message = f"its {plan.recompute} recompute applies to every layer or to none"
        yield Limit(message, {"plan.stage_recompute": None} | remedy)


def resharding(plan: Plan) -> Iterator[Limit]:
    if keeps_weights(plan):
        message = "it has no setting that keeps weights gathered after the forward pass"
        yield Limit(message, {"plan.reshard_after_forward": True})


def optimizers(job: Job, offered: Collection[str], when: str = "") -> Iterator[Limit]:
    training = job.training
    if training.optimizer not in offered:
        nearest = min(offered, key=lambda o: abs(OPTIMIZER_BYTES[o] - training.optimizer_bytes))
        message = f"{when}its optimizers are {', '.join(offered)}, and not {training.optimizer}"
        yield Limit(message, {"training.optimizer": nearest})


def fixed(job: Job, *keys: str) -> Iterator[Limit]:
    """Training keys that the target has no setting for, and that so must keep their defaults."""
    training, framework = job.training, job.framework
    departs = {
        "flash": not training.flash,
        "overlap": job.overlap != framework.overlap,
        "fused_loss": job.fused_loss != framework.fused_loss,
        "grad_dtype": job.gradient_bytes != job.default_gradient_bytes,
        "sync_each_batch": job.defers_reduction != framework.defers_reduction,
    }
    for key in keys:
        if departs[key]:
            value = str(getattr(training, key)).lower()
            yield Limit(f"it has no setting for {key} {value}", {f"training.{key}": None})


def fused_lora(job: Job) -> Iterator[Limit]:
    if not (lora := job.training.lora):
        return
    if job.model.experts or job.model.kv_rank:
        yield Limit("LoRA is written only for dense models without latent attention")
    whole = [name for group in FUSED if set(group) & set(lora.targets) for name in group]
    if set(whole) != set(lora.targets):
        message = "it adapts q, k and v together, and gate and up together"
        yield Limit(message, {"training.lora": lora.model_dump() | {"targets": whole}})
    yield from lora_base(job)


def lora_base(job: Job) -> Iterator[Limit]:
    if (lora := job.training.lora) and lora.base != "bf16":
        message = f"it has no setting for frozen weights in {lora.base}"
        yield Limit(message, {"training.lora": lora.model_dump() | {"base": "bf16"}})


def model_keys(model: Model, written: Collection[str]) -> Iterator[Limit]:
    """Every key of the model is either written or at its default, so a new one is never lost."""
    values: dict[str, Any] = model.model_dump(exclude_defaults=True, exclude={"name", "left_out"})
    if lost := [f"{key} {value}".lower() for key, value in values.items() if key not in written]:
        yield Limit(f"the export has no setting for the model's {'; '.join(lost)}")
