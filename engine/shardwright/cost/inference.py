"""The parts that remain when there is no backward pass."""

from shardwright.cost.parts import Part, Parts

_UNCHANGED = (
    Part.COMPUTE_FORWARD_S,
    Part.COPY_FORWARD_S,
    Part.TENSOR_FORWARD_S,
    Part.CONTEXT_FORWARD_S,
    Part.EXPERT_FORWARD_S,
    Part.WEIGHT_FORWARD_S,
    Part.LAUNCHES,
    Part.TRANSFER_S,
    Part.PARAMETERS,
    Part.WEIGHT_BYTES,
    Part.RESIDENT_BYTES,
    Part.GATHERED_WEIGHT_BYTES,
)
# Nothing outlives its block. Taking all of a block's tensors as live at once is an upper bound.
_SHORT_LIVED = (Part.KEPT_BYTES, Part.SCORE_BYTES, Part.LOGIT_BYTES, Part.SCRATCH_BYTES)


def forward_parts(parts: Parts) -> Parts:
    live_bytes = sum(parts.get(part, 0.0) for part in _SHORT_LIVED)
    return {p: parts[p] for p in _UNCHANGED if p in parts} | {Part.SCRATCH_BYTES: live_bytes}
