"""Every view by name, and any of them as a file."""

from collections.abc import Mapping
from io import BytesIO

from matplotlib.figure import Figure

from shardwright_app.figures.graph import GraphView
from shardwright_app.figures.memory import MemoryView
from shardwright_app.figures.mesh import MeshView
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.theme import LIGHT, Theme
from shardwright_app.figures.view import View

VIEWS: Mapping[str, type[View]] = {"graph": GraphView, "mesh": MeshView, "memory": MemoryView}
SUFFIXES = (".png", ".svg", ".pdf")


def render(view: str, subject: Subject, suffix: str, theme: Theme = LIGHT) -> bytes:
    figure, file = Figure(), BytesIO()
    VIEWS[view](figure, theme).show(subject)
    figure.savefig(file, format=suffix[1:])
    return file.getvalue()
