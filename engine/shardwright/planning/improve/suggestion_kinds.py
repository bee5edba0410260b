"""The changes outside a plan that may be suggested. A new kind is one row of `SUGGESTED`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from shardwright.planning.check.neighbours import Move
from shardwright.spec.job import Job
from shardwright.spec.software import CHOICES


@dataclass(frozen=True)
class SuggestionKind:
    # The alternatives, of which the best is suggested.
    moves: Callable[[Job], Iterable[Move]]
    # What it alters. The packages that it takes are in each profile's `installs`.
    alters: str = ""
    # It may do so under other plans, where it does not under the one at hand.
    frees_memory: bool = False


def _to(key: str, *values: Any) -> Callable[[Job], list[Move]]:
    """Moves to those of the values that the framework and the device have, and the job has not."""

    def moves(job: Job) -> list[Move]:
        offered = job.framework.offers.on(job.cluster.device, key) if key in CHOICES else values
        return [{key: v} for v in values if v in offered and v != getattr(job.software, key)]

    return moves


def _sixteen_bits(job: Job) -> list[Move]:
    if job.training.precision != "fp32":
        return []
    move: Move = {"precision": "bf16" if job.cluster.device.bf16 else "fp16"}
    # Flash attention may have been off only for want of an fp32 kernel.
    return [move] if job.software.flash else [move, move | {"flash": True}]


def _fp8(job: Job) -> list[Move]:
    offered = "fp8" in job.framework.features and not job.training.lora
    return [{"precision": "fp8"}] if offered and job.training.precision == "bf16" else []


def _narrow_gradients(job: Job) -> list[Move]:
    wide = job.gradient_bytes > job.activation_bytes
    return [{"grad_dtype": job.compute_dtype}] if wide else []


def _offload_weights(job: Job) -> list[Move]:
    return [move | {"offload": True} for move in _to("offload_weights", True)(job)]


def _offload_activations(job: Job) -> list[Move]:
    offered = () if job.software.offload_activations else job.framework.offers.offload_activations
    values = {"layer_input": ["layer_input"], "share": 0.5}
    return [{"offload_activations": value} for name, value in values.items() if name in offered]


def _no_offload(job: Job) -> list[Move]:
    """For a job that has moved to devices with room."""
    moves: list[Move] = [{"offload": False, "offload_weights": None}] * job.software.offload
    return moves + [{"offload_activations": None}] * bool(job.training.offload_activations)


def _sync(job: Job) -> list[Move]:
    software = job.software
    return [{"sync_each_batch": software.defers_reduction}] if software.lazy_gradients else []


NO_NEEDS = "Needs nothing more installed."
_HOST = "Takes the host's memory."

SUGGESTED: Mapping[str, SuggestionKind] = {
    "sync_each_batch": SuggestionKind(
        _sync, "Alters how often gradients are reduced, and not their sum.", frees_memory=True
    ),
    "overlap": SuggestionKind(_to("overlap", True)),
    "weight_overlap": SuggestionKind(_to("weight_overlap", True)),
    "tp_overlap": SuggestionKind(_to("tp_overlap", True)),
    "expert_overlap": SuggestionKind(_to("expert_overlap", True)),
    "dispatcher": SuggestionKind(_to("dispatcher", "alltoall")),
    "deepep": SuggestionKind(_to("dispatcher", "deepep", "hybridep"), "Needs the DeepEP library."),
    "flash": SuggestionKind(_to("flash", True)),
    "attention_kernel": SuggestionKind(_to("attention_kernel", "best")),
    "fused_norm": SuggestionKind(_to("fused_norm", True)),
    "fused_loss": SuggestionKind(_to("fused_loss", True)),
    "fused_head": SuggestionKind(_to("fused_head", True), frees_memory=True),
    "compile": SuggestionKind(_to("compile", True), "Adds the time to compile to each start."),
    "cuda_graphs": SuggestionKind(
        _to("cuda_graphs", True), "Every micro-batch must have the same shape."
    ),
    "expandable_segments": SuggestionKind(_to("expandable_segments", True)),
    "offload": SuggestionKind(_to("offload", True), _HOST),
    "offload_weights": SuggestionKind(_offload_weights, _HOST),
    "offload_activations": SuggestionKind(_offload_activations, _HOST),
    "no_offload": SuggestionKind(_no_offload),
    "precision": SuggestionKind(_sixteen_bits, "Alters the numerics: matmuls run in 16 bits."),
    "fp8": SuggestionKind(_fp8, "Alters the numerics: matmuls run in fp8."),
    "fp8_params": SuggestionKind(_to("fp8_params", True), "Weights travel, or are kept, in fp8."),
    "grad_dtype": SuggestionKind(
        _narrow_gradients, "Alters the numerics: gradients are summed in 16 bits."
    ),
    "weight_dtype": SuggestionKind(
        _to("weight_dtype", "bf16"), "Alters the numerics: small updates are lost without fp32."
    ),
}


def needs(job: Job, kinds: Iterable[str]) -> str:
    """What these kinds of change need installed, and what they alter."""
    installs = dict(job.framework.installs)
    sentences = []
    for kind in kinds:
        if kind in installs:
            sentences.append(f"Needs {installs[kind]}.")
        if SUGGESTED[kind].alters:
            sentences.append(SUGGESTED[kind].alters)
    return " ".join(dict.fromkeys(sentences)) or NO_NEEDS
