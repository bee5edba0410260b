"""What a fused chain of light nodes is called, moves through HBM, and keeps for backward."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardwright.core.units import FP32_BYTES
from shardwright.program.fusion import Group
from shardwright.program.passes import Program
from shardwright.program.trace import DataFlow, Node, Value

_HALF_BYTES = 2.0
# Their gradients need neither operands nor result.
_LINEAR = frozenset(
    [
        "add",
        "sub",
        "rsub",
        "neg",
        "slice",
        "cat",
        "pad",
        "sum",
        "mean",
        "update",
        "where",
        "masked_fill",
        "flip",
        "roll",
        "cumsum",
        "avg_pool",
        "upsample",
        "shuffle",
        "copy",
        "scatter",
        "gather",
        "tril",
        "triu",
        "window_sum",
        "dropout",
        "view_as_complex",
        "view_as_real",
        "unfold",
        "im2col",
        "col2im",
        "nll_loss",
    ]
)
_KEEP_RESULT = ("relu", "softmax", "log_softmax", "sigmoid", "tanh", "exp")
# The first of these whose nodes are all in a chain gives it its name.
_NAMED = (
    *((name, {name}) for name in ("layer_norm", "rms_norm", "batch_norm", "group_norm", "top_k")),
    ("layer_norm", {"rsqrt", "sub", "mean"}),
    ("rms_norm", {"rsqrt", "mean"}),
    ("norm", {"rsqrt", "sum"}),
    ("log_softmax", {"exp", "sum", "log"}),
    ("softmax", {"exp", "sum", "div"}),
    ("swiglu", {"silu", "mul"}),
    ("gelu", {"gelu"}),
    # As JAX lowers them.
    ("silu", {"neg", "exp", "add", "div", "mul"}),
    ("sigmoid", {"neg", "exp", "add", "div"}),
    ("rotary", {"slice", "neg", "cat", "mul"}),
)


@dataclass(frozen=True)
class Chain:
    passes: float
    # Of the group's operands.
    keeps: frozenset[Value]
    keeps_output: bool
    kept_bytes_per_output: float


def chain_function(nodes: Sequence[Node]) -> str:
    functions = [node.function for node in nodes]
    for name, members in _NAMED:
        if members.issubset(functions):
            return name
    notable = [name for name in functions if name not in _LINEAR and name not in ("mul", "div")]
    return (notable or functions)[-1]


def chain_of(program: Program, group: Group, fused: bool) -> Chain:
    """A fused kernel recomputes what it can in backward. Eager PyTorch keeps every step's own."""
    flow, result = program.flow, group.root.output
    narrow = program.matmul_dtype != "fp32"

    def width(x: Value) -> float:
        return FP32_BYTES if narrow and x.dtype == "fp32" else _HALF_BYTES

    needed = [x for node in group.nodes for x in _needed(flow, node)]
    # The operands that each value is computed from.
    sources = {x: frozenset([x]) for x in group.operands if x.kind != "weight"}
    for node in group.nodes:
        made_from = (sources.get(flow.base(x), frozenset()) for x in node.inputs)
        sources[node.output] = frozenset().union(*made_from)
    kept = _fused_kept(flow, group, needed, sources) if fused else set(needed)

    keeps: set[Value] = set()
    private = sum(node.output.elements for node in group.nodes if node.function == "dropout")
    private_bytes = float(private if private <= len(group.nodes) * result.elements else 0)
    for x in kept:
        base = flow.base(x)
        if base in group.operands and width(x) <= width(base):
            keeps.add(base)
        elif base.elements > 2 * result.elements:  # It does not shrink as the result is split.
            keeps |= sources[base]
        elif base is not result:
            private_bytes += base.elements * (_HALF_BYTES if fused else width(x))
    moved = _fused_elements(flow, group) * _HALF_BYTES
    if not fused:
        steps = (node for node in group.nodes if node.function != "slice")
        tensors = (x for node in steps for x in (*node.inputs, node.output) if x in sources or
                   flow.base(x) in sources)  # fmt: skip
        moved = sum(flow.base(x).elements * width(x) for x in tensors)
    once = sum(x.elements for x in group.operands if x.kind != "weight") + result.elements
    return Chain(
        moved / (once * _HALF_BYTES),
        frozenset(keeps),
        any(flow.base(x) is result for x in kept),
        private_bytes / result.elements,
    )


def _needed(flow: DataFlow, node: Node) -> list[Value]:
    """The activations that a node's gradients are computed from."""
    if node.output not in flow.differentiable or node.function in _LINEAR:
        return []
    if node.function in _KEEP_RESULT:
        return [node.output]
    wanted = list(node.inputs)
    if node.function in ("mul", "div") and len(wanted) == 2:
        x, y = wanted
        wanted = [a for a, other in ((x, y), (y, x)) if other in flow.differentiable]
    return [x for x in wanted if x in flow.active and flow.base(x).kind != "weight"]


def _fused_kept(
    flow: DataFlow, group: Group, needed: Sequence[Value], sources: dict[Value, frozenset[Value]]
) -> set[Value]:
    """The earliest of the needed values, from which the others follow."""
    bases = {flow.base(x) for x in needed}
    kept = bases.intersection(group.operands)
    known = set(kept)
    for node in group.nodes:
        x = node.output
        operands = [base for base in map(flow.base, node.inputs) if base in sources]
        if sources[x] <= kept or known.issuperset(operands):
            known.add(x)
        elif x in bases:
            # The pieces of one tensor are kept together.
            pieces = (n.output for n in group.nodes if n.function == node.function == "slice")
            own = sum(p.elements for p in pieces if p in bases and sources[p] == sources[x])
            cheaper = sum(source.elements for source in sources[x] - kept) <= max(own, x.elements)
            kept |= sources[x] if cheaper and x is not group.root.output else {x}
            known.add(x)
    return kept


def _fused_elements(flow: DataFlow, group: Group) -> int:
    """A slice reads only its own part, and by itself is a view."""
    if all(node.function == "slice" for node in group.nodes):
        return 0
    read = dict.fromkeys((x for x in group.operands if x.kind != "weight"), 0)
    for node in group.nodes:
        for number, x in enumerate(map(flow.base, node.inputs)):
            partly = node.function in ("slice", "gather") and not number
            if x in read:
                read[x] += node.output.elements if partly else x.elements
    return group.root.output.elements + sum(min(x.elements, count) for x, count in read.items())
