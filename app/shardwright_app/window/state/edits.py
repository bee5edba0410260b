"""Edits that touch several keys at once, so that the job stays whole. Each gives a copy."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from shardwright.core.documents import Document
from shardwright.formats.job.reading import resolve_model
from shardwright.model.decoder import build_graph, graph_of
from shardwright.model.graph import Graph
from shardwright.planning.defaults import brief_section
from shardwright.planning.fit.point import FitPoint
from shardwright.planning.improve.change import Change
from shardwright.spec.custom_graph import GraphModel, ProgramModel
from shardwright.spec.dim_roles import DimRole
from shardwright.spec.job import Job
from shardwright.spec.overrides import value_at, with_overrides
from shardwright.spec.plan import Plan
from shardwright_app.window.state.document import Revision, without

STARTING_TRAINING = {"seq": 4096, "global_batch": 64}
TRAINED = ("All", "LoRA", "QLoRA")
FIRST_LORA_RANK = 16

_IN_SIGHT = ("training.framework", "training.seq", "training.global_batch", "training.lora")
_FIRST_RULES = {
    DimRole.BATCH: "data",
    DimRole.HEADS: "model",
    DimRole.FFN: "model",
    DimRole.VOCAB: "model",
}


def section_of(job: Job, plan: Plan) -> Document:
    """A program keeps its own mesh unless the plan states a degree."""
    stated = {"tp": plan.tp} if isinstance(job.model, ProgramModel) and not plan.mesh else {}
    return stated | brief_section(job, plan)


def with_plan(data: Document, job: Job, plan: Plan) -> Document:
    changes: dict[str, Any] = {"plan": section_of(job, plan)}
    if plan.global_batch != job.training.global_batch:
        changes["training.global_batch"] = plan.global_batch
    return with_overrides(data, changes)


def with_keys(
    now: Revision, changes: Mapping[str, Any], typed: bool, shown: tuple[Job, Plan] | None
) -> Document:
    """Dotted keys set. An edit of the plan, where the job has none, starts from the one `shown`."""
    data, has_plan = now.data, now.data.get("plan") is not None
    emptied = [key for key, value in changes.items() if typed and value is None]
    if shown and not has_plan and not emptied and any(key.startswith("plan.") for key in changes):
        data = with_plan(data, *shown)
    if (now.picked or not has_plan) and changes.keys() & {"plan.pp", "plan.vpp"}:
        # They were the search's, for other stages.
        data = _without(data, "plan.stage_layers", "plan.stage_recompute")
    return _without(data, *emptied) if emptied else with_overrides(data, changes)


def with_fit(now: Revision, point: FitPoint) -> Revision:
    """Its plan is whole, and is a pick like one of the search's."""
    data = with_overrides(without(now.data, "plan"), point.changes)
    fitted: dict[str, tuple[object, object]] = {"plan": (data["plan"], None)}
    for key in point.changes:
        if key.startswith("training.") and not key.startswith(_IN_SIGHT):
            before = value_at(now.data, key)
            if key in now.fitted and now.fitted[key][0] == before:
                before = now.fitted[key][1]
            fitted[key] = value_at(data, key), before
    return replace(now, data=data, picked=True, fitted={**now.fitted, **fitted})


def revised(now: Revision, data: Document) -> Revision:
    """For another question than Fit's, its keys go back, unless the user has changed them."""
    if not now.fitted or _question(now.data) == _question(data):
        return replace(now, data=data)
    for key, (value, before) in now.fitted.items():
        if value_at(data, key) == value:
            data = without(data, key) if before is None else with_overrides(data, {key: before})
    return replace(now, data=data, picked=now.picked and "plan" in data, fitted={})


def _question(data: Document) -> list[object]:
    """A preset with some keys changed is still that preset."""
    named = (value_at(data, key) for key in ("model", "cluster.device", "training.framework"))
    return [trained(data), *(v.get("from") if isinstance(v, dict) else v for v in named)]


def with_change(data: Document, change: Change) -> Document:
    if change.job.mesh:
        return with_overrides(data, change.set)
    # The whole plan, since the one that it starts from need not be written in the job.
    rest = {key: value for key, value in change.set.items() if not key.startswith("plan.")}
    return with_plan(with_overrides(data, rest), change.job, change.estimate.plan)


def with_pins(data: Document, changed: Mapping[str, str | None]) -> Document:
    pins = entries(data, "sharding.pins") | dict(changed)
    kept = {name: pin for name, pin in pins.items() if pin is not None}
    return with_overrides(data, {"sharding.pins": kept}) if kept else without(data, "sharding.pins")


def trained(data: Document) -> int:
    """Which of `TRAINED` the job is."""
    if value_at(data, "training.lora") is None:
        return 0
    return 2 if value_at(data, "training.lora.base") == "nf4" else 1


def with_trained(data: Document, index: int) -> Document:
    if index == trained(data):
        return data
    if not index:
        return without(data, "training.lora")
    rank = value_at(data, "training.lora.rank") or FIRST_LORA_RANK
    base = "nf4" if TRAINED[index] == "QLoRA" else None
    return with_overrides(data, {"training.lora.rank": rank, "training.lora.base": base})


def with_mesh(data: Document, job: Job, plan: Plan | None) -> Document:
    """Named axes in place of dimensions, starting from the tensor degree on show."""
    devices, graph = job.cluster.devices, graph_of(job)
    model = plan.tp if plan and devices % plan.tp == 0 else 1
    rules = {
        dim: axis
        for role, axis in _FIRST_RULES.items()
        for dim in graph.dims(role)
        if dim in dims_of(graph)
    }
    mesh = {"data": devices // model, "model": model}
    return with_overrides(without_mesh(data), {"mesh": mesh, "sharding.rules": rules})


def without_mesh(data: Document) -> Document:
    """Rules and pins go too, since they name its axes."""
    return _without(data, "mesh", "plan", "sharding.rules", "sharding.pins")


def with_model(data: Document, value: Any, folder: Path, old: Job | None) -> Document:
    """Another model, without what only the old one could mean."""
    model = resolve_model(value, folder)
    graph, data = build_graph(model), with_overrides(data, {"model": value})
    if not isinstance(model, GraphModel):
        for key, size in STARTING_TRAINING.items():
            if value_at(data, f"training.{key}") is None:
                data = with_overrides(data, {f"training.{key}": size})
    elif old is None or not isinstance(old.model, GraphModel):  # A graph has its own sizes.
        data = _without(data, "training.seq", "training.global_batch", "training.lora", "plan")
    known = {*dims_of(graph), *graph.operators}
    for key in ("sharding.rules", "sharding.pins"):
        given = entries(data, key)
        if (kept := {name: text for name, text in given.items() if name in known}) != given:
            data = with_overrides(data, {key: kept}) if kept else without(data, key)
    return data


def entries(data: Document, key: str) -> dict[str, Any]:
    """The rules or the pins, whether written as a mapping or as pairs."""
    try:
        return {str(name): value for name, value in dict(value_at(data, key) or {}).items()}
    except (TypeError, ValueError):
        return {}


def dims_of(graph: Graph) -> tuple[str, ...]:
    return tuple(dict.fromkeys(dim for op in graph.operators.values() for dim in op.dims))


def _without(data: Document, *keys: str) -> Document:
    for key in keys:
        data = without(data, key)
    return data
