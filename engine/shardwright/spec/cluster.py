"""A device, and the cluster that is built from it."""

from itertools import pairwise
from math import prod
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from shardwright.core.factors import divisors
from shardwright.core.limits import MAX_DEVICES
from shardwright.core.slice_shapes import SliceShape, shape_of, shape_text, spelt_shape, usual_shape
from shardwright.spec.fields import (
    Amount,
    AnyCase,
    Count,
    CountOrZero,
    Decimal,
    FieldError,
    Listed,
    Section,
    Workable,
)

Efficiency = Annotated[float, Field(gt=0, le=1), Decimal, Workable]
Ratio = Annotated[float, Field(ge=1, allow_inf_nan=False), Decimal, Workable]
SliceText = Annotated[str, BeforeValidator(spelt_shape)]
_MAX_TIERS = 16


class Device(Section):
    """What does not depend on how the devices are wired. Rates are dense, without sparsity."""

    resolved_keys: ClassVar[tuple[str, ...]] = ("from",)

    name: str = Field("custom device", coerce_numbers_to_str=True, description="A label only.")
    tflops: Amount = Field(description="Peak 16-bit matmul rate, in TFLOP/s.")
    fp8_tflops: Amount | None = Field(None, description="Peak fp8 rate; none without fp8.")
    fp32_tflops: Amount | None = Field(None, description="Peak rate on fp32 inputs (TF32).")
    bf16: bool = Field(True, description="The matmul units take bf16.")
    mxfp8: bool = Field(False, description="The matmul units take block-scaled fp8 (MXFP8).")
    blockwise_fp8: bool = Field(False, description="It has kernels for fp8 scaled by tiles.")
    cuda_graphs: bool = Field(True, description="Its kernels can be replayed from a graph.")
    deepep: bool = Field(False, description="DeepEP's and HybridEP's kernels run on it.")
    flash_attention: bool = Field(True, description="Flash attention's kernels run on it.")
    needs_xla: bool = Field(False, description="Only programs that XLA compiles run on it.")
    collective_matmul: bool = Field(
        False, description="Its compiler hides tp's traffic: sp and tp_overlap are on by default."
    )
    memory_gb_per_s: Amount = Field(description="Peak HBM bandwidth.")
    matmul_efficiency: Efficiency = Field(
        0.7, description="Share of the peak that large matmuls sustain in training."
    )
    fp8_efficiency: Annotated[float, Field(gt=0, le=1.5), Decimal, Workable] = Field(
        0.9, description="The share of its peak that fp8 sustains, over that of 16 bits."
    )
    attention_efficiency: Efficiency = Field(
        0.5, description="Share of the peak that flash attention sustains on long sequences."
    )
    portable_attention_efficiency: Efficiency | None = Field(
        None, description="The same for FlashAttention-2, if it cannot use the newest units."
    )
    grouped_tile_rows: CountOrZero = Field(
        0, description="The tile of a grouped matmul, if each expert's tokens cost one more."
    )
    cache_speedup: Amount = Field(
        1.0, description="What element-wise kernels gain from a cache that holds their operands."
    )
    link_efficiency: Efficiency = Field(
        0.75, description="Share of the fast link that a large ring collective reaches."
    )
    link_hop_us: Amount = Field(4.5, description="Latency of one hop of a ring on the fast link.")
    link_topology: Annotated[Literal["switch", "mesh", "torus"], AnyCase] = Field(
        "switch",
        description="In a mesh, a small group can use only the links among its members. "
        "In a torus, a chip is linked to its neighbours along each axis.",
    )
    torus_axes: Annotated[Count, Field(le=3)] = Field(3, description="The axes of a torus.")
    wrap_chips: Count = Field(4, description="An axis wraps around at multiples of this length.")
    wraps_in_cubes: bool = Field(True, description="No axis wraps around unless all do.")
    pod_chips: Count = Field(4096, description="The largest slice of a torus.")
    devices_per_chip: Count = Field(1, description="Devices that share a chip's links in a torus.")
    die_link_gb_per_s: Amount | None = Field(
        None, description="Between the devices of one chip; by default as one link of the torus."
    )
    switch_reduces: bool = Field(False, description="The switch sums all-reduces (NVLS).")
    bridge_gb_per_s: Amount | None = Field(
        None, description="The NVLink bridge that can join two such cards, in one direction."
    )
    measured: bool = Field(False, description="Published runs on it stand behind these figures.")
    caveat: str | None = Field(None, description="What is doubtful about these figures.")
    network_caveat: str | None = Field(None, description="Likewise, for more than one node.")


class _Slices(Section):
    """The keys of a cluster from which its nodes follow."""

    device: Device
    topology: SliceText
    slices: Count = 1
    devices_per_node: Count = 8


class Cluster(Section):
    device: Device = Field(description="The accelerator.")
    nodes: Count = Field(1, description="Machines.")
    devices_per_node: Count = Field(8, description="Accelerators in one machine.")
    slots: Count | None = Field(
        None, description="Cards that one machine can take; more devices fill these first."
    )
    memory_gib: Amount = Field(description="HBM of one device.")
    link_gb_per_s: Amount = Field(
        description="The fast link (NVLink, PCIe): gigabytes a second, per device, one direction. "
        "In a torus, one link between two chips."
    )
    link_domain: Count | None = Field(
        None, description="Devices that the fast link joins; by default one node."
    )
    p2p: bool = Field(True, description="Off where devices talk through the host.")
    bridged: bool = Field(False, description="NVLink bridges join a node's cards in pairs.")
    network_gbit_per_s: Amount = Field(
        description="Between nodes: a node's total NIC bandwidth, in gigabits a second."
    )
    tier_nodes: Annotated[tuple[Count, ...], Field(max_length=_MAX_TIERS), Listed] | None = Field(
        None, description="The nodes under one switch of each tier, such as a leaf, smallest first."
    )
    oversubscription: Annotated[tuple[Ratio, ...], Listed] | None = Field(
        None, description="For each tier, its nodes' NIC bandwidth over that of its uplinks."
    )
    topology: SliceText | None = Field(
        None, description="One slice of a torus, in chips, as 4x8x8; by default the usual shape."
    )
    slices: Count | None = Field(
        None, description="Slices that the network joins; by default one, or else whole pods."
    )
    host_memory_gib: Amount | None = Field(
        None, description="Main memory of one node, for offload; unset, it limits nothing."
    )
    host_link_gb_per_s: Amount = Field(25.0, description="Between one device and main memory.")

    @property
    def caveats(self) -> tuple[str, ...]:
        """What is doubtful about its device, and about its network if it uses one."""
        network = self.device.network_caveat if self.nodes > 1 else None
        return tuple(filter(None, (self.device.caveat, network)))

    @property
    def devices(self) -> int:
        return self.nodes * self.devices_per_node

    @property
    def is_torus(self) -> bool:
        return self.device.link_topology == "torus"

    @property
    def linked_devices(self) -> int:
        """The devices that the fast link joins, whether or not the job has them all."""
        if not self.is_torus:
            return self.link_domain or self.devices_per_node
        per_chip = self.device.devices_per_chip
        if self.topology:
            return prod(shape_of(self.topology)) * per_chip
        if self.slices:
            return max(self.devices // self.slices, 1)
        return min(self.devices, self.device.pod_chips * per_chip)

    @property
    def domain(self) -> int:
        """Consecutive ranks on one fast link. A job fills whole domains, as 64 of a rack's 72."""
        linked = self.linked_devices
        return max(size for size in divisors(self.devices) if size <= linked)

    @property
    def tiers(self) -> tuple[tuple[int, float], ...]:
        """The consecutive ranks under a switch of each tier, and its oversubscription.

        As with a domain, a job has equally many under each.
        """
        if not self.tier_nodes:
            return ()
        found, inner = [], self.domain
        for nodes, ratio in zip(self.tier_nodes, self.oversubscription or (), strict=True):
            room = max(nodes * self.devices_per_node // inner, 1)
            inner *= max(n for n in divisors(self.devices // inner) if n <= room)
            found.append((inner, ratio))
        return tuple(found)

    @property
    def slice_count(self) -> int:
        return self.devices // self.linked_devices if self.is_torus else 1

    @property
    def slice_shape(self) -> SliceShape:
        """The chips along each axis of one slice; empty without a torus."""
        if self.topology:
            return shape_of(self.topology)
        return (self.is_torus and self._usual_shape(self.linked_devices)) or ()

    @property
    def wraps(self) -> tuple[bool, ...]:
        """Whether each axis of a slice is a ring, and not a line."""
        whole = [chips % self.device.wrap_chips == 0 for chips in self.slice_shape]
        return tuple(each and (all(whole) or not self.device.wraps_in_cubes) for each in whole)

    @property
    def size_keys(self) -> dict[str, Any]:
        """The dotted keys that give this cluster its size, with None for a default."""
        keys = ("nodes", "topology", "slices") if self.is_torus else ("nodes",)
        return {f"cluster.{key}": getattr(self, key) for key in keys}

    def resized(self, nodes: int, devices_per_node: int | None = None) -> Self | None:
        """This cluster at another size, or None if the device has no such cluster.

        One of several slices grows by whole slices. Otherwise a torus takes its usual shape.
        """
        per_node = devices_per_node or self.devices_per_node
        size: dict[str, int | None] = {"nodes": nodes, "devices_per_node": per_node}
        if self.is_torus and nodes * per_node != self.devices:
            slices, rest = divmod(nodes * per_node, self.linked_devices)
            by_slices = self.slice_count > 1 and not rest
            size |= {"slices": slices} if by_slices else {"slices": None, "topology": None}
        try:
            return self.model_validate(dict(self) | size)
        except ValidationError:
            return None

    def _usual_shape(self, devices: int) -> SliceShape | None:
        device = self.device
        chips, rest = divmod(devices, device.devices_per_chip)
        if rest or chips > device.pod_chips:
            return None
        return usual_shape(chips, device.torus_axes, device.wrap_chips)

    @model_validator(mode="before")
    @classmethod
    def _nodes_of_slices(cls, data: Any) -> Any:
        """Without `nodes`, a stated slice says how many there are."""
        if not isinstance(data, dict) or not data.get("topology") or data.get("nodes"):
            return data
        try:
            keys = {key: data.get(key) for key in _Slices.model_fields}
            stated = _Slices.model_validate(keys)
        except ValidationError:
            return data  # The same fields report it.
        devices = prod(shape_of(stated.topology)) * stated.device.devices_per_chip
        per_node = min(stated.devices_per_node, devices)
        return data | {"nodes": stated.slices * devices // per_node, "devices_per_node": per_node}

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.devices > MAX_DEVICES:
            raise FieldError(
                "nodes", f"is {self.nodes:,}, or {self.devices:,} devices; "
                f"at most {MAX_DEVICES:,} can be planned",
            )  # fmt: skip
        return self

    @model_validator(mode="after")
    def _check_bridge(self) -> Self:
        if self.bridged and self.device.bridge_gb_per_s is None:
            raise FieldError(
                "bridged", f"is true, but the {self.device.name} takes no bridge; "
                "remove it, or set cluster.device.bridge_gb_per_s",
            )  # fmt: skip
        return self

    @model_validator(mode="after")
    def _check_tiers(self) -> Self:
        nodes, ratios = self.tier_nodes or (), self.oversubscription or ()
        if len(nodes) != len(ratios):
            raise FieldError(
                "oversubscription", f"has {len(ratios)} entries, and cluster.tier_nodes "
                f"{len(nodes)}; give both one for each tier, as in 32 nodes and a ratio of 2",
            )  # fmt: skip
        for inner, outer in pairwise(nodes):
            if outer <= inner or outer % inner:
                raise FieldError(
                    "tier_nodes", f"has {outer:,} after {inner:,}; "
                    "make each tier a multiple of the one before",
                )  # fmt: skip
        return self

    @model_validator(mode="after")
    def _check_torus(self) -> Self:
        device = self.device
        if not self.is_torus:
            for key in ("topology", "slices"):
                if (value := getattr(self, key)) not in (None, 1):
                    raise FieldError(
                        key, f"is {value}, but the {device.name} is in no torus; remove it"
                    )
            return self
        for key in ("link_domain", "bridged"):
            if getattr(self, key):
                raise FieldError(key, "has no meaning in a torus; use cluster.topology instead")
        if self.topology:
            self._check_stated_shape(shape_of(self.topology))
        elif self.slices and self.devices % self.slices:
            raise FieldError(
                "slices", f"is {self.slices:,}, which does not divide the {self.devices:,} "
                "devices; cluster.nodes counts the nodes of all slices together",
            )  # fmt: skip
        elif not self.slice_shape or self.devices % self.linked_devices:
            raise FieldError("nodes", self._no_such_slice())
        return self

    def _check_stated_shape(self, shape: SliceShape) -> None:
        device, linked = self.device, self.linked_devices
        if len(shape) != device.torus_axes or prod(shape) > device.pod_chips:
            example = shape_text((device.wrap_chips,) * device.torus_axes)
            raise FieldError(
                "topology", f"is {self.topology}, but a slice of {device.name} has "
                f"{device.torus_axes} axes and at most {device.pod_chips:,} chips, as in {example}",
            )  # fmt: skip
        slices = self.slices or max(self.devices // linked, 1)
        if slices * linked != self.devices:
            raise FieldError(
                "topology", f"is {self.topology}, and {slices:,} of that is {slices * linked:,} "
                f"devices, but {self.nodes:,} nodes of {self.devices_per_node} are "
                f"{self.devices:,}; remove cluster.nodes or cluster.topology",
            )  # fmt: skip

    def _no_such_slice(self) -> str:
        """The message, with the nearest sizes that do exist."""
        device, per_node, slices = self.device, self.devices_per_node, self.slices or 1
        pod = device.pod_chips * device.devices_per_chip
        block = device.wrap_chips**device.torus_axes * device.devices_per_chip
        sizes = {*divisors(block), *range(block, min(pod, MAX_DEVICES) + 1, block)}
        if not self.slices:
            sizes |= {max(self.devices // pod + more, 1) * pod for more in (0, 1)}
        counts = [slices * n // per_node for n in sorted(sizes) if n % per_node == 0]
        near = [n for n in counts if n < self.nodes][-1:] + [n for n in counts if n > self.nodes][
            :1
        ]
        fix = f"take {' or '.join(f'{n:,}' for n in near)} nodes, or " if near else ""
        return (
            f"is {self.nodes:,}, but no slice of {device.name} has {self.devices // slices:,} "
            f"devices; {fix}set cluster.slices or cluster.topology"
        )
