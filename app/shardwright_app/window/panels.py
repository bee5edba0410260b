"""The main window's parts: the job panel, and beside it the workspace that is in front."""

from typing import TypeVar, cast

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QStackedWidget, QWidget

from shardwright.spec.custom_graph import GraphModel
from shardwright_app.figures.selection import Selection
from shardwright_app.window.frame import Frame, settings
from shardwright_app.window.state.answers.offers import WayOut
from shardwright_app.window.state.events import Event
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.bars import MistakeBar, NoticeBar, RecoveryBar, StatusBar
from shardwright_app.window.widgets.common import column, splitter
from shardwright_app.window.widgets.finder import Finder
from shardwright_app.window.widgets.forms.job_forms import Forms
from shardwright_app.window.widgets.inspector import Inspector
from shardwright_app.window.workspaces.debug import DebugWorkspace
from shardwright_app.window.workspaces.fit import FitWorkspace
from shardwright_app.window.workspaces.plan import PlanWorkspace
from shardwright_app.window.workspaces.workspace import Workspace

SomeWorkspace = TypeVar("SomeWorkspace", bound=Workspace)

WORKSPACES: tuple[type[Workspace], ...] = (PlanWorkspace, FitWorkspace, DebugWorkspace)


class Panels:
    def __init__(self, frame: Frame, session: Session) -> None:
        self._frame, self._session = frame, session
        self.forms, self.inspector = Forms(session), Inspector(session)
        self.notices, self.mistake = NoticeBar(), MistakeBar(session.remove)
        self.recovered, self.finder, self.status = RecoveryBar(), Finder(session), StatusBar()
        # A workspace is built when it is first wanted.
        self.built: Event[[Workspace]] = Event()
        self.rearranged: Event[[]] = Event()
        self.example_requested: Event[[]] = Event()
        self._workspaces: dict[type[Workspace], Workspace] = {}
        self._stack = QStackedWidget()
        # What the next job that is known may go to, in place of its own workspace.
        self._may_stay: tuple[type[Workspace], ...] | None = None
        self._displaying = self._outdated = False
        self._faults = 0

        centre = QWidget()
        column(centre, self.recovered, self.notices, self.mistake, gap=0).addWidget(self._stack, 1)
        self._split = splitter(Qt.Orientation.Horizontal, self.forms, centre)
        self._split.setStretchFactor(1, 1)
        self._split.setSizes([int(str(settings().value("job-width", 0))) or 1, frame.width()])
        frame.setCentralWidget(self._split)
        frame.setStatusBar(self.status)
        self.front: Workspace = self.workspace(PlanWorkspace)
        self._enter()

    @property
    def plan(self) -> PlanWorkspace:
        return self.workspace(PlanWorkspace)

    @property
    def debug(self) -> DebugWorkspace:
        return self.workspace(DebugWorkspace)

    @property
    def fit(self) -> FitWorkspace:
        return self.workspace(FitWorkspace)

    def workspace(self, kind: type[SomeWorkspace]) -> SomeWorkspace:
        if kind not in self._workspaces:
            made = self._workspaces[kind] = kind(self._session, self.inspector)
            self._stack.addWidget(made)
            made.outdated.connect(self.display_workspace)
            made.remedy_requested.connect(self.act)
            self.built.emit(made)
        return cast(SomeWorkspace, self._workspaces[kind])

    def go_to(self, kind: type[SomeWorkspace]) -> SomeWorkspace:
        self._may_stay = None
        if (wanted := self.workspace(kind)) is not self.front:
            left, self.front = self.front, wanted
            left.leave()
            self._session.follow_fit()
            self._enter()
            self._session.select(None)
        return wanted

    def follow_next_job(self, *may_stay: type[Workspace]) -> None:
        """Go to the workspace that suits it, or for a decoder stay in one of these."""
        self._may_stay = may_stay

    def show_view(self, name: str) -> None:
        self.go_to(PlanWorkspace).views.show_view(name)

    def show_job(self, shown: bool) -> None:
        settings().setValue(f"job-in-{self.front.title}", int(shown))
        self.forms.setVisible(shown)
        self.rearranged.emit()

    def display(self) -> None:
        session = self._session
        if self._may_stay is not None and not session.reading:
            if session.job and isinstance(session.job.model, GraphModel):
                self.go_to(DebugWorkspace)
            else:
                self.go_to(
                    type(self.front) if isinstance(self.front, self._may_stay) else PlanWorkspace
                )
        for panel in (self.forms, self.mistake):
            panel.display(session)
        if len(self.forms.cards) > self._faults and self.forms.isHidden():
            self.forms.show()
            self.rearranged.emit()
        self._faults = len(self.forms.cards)
        self.display_workspace()

    def display_workspace(self) -> None:
        """Displaying may change what is to be displayed, which then waits for its turn."""
        self._outdated = True
        if self._displaying:
            return
        self._displaying = True
        try:
            while self._outdated:
                self._outdated = False
                self.front.display()
            self.status.show_effect(self.front.effect)
            self.display_status()
        finally:
            self._displaying = False

    def display_status(self) -> None:
        self.status.display(self._session, self.front.summary)

    def act(self, remedy: WayOut) -> None:
        match remedy.action:
            case "field":
                self.show_job(True)
                self.forms.reveal(remedy.field)
            case "again":
                self._session.resume()
            case "undo":
                self._session.undo()
            case "improve":
                self.show_view("improve")
            case "plan":
                self.go_to(PlanWorkspace)
            case "example":
                self.example_requested.emit()
            case changes:
                self._session.apply(changes)

    def reveal(self, selection: Selection) -> None:
        in_graph = selection.kind in ("operator", "edge")
        stays = in_graph and isinstance(self.front, DebugWorkspace)
        (self.front if stays else self.go_to(PlanWorkspace)).reveal(selection)

    def focus_next(self) -> None:
        focus, every = (
            QApplication.focusWidget(),
            (self.forms, *self.front.stops(), self.inspector.views.front),
        )
        stops = [stop for stop in every if stop.isVisible()]
        at = next(
            (n for n, s in enumerate(stops) if focus and (s is focus or s.isAncestorOf(focus))), -1
        )
        stops[(at + 1) % len(stops)].setFocus(Qt.FocusReason.TabFocusReason)

    def save_layout(self) -> None:
        if self.forms.isVisible():
            settings().setValue("job-width", self.forms.width())

    def _enter(self) -> None:
        front = self.front
        shown = settings().value(f"job-in-{front.title}", int(front.shows_job))
        self.forms.setVisible(str(shown) == "1")
        self.forms.leave_set_up(front.chooses_set_up)
        self._stack.setCurrentWidget(front)
        self.inspector.hide()
        front.enter()
        self.rearranged.emit()
