"""Rules for a mesh and a recipe that the user wrote: they cover the devices, and divide evenly."""

from math import prod

import numpy as np

from shardwright.core.arrays import Numbers
from shardwright.parallel.plans import Plans
from shardwright.parallel.rules.rule import Case, Rule


def _factors(axes: dict[str, int]) -> str:
    return " × ".join(f"{axis} {size}" for axis, size in axes.items())


def _axis_size(c: Case, p: Plans, axis: str) -> Numbers:
    if c.job.mesh:
        return dict(c.job.mesh)[axis]
    return p.dp * p.cp * p.tp // (p.ep * p.etp) if axis == "edp" else getattr(p, axis)


def _uneven(c: Case, p: Plans) -> dict[str, Numbers]:
    """Per dim of the rules, whether it fails to divide. The vocabulary is padded instead."""
    return {
        dim: _size(c, p, dim) % prod(_axis_size(c, p, axis) for axis in axes) != 0
        for dim, axes in c.job.sharding.dim_rules.items()
        if dim != "vocab" or not c.job.pads_vocab
    }


def _size(c: Case, p: Plans, dim: str) -> Numbers:
    return {"seq": c.seq, "batch": p.dp * p.micro_batch}.get(dim, c.size(dim))


def _first_uneven(c: Case, p: Plans) -> dict[str, object]:
    dim = next(dim for dim, uneven in _uneven(c, p).items() if np.any(uneven))
    sizes = {a: np.ravel(_axis_size(c, p, a))[0] for a in c.job.sharding.dim_rules[dim]}
    return {"dim": dim, "size": _size(c, p, dim), "ways": _factors(sizes)}


UNEVEN = Rule(
    "rules.uneven",
    lambda c, p: np.any(np.broadcast_arrays(p.dp < 0, *_uneven(c, p).values()), axis=0),
    "sharding.rules splits {dim} {size} over {ways}, which does not divide it",
    figures=_first_uneven,
)

RULES = (
    Rule(
        "devices",
        lambda c, p: prod(size for _, size in c.job.mesh) != c.devices,
        "the mesh {factors} is not the {c.devices} devices "
        "(nodes {c.cluster.nodes} × devices_per_node {c.cluster.devices_per_node})",
        ("nodes",),
        figures=lambda c, p: {"factors": _factors(dict(c.job.mesh))},
    ),
    Rule(
        "batch",
        lambda c, p: p.global_batch % (p.dp * p.micro_batch) != 0,
        "global_batch {global_batch} does not divide by the {dp} devices that split the batch "
        "× micro_batch {micro_batch}",
        ("global_batch", "micro_batch"),
    ),
    UNEVEN,
    Rule(
        "mesh.framework",
        lambda c, p: not c.framework.runs_any_sharding,
        "{c.framework.name} does not run a mesh laid out by hand; export it to JAX or DTensor",
        ("framework",),
        "warning",
    ),
)
