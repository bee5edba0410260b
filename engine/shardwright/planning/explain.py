"""Why an operator has its strategy: what each other one would add."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shardwright.core.units import GIB, format_time
from shardwright.cost.pins import pin_text, variant_text
from shardwright.cost.strategies import input_port, output_port
from shardwright.model.graph import Kind, Operator
from shardwright.planning.explain_edges import explain_edge
from shardwright.planning.explained import Alternative, EdgeExplanation, OperatorExplanation
from shardwright.planning.shard import GAP, Sharded, Sharder
from shardwright.solver.completions import Completion, completions
from shardwright.solver.evaluation import Evaluation, evaluate
from shardwright.solver.problem import Problem

__all__ = [
    "Alternative",
    "EdgeExplanation",
    "OperatorExplanation",
    "explain_edge",
    "explain_operator",
]

# Of `sharding.time_limit_s`: somebody is waiting, and what is still open has its bounds.
_TIME_SHARE = 0.1


def explain_operator(
    sharder: Sharder, sharded: Sharded, name: str, solve_again: bool = True
) -> OperatorExplanation:
    """A pin on the operator itself is set aside; every other pin and limit holds."""
    operator, posed = sharder.setting.graph[name], sharder.posed
    numbers = {other: number for number, other in enumerate(posed.choices)}
    node, own_pin = numbers[name], f"sharding.pins.{name}"
    choice, problem = posed.choice(sharded.sharding), posed.problem([own_pin])
    now = evaluate(posed.base, choice)
    producers = (sharder.setting.graph[x.producer] for x in operator.inputs)
    weights = [numbers[op.name] for op in producers if op.kind is Kind.PARAMETER]
    moves = [
        _moved(problem, choice, node, strategy, weights)
        for strategy in range(len(posed.choices[name]))
    ]
    alternatives = []
    for move in moves:
        sharder.progress.check()
        scored = evaluate(posed.base, move)
        breaks = tuple(field for field in posed.broken(move, scored) if field != own_pin)
        added = _added(scored, now)
        alternatives.append(_alternative(sharder, sharded, operator, move[node], added, breaks))
    # A sharding that cannot run has no time for others to add to.
    solve_again = solve_again and math.isfinite(now.objective)
    if solve_again:
        limit_s = _TIME_SHARE * sharder.job.sharding.time_limit_s
        found = completions(
            problem, node, moves, time_limit_s=limit_s, gap=GAP, progress=sharder.progress
        )
        alternatives = [_solved(a, c, now) for a, c in zip(alternatives, found, strict=True)]
    alternatives.sort(key=_rank)
    description = sharded.description
    return OperatorExplanation(
        next(described for described in description.operators if described.name == name),
        tuple(alternatives),
        tuple(edge for edge in description.edges if name in (edge.source, edge.target)),
        solve_again,
        _summary(name in sharder.steering.pins, alternatives, solve_again, now.objective),
    )


def _moved(
    problem: Problem, choice: Sequence[int], node: int, strategy: int, weights: Sequence[int]
) -> list[int]:
    """One node takes another strategy, and each of its weights the best one to go with that."""
    moved = list(choice)
    if strategy == choice[node]:
        return moved
    for member in _tied(problem, node):
        moved[member] = strategy
    for tied in (_tied(problem, weight) for weight in weights):
        cost = np.sum([problem.nodes[n].compute + problem.nodes[n].communication for n in tied], 0)
        for edge in (edge for edge in problem.edges if edge.nodes[0] in tied):
            cost += edge.cost.column(moved[edge.nodes[1]])
        for member in tied:
            moved[member] = int(cost.argmin())
    return moved


def _tied(problem: Problem, node: int) -> list[int]:
    leaders = [
        n if other.follows is None else other.follows for n, other in enumerate(problem.nodes)
    ]
    return [n for n, leader in enumerate(leaders) if leader == leaders[node]]


def _added(scored: Evaluation | None, now: Evaluation) -> tuple[float | None, float | None]:
    if scored is None or not math.isfinite(scored.objective - now.objective):
        return None, None
    return scored.objective - now.objective, (scored.peak_memory - now.peak_memory) / GIB


def _alternative(
    sharder: Sharder,
    sharded: Sharded,
    operator: Operator,
    index: int,
    added: tuple[float | None, float | None],
    breaks: tuple[str, ...],
) -> Alternative:
    setting, strategy = sharder.setting, sharder.posed.choices[operator.name][index]
    mesh, output = setting.grid.shape, output_port(operator, strategy).value
    inputs = (input_port(operator, i, strategy).value for i in range(len(operator.inputs)))
    return Alternative(
        inputs=tuple(layout.text(mesh) for layout in inputs),
        output=output.text(mesh),
        local_shape=output.local_shape(mesh, setting.first_sizes),
        variant=variant_text(setting, operator, strategy),
        pin=pin_text(setting, operator, strategy),
        chosen=strategy == sharded.sharding[operator.name],
        is_recipe=strategy == sharder.steering.recipe[operator.name],
        fixed_s=added[0],
        fixed_gib=added[1],
        breaks=breaks,
    )


def _solved(alternative: Alternative, found: Completion, now: Evaluation) -> Alternative:
    solved_s, solved_gib = _added(found.best.evaluation, now)
    infeasible = found.bound == math.inf
    return replace(
        alternative,
        solved_s=solved_s,
        solved_gib=solved_gib,
        bound_s=None if infeasible else min(found.bound, found.best.objective) - now.objective,
        settled=found.settled(GAP),
        infeasible=infeasible,
    )


def _rank(alternative: Alternative) -> tuple[float, ...]:
    times_s = (alternative.solved_s, alternative.bound_s, alternative.fixed_s)
    return (not alternative.chosen, *(math.inf if t is None else t for t in times_s))


def _summary(pinned: bool, ranked: list[Alternative], solved: bool, step_s: float) -> str:
    chosen, *others = ranked
    if not others:
        return "It has no other strategy."
    opening = "It is pinned. " * pinned
    usable = [
        (time_s, other)
        for other in others
        if (time_s := other.solved_s if solved else None if other.breaks else other.fixed_s)
        is not None
    ]
    how = "after solving again" if solved else "with its neighbours fixed"
    if not usable:
        return f"{opening}No other strategy was found to meet the pins and limits {how}."
    time_s, best = usable[0]
    time_s -= chosen.solved_s or 0.0
    verb = "add" if time_s >= 0 else "save"
    text = f"{opening}The best other strategy, `{best.pin}`, would {verb} "
    text += f"{format_time(abs(time_s))} ({abs(time_s) / step_s:.2%}) {how}."
    if blocked := [o for o in others if o.breaks and o.fixed_s is not None and o.fixed_s < 0]:
        fields = dict.fromkeys(field for other in blocked for field in other.breaks)
        text += f" A faster one, with its neighbours fixed, would break {', '.join(fields)}."
    return text
