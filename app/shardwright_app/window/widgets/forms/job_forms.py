"""The job panel: forms for the model, the cluster, the training and the parallelism."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QBoxLayout, QFrame, QPushButton, QScrollArea, QWidget

from shardwright.model.decoder import graph_of
from shardwright.planning.check.check import Finding
from shardwright.spec.custom_graph import GraphModel
from shardwright.spec.overrides import value_at
from shardwright_app.window.state import edits, wording
from shardwright_app.window.state.forms.field_text import in_effect, text_of, written
from shardwright_app.window.state.forms.fields import FIELDS, FORMS, Field, field_for, preset_names
from shardwright_app.window.state.forms.relevance import hidden_keys
from shardwright_app.window.state.importing import still_missing
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets import common
from shardwright_app.window.widgets.common import button, column, digits_px, label, row
from shardwright_app.window.widgets.findings import FindingCard
from shardwright_app.window.widgets.forms.editors import FormList, LineEditor, Picker
from shardwright_app.window.widgets.forms.entries import Entries
from shardwright_app.window.widgets.forms.rows import NAME_DIGITS, FieldRows

_MODES = (
    "Automatic: tensor, pipeline, data and the other degrees, each searched or fixed.\n"
    "Your own mesh: named axes, with rules that say which axes split each dim."
)
_TRAINED = (
    "training.lora\nLoRA trains small adapters on frozen weights; QLoRA stores those in 4 bits."
)
_HOST = "cluster.host_memory_gib"
WIDTH_DIGITS = 40


class Forms(QScrollArea):
    typed = Signal(str, object)
    typing_ended = Signal()
    chosen = Signal(str, object)
    custom_mesh_requested = Signal(bool)
    # An index of `edits.TRAINED`.
    trained_chosen = Signal(int)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._fix = session, session.apply
        self._groups: dict[FieldRows, str] = {}
        self._shown: tuple[object, ...] = ()
        self._faults: dict[str, Finding] = {}
        self._without_set_up = self._had_host = False
        self._document = session.document
        self._sections: dict[str, QWidget] = {}
        self.cards: list[FindingCard] = []
        # Those that have been built.
        self.editors: dict[str, LineEditor | Picker | Entries] = {}
        self.count = label(wraps=True, tone="muted")
        self.mode = _list("Parallelism", ("Automatic", "Your own mesh"), _MODES)
        self.mode.activated.connect(lambda index: self.custom_mesh_requested.emit(bool(index)))
        self.trained = _list("Weights to train", edits.TRAINED, _TRAINED)
        self.trained.activated.connect(self.trained_chosen)
        name = label("Weights to train")
        name.setFixedWidth(digits_px(self, NAME_DIGITS))
        self._trained_row = QWidget()
        column(self._trained_row, row(name, self.trained, growing=self.trained))
        # The menus fill these with their own commands.
        self.own = {title: common.menu_button("Your own") for title in ("Model", "Cluster")}
        self.more: dict[str, QPushButton] = {}

        page = QWidget()
        layout = column(page, gap=5, margins=(14, 12, 12, 8))
        for title in FORMS:
            layout.addWidget(section := QWidget())
            self._sections[title] = section
            self._add_section(column(section, gap=5), title)
        layout.addStretch()
        self.setWidget(page)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(digits_px(self, WIDTH_DIGITS))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusProxy(self.editors["model"])

    def rows_of(self, key: str) -> FieldRows:
        return next(rows for rows in self._groups if key in rows.group.keys)

    def more_of(self, key: str) -> QPushButton:
        return self.more[self._groups[self.rows_of(key)]]

    def unfold(self, key: str) -> QWidget:
        rows = self.rows_of(key)
        if rows.group.title:
            self.more_of(key).setChecked(self.more_of(key).isChecked() or not rows.group.prominent)
            rows.fold.setChecked(True)
        return self.editors[key]

    def reveal(self, key: str) -> None:
        editor = self.unfold(key)
        editor.setFocus()
        QTimer.singleShot(50, editor, partial(self.ensureWidgetVisible, editor, 0, 60))

    def leave_set_up(self, left: bool) -> None:
        """To Fit, which chooses the framework, the method and the plan."""
        if left != self._without_set_up:
            self._without_set_up, self._shown = left, ()
            if not self.isHidden():
                self.display(self._session)

    def showEvent(self, event: QShowEvent) -> None:
        if not self._shown:
            self.display(self._session)

    def list_presets(self) -> None:
        self._shown = ()
        for key in ("model", "cluster.device"):
            if isinstance(picker := self.editors[key], Picker):
                picker.offer(preset_names(key))

    def connect_editor(self, editor: LineEditor | Picker | Entries) -> None:
        if isinstance(editor, LineEditor):
            editor.editingFinished.connect(self.typing_ended)
        else:
            editor.chosen.connect(self.chosen)
        if isinstance(editor, Entries):
            editor.typing_ended.connect(self.typing_ended)
        if not isinstance(editor, Picker):
            editor.typed.connect(self.typed)

    def display(self, session: Session) -> None:
        data, job, faults = session.document.now.data, session.job, _faults(session)
        if faults != self._faults:
            self._show_faults(faults)
        # Most calls bring only a result, which changes nothing but the plan's column.
        shown, self._shown = self._shown, (data, job, faults)
        if edited := shown != self._shown or shown[0] is not data:
            self._arrange(session)
        for key, editor in self.editors.items():
            if isinstance(editor, Entries):
                faulty = session.error.field if session.error else None
                editor.display(edits.entries(data, key), _starts(key, session), faulty)
            elif edited or key.startswith("plan."):
                show_value(editor, session, key in faults)
        self.count.setText(wording.parameter_count(session))

    def _add_section(self, layout: QBoxLayout, title: str) -> None:
        more = self.more[title] = button("More", lambda: None, look="link")
        more.setCheckable(True)
        more.setAccessibleName(f"More of the {title.lower()}")
        more.toggled.connect(self._redisplay)
        own = [self.own[title]] if title in self.own else []
        heading = label(title.upper(), tone="muted", scale="caption")
        layout.addLayout(row(heading, None, *own, more, gap=2))
        if title == "Parallelism":
            layout.addWidget(self.mode)
        for group in FORMS[title]:
            if "training.lora.rank" in group.keys:
                layout.addWidget(self._trained_row)
            layout.addWidget(rows := FieldRows(group))
            self._groups[rows] = title
            self._adopt(rows)
            rows.built.connect(partial(self._adopt, rows))
            rows.built.connect(self._redisplay)
            if "model" in group.keys:
                layout.addWidget(self.count)
        layout.addSpacing(12)

    def _adopt(self, rows: FieldRows) -> None:
        self.editors |= rows.editors
        before: QWidget = rows.fold
        for editor in rows.editors.values():
            self.connect_editor(editor)
            if rows.group.title:  # It was built after all that stands below it.
                QWidget.setTabOrder(before, before := getattr(editor, "adder", editor))

    def _redisplay(self) -> None:
        self._shown = ()
        self.display(self._session)

    def _arrange(self, session: Session) -> None:
        """What shows, and how many keys are set behind each fold."""
        data, job = session.document.now.data, session.job
        # An emptied field must not vanish under the cursor.
        typing = {key for key, editor in self.editors.items() if editor.hasFocus()}
        programs_mesh = bool(job and job.mesh and not session.has_mesh and not session.errors)
        custom_mesh = session.has_mesh or programs_mesh or "mesh" in typing
        self.mode.setEnabled(not programs_mesh)
        hidden = hidden_keys(job, data, custom_mesh)
        if not (edits.entries(data, "sharding.pins") or self.more["Parallelism"].isChecked()):
            hidden.add("sharding.pins")
        same_job, self._document = self._document is session.document, session.document
        offloads = job and (job.software.offload or job.software.offload_activations)
        wants_host = offloads or self._without_set_up or self.more["Cluster"].isChecked()
        # A row that went as it was emptied would move all below it from under the pointer.
        self._had_host = value_at(data, _HOST) is not None or (self._had_host and same_job)
        if not (wants_host or self._had_host):
            hidden.add(_HOST)
        brief = self._without_set_up and not self.more["Training"].isChecked()
        if brief:
            hidden |= {"training.framework", "training.tokens"}
        at_fault = {self._groups[self.rows_of(key)] for key in self._faults}
        self._sections["Parallelism"].setVisible(
            not self._without_set_up or "Parallelism" in at_fault
        )
        hidden -= typing | self._faults.keys()
        self.mode.setCurrentIndex(custom_mesh)
        self.trained.setCurrentIndex(edits.trained(data))
        is_graph = job is not None and isinstance(job.model, GraphModel)
        self._trained_row.setVisible(not is_graph and not (brief and not edits.trained(data)))
        folded = dict.fromkeys(FORMS, 0)
        offered = set()
        for rows, title in self._groups.items():
            group = rows.group
            given = sum(value_at(data, key) is not None for key in group.keys)
            applies, tucked = not hidden.issuperset(group.keys), group.title and not group.prominent
            rows.fold.setText(_with_count(group.title, given))
            rows.hide_keys(hidden)
            rows.setVisible(applies and (not tucked or self.more[title].isChecked()))
            if tucked and applies:
                folded[title] += given
                offered.add(title)
        for title, more in self.more.items():
            more.setText("Less" if more.isChecked() else _with_count("More", folded[title]))
            more.setVisible(title in offered)

    def _show_faults(self, faults: dict[str, Finding]) -> None:
        for card in self.cards:
            common.discard(card)
        self._faults, self.cards = faults, []
        for key, finding in faults.items():
            self.unfold(key)
            if finding.message.startswith(f"{key} "):  # It stands under that key's own name.
                finding = replace(finding, message="This" + finding.message.removeprefix(key))
            self.cards.append(card := FindingCard(finding, self._fix, narrow=True))
            self.rows_of(key).put_under(key, card)
        if self.cards:  # Once the card has a place.
            first = self.cards[0]
            QTimer.singleShot(50, first, partial(self.ensureWidgetVisible, first, 0, 60))


def show_value(editor: LineEditor | Picker, session: Session, faulty: bool) -> None:
    value = written(editor.field, session.document.now.data)
    editor.display(value, _default(editor.field, session), faulty)


def _list(name: str, choices: tuple[str, ...], about: str) -> FormList:
    made = FormList()
    made.addItems(choices)
    made.setAccessibleName(name)
    made.setToolTip(common.tooltip(about))
    return made


def _with_count(title: str, given: int) -> str:
    return f"{title} ({given} set)" if given else title


def _starts(key: str, session: Session) -> dict[str, str]:
    if key == "sharding.rules":
        return dict.fromkeys(edits.dims_of(graph_of(session.job)), "") if session.job else {}
    operators = session.mine.sharded.description.operators if session.mine else ()
    return {operator.name: operator.output for operator in operators}


def _faults(session: Session) -> dict[str, Finding]:
    """The first error of each field. Of an error's fields, the one being typed in comes first."""
    faults: dict[str, Finding] = {}
    for error in session.errors:
        if key := field_for(error.field):
            faults.setdefault(key, Finding("", "error", str(error), (), ()))
    if session.errors:
        return faults | _wanted(session)
    for finding in session.findings:
        keys = list(filter(None, map(field_for, finding.fields)))
        if keys and finding.severity == "error":
            data, last = session.document.now.data, session.last_typed
            key = min(keys, key=lambda k: (k != last, written(FIELDS[k], data) is None))
            faults.setdefault(key, finding)
    return faults


def _wanted(session: Session) -> dict[str, Finding]:
    """All that an imported script leaves out, where validation would name one at a time."""
    fields = filter(None, map(field_for, still_missing(session.document)))
    return dict.fromkeys(
        fields, Finding("", "error", "The script does not say. Fill it in", (), ())
    )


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
    return in_effect(field, session.job) or (
        "" if field.choices or section == "size" else "not set"
    )
