"""A job's keys and values in words. A key that is not listed here is worded from its name."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import PurePath
from typing import Any

from shardwright.model.hf.reader import names_a_model
from shardwright.spec import presets
from shardwright.spec.presets import device_title
from shardwright_app.names import SPELT
from shardwright_app.phrases import spaced

# By the key's last part, unless the whole key is listed. A unit follows in brackets.
_LABELS = {
    "model": "Model",
    "hidden": "Hidden size",
    "model.heads": "Attention heads",
    "kv_heads": "Key-value heads",
    "head_dim": "Head size",
    "ffn": "MLP size",
    "vocab": "Vocabulary (tokens)",
    "gated": "Gated MLP",
    "tied": "Tied embeddings",
    "window": "Sliding window (tokens)",
    "mtp_layers": "Multi-token layers",
    "top_k": "Experts a token",
    "expert_ffn": "Expert size",
    "shared_ffn": "Shared experts' size",
    "group_top_k": "Groups a token",
    "kv_rank": "Latent key-value size",
    "q_rank": "Latent query size",
    "rope_dim": "Rotary size",
    "value_dim": "Value size",
    "key_dim": "Key size",
    "mixers": "Mixer pattern",
    "mlps": "MLP pattern",
    "chunk": "Chunk (tokens)",
    "conv": "Convolution (tokens)",
    "norm": "Kind of norm",
    "norms": "Place of norms",
    "parallel": "Parallel branches",
    "positions": "Learned positions",
    "norm_1p": "Norm scales by 1 + w",
    "norm_eps": "Norm epsilon",
    "rope_original_seq": "Original context (tokens)",
    "cluster.device": "Device",
    "devices_per_node": "Devices in a node",
    "cluster.memory_gib": "Device memory (GiB)",
    "link_gb_per_s": "Fast link (GB/s)",
    "link_domain": "Fast link joins (devices)",
    "p2p": "Peer-to-peer",
    "network_gbit_per_s": "Network of a node (Gbit/s)",
    "tflops": "16-bit peak (TFLOP/s)",
    "memory_gb_per_s": "Memory bandwidth (GB/s)",
    "seq": "Sequence length (tokens)",
    "global_batch": "Global batch (sequences)",
    "training.tokens": "Whole run (tokens)",
    "price_per_device_hour": "Price (a device-hour)",
    "goodput": "Goodput (share)",
    "reference": "Reference model",
    "size.devices": "Devices",
    "size.price": "Hourly prices",
    "size.days": "Deadline (days)",
    "flash": "Flash attention",
    "overlap": "Overlap traffic",
    "grad_dtype": "Gradient dtype",
    "accumulates": "Accumulate gradients",
    "sync_each_batch": "Reduce each micro-batch",
    "document_length": "Document length (tokens)",
    "offload": "Offload the optimizer",
    "deepspeed": "ZeRO 3 through DeepSpeed",
    "weight_dtype": "Master weights",
    "fused_norm": "Fused norms",
    "tp_overlap": "Overlap TP traffic",
    "weight_overlap": "Overlap weight gathers",
    "expert_overlap": "Overlap expert traffic",
    "fp8_params": "FP8 weights",
    "training.lora.rank": "Adapter rank",
    "training.lora.targets": "Adapted layers",
    "training.lora.base": "Frozen weights",
    "tp": "Tensor (TP)",
    "pp": "Pipeline (PP)",
    "cp": "Context (CP)",
    "dp": "Data (DP)",
    "ep": "Expert (EP)",
    "etp": "Expert tensor",
    "sp": "Sequence parallel",
    "vpp": "Chunks a stage",
    "micro_batch": "Micro-batch",
    "micro_batches": "Micro-batches",
    "zero": "ZeRO stage",
    "op": "ZeRO group",
    "order": "Rank order",
    "cp_algo": "Context method",
    "reshard_after_forward": "Free after forward",
    "recompute_modules": "Modules to recompute",
    "recompute_keep": "Tensors to keep",
    "stage_layers": "Layers a chunk",
    "stage_recompute": "Recomputed a chunk",
    "mesh": "Axes and their sizes",
    "max_departures": "Most changes (operators)",
    "sharding.memory_gib": "Memory limit (GiB)",
    "overbudget_coeff": "Price of excess (s/GiB)",
    "gamma": "Hidden traffic's share",
    "elementwise_follows": "Element-wise follows",
    "untie": "Untie layers",
    "untie_layers": "Untied at an end (layers)",
}
_UNITS = {
    "_gbit_per_s": "Gbit/s",
    "_gb_per_s": "GB/s",
    "_tflops": "TFLOP/s",
    "_tokens": "tokens",
    "_gib": "GiB",
    "_us": "µs",
    "_s": "s",
}
_VALUES = {
    "true": "On",
    "false": "Off",
    "local": "This machine's GPUs",
    "generic": "Any framework",
    "alltoall": "All-to-all",
    "allgather": "All-gather",
    "flash1": "FlashAttention 1",
    "flash2": "FlashAttention 2",
    "best": "The device's newest",
}
_NAME_LINE = re.compile(r"^name: *['\"]?(.+?)['\"]? *(?:#.*)?$", re.MULTILINE)


def label_of(key: str) -> tuple[str, str]:
    """Its words, and its unit if it has one."""
    name = key.rpartition(".")[2]
    if listed := _LABELS.get(key) or _LABELS.get(name):
        words, _, unit = listed.partition(" (")
        return (listed, "") if unit[:-1] == name.upper() else (words, unit[:-1])
    ending = next((ending for ending in _UNITS if name.endswith(ending)), "")
    stem = name if ending == "_tokens" else name.removesuffix(ending)
    return _worded(stem), _UNITS.get(ending, "")


def value_words(key: str, value: str) -> str:
    """A choice as a list shows it: a preset by its title, and a file by its name."""
    kinds: dict[str, tuple[presets.PresetKind, ...]] = {
        "model": ("models", "graphs"),
        "cluster.device": ("devices",),
    }
    for kind in kinds.get(key, ()):
        if value in presets.unshadowed(kind):
            return _title(kind, value)
    if key in kinds and value not in _VALUES:
        path = PurePath(value)
        by_folder = path.name == "config.json" and names_a_model(path.parent.name)
        return path.parent.name if by_folder else path.name
    return _VALUES.get(value) or _worded(value)


def setting_words(changes: Mapping[str, Any]) -> str:
    """Those outside the plan, as in "Precision: FP8"."""
    words = []
    for key, value in changes.items():
        listed = value if isinstance(value, list | tuple) else [value]
        shown = " ".join(value_words(key, str(each).lower()) for each in listed)
        name, unit = label_of(key)
        if value is not None and not key.startswith("plan."):
            words.append(name if value is True else f"{name}: {shown} {unit}".strip())
    return ", ".join(words)


def _worded(name: str) -> str:
    first, *rest = spaced(name).split() or [""]
    return " ".join([SPELT.get(first, first.capitalize()), *(SPELT.get(w, w) for w in rest)])


@cache
def _title(kind: presets.PresetKind, name: str) -> str:
    """Without parsing the file, since a list has dozens and the window is waiting."""
    found = _NAME_LINE.search((presets.folder(kind) / f"{name}.yaml").read_text(encoding="utf-8"))
    return device_title(found[1]) if found else name
