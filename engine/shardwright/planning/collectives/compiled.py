"""The collectives that XLA emitted, named by a mesh's axes and priced on a cluster.

A device's id is its place in the mesh, in row-major order, which is taken for its rank.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from shardwright.core.arrays import Ints, first
from shardwright.core.errors import InputError
from shardwright.hardware.topology import DeviceGroup, Topology
from shardwright.mesh.mesh import Mesh
from shardwright.planning.collectives.entry import ListedCollective, costliest_first
from shardwright.planning.collectives.report import Collectives
from shardwright.program.compiled import CompiledProgram, Emitted
from shardwright.spec.cluster import Cluster
from shardwright.spec.constants import NetworkConstants

_ASYNC = "Asynchronous collectives count as exposed, since the text does not say what hides them."
# By JAX's primitive, which ends an `op_name`.
_CAUSES = {
    "sharding_constraint": "a constraint asks for another layout",
    "reshape": "a reshape cannot keep its operand's split",
    "gather": "a lookup needs its table or its ids in another layout",
    "scatter-add": "a lookup's gradient is added up",
}
_ASKED = ("all_gather", "all_to_all", "ppermute", "psum", "psum_invariant", "reduce_scatter")


@dataclass(frozen=True)
class CompiledCollectives:
    """XLA's collectives, costliest first; and the cost model's, where the program is given too."""

    entries: tuple[ListedCollective, ...]
    mesh: Mapping[str, int]
    cluster: Cluster
    notes: tuple[str, ...]
    modelled: Collectives | None = None


def price_compiled(
    program: CompiledProgram, mesh: Mapping[str, int], cluster: Cluster, constants: NetworkConstants
) -> CompiledCollectives:
    product = " × ".join(f"{axis} {size}" for axis, size in mesh.items())
    if prod(mesh.values()) != program.devices:
        raise InputError(
            f"it is compiled for {program.devices:,} devices, but the mesh is {product}; "
            "give the mesh that it was compiled for"
        )
    if cluster.devices != program.devices:
        raise InputError(
            f"it is compiled for {program.devices:,} devices, but the cluster has "
            f"{cluster.devices:,}; change cluster.nodes, or leave it out"
        )
    topology, entries = Topology(cluster, constants, list(mesh.values())[::-1]), []
    placed: dict[int, tuple[tuple[str, ...], DeviceGroup]] = {}
    for each in program.collectives:
        if id(each.groups) not in placed:  # Instructions with one spelling share their table.
            axes = _axes(each.groups, mesh)
            placed[id(each.groups)] = axes, _group(each, mesh, axes, cluster, topology)
        entries.append(_entry(each, *placed[id(each.groups)], topology))
    overlaps = (_ASYNC,) if any(each.is_async for each in program.collectives) else ()
    return CompiledCollectives(costliest_first(entries), mesh, cluster, program.notes + overlaps)


def _axes(groups: Ints, mesh: Mapping[str, int]) -> tuple[str, ...]:
    """Those along which the members of some group differ."""
    coordinates = np.unravel_index(groups, tuple(mesh.values()))
    return tuple(
        axis for axis, along in zip(mesh, coordinates, strict=True) if np.ptp(along, axis=1).any()
    )


def _group(
    emitted: Emitted,
    mesh: Mapping[str, int],
    axes: tuple[str, ...],
    cluster: Cluster,
    topology: Topology,
) -> DeviceGroup:
    """Whole axes of the mesh, or else the group that spans most domains, which sets the pace."""

    def most_distinct(table: Ints) -> int:
        return 1 + int((np.diff(np.sort(table), axis=1) > 0).sum(axis=1).max())

    groups, dense = emitted.groups, Mesh.dense(mesh)
    if (members := most_distinct(groups)) == prod(mesh[axis] for axis in axes):
        along = (topology.along(mesh[axis], dense.strides[dense.index(axis)]) for axis in axes)
        return topology.joined(*along)
    return topology.spread(members, most_distinct(groups // cluster.domain))


def _entry(
    emitted: Emitted, axes: tuple[str, ...], group: DeviceGroup, topology: Topology
) -> ListedCollective:
    kind, members = emitted.collective, first(group.members)
    shard_bytes = emitted.size_bytes / kind.growth(members)
    time_s = emitted.times * first(topology.collective_s(kind, group, shard_bytes))
    return ListedCollective(
        kind=emitted.opcode,
        axes=axes,
        group_size=round(members),
        elements=emitted.elements,
        received_bytes=first(kind.received(members)) * shard_bytes,
        times=emitted.times,
        time_s=time_s,
        exposed_s=time_s,
        operator=emitted.op_name or emitted.name,
        source=str(emitted.source) if emitted.source else None,
        cause=_cause(emitted),
        phase=_phase(emitted.op_name),
        instruction=emitted.name,
        combined=_combined(emitted.op_name),
    )


def _phase(op_name: str) -> str:
    if "rematted_computation" in op_name:
        return "recompute"
    return "backward" if "transpose(" in op_name else "forward"


def _combined(op_name: str) -> int:
    return op_name.count(":") + 1 if op_name.endswith(")") else 1


def _cause(emitted: Emitted) -> str:
    """From the operation that XLA made the collective for."""
    if not emitted.op_name:
        return "XLA does not say what it is for"
    if (count := _combined(emitted.op_name)) > 1:
        return f"XLA combines {count} collectives in one; the line is that of the largest"
    primitive = emitted.op_name.rpartition("/")[2].partition("[")[0]
    if primitive in _ASKED:
        return f"the program asks for {primitive}"
    if emitted.opcode in ("all-reduce", "reduce-scatter"):
        return f"{primitive} leaves a partial sum"
    return _CAUSES.get(primitive, f"{primitive} needs an operand in another layout")
