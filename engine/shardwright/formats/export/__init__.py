"""A plan in a framework's own words. A new target is one module, and one row of `TARGETS`."""

from collections.abc import Mapping

from shardwright.core.errors import InputError, suggestion
from shardwright.formats.export import (
    accelerate,
    deepspeed,
    dtensor,
    jax,
    megatron,
    mindformers,
    problem,
    torchtitan,
    trace,
)
from shardwright.formats.export.refusal import launched, limits_of
from shardwright.formats.export.target import CannotExportError, Exported, Launcher, Target
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

__all__ = [
    "TARGETS",
    "CannotExportError",
    "Exported",
    "Launcher",
    "Target",
    "export",
    "export_plan",
    "launch_settings",
]

TARGETS: Mapping[str, Target | Launcher] = {
    "megatron": megatron.LAUNCHER,
    "torchtitan": torchtitan.LAUNCHER,
    "deepspeed": deepspeed.LAUNCHER,
    "accelerate": accelerate.LAUNCHER,
    "mindformers": mindformers.LAUNCHER,
    "jax": Target("JAX", ".py", jax.write),
    "dtensor": Target("PyTorch DTensor", ".py", dtensor.write),
    "trace": Target("Perfetto", ".json", trace.write, solves=False),
    "problem": Target("the solver (a problem file)", ".json", problem.write, solves=False),
}


def export(job: Job, sharded: Sharded, target: str) -> Exported:
    """Raises `CannotExportError` for what the target cannot express."""
    if target not in TARGETS:
        raise InputError(f"there is no export target {target}; {suggestion(target, TARGETS)}")
    if isinstance(row := TARGETS[target], Launcher):
        return export_plan(job, sharded.estimate.plan, target)
    if sharded.status in ("infeasible", "unknown") and target != "problem":
        raise CannotExportError(" ".join(("There is no sharding to export.", *sharded.notes[:1])))
    return row.write(job, sharded)


def export_plan(job: Job, plan: Plan, target: str, form: str | None = None) -> Exported:
    """For a `Launcher`. Raises `CannotExportError`, with the nearest plan that it can express."""
    launchers = {name: row for name, row in TARGETS.items() if isinstance(row, Launcher)}
    if target not in launchers:
        raise InputError(f"{target} is not a launch target; {suggestion(target, launchers)}")
    row = launchers[target]
    if form is not None and form not in row.forms:
        raise InputError(f"{target} has no form {form}; use {' or '.join(row.forms)}")
    return launched(row, job, plan, form or row.default_form)


def launch_settings(job: Job, plan: Plan) -> Mapping[str, str] | None:
    """The plan as flags or keys of the job's own framework; None if it cannot be written so."""
    for row in TARGETS.values():
        if isinstance(row, Launcher) and row.framework == job.framework.name:
            refused = any(limits_of(row, job, plan, row.default_form))
            return None if refused else row.write(job, plan, row.default_form).settings
    return None
