"""Tabs of figures and other pages. Only the one in front is built, supplied and drawn."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QLayout, QStackedLayout, QTabBar, QWidget

from shardwright.planning.collectives.report import Collectives
from shardwright_app.figures.catalog import VIEWS
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.phrases import clipped
from shardwright_app.window.look.appearance import theme
from shardwright_app.window.state import wording
from shardwright_app.window.state.answers.offers import WayOut, mend, remedy
from shardwright_app.window.state.lazy_results import FieldLoader
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.canvas import Canvas
from shardwright_app.window.widgets.common import (
    button,
    column,
    label,
    panel,
    plain,
    row,
    show_tabs,
    splitter,
)
from shardwright_app.window.widgets.options import ViewOptions

LONGEST_BUTTON = 48


class Veil(QWidget):
    """Lies over a figure that is out of date, with the reason and a button that helps."""

    remedy_requested = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._remedy: WayOut | None = None
        self._opacity = 1.0
        self.message = label(wraps=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.button = button("", lambda: self.remedy_requested.emit(self._remedy))
        layout = column(self, gap=12, margins=(48, 8, 48, 8))
        layout.addStretch(1)
        layout.addWidget(self.message)
        layout.addLayout(row(None, self.button, None))
        layout.addStretch(1)

    def display(self, text: str, way_out: WayOut | None, opacity: float) -> None:
        self._remedy, self._opacity = way_out, opacity
        self.message.setText(clipped(text, 600))
        self.button.setText(plain(clipped(way_out.text, LONGEST_BUTTON)) if way_out else "")
        self.button.setVisible(way_out is not None)
        self.setVisible(opacity > 0)
        self.raise_()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        shade = QColor(theme().background)
        shade.setAlphaF(self._opacity)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), shade)


class Views(QWidget):
    def __init__(
        self,
        tabs: Sequence[str],
        session: Session,
        pages: Mapping[str, QWidget] | None = None,
        keeps_selection: bool = False,
    ) -> None:
        """Each tab is one of the `pages`, titled by its accessible name, or else a figure.

        With `keeps_selection` the figures show the selection, and a miss does not clear it.
        """
        super().__init__()
        self.names, self._session, self.pages = tuple(tabs), session, pages or {}
        self._keeps_selection = keeps_selection
        self.loader = FieldLoader(session)
        self.canvases: dict[str, Canvas[Subject]] = {}
        self.options: dict[str, ViewOptions] = {}
        # A row of controls above a figure.
        self._strips: dict[str, QWidget] = {}
        # Whether it says what stands in the way of a figure, with a button.
        self.explains = True
        self.tabs = QTabBar(expanding=False, drawBase=False, documentMode=True)
        self.tabs.setAccessibleName("Views")
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for name in self.names:
            self.tabs.addTab(self.title(name))
        self.head = panel("strip")
        self._grid = QGridLayout(self.head)
        self._grid.setContentsMargins(6, 0, 4, 0)
        self._grid.setSpacing(0)
        self._grid.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        self.head.setMinimumWidth(1)
        # The owner may add to it.
        self.leading = row(self.tabs, gap=0)
        self._grid.addLayout(self.leading, 0, 0)
        self._grid.setColumnStretch(1, 1)

        stage = panel("surface")
        self._stack = QStackedLayout(stage)
        self._stack.setStackingMode(QStackedLayout.StackingMode.StackAll)
        self.veil = Veil()
        for page in (self.veil, *self.pages.values()):
            self._stack.addWidget(page)
            page.hide()
        self._layout = column(self, self.head, gap=0)
        # The owner may put a panel beside the figure.
        self.body = splitter(Qt.Orientation.Horizontal, stage)
        self.body.setStretchFactor(0, 1)
        self._layout.addWidget(self.body, 1)

    @property
    def name(self) -> str:
        return self.names[self.tabs.currentIndex()]

    @property
    def canvas(self) -> Canvas[Subject] | None:
        """None while another kind of page is in front."""
        if (name := self.name) in self.pages:
            return None
        if name not in self.canvases:
            canvas = self.canvases[name] = Canvas(VIEWS[name], self._session.report)
            canvas.clicked.connect(self._click)
            if self._keeps_selection:  # Or the inspector's neighbour would crowd it out.
                canvas.setMinimumSize(*map(int, canvas.view.min_size))
            options = self.options[name] = ViewOptions(canvas)
            self._grid.addWidget(options, 0, 2)
            self._stack.addWidget(canvas)
            chain: list[QWidget] = [self.tabs, *options.controls.values(), canvas]
            for before, after in pairwise(chain):
                QWidget.setTabOrder(before, after)
        return self.canvases[name]

    @property
    def front(self) -> QWidget:
        return self.canvas or self.pages[self.name]

    def title(self, name: str) -> str:
        return self.pages[name].accessibleName() if name in self.pages else VIEWS[name].title

    def add_strip(self, name: str, strip: QWidget) -> None:
        self._strips[name] = strip
        self.add_above(strip)

    def add_above(self, part: QWidget, stretch: int = 0) -> None:
        """Between the tabs and the figure, and hidden at first."""
        self._layout.insertWidget(1, part, stretch)
        part.hide()

    def show_view(self, name: str) -> None:
        shown = [each == name or self.tabs.isTabVisible(n) for n, each in enumerate(self.names)]
        show_tabs(self.tabs, shown)
        self.tabs.setCurrentIndex(self.names.index(name))

    def offer(self, names: Collection[str]) -> None:
        """Only these have a tab. If the one in front loses its own, the first takes its place."""
        self.tabs.blockSignals(True)
        front = self.name if self.name in names else next(n for n in self.names if n in names)
        show_tabs(self.tabs, [name in names for name in self.names])
        self.tabs.setCurrentIndex(self.names.index(front))
        self.tabs.blockSignals(False)

    def display(self, session: Session, collectives: Collectives | None = None) -> None:
        """`collectives` are drawn in place of the subject's own."""
        canvas, subject = self.canvas, session.subject
        if subject and collectives:
            subject = replace(subject, collectives=collectives)
        for widgets in (self.canvases, self.pages, self.options, self._strips):
            for name, widget in widgets.items():
                widget.setVisible(name == self.name)
        self.loader.load(canvas.view.lazy_fields if canvas else ())
        if canvas is None:
            self.veil.hide()
            return
        if subject:
            compared = ["other"] if self.name == "compare" else []
            used = ("job", "sharded", *canvas.view.lazy_fields, *compared)
            canvas.display(subject, session.selection, [getattr(subject, name) for name in used])
        self.options[self.name].display()
        self._place_options()

        task, waiting = self.loader.task, "" if subject else "Working…"
        if (obstacle := wording.obstacle(session)) and self.explains:
            self.veil.display(wording.sentence(obstacle), remedy(session), 0.95 if subject else 1)
        elif obstacle:
            text = "" if subject else "The figure comes once the job has an answer."
            self.veil.display(text, None, 0.75 if subject else 1)
        elif task.error:
            again = mend(task.field) or WayOut("Try again", "again")
            self.veil.display(wording.sentence(task.error), again, 0.92)
        elif session.current is None:
            waiting = waiting if session.subject_stale else "The solver is at work…"
            self.veil.display(waiting, None, 1 if subject is None else 0.85 if waiting else 0.6)
        else:
            self.veil.hide()

    def describe(self, session: Session) -> str:
        """In the words of the view in front, or else of another that shows the selection."""
        subject, selection = session.subject, session.selection
        if subject is None or selection is None:
            return ""
        front = self.canvases.get(self.name)
        for canvas in sorted(self.canvases.values(), key=lambda canvas: canvas is not front):
            if canvas.subject and canvas.subject.sharded is subject.sharded:
                with canvas.guarded():
                    if text := canvas.view.describe(selection):
                        return text
        return ""

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place_options()

    def _place_options(self) -> None:
        """Beside the tabs where they have room, and else below them."""
        if options := self.options.get(self.name):
            below = self.leading.sizeHint().width() + options.sizeHint().width() > self.width() - 10
            if below != bool(options.property("below")):
                options.setProperty("below", below)
                options.setContentsMargins(0, 3 * below, 0, 4 * below)
                self._grid.removeWidget(options)
                place = (1, 0, 1, 3) if below else (0, 2, 1, 1)
                self._grid.addWidget(options, *place, Qt.AlignmentFlag.AlignLeft)

    def _click(self, hit: Selection | None) -> None:
        session = self._session
        if self._keeps_selection and (hit is None or hit.kind != "device"):
            return
        if hit and self.name == "graph":  # The inspector may open, which must move no node.
            self.canvases["graph"].view.viewport.moved = True
        session.select(hit)
        if hit is None or not isinstance(hit.key, int):
            return
        found = session.subject.trade_offs if session.subject else None
        if hit.kind == "plan":
            session.pick(hit.key)
        elif hit.kind == "candidate" and found and found.ranking.valid_candidates:
            session.use_plan(found.ranking.valid_candidates.plan(hit.key))
