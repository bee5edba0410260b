"""A layout as a program writes it: a PartitionSpec, or DTensor's placements."""

from shardwright.mesh.layout import Axes, Layout
from shardwright.model.graph import Origin


def axis_splits(origin: Origin, layout: Layout) -> list[Axes]:
    """The mesh axes that split each axis of the program's tensor."""
    by_dim = layout.by_dim
    splits = [sum((by_dim.get(dim, ()) for dim in dims), ()) for dims in origin.axes]
    if origin.stacked_axis is not None:
        splits.insert(origin.stacked_axis, ())
    return splits


def partition_spec(splits: list[Axes]) -> str:
    entries = (axes if len(axes) > 1 else next(iter(axes), None) for axes in splits)
    return f"P({', '.join(map(repr, entries))})"


def placements(splits: list[Axes], mesh_axes: Axes) -> str:
    dims = {axis: number for number, axes in enumerate(splits) for axis in axes}
    placed = (f"Shard({dims[axis]})" if axis in dims else "Replicate()" for axis in mesh_axes)
    return f"[{', '.join(placed)}] on ({', '.join(mesh_axes)})"
