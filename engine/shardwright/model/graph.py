"""The operator graph: one block per kind of layer, with operators over named dims."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from math import gcd
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.core.errors import InputError, suggestion
from shardwright.core.progress import give_way
from shardwright.program.trace import SourceLine
from shardwright.spec.dim_roles import DimRole

# The mesh that a tensor lies on: the dense one, or the expert mesh over the same devices.
View: TypeAlias = Literal["main", "experts"]
Place: TypeAlias = Literal["first", "layers", "last"]
# Whether a query attends to the keys up to its own position, or to all of them.
AttentionMask: TypeAlias = Literal["causal", "full"]

STREAM = "residual.stream"
# The sequence and the width of a vision tower.
PATCHES, VISION_HIDDEN = "image_patches", "vision_hidden"


class Kind(StrEnum):
    """The classes of operator. Each has one rule for its strategies and one for its cost."""

    STREAM = "stream"  # The residual stream, which each block reads and hands to the next.
    INPUT = "input"
    PARAMETER = "parameter"
    FAN_OUT = "fork"  # A tensor with several consumers. The value is in JSON output.
    CONTRACTION = "contraction"
    ELEMENTWISE = "elementwise"
    NORM = "norm"
    ATTENTION = "attention"
    SCAN = "scan"
    LOOKUP = "lookup"
    LOSS = "loss"
    DISPATCH = "dispatch"
    COMBINE = "combine"

    @property
    def computes(self) -> bool:
        return self not in (Kind.STREAM, Kind.INPUT, Kind.PARAMETER, Kind.FAN_OUT)


# These move tokens between the dense and the expert mesh, whose axes are unrelated.
DISPATCH_COMBINE = (Kind.DISPATCH, Kind.COMBINE)


@dataclass(frozen=True)
class Tensor:
    producer: str
    dims: tuple[str, ...]
    view: View = "main"
    # Where it is not that of the job's activations.
    dtype: str | None = None
    # Of an operand that is reshaped, transposed or renamed on its edge: each of the producer's
    # dims, with the one of `dims` that it becomes. "" stands for none, and such a dim stays whole.
    renames: tuple[tuple[str, str], ...] = ()

    @property
    def arrival(self) -> tuple[tuple[str, str], ...]:
        """`renames`, also where nothing is renamed."""
        return self.renames or tuple(zip(self.dims, self.dims, strict=True))


class FusedReduction(NamedTuple):
    """A sum or a maximum inside a fused operator, and the dims of what it leaves."""

    over: tuple[str, ...]
    rest: tuple[str, ...]


class SparseKeys(NamedTuple):
    """The keys that sparse attention sees, beside any window."""

    # Tokens that are pooled into one key.
    ratio: int = 1
    # How many of those a query chooses; None for all.
    top_k: int | None = None
    # The indexer's heads and their width, where this layer scores the keys itself.
    index_heads: int = 0
    index_dim: int = 0


@dataclass(frozen=True)
class Origin:
    """Where an operator comes from in the user's program."""

    source: SourceLine | None
    # A parameter's path, an argument's name, or the module that the operator runs in.
    path: str
    # For each axis of the program's own tensor, the output's dims that it is made of.
    axes: tuple[tuple[str, ...], ...]
    # Under the program's own shardings: the dims of an axis, and the mesh axes that split it.
    stated: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] = ()
    # The program's nodes that are fused into it.
    members: tuple[tuple[str, SourceLine | None], ...] = ()
    # Of one layer's slice of a stacked weight: the axis of the stack that `axes` lacks.
    stacked_axis: int | None = None


@dataclass(frozen=True)
class Operator:
    """A node of the graph, named `block.label`, with one output."""

    name: str
    kind: Kind
    function: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    # Dims that the operator needs whole on each device.
    whole: frozenset[str] = frozenset()
    # The dims that a softmax normalises over.
    over: tuple[str, ...] = ()
    # What the backward pass needs: inputs by position, the output, and private tensors.
    keeps: frozenset[int] = frozenset()
    keeps_output: bool = False
    kept_bytes_per_output: float = 0.0
    # Kernels that each read and write the operands, where the operator is not fused.
    passes: float = 1.0
    flops_per_output: float = 0.0
    # The operator's share of a matmul that frameworks fuse, as they do q, k and v.
    kernel_share: float = 1.0
    # Under fp8, this is a matmul that runs in it, or holds such a matmul's operand.
    quantised: bool = False
    mask: AttentionMask | None = None
    window: int | None = None
    chunk: int | None = None
    sparse: SparseKeys | None = None
    # Whether this parameter, or the weight of this contraction, has a gradient.
    trainable: bool = True
    adapters: int = 0  # LoRA adapters on this matmul.
    tied_to: str | None = None  # The parameter whose weights this one shares.
    # The keys that attention has, where they are not the job's `seq`.
    key_length: int | None = None
    reductions: tuple[FusedReduction, ...] = ()
    permuted: tuple[str, ...] = ()  # The mesh axes of a ppermute.
    # False where no trained weight leads to the operator, so that it has no backward pass.
    needs_gradient: bool = True
    origin: Origin | None = None

    @property
    def block(self) -> str:
        return self.name.partition(".")[0]

    @property
    def label(self) -> str:
        return self.name.partition(".")[2]

    @cached_property
    def dims(self) -> tuple[str, ...]:
        tensors = (self.output, *self.inputs)
        return tuple(dict.fromkeys(dim for tensor in tensors for dim in tensor.dims))

    @cached_property
    def matmul_dims(self) -> tuple[tuple[str, ...], ...]:
        """A contraction as so many m × k × n matmuls: the dims of m, n, k and of their count.

        A convolution is one by im2col, whose rows are the points of its result.
        """
        x, weight, y = (set(tensor.dims) for tensor in (*self.inputs[:2], self.output))
        rows, columns, summed = x - weight, weight - x, (x & weight) - y
        if self.function == "convolution":
            rows, columns, summed = y - weight, columns & y, weight - y
        elif self.function == "grouped_matmul":  # Each row meets one of the matrices.
            columns &= y
        groups = (rows, columns, summed, x & weight & y)
        return tuple(tuple(dim for dim in self.dims if dim in group) for group in groups)

    @property
    def is_eager_norm(self) -> bool:
        """Whether it is an RMS norm that runs as the several kernels that it is written in."""
        written_out = not self.origin or any(name == "rsqrt" for name, _ in self.origin.members)
        return self.function == "rms_norm" and self.passes > 1 and written_out

    @property
    def key_dim(self) -> str:
        """The positions of attention's keys. In self-attention they are the queries' too."""
        return self.inputs[1].dims[1]

    @cached_property
    def kv_heads(self) -> str | None:
        """The KV heads' dim under grouped-query attention. Operands are (batch, seq, heads, _)."""
        if self.kind is not Kind.ATTENTION:
            return None
        heads, kv_heads = (x.dims[2] for x in self.inputs[:2])
        return None if kv_heads == heads else kv_heads


@dataclass(frozen=True)
class Edge:
    """`source`'s output on its way to input number `input` of `target`. `block` pays for it."""

    source: str
    target: str
    input: int
    block: str


@dataclass(frozen=True)
class Block:
    """Operators that run `repeats` times with one sharding: a kind of layer, or an end."""

    name: str
    repeats: int
    place: Place
    # False for what trains beside the model and is then dropped: multi-token prediction.
    in_model: bool = True
    # Under `sharding.untie`: the block that this was split from, and its share of the repeats.
    origin: str = ""
    share: float = 1.0
    # Of a vision tower: layers that full recompute applies to, as it does to the decoder's.
    recomputable: bool = False
    # Loaded and never run, as a vision tower is in a job without images.
    idle: bool = False

    @property
    def base_name(self) -> str:
        return self.origin or self.name


@dataclass(frozen=True, eq=False)
class Graph:
    operators: Mapping[str, Operator]
    blocks: tuple[Block, ...]
    # The block of each decoder layer, as an index into `blocks`.
    layers: tuple[int, ...]
    # The size of every dim but those that the job and the plan decide: batch, seq and slots.
    sizes: Mapping[str, int]
    # Code that prices or splits a dim asks for its role, and never for its name.
    roles: Mapping[str, DimRole]
    # Of a program, whose `sizes` has every dim: the batch and the sequence that it was traced at.
    batch: int = 0
    seq: int = 0

    def __getitem__(self, name: str) -> Operator:
        if name not in self.operators:
            raise InputError(f"there is no operator {name}; {suggestion(name, self.operators)}")
        return self.operators[name]

    def role(self, dim: str) -> DimRole:
        return self.roles.get(dim, DimRole.OTHER)

    def dims(self, *roles: DimRole) -> tuple[str, ...]:
        """The dims that have these roles, in the roles' order."""
        if roles not in self._dims:
            found = (dim for role in roles for dim, its in self.roles.items() if its is role)
            self._dims[roles] = tuple(found)
        return self._dims[roles]

    @cached_property
    def _dims(self) -> dict[tuple[DimRole, ...], tuple[str, ...]]:
        return {}

    def size(self, *roles: DimRole) -> int:
        """The size of the dim with such a role: the gcd of several, and 0 if there is none."""
        return gcd(*(self.sizes.get(dim, 0) for dim in self.dims(*roles)))

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(
            Edge(
                tensor.producer,
                operator.name,
                position,
                self[tensor.producer].block if operator.kind is Kind.STREAM else operator.block,
            )
            for operator in self.operators.values()
            for position, tensor in enumerate(operator.inputs)
        )

    @cached_property
    def order(self) -> tuple[Operator, ...]:
        """The operators in topological order, from the streams, to which blocks return."""
        import networkx as nx  # Here, since the import takes a quarter of a second.

        position = {name: index for index, name in enumerate(self.operators)}
        give_way()
        onward = (edge for edge in self.edges if self[edge.target].kind is not Kind.STREAM)
        acyclic = nx.DiGraph((edge.source, edge.target) for edge in onward)
        acyclic.add_nodes_from(self.operators)
        give_way()
        names = nx.lexicographical_topological_sort(acyclic, key=position.__getitem__)
        return tuple(self.operators[name] for name in names)

    @cached_property
    def _consumers(self) -> dict[str, list[Edge]]:
        found: dict[str, list[Edge]] = {name: [] for name in self.operators}
        for edge in self.edges:
            found[edge.source].append(edge)
        return found

    def consumers(self, name: str) -> tuple[Edge, ...]:
        return tuple(self._consumers[name])

    def source(self, operator: Operator) -> Operator:
        """The producer of the operator's first input, behind any fan-outs."""
        producer = self[operator.inputs[0].producer]
        return self.source(producer) if producer.kind is Kind.FAN_OUT else producer

    def own_adapters(self, matmul: Operator) -> int:
        """Matmuls that are one module share an adapter, which counts for the first of them."""
        firsts = matmul.inputs[2 : 2 + 2 * matmul.adapters : 2]
        return sum(not self[a.producer].tied_to for a in firsts)

    def is_checkpoint(self, edge: Edge) -> bool:
        """Whether a block that runs once reads another's tensor, from which it is recomputed."""
        return self[edge.source].block != edge.block and self.block(edge.block).repeats == 1

    @cached_property
    def skipping_edges(self) -> tuple[Edge, ...]:
        """Those by which a block reads another's tensor, as a decoder does its encoder's."""
        streams = {op.name for op in self.operators.values() if op.kind is Kind.STREAM}
        direct = (edge for edge in self.edges if streams.isdisjoint((edge.source, edge.target)))
        return tuple(edge for edge in direct if self[edge.source].block != edge.block)

    def block(self, name: str) -> Block:
        return self._blocks[name]

    @cached_property
    def _blocks(self) -> dict[str, Block]:
        return {block.name: block for block in self.blocks}

    @cached_property
    def named(self) -> dict[str, tuple[str, ...]]:
        """The operators that a name means: one, or its copy in each per-layer block."""
        found: dict[str, tuple[str, ...]] = {}
        for name in self.operators:
            shared = self.shared_name(name)
            found[shared] = (*found.get(shared, ()), name)
        return found | {name: (name,) for name in self.operators}

    def shared_name(self, name: str) -> str:
        """The operator's name where layers share a sharding: `decoder.up` for `decoder_3.up`."""
        operator = self[name]
        if operator.kind is Kind.STREAM:
            return name
        return f"{self.block(operator.block).base_name}.{operator.label}"

    @cached_property
    def likeness(self) -> dict[str, str]:
        """For each operator, a name that it shares with those that have its strategies and costs.

        These are its copies in per-layer blocks, and in a program all that are built as it is.
        """
        if not self.batch:
            return {name: self.shared_name(name) for name in self.operators}
        first: dict[Hashable, str] = {}
        return {
            name: first.setdefault(self._build(op), name) for name, op in self.operators.items()
        }

    def _build(self, operator: Operator) -> Hashable:
        """All that an operator's costs depend on, without any name."""
        if operator.kind is Kind.STREAM:
            return operator.name
        inputs = tuple(replace(x, producer=self[x.producer].kind) for x in operator.inputs)
        output = replace(operator.output, producer="")
        unnamed = replace(operator, name="", inputs=inputs, output=output, origin=None)
        before = self.source(operator).function if operator.kind is Kind.CONTRACTION else None
        users = [self[edge.target] for edge in self.consumers(operator.name)]
        after = self._build(users[0]) if operator.kind is Kind.PARAMETER else None
        return unnamed, before, after, self.block(operator.block).place

    @cached_property
    def same_origin(self) -> Floats:
        """[block, block]: 1 where both were split from one block, or are the same."""
        bases = np.array([block.base_name for block in self.blocks])
        return np.asarray(bases[:, None] == bases, dtype=np.float64)

    def members(self, block: str) -> tuple[Operator, ...]:
        return tuple(self._members.get(block, ()))

    @cached_property
    def _members(self) -> dict[str, list[Operator]]:
        found: dict[str, list[Operator]] = {}
        for operator in self.order:
            found.setdefault(operator.block, []).append(operator)
        return found

    @cached_property
    def tied(self) -> frozenset[str]:
        """The parameters that others are tied to."""
        return frozenset(op.tied_to for op in self.operators.values() if op.tied_to)
