"""Subjects for the figures' tests, and views of them on a canvas."""

from dataclasses import replace
from functools import cache

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jobs import planned
from shardwright.planning.shard import as_is
from shardwright_app.figures.catalog import VIEWS
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.theme import LIGHT


def _on(nodes, model="llama-3.1-70b", **more):
    return {"model": model, "cluster.nodes": nodes, "training.global_batch": 64 * nodes} | more


JOBS = {
    "dense": (_on(32), {"tp": 4, "cp": 2, "pp": 4, "sp": True, "zero": 1}),
    "experts": (_on(256, "deepseek-v3"), {"tp": 2, "pp": 8, "ep": 64, "etp": 1, "sp": True}),
    "hybrid": (_on(8, "qwen3-next-80b-a3b"), {"tp": 2, "ep": 16, "sp": True, "zero": 3}),
    "one device": (_on(1, **{"cluster.devices_per_node": 1}), {}),
    "deep": (_on(2048), {"tp": 8, "pp": 64, "sp": True}),
    "million": (_on(2**17), {"tp": 8, "pp": 4, "sp": True}),
}


@cache
def subject_of(name):
    overrides, plan = JOBS[name]
    job, whole = planned(overrides, **plan)
    return Subject(job, as_is(job, whole))


def with_description(subject, **changes):
    description = replace(subject.sharded.description, **changes)
    return replace(subject, sharded=replace(subject.sharded, description=description))


def shown(view, subject, size=(900, 400), dpi=100):
    figure = Figure((size[0] / 100, size[1] / 100), dpi=dpi)
    FigureCanvasAgg(figure)
    made = VIEWS[view](figure, LIGHT)
    made.show(subject_of(subject) if isinstance(subject, str) else subject)
    return made


def pixels(view, x, y):
    """A point of the sheet as a mouse event gives it."""
    ratio = view.figure.dpi / 100
    return x * ratio, view.figure.bbox.height - y * ratio


def texts(view):
    return [text.strip() for text, _ in view.sheet().texts]
