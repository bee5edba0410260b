"""The question of `fit`, for which a job may leave out nearly all; and its answer as JSON."""

from pathlib import Path
from typing import NamedTuple

from shardwright.core.documents import Document
from shardwright.formats.job.reading import resolve
from shardwright.hardware.local.machine import LOCAL
from shardwright.planning.edits import edited
from shardwright.planning.fit.fit import FitResult, MethodFit, usual_batch
from shardwright.planning.fit.point import FitPoint
from shardwright.planning.fit.presets import LargestPresets
from shardwright.spec.job import Job
from shardwright.spec.overrides import value_at, with_overrides

DEFAULT_SEQ = 2048

# Any decoder serves to read the rest of a job that has no model.
_STAND_IN = "llama-3.1-8b"


class FitQuestion(NamedTuple):
    job: Job
    has_model: bool
    # Dotted keys that the document lacks, and that go with each point's own changes.
    supplied: Document


def fit_question(document: Document, folder: Path) -> FitQuestion:
    def absent(defaults: Document) -> Document:
        return {key: value for key, value in defaults.items() if value_at(document, key) is None}

    supplied = absent({"cluster.device": LOCAL})
    unset = absent({"model": _STAND_IN, "training.seq": DEFAULT_SEQ, "training.global_batch": 1})
    job = resolve(with_overrides(document, supplied | unset), folder)
    if "training.seq" in unset:
        job = edited(job, {"seq": min(DEFAULT_SEQ, job.model.longest_seq or DEFAULT_SEQ)})
    if "training.global_batch" in unset:
        job = edited(job, {"global_batch": usual_batch(job)})
    return FitQuestion(job, "model" not in unset, supplied)


def fit_json(found: FitResult, supplied: Document) -> Document:
    methods, chosen = found.methods.items(), found.recommended
    return {
        "model": found.job.model.name,
        **_asked(found.job),
        "methods": {name: _method(each, supplied) for name, each in methods},
        "recommended": chosen and chosen.method,
        "fixes": {
            name: [{"set": dict(fix.changes), "text": fix.text} for fix in each.fixes]
            for name, each in methods
        },
        "notes": list(found.notes),
    }


def presets_json(found: LargestPresets, supplied: Document) -> Document:
    models = {
        name: [
            {"model": each.preset, "parameters": each.parameters} | _point(each.point, supplied)
            for each in listed
        ]
        for name, listed in found.methods.items()
    }
    return _asked(found.job) | {"models": models, "notes": list(found.notes)}


def _asked(job: Job) -> Document:
    return {
        "device": job.cluster.device.name,
        "devices": job.cluster.devices,
        "capacity_gib": job.cluster.memory_gib,
        "host_capacity_gib": job.cluster.host_memory_gib,
        "seq": job.training.seq,
        "global_batch": job.training.global_batch,
    }


def _method(found: MethodFit, supplied: Document) -> Document | None:
    if not (longest := found.longest):
        return None
    return {
        "max_seq": longest.seq,
        "limit": found.limit,
        "max_micro_batch": found.widest.micro_batch if found.widest else 0,
        **_point(longest, supplied),
        "fastest": found.fastest and _point(found.fastest, supplied),
        "widest": found.widest and _point(found.widest, supplied),
        "without_offload": found.without_offload and _point(found.without_offload, supplied),
    }


def _point(point: FitPoint, supplied: Document) -> Document:
    return {
        "tokens_per_s": point.tokens_per_s,
        "device_gib": point.device_gib,
        "host_gib": point.host_gib,
        "settings": list(point.settings),
        "trainers": list(point.trainers),
        "install": list(point.install),
        "set": supplied | point.changes,
    }
