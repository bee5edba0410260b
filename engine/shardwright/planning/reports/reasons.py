"""Why a plan has its degrees: for each, the best plan that does the opposite, and what it loses."""

from dataclasses import dataclass, replace

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.planning.search.search import Search
from shardwright.spec.job import Job
from shardwright.spec.search import SearchSection

_DEGREES = ("tp", "pp", "cp", "ep")
# That a plan does without these needs a reason too.
_USUAL = ("tp", "pp")


@dataclass(frozen=True)
class Reason:
    degree: str
    # Whether the chosen plan splits along it. The other plan does the opposite.
    is_used: bool
    # The best such plan; where none fits, the closest miss; and None where none is valid.
    other: Estimate | None
    # The part of the step that grows most in it, and by how much at the chosen plan's batch.
    part: str = ""
    added_s: float = 0.0


def reasons(job: Job, chosen: Estimate, progress: Progress) -> tuple[Reason, ...]:
    """The job's other bounds hold, and that of the degree itself is set aside."""
    found = []
    for degree in _DEGREES:
        if (is_used := getattr(chosen.plan, degree) > 1) or degree in _USUAL:
            progress.report(f"Trying {'without' if is_used else 'with'} {degree.upper()}")
            other = _best(job, degree, 1 if is_used else {"min": 2}, progress)
            growth = _largest_growth(chosen, other) if other else ()
            found.append(Reason(degree, is_used, other, *growth))
    return tuple(found)


def _best(job: Job, degree: str, bound: object, progress: Progress) -> Estimate | None:
    update = {degree: getattr(SearchSection.read({degree: bound}, "search"), degree)}
    bounded = replace(job, plan=None, search=job.search.model_copy(update=update))
    try:
        search = Search(bounded, progress.quiet())
    except InputError:  # The bounds allow nothing.
        return None
    return search.best() or search.closest_miss()


def _largest_growth(chosen: Estimate, other: Estimate) -> tuple[str, float]:
    steps = chosen.plan.global_batch / other.plan.global_batch
    added_s = {part: steps * s - chosen.time_s.get(part, 0) for part, s in other.time_s.items()}
    return max(added_s.items(), key=lambda each: each[1])
