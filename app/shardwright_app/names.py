"""Values and messages of the engine, with names spelt as people write them."""

import re

from shardwright_app.phrases import spaced

_NAMES = (
    "1F1B BF16 CUDA DeepEP DeepSpeed DPO FP16 FP32 FP8 GELU GLU GPipe HybridEP HyperParallel INT8 "
    "JAX LoRA Mamba MaxText Megatron MindFormers MLP MXFP8 Nanotron NF4 QK QKV ReLU RMS RoPE SFT "
    "SiLU TorchTitan Transformers TRL YaRN"
)
SPELT = {name.lower(): name for name in _NAMES.split()}
_VALUES = {"generic": "any framework", "all_gather": "all-gather"}
# A plan's keys, as a rule's message has them.
_IN_MESSAGES = {
    r"zero(?= \d)": "ZeRO",
    r"op(?= \d)": "ZeRO group",
    r"vpp (\d+)": r"\1 chunks a stage",
    r"(tp|pp|cp|dp|ep|etp)(?= \d)": "",
    "global_batch": "global batch",
    "micro_batch": "micro-batch",
    "all_gather": "all-gather",
    **{name: SPELT[name] for name in ("megatron", "deepspeed", "torchtitan", "maxtext")},
}


def value_name(value: str) -> str:
    return _VALUES.get(value) or " ".join(SPELT.get(word, word) for word in spaced(value).split())


def in_words(message: str) -> str:
    """A key stays where it is part of a path, a flag or a dotted key."""
    for pattern, words in _IN_MESSAGES.items():
        alone = rf"(?<![\w./-]){pattern}(?![\w/-]|\.\w)"
        message = re.sub(alone, words or (lambda found: found[0].upper()), message)
    return message
