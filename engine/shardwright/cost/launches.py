"""The host's side: a device idles where its kernels end sooner than Python can start them."""

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.cost.parts import Part
from shardwright.model.graph import Kind, Operator
from shardwright.spec.job import Job

# Routing is many small kernels, and waits for the device to learn how many tokens go where.
_ROUTING = {"top_k": 8.0, "dispatch": 12.0, "combine": 6.0}
_PER_ADAPTER = 4.0
# Backward: two kernels to a matmul, but started from C++.
_BACKWARD_SHARE = 1.5

_FORWARD = (Part.COMPUTE_FORWARD_S, Part.TENSOR_FORWARD_S, Part.EXPERT_FORWARD_S)
_BACKWARD = (Part.COMPUTE_BACKWARD_S, Part.TENSOR_BACKWARD_S, Part.EXPERT_BACKWARD_S)


def launches(operator: Operator, in_fp8: bool) -> float:
    """What the host starts for an operator's forward pass."""
    if operator.kind is Kind.CONTRACTION:
        return operator.kernel_share * (1 + in_fp8) + _PER_ADAPTER * operator.adapters
    return _ROUTING.get(operator.function, operator.kind.computes * operator.passes)


def idle_s(job: Job, parts: Floats) -> tuple[Floats, Floats]:
    """[block, plan], forward and backward. It is no sum over operators: the ILP does not see it."""
    forward_s = parts[Part.LAUNCHES] * job.constants.dispatch_s
    backward_s = _BACKWARD_SHARE * forward_s * (not job.sharding.forward_only)
    return _gap_s(parts, _FORWARD, forward_s), _gap_s(parts, _BACKWARD, backward_s)


def _gap_s(parts: Floats, busy: tuple[Part, ...], host_s: Floats) -> Floats:
    """The host runs ahead through a queue, so the longer time nearly hides the other: a 4-norm."""
    device_s = sum(parts[part] for part in busy)
    longer_s = np.sqrt(np.sqrt(np.square(np.square(device_s)) + np.square(np.square(host_s))))
    gap_s: Floats = np.maximum(longer_s - device_s, 0)
    return gap_s
