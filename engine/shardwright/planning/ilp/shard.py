"""A strategy for every operator of a plan: the ILP's answer if it is better, else the recipe."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from shardwright.core.progress import Progress
from shardwright.cost.blocks import block_terms
from shardwright.cost.estimate import Estimate, from_terms
from shardwright.cost.memory import peak
from shardwright.cost.ops import edges
from shardwright.model.decoder import with_shared_sharding
from shardwright.model.graph import Kind
from shardwright.planning.ilp.constraints import ShardingConstraints, constraints_of
from shardwright.planning.ilp.description import Description, describe
from shardwright.planning.ilp.formulation import Formulation, formulate
from shardwright.planning.ilp.infeasibility import Conflict, find_conflict
from shardwright.planning.ilp.strategies import held_axes
from shardwright.planning.ilp.walk import GAP, ShardingWalk
from shardwright.planning.ilp.warm_start import lifted, rivals
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.strategies import Sharding
from shardwright.solver.clock import Clock
from shardwright.solver.evaluation import evaluate
from shardwright.solver.neighbourhoods import best_mix
from shardwright.solver.problem import Problem
from shardwright.solver.solve import Method, Solution, solve
from shardwright.solver.transforms import pinned
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

# Rounding must not put the recipe over a limit that was taken from its own memory.
_SLACK = 1 + 1e-9
_MAX_NAMED = 6
# The solver needs about 80 bytes for each pair of strategies. Past this, only a mix is solved.
_MOST_PAIRS = 5_000_000
# Of the time that is left, where a full solve is to follow.
_MIX_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Sharded:
    """A plan's sharding. `status` and the objectives are the ILP's; `as_is` means none ran."""

    status: str
    objective: float | None
    objective_bound: float | None
    limit_gib: float
    sharding: Sharding
    estimate: Estimate
    recipe_estimate: Estimate
    description: Description
    # Operators that leave the recipe, in a framework that runs nothing else.
    cannot_run: tuple[str, ...]
    notes: tuple[str, ...]
    # Why nothing is feasible, where that is proved.
    conflict: Conflict | None = None
    # Whether a sharding on the way to the ILP's answer was estimated faster, and is taken for it.
    refined: bool = False

    @property
    def departures(self) -> tuple[str, ...]:
        operators = self.description.operators
        return tuple(op.name for op in operators if op.differs and op.kind.computes)

    @property
    def departure_count(self) -> int:
        """An operator of an untied layer counts for that layer's share of its kind."""
        shares = {block.name: block.share for block in self.description.blocks}
        return math.ceil(sum(shares[name.partition(".")[0]] for name in self.departures) / _SLACK)


class SolverInput(NamedTuple):
    problem: Problem
    start: tuple[int, ...]
    # What stands unless the answer is clearly better: the recipe, or the shared sharding.
    to_beat: tuple[int, ...] | None


def memory_limit_gib(job: Job, plan: Plan, recipe_gib: float) -> float:
    """What safely fits; a recipe that is tight may stay as tight as it is."""
    safe, most = peak.safe_gib(job, plan), peak.limits_gib(job)[1]
    return job.sharding.memory_gib or float(max(safe, min(recipe_gib, most)))


def as_is(job: Job, plan: Plan, progress: Progress | None = None) -> Sharded:
    """The recipe with its pins, priced and described, without solving."""
    return Sharder(job, plan, progress).as_is()


def shard(job: Job, plan: Plan, progress: Progress | None = None) -> Sharded:
    return Sharder(job, plan, progress).solve()


class Sharder:
    """Formulates a plan's problem once, for its answer and for questions about it.

    `earlier` may be any other sharder. If only the constraints differ, its prices are kept.
    """

    def __init__(
        self,
        job: Job,
        plan: Plan,
        progress: Progress | None = None,
        earlier: "Sharder | None" = None,
    ) -> None:
        self.job, self.plan, self.progress = job, plan, progress or Progress()
        self.context = ShardingContext.of(job, plan)
        if earlier and (_unconstrained(earlier.job), earlier.plan) != (_unconstrained(job), plan):
            earlier = None
        if earlier:
            self.context.share_cache(earlier.context)
        self.constraints: ShardingConstraints = constraints_of(self.context)
        self.recipe_estimate: Estimate = (
            earlier.recipe_estimate if earlier else self._estimate(self.constraints.recipe)
        )
        self.limit_gib = memory_limit_gib(job, plan, self.recipe_estimate.allocated_gib)
        self._left_s = job.sharding.time_limit_s
        self._formulation: Formulation | None = None
        self._earlier: Formulation | None = earlier._formulation if earlier else None

    @property
    def formulation(self) -> Formulation:
        if self._formulation is None:
            limit_gib, step_s = self.limit_gib * _SLACK, self.recipe_estimate.step_s
            self._formulation = formulate(
                self.context,
                self.plan,
                self.constraints,
                limit_gib,
                step_s,
                self.progress,
                self._earlier,
            )
        return self._formulation

    def as_is(self) -> Sharded:
        result = self.described(self.constraints.pinned)
        refused = [
            f"{self.job.framework.name} cannot send {edge.source}'s dtype, and {edge.target} needs "
            "it in another layout."
            for edge in self.context.graph.edges
            if not edges.can_send(self.context, edge)
            and edges.edge_layouts(self.context, edge, result.sharding).forward_s
        ]
        status = "infeasible" if refused else result.status
        return replace(result, status=status, notes=(*refused, *result.notes))

    def solver_input(self) -> SolverInput:
        formulation, constraints = self.formulation, self.constraints
        problem, baseline = formulation.problem(), formulation.choice(constraints.baseline)
        if self.job.sharding.max_departures == 0 and not constraints.pins:
            if evaluate(problem, baseline).violations:
                return SolverInput(problem, baseline, None)
            # Fan-outs and weights are no departures, but stay too.
            return SolverInput(pinned(problem, dict(enumerate(baseline))), baseline, baseline)
        from_shared = self._from_shared(problem)
        given = (*from_shared, formulation.choice(constraints.pinned), baseline)
        scored = {choice: evaluate(problem, choice) for choice in dict.fromkeys(given)}
        feasible = [choice for choice in scored if not scored[choice].violations]
        if not feasible:
            return SolverInput(problem, given[0], None)
        if from_shared and problem.pair_count > _MOST_PAIRS:
            self._left_s = 0.0
        starts = feasible if from_shared else feasible[:1]
        return SolverInput(problem, min(starts, key=lambda c: scored[c].objective), feasible[0])

    def solve(self) -> Sharded:
        return self._finalized(*self._solution())

    def _solution(self) -> tuple[Solution, tuple[int, ...] | None]:
        problem, start, to_beat = self.solver_input()
        self.progress.report("Solving")
        # However many operators a program has, its graph is hardly more than a chain.
        method: Method = "small_first" if self.context.graph.batch else "auto"
        found = solve(
            problem,
            start=start,
            time_limit_s=self._left_s,
            gap=GAP,
            progress=self.progress,
            method=method,
        )
        return found, to_beat

    def _from_shared(self, problem: Problem) -> list[tuple[int, ...]]:
        """With all layers alike: the result, the ILP's own answer, and a mix of such answers."""
        if self.job.sharding.untie == "none":
            return []
        clock = Clock(self.job.sharding.time_limit_s, self.progress.quiet())
        together = Sharder(with_shared_sharding(self.job), self.plan, self.progress)
        solution, to_beat = together._solution()
        starts = []
        if solution.choice is not None:
            lift = partial(lifted, self.context, self.constraints, self.formulation)
            answer = lift(together.formulation.sharding(solution.choice))
            starts = [lift(together._finalized(solution, to_beat).sharding), answer]
            self.progress.report("Mixing shared shardings")
            others = [*map(lift, rivals(together.formulation, solution, GAP, clock))]
            share = 1 if problem.pair_count > _MOST_PAIRS else _MIX_SHARE
            mixing = Clock(share * clock.remaining_s, clock.progress)
            if others and (mix := best_mix(problem, [answer, *others], GAP, mixing)):
                starts.append(mix)
        self._left_s = clock.remaining_s
        return starts

    def _finalized(self, solution: Solution, to_beat: tuple[int, ...] | None) -> Sharded:
        """The answer is estimated in full, and has to beat the start by more than the gap."""
        notes = self._held_notes()
        if solution.choice is None:
            return self._unsolved(solution.status, notes)
        result = self.described(self.formulation.sharding(solution.choice))
        if to_beat is not None and to_beat != solution.choice:
            kept = self.formulation.sharding(to_beat)
            if self.cost_s(result.estimate) >= self.cost_s(self._priced(kept)) * (1 - GAP):
                notes.append(f"The solver's answer gains under {GAP:.1%}, so it is not taken.")
                result = self.described(kept)
        while faster := self._faster_on_the_way(result):
            result = replace(self.described(faster), refined=True)
        if result.refined:
            notes.append(
                "The solver's own answer, which is to a linear model of the step, is estimated "
                "slower than this one, which takes only some of its changes."
            )
        return replace(
            result,
            status=solution.status,
            objective=solution.objective,
            objective_bound=solution.lower_bound,
            notes=(*result.notes, *notes),
        )

    def _faster_on_the_way(self, result: Sharded) -> Sharding | None:
        """The ILP's objective is linear and the step is not, so fewer changes may gain more."""
        if result.sharding == self.constraints.pinned:
            return None
        goal, priced, formulation = result.sharding, result.estimate, self.formulation
        walk = ShardingWalk(self.context, goal, priced, self.limit_gib, self.progress)
        for sharding, _, estimate in reversed([*walk.points()]):
            if (
                self.cost_s(estimate) * _SLACK < self.cost_s(priced)
                and all(sharding[name] in some for name, some in formulation.choices.items())
                and not evaluate(formulation.problem(), formulation.choice(sharding)).violations
            ):
                return sharding
        return None

    def _unsolved(self, status: str, notes: list[str]) -> Sharded:
        conflict = None
        why = "No sharding was found within sharding.time_limit_s, though one may exist."
        if status == "infeasible":
            conflict = find_conflict(self.job, self.formulation, self.progress)
            why = conflict.message
        shown = self.described(self.constraints.pinned)
        what = f"The recipe{', with the pins,' if self.constraints.pins else ''} is shown."
        return replace(shown, status=status, conflict=conflict, notes=(why, what, *notes))

    def _estimate(self, sharding: Sharding) -> Estimate:
        return from_terms(self.job, self.plan, block_terms(self.context, sharding, self.progress))

    def _priced(self, sharding: Sharding) -> Estimate:
        is_recipe = sharding == self.constraints.recipe
        return self.recipe_estimate if is_recipe else self._estimate(sharding)

    def described(self, sharding: Sharding) -> Sharded:
        priced = self._priced(sharding)
        description = describe(self.context, sharding, self.constraints, self.progress)
        cannot_run = () if self.job.framework.runs_any_sharding else _beyond_recipe(description)
        notes = []
        if cannot_run:
            more = len(cannot_run) - _MAX_NAMED
            named = ", ".join(cannot_run[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
            able = "The program itself in" if self.context.graph.batch else "An export to"
            notes.append(
                f"{self.job.framework.name} runs only its recipe, and so cannot run {named}. "
                f"{able} JAX or DTensor can."
            )
        if (excess_gib := priced.allocated_gib - self.limit_gib * _SLACK) > 0:
            given_gib = self.job.sharding.memory_gib
            limit = f"sharding.memory_gib of {given_gib:g}" if given_gib else "what fits the device"
            notes.append(f"Its tensors are {excess_gib:.2f} GiB over {limit}.")
        return Sharded(
            "as_is", None, None, self.limit_gib, sharding, priced, self.recipe_estimate,
            description, cannot_run, tuple(notes),
        )  # fmt: skip

    def cost_s(self, priced: Estimate) -> float:
        """The step, with what a soft limit charges."""
        excess_gib = max(priced.allocated_gib - self.limit_gib, 0)
        return priced.step_s + (self.job.sharding.overbudget_coeff or 0) * excess_gib

    def _held_notes(self) -> list[str]:
        notes = []
        if held := held_axes(self.context, "main"):
            notes.append(f"The solver moves three axes at most, and left {', '.join(held)} alone.")
        if self.job.model.experts and self.job.mesh and not self.context.stage_mesh.axes("ep"):
            notes.append(
                "Every device holds every expert, which is not the solver's to change. "
                "To spread them, give sharding.rules.experts an axis."
            )
        elif self.job.model.experts:
            notes.append("Which device holds which experts was not the solver's to change.")
        return notes


def _unconstrained(job: Job) -> Job:
    """Of the sharding section, only these bear on an edge's cost terms."""
    section = job.sharding
    kept = type(section)(
        rules=section.rules,
        forward_only=section.forward_only,
        untie=section.untie,
        untie_layers=section.untie_layers,
    )
    return replace(job, sharding=kept)


def _beyond_recipe(description: Description) -> tuple[str, ...]:
    """Operators first; a fan-out or a weight is named where it is the only change."""
    changed = [
        op for op in description.operators if op.leaves_recipe and op.kind is not Kind.STREAM
    ]
    return tuple(op.name for op in sorted(changed, key=lambda op: not op.kind.computes))
