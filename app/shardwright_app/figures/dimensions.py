"""A plan's dimensions as the Mesh view lists them: degree, links, and one rank's groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shardwright.core.arrays import Ints
from shardwright.mesh.mesh import Mesh
from shardwright.parallel import ranks
from shardwright_app.figures.subject import Subject
from shardwright_app.phrases import counted

NAMES = {
    "tp": "tensor",
    "cp": "context",
    "dp": "data",
    "pp": "pipeline",
    "ep": "expert",
    "etp": "expert tensor",
    "edp": "expert data",
}


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    mesh: Mesh
    axes: tuple[str, ...]
    link: ranks.Link
    # Whether the fast link joins exactly one node, as it does outside rack-scale systems.
    link_is_node: bool

    def coordinates(self, of: Ints) -> Ints:
        found = np.zeros_like(of)
        for index in map(self.mesh.index, self.axes):
            size, stride = self.mesh.sizes[index], self.mesh.strides[index]
            found = found * size + of // stride % size
        return found

    def coordinate(self, rank: int) -> int:
        return int(self.coordinates(np.array([rank]))[0])

    def group(self, rank: int) -> Mesh:
        return self.mesh.group(rank, self.axes)

    def joins(self, other: "Dimension") -> bool:
        """Whether one group can run along both: the experts' view does not mix with the other."""
        return other.link.degree > 1 and set(other.axes) <= set(self.mesh.names)

    @cached_property
    def run(self) -> int:
        """How many consecutive ranks have the same coordinate."""
        indices = [i for i in map(self.mesh.index, self.axes) if self.mesh.sizes[i] > 1]
        return min((self.mesh.strides[index] for index in indices), default=self.mesh.size)

    @property
    def link_text(self) -> str:
        if self.link.degree == 1:
            return "not split"
        places = ("in a node", "across nodes")
        if not self.link_is_node:
            places = ("on the fast link", "over the network")
        rate = self.link.gb_per_s
        return f"{places[self.link.crosses_domains]}, {rate:,.{0 if rate >= 10 else 1}f} GB/s"

    def groups_text(self) -> str:
        degree = self.link.degree
        groups = counted(self.mesh.size // degree, "group")
        return f"{groups}, stride {self.run:,}" if degree > 1 else ""

    def members_text(self, rank: int) -> str:
        group = self.group(rank)
        if group.size <= 4:
            return ", ".join(map(str, group.ranks().ravel()))
        last = group.rank({name: size - 1 for name, size in group.shape.items()})
        return f"{group.offset}, {group.offset + self.run}, …, {last}"


def dimensions_of(subject: Subject) -> dict[str, Dimension]:
    """From the nearest ranks to the farthest, then the experts' view of the same devices."""
    job, plan = subject.job, subject.sharded.estimate.plan
    link_is_node = job.cluster.domain == job.cluster.devices_per_node
    return {
        name: Dimension(
            name, *ranks.mesh_along(plan, name), ranks.link(job, plan, name), link_is_node
        )
        for name in ranks.dimensions(job, plan)
    }
