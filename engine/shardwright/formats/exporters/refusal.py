"""What an export says of a plan that it refuses, or that may not fit in memory."""

import shlex
from collections.abc import Sequence

from shardwright.core.documents import Document
from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.formats.exporters.job_comment import pair
from shardwright.formats.exporters.target import CannotExportError
from shardwright.planning.fit.pricing import host_needed_gib
from shardwright.planning.improve.nearest import nearest_fitting, way_to
from shardwright.planning.select import with_plan
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan


def cautions(estimate: Estimate) -> tuple[str, ...]:
    """The warning at the top of the file, if the plan is tight, does not fit, or offloads."""
    if estimate.verdict == "fits" and estimate.host_gib:
        ram_gib = host_needed_gib(estimate.host_gib)
        return (
            f"It offloads {estimate.host_gib:,.1f} GiB, so a node needs {ram_gib:,} GiB of RAM.",
        )
    if estimate.verdict == "fits":
        return ()
    state = "is tight, and may" if estimate.verdict == "tight" else "does not fit, and will"
    return (f"This plan {state} run out of memory: it needs {_needed(estimate)}.",)


def too_large(
    given: Job, job: Job, estimate: Estimate, progress: Progress, hint: str = ""
) -> CannotExportError:
    """The refusal of a plan that does not fit. `job` is `given` under the target's profile."""
    nearest = nearest_fitting(with_plan(job, estimate.plan), progress)
    reason = f"the plan does not fit: it needs {_needed(estimate)}"
    hint += "\n  To write it all the same: --force"
    return refused([reason], given, estimate.plan, nearest, hint, forcible=True)


def refused(
    reasons: Sequence[str], given: Job, plan: Plan, nearest: Job | None, hint: str, forcible: bool
) -> CannotExportError:
    """The reasons, with the nearest plan that would be written and the keys that lead to it."""
    if nearest is None:
        message = "\n  ".join((*reasons, "No nearby plan avoids this."))
        return CannotExportError(message, None, hint, forcible)
    overrides, found = way_to(nearest, given, plan)
    advice = (
        f"The nearest plan that {'fits' if forcible else 'it can express'} is {found.plan.name} "
        f"({found.step_s:.3g} s a step, {found.verdict})."
    )
    data: Document = {"set": overrides, "name": found.plan.name, "plan": found.plan.section()}
    data |= {"step_s": found.step_s, "verdict": found.verdict}
    sets = " ".join(f"--set {shlex.quote(pair(*item))}" for item in overrides.items())
    flags = f"\n  Change this plan by: {sets}{hint}"
    return CannotExportError("\n  ".join((*reasons, advice)), data, flags, forcible)


def _needed(estimate: Estimate) -> str:
    if estimate.overflows_host and estimate.device_gib <= estimate.capacity_gib:
        return f"{estimate.host_gib:,.0f} GiB on a host of {estimate.host_capacity_gib:,.0f}"
    return f"{estimate.device_gib:,.1f} GiB on a device of {estimate.capacity_gib:g}"
