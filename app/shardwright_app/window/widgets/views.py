"""A tab for each view. Only the one in front is drawn."""

from collections.abc import Callable
from functools import partial
from io import BytesIO

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QStackedLayout,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

from shardwright_app.figures.catalog import VIEWS
from shardwright_app.figures.subject import Selection
from shardwright_app.window.state import wording
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.canvas import Canvas
from shardwright_app.window.widgets.common import label, theme

_SAVED_DPI = 192


class Options(QWidget):
    """The controls that a view asks for."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas = canvas
        self.controls: dict[str, QCheckBox | QComboBox] = {}
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 6, 0)
        for option in canvas.view.options:
            control: QCheckBox | QComboBox
            if option.choices:
                layout.addWidget(label(option.label))
                control = QComboBox()
                control.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
                control.textActivated.connect(partial(self._set, option.name))
            else:
                control = QCheckBox(option.label)
                control.setChecked(bool(option.default))
                control.toggled.connect(partial(self._set, option.name))
            control.setAccessibleName(option.label)
            self.controls[option.name] = control
            layout.addWidget(control)

    def display(self) -> None:
        view = self._canvas.view
        self.setEnabled(self._canvas.subject is not None)
        for name, control in self.controls.items():
            if isinstance(control, QComboBox) and self._canvas.subject:
                choices = view.choices(name)
                if choices != tuple(map(control.itemText, range(control.count()))):
                    control.clear()
                    control.addItems(choices)
                control.setCurrentText(str(view.values[name]))

    def _set(self, name: str, value: str | bool) -> None:
        with self._canvas.changing() as view:
            view.set_option(name, value)


class Views(QWidget):
    def __init__(
        self, select: Callable[[Selection | None], None], report: Callable[[BaseException], None]
    ) -> None:
        super().__init__()
        self.canvases = {name: Canvas(kind, select, report) for name, kind in VIEWS.items()}
        self.options = {name: Options(canvas) for name, canvas in self.canvases.items()}
        self.tabs = QTabBar(expanding=False, drawBase=False)
        strip = QHBoxLayout()
        strip.addWidget(self.tabs, 1)
        stage = QWidget()
        self._stack = QStackedLayout(stage)
        for name, canvas in self.canvases.items():
            self.tabs.addTab(canvas.view.title)
            strip.addWidget(self.options[name])
            self._stack.addWidget(canvas)

        # Lies over a figure that is out of date.
        self.veil = label(wraps=True, bold=True)
        self.veil.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.veil.setMargin(40)
        self.veil.setAutoFillBackground(True)
        self._stack.addWidget(self.veil)
        self._stack.setStackingMode(QStackedLayout.StackingMode.StackAll)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addLayout(strip)
        layout.addWidget(stage, 1)

    @property
    def name(self) -> str:
        return list(self.canvases)[self.tabs.currentIndex()]

    @property
    def canvas(self) -> Canvas:
        return self.canvases[self.name]

    def display(self, session: Session) -> None:
        for name, canvas in self.canvases.items():
            canvas.setVisible(name == self.name)
            self.options[name].setVisible(name == self.name)
        if session.subject:
            self.canvas.display(session.subject, session.selection)
        self.options[self.name].display()

        obstacle = wording.obstacle(session)
        self.veil.setText(obstacle or ("" if session.subject else "Searching…"))
        shade, palette = QColor(theme().background), QPalette()
        shade.setAlphaF(1.0 if session.subject is None else 0.9 if obstacle else 0.6)
        palette.setColor(QPalette.ColorRole.Window, shade)
        self.veil.setPalette(palette)
        self.veil.setVisible(session.subject_stale)
        self.veil.raise_()

    def describe(self, session: Session) -> str:
        """In the words of the view in front, or else of another that shows the selection."""
        for canvas in (self.canvas, *self.canvases.values()):
            if session.selection and session.subject and canvas.subject is session.subject:
                with canvas.guarded():
                    if text := canvas.view.describe(session.selection):
                        return text
        return ""

    def picture(self, suffix: str) -> bytes:
        """The figure in front, as it is zoomed and folded."""
        file, figure = BytesIO(), self.canvas.figure
        figure.savefig(file, format=suffix.removeprefix("."), dpi=_SAVED_DPI)
        return file.getvalue()
