"""Plan: how to split the job, how long it takes, and what to launch."""

from typing import Any

from PySide6.QtWidgets import QWidget

from shardwright.spec.plan import Plan
from shardwright_app.figures.catalog import TABS
from shardwright_app.figures.selection import Selection
from shardwright_app.window.state.forms.fields import HARDWARE
from shardwright_app.window.state.lazy_results import ComparedPlan
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.canvas import Canvas
from shardwright_app.window.widgets.common import button, column, label, menu_button, row
from shardwright_app.window.widgets.findings import Findings
from shardwright_app.window.widgets.forms.editors import LineEditor
from shardwright_app.window.widgets.forms.job_forms import show_value
from shardwright_app.window.widgets.improvements import Improvements
from shardwright_app.window.widgets.inspector import Inspector
from shardwright_app.window.widgets.options import ComparePicker
from shardwright_app.window.widgets.reasons import Reasons
from shardwright_app.window.widgets.results import PlansTab, Refused
from shardwright_app.window.widgets.views import Views
from shardwright_app.window.workspaces.plan_answer import PlanAnswer
from shardwright_app.window.workspaces.workspace import Workspace

# These have a tab wherever they apply. Any other view is under More.
MAIN_VIEWS = (
    "graph",
    "mesh",
    "memory",
    "time",
    "pipeline",
    "hardware",
    "table",
    "improve",
    "notes",
)
_IN_DEBUG = ("collectives", "difference")
_OF_THE_SEARCH = ("table", "plans", "refused", "hardware", "why")
_LISTED = {
    False: "One plan for each choice of degrees and ZeRO stage, then any faster but tight.",
    True: "The fastest plans, whatever their degrees.",
}
# Where Find shows what it has found.
_VIEW_OF = {"device": "mesh", "stage": "memory"}


class PlanWorkspace(Workspace):
    title = "Plan"
    question = "How do I split this job, how long will it take, and what do I launch?"

    def __init__(self, session: Session, inspector: Inspector) -> None:
        super().__init__(session, inspector)
        self.answer, self.compared = PlanAnswer(session), ComparedPlan(session)
        self.table, self.refused = PlansTab(), Refused()
        self.notes, self.improvements = Findings(session.apply), Improvements(session)
        self.reasons = Reasons(session, self._compare_with)
        pages = {
            "why": self.reasons,
            "table": self.table,
            "improve": self.improvements,
            "notes": self.notes,
            "refused": self.refused,
        }
        figures = (name for name in TABS if name not in (*MAIN_VIEWS, *_IN_DEBUG))
        self.other_views = ("why", *figures, "refused")
        self.views = Views((*MAIN_VIEWS, *self.other_views), session, pages)
        self.views.explains = False  # The answer above does, unless it is folded away.
        self.more = menu_button("More")
        self.views.leading.addWidget(self.more)
        self.compare_picker = ComparePicker(self.compared)
        self.views.add_strip("compare", self.compare_picker)
        self.listed, listing = label(tone="muted"), QWidget()
        self.every = button(
            "", lambda: session.list_every_plan(not session.lists_every_plan), look="link"
        )
        column(listing, row(self.listed, self.every, None), margins=(12, 4, 6, 4))
        self.views.add_strip("table", listing)
        self.hardware = {field.key: LineEditor(field) for (field,) in HARDWARE.rows}
        self.views.add_strip("hardware", _strip(list(self.hardware.values())))
        column(self, self.answer, gap=0).addWidget(self.views, 1)

        self.table.picked.connect(session.pick)
        self.table.compare_requested.connect(self._compare_with_row)
        self.answer.export_requested.connect(self.export_requested)
        self.answer.reason_requested.connect(lambda: self.views.show_view("why"))
        for source in (self.answer, self.views.veil):
            source.remedy_requested.connect(self.remedy_requested)
        self.views.tabs.currentChanged.connect(lambda: self.outdated.emit())
        for task in (self.answer.finder.task, self.improvements.adviser.task, self.reasons.task):
            task.changed.connect(self.outdated.emit)

    @property
    def figure(self) -> tuple[Canvas[Any] | None, str]:
        return self.views.canvas, self.views.name

    def applies(self, view: str) -> bool:
        session, job = self.session, self.session.job
        if view in _OF_THE_SEARCH and (session.has_mesh or (job and job.mesh)):
            return False
        if view == "table":
            return session.ranking is None or bool(session.listed)
        if view == "pipeline":
            return session.plan is None or session.plan.pp > 1
        return view != "departures" or session.offers_solver

    def show_answer(self, shown: bool) -> None:
        self.answer.setVisible(shown)
        self.views.explains = not shown
        self.outdated.emit()

    def enter(self) -> None:
        self.views.body.addWidget(self.inspector)
        self.views.body.setSizes([self.width(), self.inspector.minimumWidth()])

    def leave(self) -> None:
        self.answer.finder.follow(False)
        self.improvements.adviser.follow(False)
        self.reasons.task.reset()
        self.views.loader.load(())

    def display(self) -> None:
        session, views = self.session, self.views
        self.answer.display()
        beside = ["why"] * (views.name == "compare")  # Its buttons lead there.
        views.offer([name for name in (*MAIN_VIEWS, views.name, *beside) if self.applies(name)])
        self.notes.display(session)
        count = f" ({self.notes.count})" if self.notes.count else ""
        views.tabs.setTabText(views.names.index("notes"), f"Notes{count}")
        self.table.display(session)
        self.listed.setText(_LISTED[session.lists_every_plan])
        self.every.setText("List one of each" if session.lists_every_plan else "List every plan")
        self.improvements.display(session, views.name == "improve", self.answer.finder.offers)
        if views.name == "refused":
            self.refused.display(session)
        if views.name == "compare":
            self.compare_picker.display(session)
        self.reasons.display(session, views.name == "why")
        for key, editor in self.hardware.items() if views.name == "hardware" else ():
            show_value(editor, session, any(error.field == key for error in session.errors))
        views.display(session)
        self.inspector.display(session, views.describe(session))

    def reveal(self, selection: Selection) -> None:
        self.views.show_view(_VIEW_OF.get(selection.kind, "graph"))
        self.session.select(selection)
        if canvas := self.views.canvas:
            canvas.reveal(selection)
            canvas.setFocus()

    def stops(self) -> list[QWidget]:
        return [self.answer, self.views.front]

    def _compare_with_row(self, index: int) -> None:
        self._compare_with(self.session.listed[index].plan)

    def _compare_with(self, plan: Plan) -> None:
        self.compared.choose(plan)
        self.views.show_view("compare")


def _strip(editors: list[LineEditor]) -> QWidget:
    strip, parts = QWidget(), row()
    for editor in editors:
        parts.addWidget(label(editor.field.label, tone="muted"))
        parts.addWidget(editor, 2 if editor.field.key in ("size.nodes", "size.days") else 3)
        parts.addSpacing(6)
    column(strip, parts, margins=(16, 6, 6, 6))
    return strip
