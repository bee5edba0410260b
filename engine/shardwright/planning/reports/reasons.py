"""Why a plan has each degree, and recompute: what the best plan that does the opposite loses."""

from dataclasses import dataclass, replace

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.planning.check.check import check
from shardwright.planning.search.search import Search
from shardwright.planning.select import with_plan
from shardwright.spec.job import Job

_DEGREES = ("tp", "pp", "cp", "ep")
# That a plan does without these needs a reason too.
_USUAL = ("tp", "pp")


@dataclass(frozen=True)
class Reason:
    # A degree, `zero` for its stages 2 and 3, or `recompute`.
    key: str
    # Whether the chosen plan uses it. The other plan does the opposite.
    is_used: bool
    # The best such plan; where none fits, the closest miss; and None where none is valid.
    other: Estimate | None
    # The part of the step that grows most in it, and by how much at the chosen plan's batch.
    part: str = ""
    added_s: float = 0.0
    # Asking for a degree admits plans that the search otherwise leaves out as not known to run.
    # This says why.
    unverified: str | None = None


def reasons(job: Job, chosen: Estimate, progress: Progress) -> tuple[Reason, ...]:
    """The job's other bounds hold, and that of the key itself is set aside."""
    plan, found = chosen.plan, list[Reason]()
    # For each key: whether it is used, and the search's bound for the opposite.
    opposites: dict[str, tuple[bool, object]] = {
        key: (True, 1) if getattr(plan, key) > 1 else (False, {"min": 2})
        for key in _DEGREES
        if getattr(plan, key) > 1 or key in _USUAL
    }
    if plan.zero > 1:
        opposites["zero"] = True, {"max": 1}
    if plan.recompute != "none":
        opposites["recompute"] = True, "none"
    for key, (is_used, bound) in opposites.items():
        progress.report("Trying the opposite", len(found), len(opposites))
        other = _best(job, key, bound, progress)
        more = (*_largest_growth(chosen, other), _unverified(job, other)) if other else ()
        found.append(Reason(key, is_used, other, *more))
    return tuple(found)


def _best(job: Job, key: str, bound: object, progress: Progress) -> Estimate | None:
    bounded = replace(job, plan=None, search=job.search.with_bounds({key: bound}))
    try:
        search = Search(bounded, progress.quiet())
    except InputError:  # The bounds allow nothing.
        return None
    return search.best() or search.closest_miss()


def _unverified(job: Job, other: Estimate) -> str | None:
    planned = with_plan(job, other.plan)
    findings = check(planned, planned.plan).findings if planned.plan else ()
    return next((each.message for each in findings if each.rule.startswith("unverified")), None)


def _largest_growth(chosen: Estimate, other: Estimate) -> tuple[str, float]:
    steps = chosen.plan.global_batch / other.plan.global_batch
    added_s = {part: steps * s - chosen.time_s.get(part, 0) for part, s in other.time_s.items()}
    return max(added_s.items(), key=lambda each: each[1])
