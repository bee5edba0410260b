"""The dtensor target."""

from shardwright.formats.export.target import Exported
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job


def write(job: Job, sharded: Sharded) -> Exported:
    return Exported(f"MESH = {dict(sharded.description.mesh)!a}\n", ("Only the mesh is written.",))
