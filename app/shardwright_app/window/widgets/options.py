"""The controls above a figure."""

from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QSizePolicy, QWidget

from shardwright.spec.plan import Plan
from shardwright_app.plan_words import plan_text
from shardwright_app.window.state.lazy_results import ComparedPlan
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.canvas import Canvas
from shardwright_app.window.widgets.common import button, label, row

# The figure has its own buttons for these, and the inspector no room for more.
_IN_THE_FIGURE = ("step",)
_NO_OTHER = "No other plan: keep this one and edit the job, or open another job"
_KEEP = "Then edit the job, and compare what follows with this."


class ViewOptions(QWidget):
    """The controls that a view asks for."""

    def __init__(self, canvas: Canvas[Any]) -> None:
        super().__init__()
        self._canvas = canvas
        self.controls: dict[str, QCheckBox | QComboBox] = {}
        layout = QHBoxLayout(self)
        layout.setContentsMargins(8, 0, 8, 0)
        layout.setSpacing(8)
        for option in canvas.view.options:
            if option.name in _IN_THE_FIGURE:
                continue
            control: QCheckBox | QComboBox
            if isinstance(option.default, str):
                layout.addWidget(label(option.label, tone="muted"))
                control = QComboBox()
                control.addItem(option.default)  # Until a plan gives the choices.
                control.setMinimumWidth(48)
                control.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
                control.textActivated.connect(partial(self._set, option.name))
            else:
                control = QCheckBox(option.label)
                control.setChecked(option.default)
                control.toggled.connect(partial(self._set, option.name))
            control.setAccessibleName(option.label)
            self.controls[option.name] = control
            layout.addWidget(control)
        layout.addStretch()
        canvas.used.connect(self.display)

    def display(self) -> None:
        view = self._canvas.view
        for name, control in self.controls.items():
            control.setEnabled(self._canvas.subject is not None)
            if isinstance(control, QComboBox) and self._canvas.subject:
                choices = view.choices(name)
                if choices != tuple(map(control.itemText, range(control.count()))):
                    control.clear()
                    control.addItems(choices)
                control.setCurrentIndex(max(control.findText(str(view.values[name])), 0))

    def _set(self, name: str, value: str | bool) -> None:
        with self._canvas.changing() as view:
            view.set_option(name, value)
        self.display()  # One option may narrow another's choices.


class ComparePicker(QWidget):
    """Which plan the chosen one is compared with."""

    file_requested = Signal()

    def __init__(self, compared: ComparedPlan) -> None:
        super().__init__()
        self._compared = compared
        self._shown: object = None
        self._listed: list[Plan] = []
        self.plans = QComboBox()
        self.plans.setAccessibleName("Compare with")
        self.plans.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.plans.activated.connect(self._choose)
        self.keep = button("Keep A for later", compared.keep, _KEEP)
        other = button("Another job…", self.file_requested.emit)
        strip = row(label("Compare with"), self.plans, self.keep, other, growing=self.plans)
        strip.setContentsMargins(12, 6, 12, 6)
        self.setLayout(strip)

    def display(self, session: Session) -> None:
        self._compared.suggest()
        title = self._compared.task.error or self._compared.title
        if (session.ranking, title) != self._shown:
            self._shown = (session.ranking, title)
            self._listed = [listed.plan for listed in session.listed]
            names = list(map(plan_text, self._listed))
            self.plans.clear()
            self.plans.addItem("The next plan in the ranking" if len(names) > 1 else _NO_OTHER)
            ranked = len(session.ranking.plans) if session.ranking else 0
            for rank, name in enumerate(names, 1):
                self.plans.addItem(f"#{rank}  {name}" if rank <= ranked else f"tight  {name}")
            self.plans.setPlaceholderText(title)
            self.plans.setCurrentIndex(-bool(title))

    def _choose(self, index: int) -> None:
        if index:
            self._compared.choose(self._listed[index - 1])
        else:
            self._compared.release()
