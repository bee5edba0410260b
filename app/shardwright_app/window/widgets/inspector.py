"""What is selected: why it is as it is, its line of source, and what can be done with it."""

import re
from collections.abc import Sequence
from functools import partial
from html import escape
from pathlib import Path, PureWindowsPath

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QResizeEvent
from PySide6.QtWidgets import QFileDialog, QFrame, QTextBrowser, QWidget

from shardwright.planning.collectives.diagnoses import ShardingDiagnosis
from shardwright.planning.collectives.entry import ListedCollective
from shardwright.planning.ilp.explain import EdgeExplanation
from shardwright.spec.custom_graph import ProgramModel
from shardwright_app.figures.catalog import DETAILS
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.views.graph.tooltips import transfer_lines
from shardwright_app.figures.wording import axes_line
from shardwright_app.phrases import printable, spaced
from shardwright_app.window.look.appearance import chosen_fill, theme
from shardwright_app.window.state.answers import explanations
from shardwright_app.window.state.answers.explanations import PARTIAL_SUM, Paragraph
from shardwright_app.window.state.answers.source_lines import excerpt, source_of
from shardwright_app.window.state.lazy_results import Explainer
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.common import button, column, digits_px, dim, label, plain, row
from shardwright_app.window.widgets.strategies import Strategies
from shardwright_app.window.widgets.views import Views

WIDTH_DIGITS = 45


class Inspector(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._html = ""
        self._columns: list[str] = []
        self._about: object = None
        self._source: tuple[object, str] = (None, "")
        # The files that the user has pointed to, by program and the name in it; the one on show.
        self._located: dict[tuple[Path | None, str], Path] = {}
        self._file: tuple[Path | None, str] = (None, "")
        # For experts: every pair of layouts that an edge could have.
        self.offers_edge_costs = False
        self.explainer = Explainer(session)
        self.title = label(wraps=True, bold=True)
        self.close_button = button("Close", partial(session.select, None), "Esc", look="link")
        self.text = QTextBrowser(openLinks=False)
        self.text.setAccessibleName("Inspector")
        self.text.setAcceptDrops(False)
        self.text.anchorClicked.connect(lambda _: self._locate(session))
        self.text.document().setDocumentMargin(12)
        self.take = button("", partial(_take, session), look="primary")
        self._offer = QWidget()
        column(self._offer, self.take, margins=(12, 8, 12, 12))
        about = QWidget(accessibleName="Details")
        about.setFocusProxy(self.text)
        column(about, self.text, self._offer, gap=0)
        self.strategies = Strategies(session)
        self.strategies.setAccessibleName("Strategies")
        pages = {"about": about, "strategies": self.strategies}
        self.views = Views((*pages, *DETAILS), session, pages, keeps_selection=True)
        heading = row(self.title, self.close_button, growing=self.title)
        heading.setContentsMargins(14, 8, 8, 2)
        heading.setAlignment(self.close_button, Qt.AlignmentFlag.AlignTop)
        column(self, heading, gap=0).addWidget(self.views, 1)
        self.setMinimumWidth(digits_px(self, WIDTH_DIGITS))

    def display(self, session: Session, description: str, compiled: Path | None = None) -> None:
        """It shows only while there is something to say. `compiled` is the HLO file on show."""
        subject, selection, topic = session.subject, session.selection, session.topic
        kind = selection.kind if selection and description else ""
        self.setVisible(bool(description or topic))
        tabs = {"operator": ["strategies", "tensor"], "edge": ["tensor"]}.get(kind, [])
        self.views.offer(["about", *tabs, *["edge"] * (kind == "edge" and self.offers_edge_costs)])
        self.views.tabs.setVisible(bool(tabs))
        self.explainer.follow({"about": "edge", "strategies": "operator"}.get(self.views.name, ""))
        self.views.display(session)
        task = self.explainer.task
        self.strategies.display(task)
        offered = explanations.offer(subject, selection) if subject and selection else None
        self._offer.setVisible(offered is not None)
        self.take.setText(plain(offered[0]) if offered else "")
        dim(self.text.viewport(), session.subject_stale and not compiled)

        title, *lines = description.splitlines() or [""]
        source = topic.source if topic else None
        if isinstance(topic, ShardingDiagnosis):
            source = topic.fix_source or source
        if subject and selection and not source:
            source = source_of(selection, subject)
        sections = explanations.topic_sections(topic) if topic else []
        if isinstance(task.result, EdgeExplanation):
            backward = isinstance(topic, ListedCollective) and topic.phase == "backward"
            why, cost = explanations.edge_sections(task.result, backward)
            moves = tuple(transfer_lines(task.result.edge))
            path = Paragraph("What moves, as modelled" if compiled else "What moves", moves)
            sections += [why, path, *([] if topic or compiled else [cost])]
        else:
            sections.append(Paragraph(title if topic else "", (*lines, task.error)))
        self.title.setText(explanations.topic_title(topic) if topic else printable(title))
        code = self._source_html(source, compiled or _program(session))
        palette = theme().with_axes(session.job.mesh if session.job else ())
        parts = [_html(section, palette) for section in sections]
        first = 2 if topic else 1
        # Only an excerpt needs a column of its own.
        code, place = (code, "") if "<table" in code else ("", code)
        self._columns = [code, "".join([place, *parts[:first]]), "".join(parts[first:])]
        self._show_text()
        if (selection, topic) != self._about:
            self._about = (selection, topic)
            self.text.verticalScrollBar().setValue(0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._show_text()

    def _show_text(self) -> None:
        """Side by side where it is wide, as under Debug's graph."""
        html, columns = "".join(self._columns), list(filter(None, self._columns))
        if self.width() > 2 * self.minimumWidth() and columns:
            shares = [5 if text is self._columns[0] else 3 for text in columns]
            cells = (
                f"<td width='{100 * share // max(sum(shares), 6)}%' "
                f"style='padding-right:18px'>{text}</td>"
                for share, text in zip(shares, columns, strict=True)
            )
            spare = "<td width='50%'></td>" * (sum(shares) < 5)
            html = f"<table width='100%'><tr>{''.join(cells)}{spare}</tr></table>"
        if html != self._html:  # Setting it again would lose the scroll and the selected text.
            self._html = html
            self.text.setHtml(html)

    def _source_html(self, source: str | None, program: Path | None) -> str:
        self._file = program, (source or "").rpartition(":")[0]
        located = self._located.get(self._file)
        if (key := (source, program, located, theme())) != self._source[0]:
            self._source = key, _code(source, program, located) if source else ""
        return self._source[1]

    def _locate(self, session: Session) -> None:
        program, named = file = self._file
        title = f"Locate {printable(PureWindowsPath(named).name)}"
        folder = str(program.parent) if program else ""
        if name := QFileDialog.getOpenFileName(self, title, folder, "Python (*.py)")[0]:
            self._located[file] = Path(name)
            session.selected.emit()


def _program(session: Session) -> Path | None:
    model = session.job and session.job.model
    return Path(model.path) if isinstance(model, ProgramModel) else None


def _take(session: Session) -> None:
    subject, selection = session.subject, session.selection
    if subject and selection and (offered := explanations.offer(subject, selection)):
        session.select(None)
        session.apply(offered[1])


def _code(source: str, program: Path | None, located: Path | None) -> str:
    found, colours = excerpt(source, program, located), theme()
    place = escape(printable(PureWindowsPath(source).name))
    html = f"<p style='margin:0 0 4px 0' title='{escape(printable(source))}'><b>{place}</b></p>"
    if not found.lines:
        why = (
            "That file has no such line."
            if located
            else "That file is not in the program's folder."
        )
        hint = f"{why} <a href='locate'>Locate the file…</a>"
        return f"{html}<p style='margin:0 0 8px 0; color:{colours.muted}'>{hint}</p>"
    family = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
    indent = min((len(t) - len(t.lstrip()) for t in found.lines.values() if t), default=0)
    rows = ""
    for number, text in found.lines.items():
        own = number == found.line
        fill, ink = (chosen_fill(colours), colours.text) if own else (colours.panel, colours.muted)
        code = escape(printable(text[indent:][:300].expandtabs(4)))
        rows += (
            f"<tr bgcolor='{fill}'><td align='right' style='color:{colours.line}'>"
            f"<nobr>{number}&nbsp;</nobr></td>"
            f"<td width='92%' style='white-space:pre-wrap; color:{ink}'>{code}</td></tr>"
        )
    style = f'font-family:"{family}"; margin-bottom:8px'
    return (
        f"{html}<table width='100%' cellspacing='0' cellpadding='2' style='{style}'>{rows}</table>"
    )


def _html(section: Paragraph, palette: Theme) -> str:
    style = "margin-top:0; margin-bottom:4px; white-space:pre-wrap"
    body = _layouts(section.layouts, palette) if section.layouts else ""
    body += "".join(f"<p style='{style}'>{_marked(line)}</p>" for line in section.lines if line)
    cells = "".join(
        f"<tr><td style='color:{theme().muted}'>{escape(spaced(name))}</td>"
        f"<td align='right'>{escape(value)}</td></tr>"
        for name, value in section.figures.items()
    )
    body += f"<table width='100%' cellspacing='2'>{cells}</table>" if cells else ""
    heading = f"<p style='margin-top:10px; margin-bottom:3px'><b>{escape(section.title)}</b></p>"
    return heading + body if body and section.title else body


def _layouts(rows: Sequence[tuple[str, str, str]], palette: Theme) -> str:
    """A row that differs is the cause of the collective, and stands out."""

    def quiet(text: str) -> str:
        return f"<td style='color:{palette.muted}'>{escape(text)}</td>"

    def split(name: str, axes: str) -> str:
        runs = axes_line(tuple(axes.split("/")), palette)
        inked = (f"<b style='color:{run.colour}'>{escape(run.text)}</b>" for run in runs)
        return (
            f"<td>{''.join(inked)}</td>"
            if axes
            else quiet("no" if name == PARTIAL_SUM else "whole")
        )

    html = f"<tr>{''.join(map(quiet, rows[0]))}</tr>"
    for name, made, wanted in rows[1:]:
        cells = split(name, made) + split(name, wanted)
        fill = palette.panel if made == wanted else chosen_fill(palette)
        html += f"<tr bgcolor='{fill}'><td>{escape(name)}</td>{cells}</tr>"
    style = "margin-bottom:6px"
    return f"<table width='100%' cellspacing='0' cellpadding='2' style='{style}'>{html}</table>"


def _marked(line: str) -> str:
    """The engine quotes a layout in backticks."""
    return re.sub(r"`([^`]*)`", r"<i>\1</i>", escape(line))
