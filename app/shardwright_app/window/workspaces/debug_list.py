"""The side of Debug: what the traffic costs, what is wrong, and the collectives by cost."""

from functools import partial
from pathlib import PureWindowsPath

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QApplication, QLineEdit, QWidget

from shardwright.core.units import format_bytes, format_time
from shardwright.planning.collectives.diagnoses import ShardingDiagnosis
from shardwright.planning.collectives.difference import Difference
from shardwright.planning.collectives.entry import ListedCollective
from shardwright.spec.custom_graph import ProgramModel
from shardwright_app.figures.toolkit.text import Line, TextRun
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.wording import axes_line
from shardwright_app.phrases import collective_place, printable
from shardwright_app.window.look.appearance import theme
from shardwright_app.window.state import wording
from shardwright_app.window.state.answers.explanations import topic_title
from shardwright_app.window.state.answers.listing import Lister, Listing, TrafficChange
from shardwright_app.window.state.effect import signed_time
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.common import (
    button,
    column,
    digits_px,
    dim,
    label,
    row,
    set_line,
    tooltip,
)
from shardwright_app.window.widgets.rich_table import (
    PALE,
    RichCell,
    RichColumn,
    RichTable,
    ShareBar,
)

_TIME = "Of all its runs in a step. The solid part is not hidden behind other work."
_MESH = "Compiled HLO has lost its axes' names. Give them in your Mesh's order: data=2, model=4."
_APPLY = "Make these changes in the job, as pins. Your program's file stays as it is."
# In widths of a digit. From here on, the cause has a column.
_WIDE_DIGITS = 90
_DIAGNOSES_IN_SIGHT = 2

_ROW_CHARACTERS = 34


class CollectiveList(QWidget):
    # With a `Topic`.
    picked = Signal(object)
    mesh_typed = Signal()

    def __init__(self, session: Session, lister: Lister) -> None:
        super().__init__()
        self._session, self._lister = session, lister
        self._listing: Listing | None = None
        self.headline, self.detail = (
            label(wraps=True, scale="large"),
            label(wraps=True, tone="muted"),
        )
        self.key = label(wraps=True)
        self.mesh = QLineEdit()
        self.mesh.setAccessibleName("Mesh")
        self.mesh.setToolTip(tooltip(_MESH))
        self.mesh.setAcceptDrops(False)
        self.mesh.textEdited.connect(self._type_mesh)
        self.copy = button("Copy the changes", self._copy, look="primary")
        self.apply = button("Try them here", self._apply, _APPLY)
        self._mesh_row, self._actions = QWidget(), QWidget()
        column(self._mesh_row, row(label("Name the mesh's axes"), self.mesh, growing=self.mesh))
        column(self._actions, row(self.copy, self.apply, None), margins=(0, 4, 0, 0))
        top = QWidget()
        column(
            top,
            self.headline,
            self.detail,
            self.key,
            self._mesh_row,
            self._actions,
            gap=3,
            margins=(14, 9, 12, 9),
        )

        self.diagnoses: RichTable[ShardingDiagnosis] = RichTable("Diagnoses")
        self.diagnoses.horizontalHeader().hide()
        self.diagnoses.setProperty("look", "warning")
        self.table: RichTable[ListedCollective] = RichTable("Collectives")
        self.changes: RichTable[TrafficChange] = RichTable("Changes in traffic")
        for table in (self.diagnoses, self.table):
            table.picked.connect(self.picked)
        self.table.setMinimumHeight(self.table.verticalHeader().defaultSectionSize() * 3)
        layout = column(self, top, self.diagnoses, gap=0)
        for listed in (self.table, self.changes):
            layout.addWidget(listed, 1)
        self.setFocusProxy(self.table)

    def display(self) -> None:
        session, lister, task = self._session, self._lister, self._lister.task
        if task.result or task.error or session.subject is None:
            self._listing = task.result
        stuck = task.error or (not task.activity and wording.obstacle(session))
        found = self._listing or Listing("No listing" if stuck else "Working…", "")
        self.headline.setText(found.headline)
        lines = [task.error] if task.error else [*found.detail.splitlines(), *found.notes[:1]]
        model = session.job and session.job.model
        if not lister.has_graph and isinstance(model, ProgramModel):
            lines.append(f"It does not match {model.name}.")
        self.detail.setText("\n".join(map(printable, lines)))
        self.detail.setToolTip(tooltip("\n".join(found.notes)))
        self._mesh_row.setVisible(not lister.has_graph)
        if self.mesh.text() != lister.compiled_mesh:
            self.mesh.setText(lister.compiled_mesh)
        compares, difference = lister.side == "difference", self._difference()
        self._actions.setVisible(bool(compares and difference and difference.changes))

        axes = dict.fromkeys(axis for entry in found.entries for axis in entry.axes)
        mesh = session.job.mesh if session.job and lister.has_graph else [(a, 0) for a in axes]
        palette = theme().with_axes(mesh)
        self._show_key(found, palette)
        longest_s = max((entry.time_s for entry in found.entries), default=0) or 1
        wide = self.width() > digits_px(self, _WIDE_DIGITS)
        # One source line often uses several weights, and only the wide list has a column for them.
        tall = not wide and any(entry.source for entry in found.entries)
        self.table.set_lines(3 if tall else 2)
        collective = partial(_collective, palette, tall)
        columns: list[RichColumn[ListedCollective]] = [
            RichColumn("Collective", collective, lambda e: (e.kind, e.axes)),
            RichColumn("Cause", _cause, lambda e: e.cause),
            RichColumn("Time", partial(_time, palette, longest_s), lambda e: -e.time_s, 8, _TIME),
        ]
        self.table.fill(columns if wide else columns[::2], found.entries)
        self.diagnoses.fill([RichColumn("Diagnosis", _diagnosis, str)], found.diagnoses)
        rows = min(len(found.diagnoses), _DIAGNOSES_IN_SIGHT + 0.5)
        self.diagnoses.setFixedHeight(
            int(rows * self.diagnoses.verticalHeader().defaultSectionSize())
        )
        self.diagnoses.setVisible(bool(found.diagnoses))
        compared: list[RichColumn[TrafficChange]] = [
            RichColumn("Collectives", partial(_compared, palette), lambda c: (c.kind, c.axes)),
            RichColumn(
                "Change", _change, lambda c: c.solvers_s - c.mine_s, 9, "Of their time in a step."
            ),
        ]
        self.changes.fill(compared, found.changes)
        self.changes.setVisible(compares)
        self.table.setVisible(not compares)
        for table in (self.diagnoses, self.table):
            table.mark(session.topic)
        for viewed in (self.diagnoses, self.table, self.changes):
            viewed.setEnabled(task.result is not None)
        for part in (self.headline, self.table.viewport(), self.changes.viewport()):
            dim(part, task.result is None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.isVisible() and event.oldSize().width() != self.width():
            self.display()

    def _show_key(self, found: Listing, palette: Theme) -> None:
        """To the bars, where they have two parts."""
        self.key.setVisible(found.has_hidden)
        staged = self._session.plan is not None and self._session.plan.pp > 1
        hidden = " hidden, or on another stage" if staged else " hidden behind other work"
        solid = TextRun("■", palette.heat), TextRun(" waited for" + "\xa0" * 3, palette.muted)
        pale = TextRun("■", palette.tint(palette.heat, PALE)), TextRun(hidden, palette.muted)
        set_line(self.key, (*solid, *pale))

    def _type_mesh(self, text: str) -> None:
        self._lister.compiled_mesh = text
        self.mesh_typed.emit()

    def _difference(self) -> Difference | None:
        return self._session.current.difference if self._session.current else None

    def _copy(self) -> None:
        if found := self._difference():
            edits = (edit.text for change in found.changes for edit in change.edits)
            QApplication.clipboard().setText("\n".join(edits))

    def _apply(self) -> None:
        if found := self._difference():
            pins = {key: pin for change in found.changes for key, pin in change.set.items()}
            self._session.pin(
                {key.removeprefix("sharding.pins."): pin for key, pin in pins.items()}
            )


def _named(palette: Theme, kind: str, axes: tuple[str, ...]) -> Line:
    return TextRun(f"{kind}  ", palette.text, True), *axes_line(
        tuple(map(printable, axes)), palette
    )


def _collective(palette: Theme, tall: bool, entry: ListedCollective) -> RichCell:
    phase = "" if entry.phase == "forward" else f"  {entry.phase}"
    size = f"{entry.times:,.0f} × {format_bytes(entry.received_bytes)}"
    place = collective_place(entry)
    title = (*_named(palette, entry.kind, entry.axes), TextRun(phase, palette.muted))
    if tall and entry.source:
        place += " and others" if entry.combined > 1 else ""
        operator = entry.operator.rpartition("/")[2]  # XLA's is a path.
        operator = f"{entry.combined} combined in one" if entry.combined > 1 else operator
        what = TextRun(f"{size} · {printable(operator)}", palette.muted)
        return RichCell([title, (TextRun(place, palette.text),), (what,)])
    if not entry.source and len(place) + len(size) > _ROW_CHARACTERS:
        place = place.partition(".")[2] or place  # Its block goes, so that the size keeps its unit.
    return RichCell([title, (TextRun(f"{place} · {size}", palette.muted),)])


def _cause(entry: ListedCollective) -> RichCell:
    texts = ((entry.cause, theme().text), (entry.operator, theme().muted))
    return RichCell([(TextRun(printable(text), ink),) for text, ink in texts])


def _time(palette: Theme, longest_s: float, entry: ListedCollective) -> RichCell:
    bar = ShareBar(entry.time_s / longest_s, entry.exposed_s / longest_s, palette.heat)
    return RichCell([(TextRun(format_time(entry.time_s), palette.text),)], bar)


def _diagnosis(found: ShardingDiagnosis) -> RichCell:
    place = PureWindowsPath(found.source).name if found.source else found.operator
    if found.fix_source:
        place = f"edit {PureWindowsPath(found.fix_source).name}"
    cost = f"costs {format_time(found.time_s)} a step" if found.time_s else ""
    below = TextRun(printable(" · ".join(filter(None, (place, cost)))), theme().text)
    return RichCell(
        [(TextRun(f"⚠ {topic_title(found)}", theme().verdicts["tight"], True),), (below,)]
    )


def _compared(palette: Theme, change: TrafficChange) -> RichCell:
    mine, solvers = (format_time(s) if s else "none" for s in (change.mine_s, change.solvers_s))
    below = TextRun(f"mine {mine}, the solver's {solvers}", palette.muted)
    return RichCell([_named(palette, change.kind, change.axes), (below,)])


def _change(change: TrafficChange) -> RichCell:
    time_s = change.solvers_s - change.mine_s
    ink = theme().verdicts["fits"] if time_s < 0 else theme().text
    return RichCell([(TextRun(signed_time(time_s), ink),)])
