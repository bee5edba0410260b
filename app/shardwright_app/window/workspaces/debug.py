"""Debug: where each collective comes from, and what would be better."""

from functools import cached_property
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QSizePolicy, QStackedLayout, QTabBar, QWidget

from shardwright.core.units import format_count
from shardwright.cost.estimate import Estimate
from shardwright.planning.search.shortlist import NEAR
from shardwright.spec.custom_graph import ProgramModel
from shardwright.spec.overrides import value_at
from shardwright.spec.presets import device_title
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.views.difference import DifferenceView
from shardwright_app.fit_phrases import METHOD_NAMES, point_settings
from shardwright_app.phrases import clipped, counted, job_title
from shardwright_app.plan_words import DOT, plan_text, plan_title, speed_beside
from shardwright_app.window.state.answers.listing import Lister, Listing, Side, place_of
from shardwright_app.window.state.answers.offers import WayOut
from shardwright_app.window.state.document import JobDocument
from shardwright_app.window.state.opening import CompiledFile
from shardwright_app.window.state.session import Session, Topic
from shardwright_app.window.widgets.canvas import Canvas
from shardwright_app.window.widgets.common import (
    button,
    column,
    label,
    panel,
    plain,
    row,
    scrolling,
    show_tabs,
    splitter,
    tooltip,
)
from shardwright_app.window.widgets.inspector import Inspector
from shardwright_app.window.widgets.views import Views
from shardwright_app.window.workspaces.debug_list import CollectiveList
from shardwright_app.window.workspaces.debug_welcome import DebugWelcome
from shardwright_app.window.workspaces.workspace import Workspace

_SIDES: dict[Side, tuple[str, str]] = {
    "mine": (
        "Mine",
        "The job's own sharding: a program's specs, your rules and pins, or the recipe.",
    ),
    "solver": ("Solver's", "What the solver would do. It is an offer, and changes nothing."),
    "difference": ("Difference", "The few changes towards the solver's sharding that gain most."),
    "compiled": ("XLA's", "The collectives that XLA really emitted."),
}
_LONGEST_NAME, _LONGEST_TITLE = 28, 88
_WHAT_TO_BRING = "Drop a program of your own: its loss or forward pass, or its compiled step."
_FOR_A_GRAPH = (
    "For a graph and advice, write the loss's StableHLO, which takes three lines. "
    "Open that first, and then this file."
)
_NO_SHARDING = "No sharding was given, so this one is assumed."
_SCROLL_BAR_PX = 12
_INSPECTOR_LINES = 19
# The menus, the toolbar and the status bar.
_BARS_PX = 90


class DebugWorkspace(Workspace):
    title = "Debug"
    question = "Where did this collective come from, and what would be better?"
    shows_job = False

    job_requested = Signal()
    open_requested = Signal()
    example_requested = Signal(str)

    def __init__(self, session: Session, inspector: Inspector) -> None:
        super().__init__(session, inspector)
        self.lister = Lister(session)
        # The document that the user has been asked about, and whether the welcome is to show.
        self._document: JobDocument | None = None
        self._welcomes = False
        self.list = CollectiveList(session, self.lister)
        self.switch = QTabBar(expanding=False, drawBase=False)
        self.switch.setAccessibleName("Sharding")
        self.switch.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for index, (title, about) in enumerate(_SIDES.values()):
            self.switch.addTab(title)
            self.switch.setTabToolTip(index, about)
        self.job = button(
            "", self.job_requested.emit, "Change the cluster or the mesh.", look="link"
        )
        self.job.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._heading = QWidget()
        column(self._heading, row(self.switch, self.job, gap=12))

        self.views = Views(("graph",), session)
        self.views.tabs.hide()
        self.views.leading.addWidget(self._heading)
        self.changes = Views(("difference",), session)
        self.changes.head.hide()
        self._changes_pane = scrolling(self.changes)
        self.views.add_above(self._changes_pane, stretch=100)
        self.remark, self._above = label(wraps=True), panel("strip")
        self.use_pick = button("Use Fit's", self._use_pick, look="link")
        column(
            self._above, row(self.remark, self.use_pick, growing=self.remark), margins=(12, 5, 8, 5)
        )
        self.views.add_above(self._above)
        # Compiled HLO alone has no figure, so the heading moves here.
        self._bare = panel("strip")
        self._bare.setLayout(bare := row(None))
        bare.setContentsMargins(6, 0, 4, 0)
        self.hint = label(wraps=True, tone="muted")
        self.how = button("How to capture", self._explain_capture)
        self.change = button("Change", self.job_requested.emit, look="link")
        self.open = button("Open a program…", self.open_requested.emit)
        self.make_fit = button("", self._make_fit, look="primary")
        self._foot, self._hint_row, listing = QWidget(), QWidget(), QWidget()
        column(self._hint_row, row(self.hint, self.change, growing=self.hint))
        self.better, self._better_row = label(wraps=True), QWidget()
        self.use_best = button("Use it", self._use_best, look="link")
        column(self._better_row, row(self.better, self.use_best, growing=self.better))
        buttons = row(self.open, self.how, None)
        column(
            self._foot,
            self.make_fit,
            self._better_row,
            self._hint_row,
            buttons,
            gap=6,
            margins=(12, 6, 8, 6),
        )
        column(listing, self.list, self._foot, gap=0).setStretch(0, 1)
        # The inspector goes under the graph, or without one beside the list.
        self._main = splitter(Qt.Orientation.Vertical, self.views)
        self._main.setStretchFactor(0, 1)
        self._side = splitter(Qt.Orientation.Horizontal, listing)
        self._side.setMinimumWidth(inspector.minimumWidth())
        self._split = splitter(Qt.Orientation.Horizontal, self._main, self._side)
        self._work = QWidget()
        column(self._work, self._bare, gap=0).addWidget(self._split, 1)
        self._bare.hide()
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self._work)

        self.switch.currentChanged.connect(lambda index: self.show_side(list(_SIDES)[index]))
        self.list.picked.connect(self._go_to)
        self.list.mesh_typed.connect(self.outdated)
        self.views.veil.remedy_requested.connect(self.remedy_requested)
        if changes := self.changes.canvas:
            changes.clicked.connect(self._bring_into_sight)
        if graph := self.views.canvas:
            graph.clicked.connect(self._bring_into_sight)
        self.lister.task.changed.connect(self.outdated.emit)

    @property
    def figure(self) -> tuple[Canvas[Any] | None, str]:
        views = self.changes if self.changes.isVisible() else self.views
        return views.canvas if views.isVisible() else None, views.name

    @property
    def summary(self) -> str:
        if (compiled := self.lister.compiled) and not self.lister.has_graph:
            return f"{compiled.path.name} was compiled for {counted(compiled.devices, 'device')}"
        return super().summary

    @cached_property
    def welcome(self) -> DebugWelcome:
        self._pages.addWidget(made := DebugWelcome())
        made.dismissed.connect(lambda: self.show_welcome(False))
        made.open_requested.connect(self.open_requested)
        made.example_requested.connect(self.example_requested)
        return made

    def show_welcome(self, wanted: bool) -> None:
        self._follow_document()
        self._welcomes = wanted
        self.outdated.emit()

    def show_side(self, side: Side) -> None:
        self._follow_document()
        self.lister.side, self._welcomes = side, False
        self.session.show_sharding("solver" if side in ("solver", "difference") else "mine")
        # Under Difference it would describe the solver's sharding, beside the user's source.
        keeps = self.lister.has_graph and side != "difference"
        self.session.select(self.session.selection if keeps else None)

    def open_compiled(self, compiled: CompiledFile) -> None:
        self._follow_document()
        self.lister.open(compiled)
        self.show_side("compiled")
        self.session.select(None)

    def enter(self) -> None:
        self._welcomes &= self.session.document.is_placeholder
        self._place_inspector(self._bare.isHidden())
        if not self._split.property("sized"):
            self._split.setProperty("sized", True)
            side_px = max(self._side.minimumWidth(), self.window().width() // 4)
            self._split.setSizes([self.window().width() - side_px, side_px])

    def leave(self) -> None:
        self.lister.task.reset()
        for views in (self.views, self.changes):
            views.loader.load(())
        self.session.show_sharding("mine")

    def display(self) -> None:
        session, lister = self.session, self.lister
        self._follow_document()
        self._pages.setCurrentWidget(self.welcome if self._welcomes else self._work)
        if self._welcomes:
            name = session.job.model.name if session.job else "the open job"
            if lister.compiled and not lister.has_graph:
                name = lister.compiled.path.name
            self.welcome.display(clipped(name, 40))
            self.inspector.display(session, "")
            return
        if session.whose == "mine" and lister.side != "compiled":  # As after a pin.
            lister.side = "mine"
        lister.follow()
        self._show_heading()
        self._arrange(lister.has_graph)
        self.list.display()
        if lister.has_graph:
            self.views.display(session, lister.task.result and lister.task.result.drawn)
        compiled = lister.compiled.path if lister.compiled and lister.side == "compiled" else None
        self.inspector.display(
            session, self.views.describe(session) if lister.has_graph else "", compiled
        )
        difference = session.current.difference if session.current else None
        has_none = session.current is None or (difference is not None and not difference.changes)
        self._show_changes(lister.side == "difference" and not has_none)
        self._show_hint()
        self._show_remark()
        self._show_better_plan()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.changes.isVisible():
            QTimer.singleShot(0, self, self.outdated.emit)

    def reveal(self, selection: Selection) -> None:
        self.show_side("solver" if self.session.whose == "solver" else "mine")
        self.session.select(selection)
        if canvas := self.views.canvas:
            canvas.reveal(selection)
            canvas.setFocus()

    def stops(self) -> list[QWidget]:
        if self._welcomes:
            return [self.welcome]
        return [self.views.front, self.list.diagnoses, self.list.table]

    def _explain_capture(self) -> None:
        if not self.lister.has_graph:
            self.welcome.choose("stablehlo")
        self.show_welcome(True)

    def _follow_document(self) -> None:
        if (document := self.session.document) is not self._document:
            self._document, self._welcomes = document, document.is_placeholder
            self.lister.side, self.lister.compiled = "mine", None

    def _show_heading(self) -> None:
        session, lister, switch = self.session, self.lister, self.switch
        solves = session.offers_solver and lister.has_graph
        shown = (True, solves, solves, lister.compiled is not None)
        switch.blockSignals(True)
        show_tabs(switch, shown)
        switch.setCurrentIndex(list(_SIDES).index(lister.side))
        switch.blockSignals(False)
        switch.setVisible(any(shown[1:]))
        mine, solvers = session.mine, session.solvers
        gain = f"{DOT}{speed_beside(solvers.estimate, mine.estimate)}" if mine and solvers else ""
        if mine and solvers and solvers.sharded.sharding == mine.sharded.sharding:
            gain = f"{DOT}the same"
        if solvers and solvers.estimate.verdict == "fails":
            gain = f"{DOT}out of memory"
        job = session.job
        switch.setTabText(0, "Mine (default)" if self._is_default_sharding else "Mine")
        if job and not lister.has_graph:
            switch.setTabText(0, plain(f"Back to {clipped(job.model.name, _LONGEST_NAME)}"))
        switch.setTabText(1, f"Solver's{gain}")
        title = "The job"
        if lister.compiled and session.job and not lister.has_graph:
            title = (
                f"{lister.compiled.path.name} on {device_title(session.job.cluster.device.name)}"
            )
        elif mine:
            name = mine.job.model.name
            title = job_title(mine.job).replace(name, clipped(name, _LONGEST_NAME), 1)
            title += f"{DOT}{plan_title(mine.plan)}"
            title += f"{DOT}ZeRO 3" * (mine.plan.zero == 3)  # It gathers every weight.
        self.job.setText(plain(clipped(title, _LONGEST_TITLE)))
        self._heading.setMinimumHeight(switch.sizeHint().height())

    @property
    def _is_default_sharding(self) -> bool:
        job, written = self.session.job, value_at(self.session.document.now.data, "plan")
        is_program = job is not None and isinstance(job.model, ProgramModel)
        return is_program and not (written or (job and (job.mesh or job.sharding.pins)))

    def _show_hint(self) -> None:
        """Which file to bring; or for one that was brought, whose device it is priced on."""
        job, document = self.session.job, self.session.document
        is_program = job is not None and isinstance(job.model, ProgramModel)
        text = "" if is_program or self.lister.compiled else _WHAT_TO_BRING
        alone = not self.lister.has_graph
        device = value_at(document.now.data, "cluster.device")
        if job and is_program and device and device == document.inherited_device:
            title = device_title(job.cluster.device.name)
            text = f"The program names no device, and takes the last job's: {title}."
        if self._is_default_sharding and self.lister.side == "mine":
            text = f"{_NO_SHARDING} {text}".strip()
        self.hint.setText(_FOR_A_GRAPH if alone else text)
        self.how.setVisible(alone or not is_program)
        self.change.setVisible(is_program and not alone)
        self._hint_row.setVisible(alone or bool(text))
        self._show_way_out()

    def _show_way_out(self) -> None:
        session = self.session
        shown = session.current if self.lister.side != "compiled" else None
        looking = session.activity is not None and not session.search_ended
        text = "Use a plan that fits" if self._fitting else "Change the cluster"
        text = "Use Fit's set-up" if session.fit_pick else text
        self.make_fit.setText("Looking for a plan…" if looking else text)
        self.make_fit.setEnabled(not looking)
        self.make_fit.setVisible(shown is not None and shown.estimate.verdict == "fails")

    @property
    def _fitting(self) -> Estimate | None:
        """The search's best. A mesh of the user's own is not searched."""
        session = self.session
        return session.ranking.best if session.ranking and not session.ranking_stale else None

    def _make_fit(self) -> None:
        if self.session.fit_pick:
            self._use_pick()
        elif best := self._fitting:
            self.session.use_plan(best.plan)
        else:
            self.remedy_requested.emit(WayOut(self.make_fit.text(), "field", "cluster.device"))

    def _show_remark(self) -> None:
        """Whose figures the graph has, where the user has just seen others."""
        listing: Listing | None = self.lister.task.result
        compiled, pick, mine = self.lister.compiled, self.session.fit_pick, self.session.mine
        text, shows_compiled = "", self.lister.side == "compiled"
        if compiled and shows_compiled:
            name = clipped(compiled.path.name, _LONGEST_TITLE)
            text = f"What XLA emitted in {name}, placed by line and size. The layouts are Mine's."
            if listing and (unplaced := len(listing.entries) - len(listing.places)):
                text += f" The list has {unplaced:,} more, whose lines are not in this graph."
        elif pick and mine and pick.job != mine.job:
            own, fits = (format_count(each.tokens_per_s) for each in (mine.estimate, pick))
            text = (
                f"The job's own settings give {own} tokens/s. "
                f"Fit has another set-up: {METHOD_NAMES[pick.method]}, at {fits} tokens/s."
            )
            about = f"Write it into the job, with {point_settings(pick)}."
            self.use_pick.setToolTip(tooltip(about))
        self.remark.setText(text)
        self.use_pick.setVisible(not shows_compiled)
        self._above.setVisible(bool(text))

    def _use_pick(self) -> None:
        if pick := self.session.fit_pick:
            self.session.use_fit(pick)

    def _show_better_plan(self) -> None:
        """A program opens here and not in Plan, and the solver keeps its plan's degrees."""
        mine, best, text = self.session.mine, self._fitting, ""
        if best and mine and isinstance(mine.job.model, ProgramModel) and self.lister.has_graph:
            own = mine.estimate
            if own.verdict != "fails" and best.tokens_per_s > NEAR * own.tokens_per_s:
                text = f"Another plan is {speed_beside(best, own)}: {plan_text(best.plan)}."
        self.better.setText(text)
        self._better_row.setVisible(bool(text))

    def _use_best(self) -> None:
        if best := self._fitting:
            self.session.use_plan(best.plan)

    def _show_changes(self, wanted: bool) -> None:
        """Above the solver's graph, on which the operators that differ are marked."""
        pane, crowded = self._changes_pane, wanted and self.inspector.isVisible()
        pane.setVisible(wanted)
        if not wanted:
            self.changes.loader.load(())
        elif (canvas := self.changes.canvas) and isinstance(canvas.view, DifferenceView):
            self.changes.display(self.session)
            needed_px = int(canvas.view.height_at(self.views.width() - _SCROLL_BAR_PX)) + 1
            crowded |= needed_px > 0.6 * self.height()
            self.changes.setMinimumHeight(needed_px)
            pane.setMaximumHeight(self.height() if crowded else needed_px)
        self.views.body.setVisible(not crowded)  # The edits matter more than the graph.

    def _arrange(self, has_graph: bool) -> None:
        if has_graph != self._bare.isHidden():
            self._bare.setVisible(not has_graph)
            self._main.setVisible(has_graph)
            home = self.views.leading if has_graph else self._bare.layout()
            assert isinstance(home, QBoxLayout)
            home.insertWidget(0, self._heading)
            self._place_inspector(has_graph)

    def _place_inspector(self, has_graph: bool) -> None:
        home = self._main if has_graph else self._side
        home.addWidget(self.inspector)
        height_px = self.window().height()
        low_px = max(_INSPECTOR_LINES * self.fontMetrics().height(), height_px // 3)
        home.setSizes([height_px - low_px - _BARS_PX, low_px] if has_graph else [2000, 1000])

    def _go_to(self, topic: Topic) -> None:
        subject, lister = self.session.subject, self.lister
        place = place_of(topic, subject, lister.task.result) if lister.has_graph else None
        self.inspector.views.show_view("about")
        if place and (canvas := self.views.canvas):  # The inspector opens, which must move no node.
            canvas.view.viewport.moved = True
        self.session.select(place, topic)
        self._bring_into_sight(place)

    def _bring_into_sight(self, place: Selection | None) -> None:
        """Once the inspector has opened, and taken its room from the graph."""

        def reveal() -> None:
            if place and (canvas := self.views.canvas):
                canvas.view.resized()
                canvas.reveal(place)

        QTimer.singleShot(0, self, reveal)
