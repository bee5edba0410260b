"""The comment `shardwright: KEY=VALUE ...`, which holds what a format has no key for.

Its words are quoted as in a shell, and each is like one `--set`. `import` takes them where the file
itself says nothing, and so prices the same job.
"""

import shlex
from collections.abc import Collection
from typing import Any

from shardwright.core.documents import Document
from shardwright.formats.exporters.plan_facts import same_ranks
from shardwright.formats.job.preset_names import changes_from, model_preset, preset_labelled
from shardwright.planning.defaults import outline
from shardwright.spec.cluster import Cluster
from shardwright.spec.job import Job
from shardwright.spec.model import LABEL_KEYS, Model
from shardwright.spec.overrides import dotted_keys, format_value, quoted
from shardwright.spec.plan import Plan, PlanSection


def pair(key: str, value: Any) -> str:
    return f"{key}={format_value(value)}"


def title(job: Job, plan: Plan, name: str | None = None) -> str:
    devices = f"{job.cluster.devices} x {quoted(job.cluster.device.name)}"
    return f"{quoted(job.model.name)} on {devices}: {name or plan.name}"


def remark(job: Job, plan: Plan, written: Collection[str], extra: Document) -> str:
    """The comment. `written` are the training keys that the format holds; `extra` is added."""
    left_out = {"framework", *written}
    training = job.training.model_dump(exclude_defaults=True, exclude_none=True, exclude=left_out)
    values = _cluster(job.cluster) | dotted_keys("training", training)
    default = _default(job, plan)
    # No format writes a key that has no effect, though the job may set it.
    for key in idle_keys(job, plan):
        if getattr(plan, key) != getattr(default, key):
            values[f"plan.{key}"] = getattr(plan, key)
    values |= extra
    if job.calibration:
        values["calibration"] = job.calibration.model_dump(mode="json", exclude_defaults=True)
    return "shardwright: " + shlex.join(pair(*item) for item in values.items())


def model_label(model: Model) -> Document:
    """The model's keys that a format lacks, though it holds the model's shape."""
    values = model.model_dump(include=set(LABEL_KEYS), exclude_defaults=True)
    if model.activation in ("gelu", "gelu_tanh"):  # Megatron has no flag for its own.
        values["activation"] = model.activation
    return dotted_keys("model", values)


def whole_model(model: Model) -> Document:
    """The model's preset, or else all its keys."""
    if preset := model_preset(model):
        return {"model": preset}
    heads = {"kv_heads": model.kv_heads, "head_dim": model.head_dim}
    return dotted_keys("model", model.model_dump(exclude_defaults=True) | heads)


def _cluster(cluster: Cluster) -> Document:
    """The device's preset, the cluster's size, and what differs from the preset."""
    preset, figures = preset_labelled("devices", cluster.device.name)
    values: Document = {"device": preset} if preset else {}
    values |= dotted_keys("device", changes_from(figures, cluster.device))
    values |= {"nodes": cluster.nodes, "devices_per_node": cluster.devices_per_node}
    return dotted_keys("cluster", values | changes_from(figures, cluster))


def _default(job: Job, plan: Plan) -> Plan:
    return outline(job, PlanSection(dp=plan.dp, tp=plan.tp, pp=plan.pp, cp=plan.cp))


def idle_keys(job: Job, plan: Plan) -> list[str]:
    """The plan's keys whose values have no effect."""
    default = _default(job, plan)
    idle = {
        "sp": plan.tp == 1,
        "cp_algo": plan.cp == 1,
        "ulysses": plan.cp == 1,
        "etp": not job.model.experts,
        "op": plan.zero == 0,
        "reshard_after_forward": plan.zero < 3,
        "schedule": plan.pp == 1,
        "stage_recompute": plan.recompute == "none" or plan.stage_recompute == plan.stage_layers,
        "order": same_ranks(plan, default.order),
    }
    return [key for key, without_effect in idle.items() if without_effect]
