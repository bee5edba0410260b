"""A traced program: values, and nodes that each make one value under a factor rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias

from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_PROGRAM_NODES
from shardwright.core.progress import give_way
from shardwright.program import factor_rules
from shardwright.program.factor_rules import FactorRule, Shape

# A PartitionSpec: for each axis, the mesh axes that split it, or None where that is left open.
Spec: TypeAlias = tuple[tuple[str, ...] | None, ...]
ValueKind: TypeAlias = Literal["computed", "weight", "input", "buffer", "constant"]

GROUPED = "grouped_matmul"
# Beyond this many pieces, a slice is not one part of a fused projection.
_MAX_PIECES = 16
_FLOATS = ("fp32", "bf16", "fp16", "fp8")
_MAX_RANK = 32
_MAX_ELEMENTS = 2**62


class SourceLine(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int
    # Of a constraint that is all that a helper does: the line that calls the helper.
    caller: "SourceLine | None" = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class NodeKind(StrEnum):
    VIEW = "view"  # Reshapes, transposes, broadcasts and casts, which vanish into edges.
    LIGHT = "light"  # Bound by memory, and fused with its neighbours.
    CONTRACTION = "contraction"
    ATTENTION = "attention"
    LOOKUP = "lookup"
    LOSS = "loss"
    CONSTRAINT = "constraint"  # Computes nothing, and states a layout.
    DISPATCH = "dispatch"
    COMBINE = "combine"
    UNKNOWN = "unknown"


@dataclass(eq=False, slots=True)
class Value:
    shape: Shape
    dtype: str
    kind: ValueKind = "computed"
    # A parameter's path, or an argument's name.
    name: str = ""
    trainable: bool = True
    # Of a constant whose elements are all the same.
    constant: float | None = None
    # The sharding that the program states.
    spec: Spec | None = None
    # Of one layer's slice of a stacked weight: the axis of the stack that it lacks.
    stacked_axis: int | None = None

    def __post_init__(self) -> None:
        valid = all(type(size) is int and size >= 0 for size in self.shape)
        if not valid or len(self.shape) > _MAX_RANK or self.elements > _MAX_ELEMENTS:
            raise ValueError("a tensor has an impossible shape")

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in _FLOATS


@dataclass(eq=False, slots=True)
class Node:
    """An operator with several results is one node for each."""

    kind: NodeKind
    function: str
    inputs: tuple[Value, ...]
    output: Value
    rule: FactorRule
    source: SourceLine | None = None
    # The path of the module or the named scope that it runs in.
    module: str = ""
    flops: int = 0
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Trace:
    """Nodes are in the order in which they run. A reader sets `source` and `module` as it goes."""

    framework: Literal["torch", "jax"]
    arguments: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    mesh: dict[str, int] = field(default_factory=dict)
    # Of the matmuls under jax.checkpoint or torch.utils.checkpoint.
    checkpointed_flops: int = 0
    # What could not be taken as it is written.
    notes: list[str] = field(default_factory=list)
    source: SourceLine | None = None
    module: str = ""

    def emit(
        self,
        kind: NodeKind,
        function: str,
        inputs: Sequence[Value],
        output: Value,
        rule: FactorRule,
        flops: int = 0,
        **attributes: Any,
    ) -> Value:
        give_way()
        self.check_room(1)
        if len(rule.operands) != len(inputs):
            raise ValueError(f"{function} has {len(inputs)} operands")
        self.nodes.append(
            Node(
                kind, function, tuple(inputs), output, rule, self.source, self.module, flops,
                attributes,
            )
        )  # fmt: skip
        return output

    def pointwise(self, function: str, inputs: Sequence[Value], output: Value) -> Value:
        rule = factor_rules.pointwise(shapes_of(inputs), output.shape)
        return self.emit(NodeKind.LIGHT, function, inputs, output, rule)

    def reshape(self, x: Value, output: Value, function: str = "reshape") -> Value:
        rule = factor_rules.reshape(x.shape, output.shape)
        return self.emit(NodeKind.VIEW, function, [x], output, rule)

    def matmul(self, inputs: Sequence[Value], output: Value, *labels: Sequence[Any]) -> Value:
        rule = factor_rules.contraction(shapes_of([*inputs, output]), tuple(map(tuple, labels)))
        return self.emit(NodeKind.CONTRACTION, "matmul", inputs, output, rule, 2 * prod(rule.sizes))

    def grouped_matmul(self, inputs: Sequence[Value], output: Value) -> None:
        """Of rows sorted by expert, every expert's matrix, and the groups' sizes or ends."""
        labels = ("mk", (None, "k", "n"), (None,), "mn")
        rule = factor_rules.labelled(shapes_of([*inputs, output]), labels, reduced="k")
        flops = 2 * output.elements * inputs[0].shape[1]
        self.emit(NodeKind.CONTRACTION, GROUPED, inputs, output, rule, flops)

    def slice(self, x: Value, output: Value, axis: int, start: int | None, step: int = 1) -> None:
        """One of a few equal pieces of the features can be split. Any other slice cannot."""
        if x.shape == output.shape:
            self.reshape(x, output)
            return
        total, length = x.shape[axis], output.shape[axis]
        aligned = (start or 0) % length == 0 if step == 1 and length else step * length == total
        even = length > 1 and total % length == 0 and aligned
        features = axis == len(x.shape) - 1 or (axis == 1 and len(x.shape) > 3)
        if even and features and total // length <= _MAX_PIECES:
            rule = factor_rules.piece(x.shape, output.shape, axis, interleaved=step > 1)
        else:
            rule = factor_rules.along((x.shape,), output.shape)
        self.emit(NodeKind.LIGHT, "slice", [x], output, rule, axis=axis, start=start, step=step)

    def unknown(self, function: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        for output in outputs:
            rule = factor_rules.opaque(shapes_of(inputs), output.shape)
            self.emit(NodeKind.UNKNOWN, function, inputs, output, rule)

    def flops_since(self, start: int) -> int:
        return sum(node.flops for node in self.nodes[start:])

    def check_room(self, nodes: int) -> None:
        if len(self.nodes) + nodes > MAX_PROGRAM_NODES:
            raise InputError(
                f"it has over {MAX_PROGRAM_NODES:,} nodes, with calls and loops written out; "
                "capture fewer layers or steps"
            )

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def shapes_of(values: Sequence[Value]) -> tuple[Shape, ...]:
    return tuple([value.shape for value in values])


class DataFlow:
    """Who makes and uses each value, among the nodes that the outputs depend on.

    A value is active if it depends on a weight or a float input. The rest, such as masks and
    rotary tables, is data, which every device makes for itself.
    """

    def __init__(self, trace: Trace) -> None:
        give_way()
        self.needed = set(trace.outputs)
        for node in reversed(trace.nodes):
            if node.output in self.needed:
                self.needed.update(node.inputs)
        # With its unused slices, a last layer whose result is only partly used still folds.
        self.nodes = [
            node
            for node in trace.nodes
            if node.output in self.needed
            or (node.function == "slice" and node.inputs[0] in self.needed)
        ]
        self.producer = {node.output: node for node in self.nodes}
        self.consumers: dict[Value, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for x in node.inputs:
                self.consumers[x].append(node)
        weights = [x for x in trace.arguments if x.kind == "weight"]
        inputs = [x for x in trace.arguments if x.kind == "input"]
        self.active = self._reached([*weights, *(x for x in inputs if x.is_float)])
        self.per_sample = self._reached(inputs)
        self.differentiable = self._reached([x for x in weights if x.trainable], floats=True)
        self._bases: dict[Value, Value] = {}
        for node in self.nodes:
            if node.kind is NodeKind.VIEW and node.output in self.active:
                self._bases[node.output] = self.base(node.inputs[0])

    def _reached(self, starts: Sequence[Value], floats: bool = False) -> set[Value]:
        give_way()
        reached = {x for x in starts if x.elements}
        for node in self.nodes:
            passes = (node.output.is_float or not floats) and 0 not in node.output.shape
            if passes and not reached.isdisjoint(node.inputs):
                reached.add(node.output)
        return reached

    def base(self, value: Value) -> Value:
        """The value behind any views."""
        return self._bases.get(value, value)

    def views(self, value: Value) -> Iterator[Node]:
        """From the value back to its base."""
        while value in self._bases:
            yield self.producer[value]
            value = self.producer[value].inputs[0]

    def steps(self) -> list[Node]:
        """The nodes that become operators."""
        return [n for n in self.nodes if n.kind is not NodeKind.VIEW and n.output in self.active]
