"""Explanations in words, for the inspector."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shardwright.core.units import GIB, format_bytes, format_time
from shardwright.planning.collectives.diagnoses import ShardingDiagnosis
from shardwright.planning.ilp.description import ShardedEdge
from shardwright.planning.ilp.explain import EdgeExplanation
from shardwright.planning.verify.verify import TOLERANCE, Verification
from shardwright_app import sizing_words
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.phrases import counted, printable, without_folder
from shardwright_app.window.state.session import Topic
from shardwright_app.window.state.wording import sentence

PARTIAL_SUM = "partial sum"
_FAULTS = {
    "program.reshape": "A reshape breaks a split",
    "program.activations": "Activations move, and not the weight",
    "program.spec": "A spec forces needless traffic",
    "program.replicated": "A large tensor is replicated",
}
_BUCKET = "It goes in a bucket with others, and pays only its share of the latency."
_SAVING = (
    "That is the time of its collectives. A fix may save more or less; Difference has that figure."
)


class Paragraph(NamedTuple):
    title: str
    lines: tuple[str, ...] = ()
    figures: Mapping[str, str] = {}
    # A heading, and then for each dim the mesh axes that split it at two places.
    layouts: tuple[tuple[str, str, str], ...] = ()


def topic_sections(topic: Topic) -> list[Paragraph]:
    if isinstance(topic, ShardingDiagnosis):
        cost = {"in a step": format_time(topic.time_s)} if topic.time_s else {}
        message = sentence(without_folder(topic.message, topic.source))
        return [
            Paragraph("", (message,)),
            Paragraph("What it costs", (_SAVING,) if cost else (), cost),
        ]
    figures = {
        "time in a step": format_time(topic.time_s),
        "waited for": format_time(topic.exposed_s),
        "received by a device": f"{topic.times:,.0f} × {format_bytes(topic.received_bytes)}",
        "devices in a group": f"{topic.group_size:,}",
    }
    cause = sentence(f"{topic.phase} pass: {topic.cause}")
    bucketed = topic.part in ("gradient_sync", "weight_sync", "weight_traffic")
    return [Paragraph("", (cause, _BUCKET * bucketed)), Paragraph("What it costs", (), figures)]


def topic_title(topic: Topic) -> str:
    if isinstance(topic, ShardingDiagnosis):
        return _FAULTS.get(topic.rule, topic.rule)
    return printable(f"{topic.kind} over {', '.join(topic.axes) or 'no axis'}")


def layout_rows(edge: ShardedEdge, backward: bool) -> tuple[tuple[str, str, str], ...]:
    """The dims that are split at either end; none if the tensor is whole at both."""
    texts = (edge.gradient_made, edge.gradient_wanted) if backward else (edge.made, edge.wanted)
    made, wanted = map(_axes_by_dim, texts)
    rows = [
        (dim, made.get(dim, ""), wanted.get(dim, ""))
        for dim in made | wanted
        if made.get(dim) or wanted.get(dim)
    ]
    return (("gradient" if backward else "tensor", "as made", "as needed"), *rows) if rows else ()


def _axes_by_dim(layout: str) -> dict[str, str]:
    words = layout.split()
    splits = (word.partition("/") for word in words if not word.startswith("+"))
    summed = "/".join(word[1:] for word in words if word.startswith("+"))
    return {dim: axes for dim, _, axes in splits} | {PARTIAL_SUM: summed}


def edge_sections(explained: EdgeExplanation, backward: bool) -> list[Paragraph]:
    """With `backward`, the gradient comes first."""
    ways = explained.forward, explained.backward
    if backward:
        ways = explained.backward, f"In the forward pass, {explained.forward}"
    costs = {part: format_time(time_s) for part, time_s in explained.time_s.items() if time_s}
    if explained.memory_gib:
        costs["memory"] = format_bytes(explained.memory_gib * GIB)
    return [
        Paragraph("Why it is there", ways, layouts=layout_rows(explained.edge, backward)),
        Paragraph("What it adds to a step", figures=costs),
    ]


def offer(subject: Subject, selection: Selection) -> tuple[str, dict[str, Any]] | None:
    """The edit that would make the job what a point of a chart shows."""
    clusters, curve = subject.hardware.every if subject.hardware else (), subject.curve or ()
    if (index := selection.index("hardware", len(clusters))) is not None:
        option = clusters[index]
        return f"Use {sizing_words.cluster(option)}", {**option.set, "plan": None}
    if (index := selection.index("departures", len(curve))) is not None:
        most = curve[index].departures
        return f"Let the solver change {counted(most, 'operator')}", {
            "sharding.max_departures": most
        }
    return None


def verdict(result: Verification) -> str:
    ran = (
        f"{counted(result.tensors, 'tensor')} on {counted(result.devices, 'simulated device')}, "
        f"after {counted(result.collectives, 'collective')}"
    )
    error = f"{result.max_relative_error:.1e}"
    if result.passed:
        lead = f"Verified: {ran}, match the unsharded run within {error}."
    else:
        wrong = f"{result.worst} is off by {error}, over {TOLERANCE:g}"
        lead = f"The sharding is wrong: {wrong} ({ran})."
    return " ".join((lead, *result.notes))
