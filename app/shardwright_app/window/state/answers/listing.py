"""The collectives on show in Debug: the job's own, the solver's, both, or XLA's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, TypeAlias

from shardwright.core.documents import Document
from shardwright.core.progress import Progress
from shardwright.core.units import format_bytes, format_time
from shardwright.cost.uncertainty import RESOLUTION
from shardwright.formats.job.compiled import compiled_alone, compiled_beside
from shardwright.planning.collectives.diagnoses import ShardingDiagnosis
from shardwright.planning.collectives.entry import ListedCollective, by_kind, step_bytes
from shardwright.planning.collectives.placement import placed, repeats_joined
from shardwright.planning.collectives.report import Collectives, collectives_of
from shardwright.planning.ilp.description import Description
from shardwright.spec.job import Job
from shardwright.spec.presets import device_title
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.phrases import counted, device_memory
from shardwright_app.plan_words import VERDICTS, speed_beside
from shardwright_app.window.state.opening import CompiledFile
from shardwright_app.window.state.session import Session, Topic

Side: TypeAlias = Literal["mine", "solver", "difference", "compiled"]


@dataclass(frozen=True)
class TrafficChange:
    """All collectives of one kind over the same axes, in the two shardings."""

    kind: str
    axes: tuple[str, ...]
    mine_s: float
    solvers_s: float


@dataclass(frozen=True)
class Listing:
    headline: str
    detail: str
    entries: tuple[ListedCollective, ...] = ()
    diagnoses: tuple[ShardingDiagnosis, ...] = ()
    changes: tuple[TrafficChange, ...] = ()
    notes: tuple[str, ...] = ()
    # Whether any bar has a pale part.
    has_hidden: bool = False
    # Of XLA's beside a graph: each entry at its place there, and those for the graph to draw.
    places: Mapping[ListedCollective, ListedCollective] = field(default_factory=dict)
    drawn: Collectives | None = None


class Lister:
    def __init__(self, session: Session) -> None:
        self._session, self.task = session, session.new_task()
        self.side: Side = "mine"
        self.compiled: CompiledFile | None = None
        # The axes of compiled HLO, which has lost their names.
        self.compiled_mesh = ""

    @property
    def has_graph(self) -> bool:
        """Compiled HLO has one only beside the program that it was compiled from."""
        mine, compiled = self._session.mine, self.compiled
        if self.side != "compiled" or compiled is None:
            return True
        if not (mine and mine.job.mesh and mine.job.cluster.devices == compiled.devices):
            return False
        # Two programs may share a helper's line, so it takes most of them.
        lines = mine.sharded.description.sources
        return 2 * sum(source in lines for source in compiled.sources) > len(compiled.sources)

    def open(self, compiled: CompiledFile) -> None:
        self.compiled, self.compiled_mesh = compiled, f"devices={compiled.devices}"
        self.task.reset()

    def follow(self) -> None:
        session = self._session
        subject, job = session.current, session.job
        if self.side == "compiled" and self.compiled and job and not session.reading:
            sharded = session.mine.sharded if session.mine and self.has_graph else None
            beside = (job, sharded.description) if sharded else None
            cluster = _cluster_for(self.compiled, job, session.document.now.data)
            settings = {"cluster": cluster, "mesh": self.compiled_mesh}
            key = (self.compiled, job if beside else None, sharded, repr(settings))
            self.task.run(key, partial(_compiled, self.compiled, beside, settings))
        elif subject and session.mine and self.side == "difference":
            self.task.run((self.side, subject.sharded), partial(_both, session.mine, subject))
        elif subject and self.side != "compiled":
            self.task.run((self.side, subject.sharded), partial(_one, subject))
        else:
            self.task.reset()


def place_of(topic: Topic, subject: Subject | None, listing: Listing | None) -> Selection | None:
    """Where it is in the graph."""
    if listing and isinstance(topic, ListedCollective):
        topic = listing.places.get(topic, topic)
    if isinstance(topic, ListedCollective) and (edge := topic.edge):
        return Selection("edge", (edge.source, edge.target, edge.input))
    operators = subject.sharded.description.operators if subject else ()
    named = [op for op in operators if op.name == topic.operator]
    named += [op for op in operators if op.source and op.source == topic.source]
    return Selection("operator", named[0].name) if named else None


def _one(subject: Subject, progress: Progress) -> Listing:
    found = subject.collectives or collectives_of(subject.job, subject.sharded, progress)
    step_s, exposed_s = found.estimate.step_s, sum(entry.exposed_s for entry in found.entries)
    headline = f"{format_time(step_s)} a step"
    if found.estimate.verdict == "fails":
        headline = f"Out of memory · {headline}"
    repeated_s = sum(entry.exposed_s for entry in found.entries if entry.part == "recompute")
    repeated = f", {format_time(repeated_s)} of that in recompute" if repeated_s else ""
    detail = (
        f"{format_time(exposed_s)} of it ({exposed_s / step_s:.0%}) waits for collectives"
        f"{repeated}."
    )
    if not found.entries:
        detail = "No device sends anything to another."
    detail += f"\nMemory: {device_memory(found.estimate)}, {VERDICTS[found.estimate.verdict]}."
    notes = found.notes if subject.sharded.cannot_run or subject.sharded.conflict else ()
    has_hidden = any(entry.exposed_s < 0.99 * entry.time_s for entry in found.entries)
    return Listing(headline, detail, found.entries, found.diagnoses, (), notes, has_hidden)


def _both(mine: Subject, solvers: Subject, progress: Progress) -> Listing:
    both = (s.collectives or collectives_of(s.job, s.sharded, progress) for s in (mine, solvers))
    old, new = (by_kind(each.entries) for each in both)
    changes = [
        TrafficChange(*key, *(sum(e.time_s for e in side.get(key, ())) for side in (old, new)))
        for key in old | new
    ]
    changes.sort(key=lambda change: change.solvers_s - change.mine_s)
    before, after = mine.estimate, solvers.estimate
    headline = f"{format_time(before.step_s)} → {format_time(after.step_s)} a step"
    detail = (
        f"That is the solver's whole sharding, {speed_beside(after, before)}, which the graph and "
        "this table show. The table counts overlapped traffic too. "
        "The buttons take the changes on the left."
    )
    if before.verdict == after.verdict and before.step_s < (1 + RESOLUTION) * after.step_s:
        detail += "\nSo small a gain is too close to call, and may not be worth an edit."
    if mine.job.framework.name == "jax":
        detail += (
            "\nXLA may choose otherwise: make a change, and open its StableHLO and then its HLO."
        )
    if solvers.sharded.sharding == mine.sharded.sharding:
        headline, detail = (
            "Nothing to change",
            "The solver found no faster sharding of this plan. "
            "Plan's Improve tab tries other settings.",
        )
    if after.verdict == "fails":
        headline = "Out of memory"
        detail = f"No sharding of this plan was found that fits: it needs {device_memory(after)}."
    return Listing(headline, detail, changes=tuple(changes))


def _cluster_for(compiled: CompiledFile, job: Job, data: Document) -> Document:
    """The job's own, at the size that the program was compiled for."""
    sized = () if job.cluster.devices == compiled.devices else ("nodes", "devices_per_node")
    return {key: value for key, value in data["cluster"].items() if key not in sized}


def _compiled(
    compiled: CompiledFile,
    beside: tuple[Job, Description] | None,
    settings: Document,
    progress: Progress,
) -> Listing:
    if beside:
        found = compiled_beside(compiled.path, beside[0], progress)
    else:
        found = compiled_alone(compiled.path, settings)
    entries, cluster = found.entries, found.cluster
    detail = (
        f"XLA emitted {counted(len(entries), 'collective')}, in which a device receives "
        f"{format_bytes(step_bytes(entries))} a step. "
        f"Priced on {cluster.devices:,} × {device_title(cluster.device.name)}."
    )
    headline = f"{format_time(sum(entry.time_s for entry in entries))} of collectives"
    if not (beside and (modelled := found.modelled)):
        return Listing(headline, detail, tuple(repeats_joined(entries, {})), notes=found.notes)
    modelled_s = sum(entry.time_s for entry in modelled.entries)
    detail += f" The model of your sharding has {format_time(modelled_s)}."
    joined = repeats_joined(entries, placed(entries, modelled.entries, beside[1]))
    entries, places = tuple(joined), {entry: at for entry, at in joined.items() if at}
    drawn = replace(modelled, entries=tuple(places.values()))
    return Listing(headline, detail, entries, notes=found.notes, places=places, drawn=drawn)
