"""A plan in a framework's own words. A new target is one module, and one row of `TARGETS`."""

from collections.abc import Mapping

from shardwright.core.errors import InputError, suggestion
from shardwright.formats.export import dtensor, jax
from shardwright.formats.export.target import CannotExportError, Exported, Target
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job

__all__ = ["TARGETS", "CannotExportError", "Exported", "Target", "export"]

TARGETS: Mapping[str, Target] = {
    "jax": Target("JAX", ".py", jax.write),
    "dtensor": Target("PyTorch DTensor", ".py", dtensor.write),
}


def export(job: Job, sharded: Sharded, target: str) -> Exported:
    """Raises `CannotExportError` for what the target cannot express."""
    if target not in TARGETS:
        raise InputError(f"there is no export target {target}; {suggestion(target, TARGETS)}")
    if sharded.status in ("infeasible", "unknown"):
        raise CannotExportError(" ".join(("There is no sharding to export.", *sharded.notes[:1])))
    return TARGETS[target].write(job, sharded)
