"""The forms for the model, the cluster, the training and the mesh."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from shardwright.planning.check import Finding
from shardwright_app.figures.theme import Theme
from shardwright_app.window.state import wording
from shardwright_app.window.state.fields import FIELDS, FORMS, Field, Group
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.typed import in_effect, text_of, written
from shardwright_app.window.widgets.common import button, colour, discard, label, theme, tooltip
from shardwright_app.window.widgets.editors import Line, Picker
from shardwright_app.window.widgets.findings import FindingCard


class Rows(QWidget):
    """One group of fields, with room under each row for what is wrong with it."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self.group = group
        self.editors: dict[str, Line | Picker] = {}
        self._lines: dict[str, int] = {}
        self._body = QWidget()
        self._grid = grid = QGridLayout(self._body)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        grid.setHorizontalSpacing(6)
        for column, heading in enumerate(group.headings, 1):
            grid.addWidget(label(heading), 0, column)
        for number, row in enumerate(group.rows):
            line = 2 * number + 1
            name = label(row[0].label)
            name.setToolTip(tooltip(row[0].help))
            grid.addWidget(name, line, 0)
            for column, field in enumerate(row, 1):
                editor = Picker(field) if field.choices else Line(field)
                self.editors[field.key], self._lines[field.key] = editor, line
                grid.addWidget(editor, line, column)
                grid.setColumnStretch(column, 1)
        widest = "micro_batch " if group.headings else "devices_per_node"
        grid.setColumnMinimumWidth(0, self.fontMetrics().horizontalAdvance(widest))

        self.fold = QToolButton(self)
        self.fold.setCheckable(True)
        self.fold.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.fold.setIconSize(self.fold.iconSize() * 0.6)
        self.fold.setVisible(bool(group.title))
        self.fold.toggled.connect(self._unfold)
        self._unfold(not group.title)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.fold)
        layout.addWidget(self._body)

    def recolour(self) -> None:
        """A widget with a style sheet does not follow the palette by itself."""
        plain = f"QToolButton {{ border: 0; color: {theme().text} }}"
        self.fold.setStyleSheet(plain + " QToolButton:focus { text-decoration: underline }")

    def put_under(self, key: str, card: QWidget) -> None:
        self._grid.addWidget(card, self._lines[key] + 1, 0, 1, -1)
        self.fold.setChecked(True)

    def _unfold(self, shown: bool) -> None:
        self.fold.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)
        self._body.setVisible(shown)


class Forms(QScrollArea):
    typed = Signal(str, object)
    typing_ended = Signal()
    chosen = Signal(str, object)
    config_wanted = Signal()

    def __init__(self, fix: Callable[[Mapping[str, Any]], None]) -> None:
        super().__init__()
        self._fix = fix
        self._groups: list[Rows] = []
        self._theme: Theme | None = None
        self._faults: dict[str, Finding] = {}
        self.cards: list[FindingCard] = []
        self.count = label(wraps=True)
        self.config_button = button("Open config.json…", self.config_wanted.emit)

        page = QWidget()
        layout = QVBoxLayout(page)
        layout.setContentsMargins(8, 2, 8, 6)
        layout.setSpacing(2)
        for title, groups in FORMS.items():
            heading = QHBoxLayout()
            heading.addWidget(label(title, bold=True), 1)
            if title == "Model":
                heading.addWidget(self.config_button)
            layout.addLayout(heading)
            for group in groups:
                self._groups.append(rows := Rows(group))
                layout.addWidget(rows)
                if "model" in rows.editors:
                    layout.addWidget(self.count)
            layout.addSpacing(6)
        layout.addStretch()
        self.setWidget(page)
        self.setWidgetResizable(True)
        self.setMinimumWidth(34 * self.fontMetrics().horizontalAdvance("0"))
        self.setFrameShape(QFrame.Shape.NoFrame)

        self.editors = {key: e for rows in self._groups for key, e in rows.editors.items()}
        for editor in self.editors.values():
            if isinstance(editor, Line):
                editor.typed.connect(self.typed)
                editor.editingFinished.connect(self.typing_ended)
            else:
                editor.chosen.connect(self.chosen)

    def display(self, session: Session) -> None:
        data, faults = session.document.now.data, _faults(session)
        for rows in self._groups:
            given = 0
            for key, editor in rows.editors.items():
                value = written(editor.field, data)
                given += value is not None
                editor.display(value, _default(editor.field, session), key in faults)
            rows.fold.setText(rows.group.title + (f"  ({given} set)" if given else ""))
        self.count.setText(wording.parameter_count(session))
        colour(self.count, theme().muted)
        recoloured, self._theme = theme() is not self._theme, theme()
        for rows in self._groups if recoloured else ():
            rows.recolour()
        if recoloured or faults != self._faults:
            self._show_faults(faults)

    def _show_faults(self, faults: dict[str, Finding]) -> None:
        for card in self.cards:
            discard(card)
        self._faults, self.cards = faults, []
        for key, finding in faults.items():
            self.cards.append(card := FindingCard(finding, self._fix, narrow=True))
            next(rows for rows in self._groups if key in rows.editors).put_under(key, card)
        if self.cards:  # Once the card has a place.
            first = self.cards[0]
            QTimer.singleShot(50, first, partial(self.ensureWidgetVisible, first, 0, 8))


def _faults(session: Session) -> dict[str, Finding]:
    """The first error of each field. Of an error's fields, the one being typed in comes first."""
    if (error := session.error) and error.field in FIELDS:
        return {error.field: Finding("", "error", str(error), (), ())}
    faults: dict[str, Finding] = {}
    for finding in session.findings:
        keys = [key for key in finding.fields if key in FIELDS]
        if keys and finding.severity == "error":
            data, last = session.document.now.data, session.last_typed
            key = min(keys, key=lambda k: (k != last, written(FIELDS[k], data) is None))
            faults.setdefault(key, finding)
    return faults


def _default(field: Field, session: Session) -> str:
    section, _, name = field.key.partition(".")
    if section == "search":
        if name == "order" and session.job:
            return " ".join(session.job.framework.order)
        return "auto"
    if section == "plan":
        plan = session.checked.plan if session.checked else session.plan
        value = getattr(plan, name, None)
        return text_of(value).replace(",", "") if name == "order" else text_of(value)
    if session.job is None or field.key in ("model", "cluster.device"):
        return ""
    return in_effect(field, session.job)
