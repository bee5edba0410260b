"""Why an edge has its collectives, and what each other strategy of an operator would add.

Times are seconds of the step, as the ILP's objective counts them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shardwright.core.arrays import Floats, Ints
from shardwright.core.errors import InputError
from shardwright.core.units import GIB, format_time
from shardwright.cost.ops import edges
from shardwright.cost.terms import PASS_TERMS, select_terms
from shardwright.mesh.layout import whole_names
from shardwright.mesh.steps import ReshardStep
from shardwright.model.graph import Edge, Graph, Kind, Operator
from shardwright.planning.collectives.runs import readers
from shardwright.planning.ilp.description import ShardedEdge, ShardedOperator
from shardwright.planning.ilp.shard import Sharded, Sharder
from shardwright.planning.ilp.walk import GAP
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.pins import pin_text, variant_text
from shardwright.sharding.strategies import Port, Strategy, input_port, output_port
from shardwright.solver.completions import Completion, completions
from shardwright.solver.evaluation import Evaluation, evaluate
from shardwright.solver.neighbourhoods import moves


@dataclass(frozen=True)
class Alternative:
    """One strategy of an operator, and what it adds to the sharding that is explained."""

    inputs: tuple[str, ...]
    output: str
    local_shape: tuple[int, ...]
    # What a fan-out or a weight chooses beside its layout, such as `gradient +tp | regather`.
    variant: str
    # As a value of `sharding.pins`, it admits this strategy alone.
    pin: str
    chosen: bool
    is_recipe: bool
    # With the neighbours fixed and its own weights moved; None if an edge cannot be made.
    fixed_s: float | None
    fixed_gib: float | None
    # The pins, options and limits that this one change would break, as fields of the job.
    breaks: tuple[str, ...]
    # After solving again: the best sharding found. None if none was, or none was looked for.
    solved_s: float | None = None
    solved_gib: float | None = None
    # No sharding with this strategy adds less. None if there is none, or without solving again.
    bound_s: float | None = None
    # Whether `solved_s` is as near `bound_s` as the solver's own answers are to their bound.
    proved: bool = False
    # Proved: no sharding with this strategy meets the other pins and the limits.
    infeasible: bool = False


@dataclass(frozen=True)
class OperatorExplanation:
    operator: ShardedOperator
    # The chosen one first, and then the cheapest.
    alternatives: tuple[Alternative, ...]
    edges: tuple[ShardedEdge, ...]
    solved_again: bool
    summary: str


@dataclass(frozen=True, eq=False)
class EdgeExplanation:
    edge: ShardedEdge
    # One sentence each: the two layouts, and the collectives that they force.
    forward: str
    backward: str
    # What the edge adds to the step, by cost term, and to the fullest stage.
    time_s: dict[str, float]
    memory_gib: float
    # `cost_s[row, column]` for each layout that the source can make and the target can want.
    # It is infinite where the pair is forbidden.
    made: tuple[str, ...]
    wanted: tuple[str, ...]
    cost_s: Floats
    chosen: tuple[int, int]


# Of `sharding.time_limit_s`: somebody is waiting, and what is still open has its bounds.
_TIME_SHARE = 0.1
_TERMS = {
    "forward": select_terms(PASS_TERMS["forward"], kind="traffic"),
    "backward": select_terms(PASS_TERMS["backward"], kind="traffic"),
    "parameters": select_terms(overlap="prefetch"),
    "copying": select_terms(kind="copy"),
    "pipeline": select_terms(overlap="pipeline"),
}


def edges_between(graph: Graph, source: str, target: str) -> list[Edge]:
    """Several, where an operator takes one tensor twice."""
    outgoing, wanted = graph.consumers(graph[source].name), graph[target].name
    if found := [edge for edge in outgoing if edge.target == wanted]:
        return found
    reached = ", ".join(dict.fromkeys(edge.target for edge in outgoing)) or "nothing"
    raise InputError(f"there is no edge from {source} to {target}; {source} goes to {reached}")


def explain_edge(
    sharder: Sharder, sharded: Sharded, source: str, target: str, input: int
) -> EdgeExplanation:
    context, formulation = sharder.context, sharder.formulation
    between = {edge.input: edge for edge in edges_between(context.graph, source, target)}
    if input not in between:
        raise InputError(f"{source} is input {min(between)} of {target}, not input {input}")
    edge = between[input]
    table, term_weights = formulation.tables[edge], formulation.term_weights
    area = table.allowed.shape
    row = int(table.rows[formulation.choices[source].index(sharded.sharding[source])])
    column = int(table.columns[formulation.choices[target].index(sharded.sharding[target])])
    time_s = {}
    for label, members in _TERMS.items():
        terms = {term: amount for term, amount in table.terms.items() if term in members}
        time_s[label] = float(term_weights.time_s(edge.block, terms, area)[row, column])
    sizes = [
        size[row, column] * rows
        for size, rows in term_weights.memory(edge.block, table.terms, area)
    ]
    made, wanted = context.graph[source], context.graph[target]
    forward, backward = _sentences(context, sharded, edge)
    return EdgeExplanation(
        edge=next(
            e
            for e in sharded.description.edges
            if (e.source, e.target, e.input) == (source, target, input)
        ),
        forward=forward,
        backward=backward,
        time_s=time_s,
        memory_gib=float(np.max(sum(sizes))) / GIB,
        made=tuple(
            _label(context, output_port(made, s), False)
            for s in _one_each(formulation.choices[source], table.rows)
        ),
        wanted=tuple(
            _label(context, input_port(wanted, input, s), s.regather)
            for s in _one_each(formulation.choices[target], table.columns)
        ),
        cost_s=np.where(table.allowed, term_weights.time_s(edge.block, table.terms, area), np.inf),
        chosen=(row, column),
    )


def _one_each(strategies: Sequence[Strategy], classes: Ints) -> list[Strategy]:
    return [strategies[index] for index in np.unique(classes, return_index=True)[1]]


def _label(context: ShardingContext, port: Port, regather: bool) -> str:
    """Ends that agree on the value's layout may still differ in the way back."""
    mesh = context.stage_mesh.shape
    axes = whole_names(sorted(port.gradient.partial), tuple(mesh))
    gradient = f" | gradient {' '.join(f'+{axis}' for axis in axes)}" if axes else ""
    return port.value.text(mesh) + gradient + (" | regather" if regather else "")


def _sentences(context: ShardingContext, sharded: Sharded, edge: Edge) -> tuple[str, str]:
    graph, mesh, sharding = context.graph, context.stage_mesh.shape, sharded.sharding
    source, target = edge.source, edge.target
    ports = (
        *output_port(graph[source], sharding[source]),
        *input_port(graph[target], edge.input, sharding[target]),
    )
    made, returned, wanted, given = (layout.text(mesh) for layout in ports)
    way, is_weight = edges.paths(context, edge, sharding), graph[source].kind is Kind.PARAMETER
    if graph[target].kind is Kind.FAN_OUT:  # The picture shows it only as a dot.
        target = (
            f"the fork to {', '.join(each.target for each in list(readers(graph, target))[:3])}"
        )
    forward = (
        f"{source} {'is stored as' if is_weight else 'makes'} `{made}` and {target} needs "
        f"{'the same' if made == wanted else f'`{wanted}`'}, so {_taking(context, way.forward)}."
    )
    if is_weight and context.plans.zero[0] == 3:
        forward += " ZeRO 3 gathers the weight's shards first."
    if context.job.sharding.forward_only:
        return forward, "There is no backward pass."
    backward = (
        f"On the way back, {target} gives the gradient as `{given}` and {source} takes "
        f"{'the same' if given == returned else f'`{returned}`'}, "
        f"so {_taking(context, way.backward)}."
    )
    if not edges.element_bytes(context, edge)[1]:
        backward = f"{source} has no gradient."
    elif is_weight and sharding[source].partial:
        backward += " What is still partial is summed on its way to the optimizer."
    if way.forward and (is_weight or sharding[edge.target].regather):
        backward += " The forward steps run again too, since only the shard was kept."
    return forward, backward


def _taking(context: ShardingContext, steps: Sequence[ReshardStep]) -> str:
    words = []
    for step in steps:
        name = step.collective.replace("_", "-")
        axes = ", ".join(whole_names(step.axes, tuple(context.stage_mesh.shape)))
        name = f"local {name}" if step.collective.is_local else name
        words.append(f"{'an' if name[0] in 'aeiou' else 'a'} {name} over {axes}")
    return f"it takes {', then '.join(words)}" if words else "nothing moves"


def explain_operator(
    sharder: Sharder, sharded: Sharded, name: str, solve_again: bool = True
) -> OperatorExplanation:
    """A pin on the operator itself is set aside; every other pin and limit holds."""
    operator, formulation = sharder.context.graph[name], sharder.formulation
    numbers = {other: number for number, other in enumerate(formulation.choices)}
    node, own_pin = numbers[name], f"sharding.pins.{name}"
    choice, problem = formulation.choice(sharded.sharding), formulation.problem([own_pin])
    now = evaluate(formulation.base, choice)
    producers = (sharder.context.graph[x.producer] for x in operator.inputs)
    weights = [numbers[op.name] for op in producers if op.kind is Kind.PARAMETER]
    moved = moves(problem, choice, node, weights)
    alternatives = []
    for move in moved:
        sharder.progress.check()
        scored = evaluate(formulation.base, move)
        breaks = tuple(field for field in formulation.broken(move, scored) if field != own_pin)
        added = _added(scored, now)
        alternatives.append(_alternative(sharder, sharded, operator, move[node], added, breaks))
    # A sharding that cannot run has no time for others to add to.
    solve_again = solve_again and math.isfinite(now.objective)
    if solve_again:
        limit_s = _TIME_SHARE * sharder.job.sharding.time_limit_s
        found = completions(
            problem, node, moved, time_limit_s=limit_s, gap=GAP, progress=sharder.progress
        )
        alternatives = [_solved(a, c, now) for a, c in zip(alternatives, found, strict=True)]
    alternatives.sort(key=_rank)
    description = sharded.description
    return OperatorExplanation(
        next(described for described in description.operators if described.name == name),
        tuple(alternatives),
        tuple(edge for edge in description.edges if name in (edge.source, edge.target)),
        solve_again,
        _summary(name in sharder.constraints.pins, alternatives, solve_again, now.objective),
    )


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
    context, strategy = sharder.context, sharder.formulation.choices[operator.name][index]
    mesh, output = context.stage_mesh.shape, output_port(operator, strategy).value
    inputs = (input_port(operator, i, strategy).value for i in range(len(operator.inputs)))
    return Alternative(
        inputs=tuple(layout.text(mesh) for layout in inputs),
        output=output.text(mesh),
        local_shape=output.local_shape(mesh, context.first_sizes),
        variant=variant_text(context, operator, strategy),
        pin=pin_text(context, operator, strategy),
        chosen=strategy == sharded.sharding[operator.name],
        is_recipe=strategy == sharder.constraints.recipe[operator.name],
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
        proved=found.within(GAP),
        infeasible=infeasible,
    )


def _rank(alternative: Alternative) -> tuple[float, ...]:
    times_s = (alternative.solved_s, alternative.bound_s, alternative.fixed_s)
    return (not alternative.chosen, *(math.inf if t is None else t for t in times_s))


def _summary(pinned: bool, ranked: list[Alternative], solved: bool, step_s: float) -> str:
    chosen, *others = ranked
    if not others:
        return "It has no other strategy."
    opening = "It is pinned. " if pinned else ""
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
