"""A strategy for every operator of a plan: the ILP's answer if it is better, else the recipe."""

from dataclasses import dataclass

from shardwright.core.progress import Progress
from shardwright.cost import memory
from shardwright.cost.choices import held_axes
from shardwright.cost.estimate import Estimate, estimate
from shardwright.cost.recipe import recipe
from shardwright.cost.setting import Setting
from shardwright.cost.strategies import Sharding
from shardwright.planning.description import Description, describe
from shardwright.planning.formulation import formulate
from shardwright.solver.solve import solve
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

# The solver stops this near its bound, and a smaller gain is not worth leaving the recipe for.
GAP = 1e-3
# Rounding must not put the recipe over a limit that was taken from its own memory.
_SLACK = 1 + 1e-9


@dataclass(frozen=True, eq=False)
class Sharded:
    """`status` and the two objectives concern the linear problem; `as_is` means there was none."""

    status: str
    objective: float | None
    objective_bound: float | None
    limit_gib: float
    sharding: Sharding
    estimate: Estimate
    recipe_estimate: Estimate
    description: Description
    notes: tuple[str, ...] = ()

    @property
    def departures(self) -> tuple[str, ...]:
        operators = self.description.operators
        return tuple(op.name for op in operators if op.differs and op.kind.computes)


def memory_limit_gib(job: Job, recipe_gib: float) -> float:
    """What safely fits; a recipe that is tight may stay as tight as it is."""
    safe, most = memory.limits_gib(job)
    return job.sharding.memory_gib or max(safe, min(recipe_gib, most))


def as_is(job: Job, plan: Plan) -> Sharded:
    """The recipe, priced and described, without solving."""
    setting = Setting.of(job, plan)
    baseline = recipe(setting)
    priced = estimate(job, plan, baseline)
    limit_gib = memory_limit_gib(job, priced.allocated_gib)
    description = describe(setting, baseline, baseline)
    return Sharded("as_is", None, None, limit_gib, baseline, priced, priced, description)


def shard(job: Job, plan: Plan, progress: Progress | None = None) -> Sharded:
    progress = progress or Progress()
    setting, base = Setting.of(job, plan), as_is(job, plan)
    limit_gib, baseline = base.limit_gib * _SLACK, base.estimate
    posed = formulate(setting, plan, base.sharding, limit_gib, baseline.step_s, progress)
    progress.report("Solving")
    solution = solve(
        posed.problem,
        start=[0] * len(posed.choices),
        time_limit_s=job.sharding.time_limit_s,
        gap=GAP,
        progress=progress,
    )
    notes = []
    if held := held_axes(setting):
        notes.append(f"{', '.join(held)} stayed where the recipe has them.")
    chosen, priced = base.sharding, baseline
    if solution.choice is None:
        reason = "No sharding fits" if solution.status == "infeasible" else "None was found to fit"
        notes.append(f"{reason} in {base.limit_gib:.1f} GiB, so the recipe is shown.")
    elif any(solution.choice):
        answer = posed.sharding(solution.choice)
        again = estimate(job, plan, answer)
        if again.step_s < baseline.step_s * (1 - GAP) or baseline.allocated_gib > limit_gib:
            chosen, priced = answer, again
            notes.append(f"{job.framework.name} runs the recipe; departures need code of your own.")
        else:
            notes.append(f"The solver's answer gains under {GAP:.1%}, so the recipe is kept.")
    found = solution.choice is not None
    return Sharded(
        solution.status,
        solution.objective if found else None,
        solution.lower_bound if found else None,
        base.limit_gib,
        chosen,
        priced,
        baseline,
        describe(setting, chosen, base.sharding),
        tuple(notes),
    )
