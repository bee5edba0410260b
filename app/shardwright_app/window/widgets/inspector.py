"""What was clicked in a figure or, while nothing is, the plan in full."""

from collections.abc import Iterable, Mapping
from html import escape

from PySide6.QtWidgets import QFrame, QTextBrowser

from shardwright.core.units import format_time
from shardwright.planning.shard import Sharded
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.common import dim, theme

_HINT = "Click anything in a figure to read about it here. Esc brings the plan back."


class Inspector(QTextBrowser):
    def __init__(self) -> None:
        super().__init__()
        self._html = ""
        self.setAccessibleName("Inspector")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAcceptDrops(False)
        self.document().setDocumentMargin(8)

    def display(self, session: Session, description: str) -> None:
        dim(self.viewport(), session.subject_stale)
        if description:
            title, *lines = description.splitlines()
            html = _heading(title) + _paragraphs(lines)
        else:
            html = _plan(session.subject.sharded) if session.subject else ""
            html += f"<p style='color:{theme().muted}'>{_HINT}</p>"
        if html != self._html:  # Setting it again would lose the scroll and the selected text.
            self._html = html
            self.setHtml(html)


def _plan(sharded: Sharded) -> str:
    estimate = sharded.estimate
    worst = max(estimate.stages, key=lambda stage: stage.allocated_gib)
    times = {part: format_time(time_s) for part, time_s in estimate.time_s.items() if time_s}
    sizes = {item: f"{gib:.1f} GiB" for item, gib in worst.memory_gib.items() if gib >= 0.05}
    sizes["reserved in all"] = f"{estimate.reserved_gib:.1f} GiB"
    if estimate.host_gib:
        sizes["on the host"] = f"{estimate.host_gib:.1f} GiB"
    sections = {
        "Time of a step": _table(times),
        "Memory of the fullest stage": _table(sizes),
        "Sharding": _paragraphs(sharded.notes),
        "Departures from the recipe": _paragraphs(sharded.departures),
        "Caveats": _paragraphs(estimate.caveats),
    }
    return "".join(_heading(title) + body for title, body in sections.items() if body)


def _heading(text: str) -> str:
    name = f"<a name='{escape(text)}'>{escape(text)}</a>"
    return f"<p style='margin-top:10px; margin-bottom:3px'><b>{name}</b></p>"


def _paragraphs(lines: Iterable[str]) -> str:
    style = "margin-top:0; margin-bottom:6px; white-space:pre-wrap"
    return "".join(f"<p style='{style}'>{escape(line)}</p>" for line in lines)


def _table(rows: Mapping[str, str]) -> str:
    cells = (
        f"<tr><td>{escape(name.replace('_', ' '))}</td><td align='right'>{escape(value)}</td></tr>"
        for name, value in rows.items()
    )
    return f"<table width='100%' cellspacing='1'>{''.join(cells)}</table>"
