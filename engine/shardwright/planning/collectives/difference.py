"""The steps from the user's sharding towards the solver's, as changes with titles and edits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.model.graph import Kind
from shardwright.planning.collectives.borders import can_be_stated
from shardwright.planning.collectives.edits import Edit, edits_between
from shardwright.planning.collectives.runs import display_name
from shardwright.planning.ilp.shard import Sharded
from shardwright.planning.ilp.walk import ShardingWalk, WalkPoint, neighbours
from shardwright.sharding.context import ShardingContext
from shardwright.sharding.pins import pin_text
from shardwright.sharding.strategies import Sharding, Strategy
from shardwright.spec.custom_graph import ProgramModel, is_jax_program
from shardwright.spec.job import Job

_MAX_CHANGES = 5


@dataclass(frozen=True)
class ShardingChange:
    """Strategies to change together. Its figures hold with the changes before it made too."""

    title: str
    gain_s: float
    step_s: float
    device_gib: float
    operators: tuple[str, ...]
    edits: tuple[Edit, ...]
    # The job's keys that pin it.
    set: Mapping[str, str]


@dataclass(frozen=True)
class Difference:
    mine: Estimate
    solver: Estimate
    changes: tuple[ShardingChange, ...]
    # The job's framework, if it runs only its recipe and so none of the changes.
    refused_by: str | None

    @property
    def gain_s(self) -> float:
        """What the changes save together."""
        return sum(change.gain_s for change in self.changes)


def difference_of(job: Job, solved: Sharded, progress: Progress | None = None) -> Difference:
    context = ShardingContext.of(job, solved.estimate.plan)
    allows = partial(can_be_stated, context.graph) if is_jax_program(job.model) else None
    walk = ShardingWalk(
        context, solved.sharding, solved.estimate, solved.limit_gib, progress or Progress(), allows
    )
    writer, points = _ChangeWriter(context), walk.points()
    before = here = walk.start
    changes: list[ShardingChange] = []
    while len(changes) < _MAX_CHANGES and (there := next(points, None)):
        change = writer.change(here, there, changes)
        # What needs no edit of a program follows from the edits before it.
        unstated = isinstance(job.model, ProgramModel) and change.edits[0].kind == "pin"
        if changes and unstated:
            changes[-1] = writer.change(before, there, changes[:-1])
        else:
            changes.append(change)
            before = here
        here = there
    refused_by = None if job.framework.runs_any_sharding else job.framework.name
    return Difference(walk.start.estimate, solved.estimate, tuple(changes), refused_by)


class _ChangeWriter:
    def __init__(self, context: ShardingContext) -> None:
        self._context, self._graph = context, context.graph

    def change(
        self, here: WalkPoint, there: WalkPoint, earlier: Sequence[ShardingChange]
    ) -> ShardingChange:
        stated = {edit.operator for each in earlier for edit in each.edits if edit.kind != "pin"}
        graph, old, new = self._graph, here.sharding, there.sharding
        changed = [
            operator.name for operator in graph.order if old[operator.name] != new[operator.name]
        ]
        pins = {
            f"sharding.pins.{name}": pin_text(self._context, graph[name], new[name])
            for name in self._with_followers(changed)
        }
        return ShardingChange(
            title=self._title(changed, old, new),
            gain_s=here.estimate.step_s - there.estimate.step_s,
            step_s=there.estimate.step_s,
            device_gib=there.estimate.device_gib,
            operators=tuple(changed),
            edits=edits_between(self._context, old, new, stated),
            set=pins,
        )

    def _with_followers(self, changed: list[str]) -> list[str]:
        """A fan-out or a weight would follow a pinned neighbour, so it is pinned too."""
        names = dict.fromkeys(changed)
        waiting = list(changed)
        for name in waiting:
            for neighbour in neighbours(self._graph, name):
                follows = self._graph[neighbour].kind in (Kind.FAN_OUT, Kind.PARAMETER)
                if follows and neighbour not in names:
                    names[neighbour] = None
                    waiting.append(neighbour)
        return list(names)

    def _title(self, changed: list[str], old: Sharding, new: Sharding) -> str:
        """The commonest move of a mesh axis, and the blocks in which anything changes."""
        graph, moves = self._graph, Counter[tuple[str, str, str]]()
        computing = [name for name in changed if graph[name].kind.computes]
        for name in computing or changed:
            before, after = (_dims_by_axis(each[name]) for each in (old, new))
            for axis in before | after:
                if before.get(axis) != after.get(axis):
                    moves[axis, before.get(axis, ""), after.get(axis, "")] += 1
        blocks = list(dict.fromkeys(graph[name].block for name in computing or changed))
        place = ", ".join(blocks) if len(blocks) <= 3 else f"{len(blocks)} blocks"
        if len(changed) == 1:
            place = display_name(graph[changed[0]])
        elif len({op.block for op in graph.order if op.kind.computes}) == 1:
            place = f"{len(computing or changed)} places" if len(computing) != 1 else computing[0]
        if not moves and all(old[name].regather > new[name].regather for name in changed):
            return f"Keep what was gathered for the backward pass, in {place}"
        if not moves:
            return f"Gather or reduce at another point, in {place}"
        axis, was, now = max(moves, key=lambda move: (all(move), moves[move]))
        if not now:
            return f"Keep {was} whole over {axis}, in {place}"
        return f"Split {now}{f' and not {was}' if was else ''} over {axis}, in {place}"


def _dims_by_axis(strategy: Strategy) -> dict[str, str]:
    return {axis: dim for dim, axes in reversed(strategy.splits) for axis in axes}
