"""The solver's entry point."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from shardwright.core.progress import Progress
from shardwright.solver.clock import Clock, OutOfTimeError
from shardwright.solver.departures import fewest_departures
from shardwright.solver.evaluation import Evaluation, evaluate, lower_bounds
from shardwright.solver.graph import Graph
from shardwright.solver.incumbent import TOLERANCE, Incumbent
from shardwright.solver.lowering import lower, without_idle_rows
from shardwright.solver.problem import Problem
from shardwright.solver.search import Search
from shardwright.solver.ties import back_to_baseline, no_heavier
from shardwright.solver.validation import validate

# In CP-SAT's deterministic time, roughly seconds: settling ties must not become a second search.
TIE_EFFORT = 0.1


@dataclass(frozen=True, eq=False)
class Solution:
    """`optimal` and `infeasible` are proved. Without a choice, the objective is infinite."""

    status: Literal["optimal", "feasible", "infeasible", "unknown"]
    choice: tuple[int, ...] | None
    objective: float
    lower_bound: float
    evaluation: Evaluation | None


@dataclass(frozen=True, eq=False)
class Update:
    """The best answer and bound so far. Without a choice, the objective is infinite."""

    elapsed_s: float
    objective: float
    lower_bound: float
    choice: tuple[int, ...] | None


def solve(
    problem: Problem,
    *,
    start: Sequence[int] | None = None,
    time_limit_s: float = 10.0,
    gap: float = 0.0,
    progress: Progress | None = None,
    seed: int = 0,
    work_limit: int | None = None,
    method: Literal["auto", "small", "large"] = "auto",
    listener: Callable[[Update], None] | None = None,
) -> Solution:
    """The best choice found within the time limit, and never a worse one than a feasible `start`.

    It may stop once `objective - lower_bound <= gap * objective`. Raises CancelledError.
    """
    clock = Clock(time_limit_s, progress or Progress())
    clock.progress.check()
    validate(problem)
    if not gap >= 0:
        raise ValueError(f"gap {gap} is not zero or more")
    if not problem.minimize_departures:
        return _least_cost(problem, [start], gap, clock)

    half = Clock(clock.remaining_s / 2, clock.progress)
    fewest = _least_cost(fewest_departures(problem), [start], 0.0, half)
    if fewest.status == "infeasible":
        return fewest
    if fewest.choice is not None:
        problem = replace(problem, max_departures=evaluate(problem, fewest.choice).departures)
    solution = _least_cost(problem, [start, fewest.choice], gap, clock)
    if solution.status == "optimal" and fewest.status != "optimal":
        return replace(solution, status="feasible")
    return solution


def _least_cost(
    problem: Problem, starts: list[Sequence[int] | None], gap: float, clock: Clock
) -> Solution:
    best = Incumbent(problem)
    for start in starts if problem.nodes else [()]:
        if start is not None:
            best.offer(start)
    if not problem.nodes:
        return _solution(best, math.inf, math.inf)

    graph = lower(problem)
    most = min(graph.most_cost(), math.inf if problem.max_cost is None else problem.max_cost)
    ceiling = most + (TOLERANCE * abs(most) or TOLERANCE)
    search = Search(best, ceiling, gap, clock)
    with suppress(OutOfTimeError):
        search.run(graph)
        if search.bound < best.to_beat(TOLERANCE):
            _settle_ties(problem, graph, best, clock)
    clock.progress.check()
    return _solution(best, max(search.bound, lower_bounds(problem).objective), ceiling)


def _settle_ties(problem: Problem, graph: Graph, best: Incumbent, clock: Clock) -> None:
    if best.choice and (nearby := no_heavier(graph, best.choice)):
        Search(best, math.inf, 0.0, clock, TIE_EFFORT).run(without_idle_rows(nearby))
    if best.choice and (nearby := back_to_baseline(problem, graph, best.choice)):
        Search(best, math.inf, 0.0, clock, TIE_EFFORT).run(without_idle_rows(nearby))


def _solution(best: Incumbent, bound: float, ceiling: float) -> Solution:
    if best.choice is None and bound >= ceiling:
        return Solution("infeasible", None, math.inf, math.inf, None)
    if best.choice is None:
        return Solution("unknown", None, math.inf, bound, None)
    if bound >= best.to_beat(TOLERANCE):
        return Solution("optimal", best.choice, best.objective, best.objective, best.evaluation)
    return Solution("feasible", best.choice, best.objective, bound, best.evaluation)
