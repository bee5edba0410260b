"""What the engine is asked about a job, in the order that answers the user soonest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from shardwright.core.progress import Progress
from shardwright.model.counts import parameters
from shardwright.model.decoder import graph_of
from shardwright.planning.check.check import check
from shardwright.planning.defaults import brief_section
from shardwright.planning.ilp.shard import Sharded, Sharder, as_is
from shardwright.planning.search.search import Ranking, search, with_headroom
from shardwright.spec.custom_graph import ProgramModel
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan, PlanSection
from shardwright.spec.search import SizeSection
from shardwright.spec.sharding import ShardingSection

# The answer alone comes in a fraction of the time of the whole table.
FIRST_PLANS = 1
LISTED_FAMILIES = 30
LISTED_PLANS = 200

_SOLVER_ONLY = ("pins", "max_departures", "baseline", "time_limit_s", "overbudget_coeff")


@dataclass(frozen=True)
class SolverAnswer:
    sharded: Sharded


@dataclass(frozen=True)
class SearchEnded:
    """No fuller ranking is to come."""


@dataclass(frozen=True)
class PlanOutdated:
    """The plan that was picked from the table does not suit the job any more."""

    reason: str


class ShardingSolver:
    """Keeps the last problem's prices, which a pin does not change. For one thread."""

    def __init__(self) -> None:
        self._last: Sharder | None = None

    def solve(self, job: Job, plan: Plan, progress: Progress) -> Sharded:
        sharder = Sharder(job, plan, progress, earlier=self._last)
        sharder.formulation  # noqa: B018 - Kept even if the solve is cancelled.
        self._last = sharder
        return sharder.solve()


def as_searched(job: Job) -> Job:
    """Without what the search ignores, so that a pin or a pick needs no new search."""
    defaults = {key: ShardingSection.model_fields[key].default for key in _SOLVER_ONLY}
    # Built anew, since a copy would remember which keys were given, and so differ.
    sharding = ShardingSection.model_construct(**dict(job.sharding) | defaults)
    return replace(job, plan=None, sharding=sharding, size=SizeSection(), machines=())


def analyse(
    job: Job,
    picked: bool,
    every: bool,
    known: Ranking | None,
    complete: bool,
    solver: ShardingSolver | None,
    progress: Progress,
) -> Iterator[object]:
    """Yields each result as it is ready. `known` is this job's ranking, perhaps not `complete`."""
    yield parameters(graph_of(job))
    plan = None
    if job.plan is not None:
        checked = check(job, job.plan)
        own = as_is(job, checked.plan, progress) if checked.valid else None
        if picked and own is None:
            yield PlanOutdated(checked.findings[0].message)
            return
        if picked and own and own.recipe_estimate.verdict == "fails":
            yield PlanOutdated("it no longer fits in memory")
            return
        yield checked
        if own:
            plan = checked.plan
            yield own
    if plan and solver and isinstance(job.model, ProgramModel):  # It is here for its sharding.
        yield _solved(solver, job, plan, progress)
        solver = None

    if not job.mesh:  # A hand-made mesh has nothing to do with the search's plans.
        ranking = known
        if ranking is None:
            ranking = search(job, FIRST_PLANS, progress, every=every)
            yield ranking
        if job.plan is None and (best := ranking.best or ranking.closest_miss):
            plan = best.plan
            # The search may have chosen the batch too, which a plan section cannot say.
            if plan.global_batch == job.training.global_batch:
                yield check(job, PlanSection.read(brief_section(job, plan), "plan"))
            yield as_is(job, plan, progress)
        if not (known and complete) and len(ranking.plans) == FIRST_PLANS < ranking.fitting:
            whole = search(job, LISTED_PLANS if every else LISTED_FAMILIES, progress, every=every)
            yield with_headroom(whole, progress)
    yield SearchEnded()
    if plan and solver:
        yield _solved(solver, job, plan, progress)


def _solved(solver: ShardingSolver, job: Job, plan: Plan, progress: Progress) -> SolverAnswer:
    progress.report("Sharding")
    return SolverAnswer(solver.solve(job, plan, progress))
