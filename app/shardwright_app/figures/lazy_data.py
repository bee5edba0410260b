"""The expensive fields of a subject, worked out on request. Imports no Matplotlib."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from shardwright.core.progress import Progress
from shardwright.planning.collectives.difference import difference_of
from shardwright.planning.collectives.report import collectives_of
from shardwright.planning.ilp.explain import explain_edge
from shardwright.planning.ilp.shard import Sharder
from shardwright.planning.ilp.sweeps import departure_curve
from shardwright.planning.reports.breakdown import breakdown
from shardwright.planning.reports.timeline import pipeline_timeline
from shardwright.planning.reports.tradeoffs import trade_offs
from shardwright.planning.search.cluster_size import scaling
from shardwright.planning.search.search import search
from shardwright.planning.search.sizing import size
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject, selected_edge
from shardwright_app.figures.views.graph.diagram_cache import DiagramCache

# Each is the name of a field of `Subject`.
LazyField: TypeAlias = Literal[
    "ranking",
    "trade_offs",
    "breakdown",
    "collectives",
    "difference",
    "timeline",
    "curve",
    "scaling",
    "hardware",
    "edge_costs",
    "diagram_cache",
]

_LONG_GRAPH = 500


def missing_fields(
    fields: Iterable[LazyField], subject: Subject, selection: Selection | None = None
) -> tuple[LazyField, ...]:
    """Cheap. A view that is shown without them says that it is waiting."""

    def lacks(field: LazyField) -> bool:
        if field == "trade_offs":
            found, ranking = subject.trade_offs, subject.ranking
            return ranking is not None and (found is None or found.ranking is not ranking)
        if field == "diagram_cache":
            description, diagram_cache = subject.sharded.description, subject.diagram_cache
            ready = diagram_cache is not None and diagram_cache.description is description
            return len(description.operators) > _LONG_GRAPH and not ready
        if field != "edge_costs":
            return getattr(subject, field) is None
        edge, known = selected_edge(subject, selection), subject.edge_costs
        return edge is not None and (known is None or known.edge != edge)

    return tuple(filter(lacks, fields))


def with_field(
    subject: Subject, field: LazyField, selection: Selection | None, progress: Progress
) -> Subject:
    """The subject with that field filled in. For a worker thread: it can take seconds."""
    job, sharded, plan = subject.job, subject.sharded, subject.plan
    match field:
        case "ranking":
            return replace(subject, ranking=search(job, progress=progress))
        case "trade_offs":
            found = trade_offs(subject.ranking, progress) if subject.ranking else None
            return replace(subject, trade_offs=found)
        case "breakdown":
            return replace(subject, breakdown=breakdown(job, sharded))
        case "collectives":
            return replace(subject, collectives=collectives_of(job, sharded, progress))
        case "difference":
            solved = Sharder(job, plan, progress).solve() if sharded.objective is None else sharded
            return replace(subject, difference=difference_of(job, solved, progress))
        case "timeline":
            return replace(subject, timeline=pipeline_timeline(job, plan, sharded.sharding))
        case "scaling":
            return replace(subject, scaling=scaling(job, progress))
        case "hardware":
            return replace(subject, hardware=size(job, progress))
        case "curve":
            return replace(subject, curve=departure_curve(Sharder(job, plan, progress)))
        case "diagram_cache":
            diagram_cache = DiagramCache(sharded.description)
            diagram_cache.lay_out(progress)
            return replace(subject, diagram_cache=diagram_cache)
        case "edge_costs":
            if (edge := selected_edge(subject, selection)) is None:
                return subject
            sharder = Sharder(job, plan, progress)
            costs = explain_edge(sharder, sharded, edge.source, edge.target, edge.input)
            return replace(subject, edge_costs=costs)


def with_fields(
    subject: Subject, fields: Sequence[LazyField], selection: Selection | None, progress: Progress
) -> Subject:
    """With all that it lacks; one need can wait for another."""
    while lacking := missing_fields(fields, subject, selection):
        subject = with_field(subject, lacking[0], selection, progress)
    return subject
