"""The open job and all that is known about it. Every edit passes through here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from shardwright.core.documents import Document
from shardwright.core.errors import InputError
from shardwright.cost.estimate import Estimate
from shardwright.model.counts import ParameterCount
from shardwright.planning.check.check import Checked, Finding
from shardwright.planning.check.fixes import Fix
from shardwright.planning.collectives.diagnoses import ShardingDiagnosis
from shardwright.planning.collectives.entry import ListedCollective
from shardwright.planning.fit.point import FitPoint
from shardwright.planning.ilp.formulation import MEMORY
from shardwright.planning.ilp.infeasibility import Conflict
from shardwright.planning.ilp.shard import Sharded
from shardwright.planning.improve.change import Change
from shardwright.planning.search.search import Ranking
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.window.state import edits
from shardwright_app.window.state.document import JobDocument, Revision, without
from shardwright_app.window.state.effect import effect_of
from shardwright_app.window.state.events import Event
from shardwright_app.window.state.notices import Notice, notice_of
from shardwright_app.window.state.tasks import analysis
from shardwright_app.window.state.tasks.background_task import BackgroundTask
from shardwright_app.window.state.tasks.validation import Validated, is_quick, validated
from shardwright_app.window.state.tasks.worker import Activity, Ended, Post, Worker

# Short, since the next key stops a search at once.
TYPING_PAUSE_S = 0.1
_FIT_DROPPED = (
    "The plan, offload and kernels that Fit chose were for the job as it was, and are dropped. "
    "Undo brings them back."
)

# The row of a table through which something was selected.
Topic: TypeAlias = ListedCollective | ShardingDiagnosis
Whose: TypeAlias = Literal["mine", "solver"]


class Session:
    """The window's model. A result outlives an edit, marked stale, until the next replaces it."""

    def __init__(self, document: JobDocument, post: Post) -> None:
        self.document = document
        # The last valid job, and what is wrong with the document now.
        self.job: Job | None = None
        self.errors: tuple[InputError, ...] = ()
        # A document that names files is validated on the worker's thread.
        self.reading = False
        self.notice: Notice | None = None
        # What the last edit did to the figures.
        self.effect = ""
        # What Fit last showed for this job. It is no part of the job.
        self.fit_pick: FitPoint | None = None
        # What the user did there. With another model or device, the old framework is a leftover.
        self.use_of_fit: Literal["looked", "edited", "made over"] = "looked"
        self.last_typed: str | None = None
        self.activity: Activity | None = None

        self.count: ParameterCount | None = None
        self.ranking: Ranking | None = None
        # The table's rows: the ranked plans, then the faster ones that are tight.
        self.listed: tuple[Estimate, ...] = ()
        self.lists_every_plan = self.search_ended = False
        self.checked: Checked | None = None
        # The job's own sharding, and the solver's offer beside it, which is shown only on request.
        self.mine: Subject | None = None
        self.solvers: Subject | None = None
        self.whose: Whose = "mine"
        self.solves_for_any_framework = False
        self.ranking_stale = self.subject_stale = True
        self.selection: Selection | None = None
        self.topic: Topic | None = None

        self.changed: Event[[]] = Event()
        self.progressed: Event[[]] = Event()
        self.selected: Event[[]] = Event()
        self.noticed: Event[[Notice | None]] = Event()

        self._before_edit: Subject | None = None
        self._other: Subject | None = None
        self._ranked_job: Job | None = None
        self._ranked_fully = False
        self._solver = analysis.ShardingSolver()
        self._tasks: list[BackgroundTask] = []
        self._post, self._worker = post, Worker(post, self._receive)

    @property
    def error(self) -> InputError | None:
        return self.errors[0] if self.errors else None

    @property
    def any_activity(self) -> Activity | None:
        return self.activity or next((t.activity for t in self._tasks if t.activity), None)

    @property
    def has_mesh(self) -> bool:
        return self.document.now.data.get("mesh") is not None

    @property
    def has_own_plan(self) -> bool:
        """Otherwise the best plan is shown, whichever that is."""
        return self.has_mesh or self.document.now.data.get("plan") is not None

    @property
    def offers_solver(self) -> bool:
        """Its sharding is not mentioned where the framework cannot run it."""
        job = self.job
        return job is not None and (
            job.framework.runs_any_sharding or self.solves_for_any_framework
        )

    @property
    def subject(self) -> Subject | None:
        """What the figures show."""
        return self.solvers if self.whose == "solver" and self.solvers else self.mine

    @property
    def current(self) -> Subject | None:
        waits = self.whose == "solver" and self.solvers is None
        return None if self.subject_stale or waits else self.subject

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The framework's, and then why no sharding is feasible."""
        found = self.checked.findings if self.checked else ()
        if self.solvers and (conflict := self.solvers.sharded.conflict):
            return (*found, _finding(conflict, self.solvers.job))
        return found

    @property
    def plan(self) -> Plan | None:
        """The plan last drawn."""
        return self.mine.plan if self.mine else None

    def open(self, document: JobDocument) -> None:
        self.document, self.whose, self.errors = document, "mine", ()
        self.job = self.count = self.ranking = self.mine = self.solvers = None
        self._ranked_job = self._before_edit = None
        self.listed, self.ranking_stale, self.subject_stale = (), True, True
        self.notify(_greeting(document))
        self.select(None)
        self.refresh()

    def save(self, path: Path) -> None:
        self.document.save(path)
        self.changed.emit()

    def type_in(self, key: str, value: Any) -> None:
        """Set one field, or with None empty it."""
        self.last_typed = key
        self._edit({key: value}, run=key)

    def apply(self, changes: Mapping[str, Any]) -> None:
        """Set dotted keys at once, as a fix or a list does."""
        self._edit(changes, run=None)

    def remove(self, key: str) -> None:
        now = self.document.now
        self._change(without(now.data, key), now.picked and key != "plan")

    def use_model(self, value: Any) -> None:
        now = self.document.now
        with self.reporting():
            data = edits.with_model(now.data, value, now.origin.parent, self.job)
            self._change(data, now.picked and "plan" in data)

    def use_mesh(self, custom_mesh: bool) -> None:
        data = self.document.now.data
        if not custom_mesh and self.has_mesh:
            self._change(edits.without_mesh(data), picked=False)
        elif custom_mesh and self.job and not self.has_mesh:
            self._change(edits.with_mesh(data, self.job, self.plan), picked=False)
        else:
            self.changed.emit()

    def use_trained(self, index: int) -> None:
        now = self.document.now
        with self.reporting():
            self._change(edits.with_trained(now.data, index), now.picked)

    def pick(self, index: int) -> None:
        if index < len(self.listed):
            self.use_plan(self.listed[index].plan)

    def list_every_plan(self, wanted: bool) -> None:
        """In place of one plan of each family."""
        self.lists_every_plan, self._ranked_job = wanted, None
        self.refresh()

    def use_plan(self, plan: Plan) -> None:
        """One of the search's."""
        if self.job and not (self.ranking_stale or self.reading):
            self._change(edits.with_plan(self.document.now.data, self.job, plan), picked=True)

    def use_change(self, change: Change) -> None:
        """One of `improve`'s. The plan becomes the user's own."""
        self._change(edits.with_change(self.document.now.data, change), picked=False)

    def use_fit(self, point: FitPoint) -> None:
        self._revise(edits.with_fit(self.document.now, point))

    def follow_fit(self) -> None:
        """A job that was made in Fit has no set-up but Fit's, which the others then show too."""
        document, job, pick, before = self.document, self.job, self.fit_pick, self.document.now
        is_unplanned = before.data.get("plan") in (None, *before.fitted.get("plan", ()))
        is_unsaved = document.modified and document.path is None and not self.has_mesh
        use, self.use_of_fit = self.use_of_fit, "looked"
        same_framework = pick and job and pick.job.framework == job.framework
        is_fits = use == "made over" or (use == "edited" and same_framework)
        if pick and is_fits and is_unplanned and is_unsaved:
            self.use_fit(pick)
            if document.now is not before:  # The plan that it replaces was never on show.
                self._before_edit, self.effect = None, "The job now has Fit's set-up"

    def pin(self, pins: Mapping[str, str | None]) -> None:
        """By operator; None unpins. A pin names a plan's axes, so it fixes the plan on show."""
        data, picked = self.document.now.data, self.document.now.picked
        planned = self.has_own_plan or (self.job and self.job.plan)
        if any(pins.values()) and not planned and self.mine:
            data, picked = edits.with_plan(data, self.mine.job, self.mine.plan), True
        self.whose = "mine"
        self._change(edits.with_pins(data, pins), picked)

    def show_sharding(self, whose: Whose) -> None:
        if whose != self.whose:
            self.whose, self.topic = whose, None
            self.changed.emit()

    def solve_for_any_framework(self, wanted: bool) -> None:
        self.solves_for_any_framework = wanted
        self.refresh()

    def update_subject(self, **parts: Any) -> None:
        """Fill in fields of the subject on show."""
        self._other = parts.get("other", self._other)
        if self.solvers and self.whose == "solver":
            self.solvers = replace(self.solvers, **parts)
        elif self.mine:
            self.mine = replace(self.mine, **parts)
        self.selected.emit()

    def new_task(self) -> BackgroundTask:
        """A new one, which Cancel and closing stop with the rest."""
        self._tasks.append(made := BackgroundTask(self._post, self.report))
        made.progressed.connect(self.progressed.emit)
        return made

    def undo(self) -> None:
        self.document.undo()
        self._before_edit = None
        self.notify(None)
        self.refresh()

    def redo(self) -> None:
        self._before_edit = self.mine
        self.document.redo()
        self.refresh()

    def select(self, selection: Selection | None, topic: Topic | None = None) -> None:
        self.selection, self.topic = selection, topic
        self.selected.emit()

    def refresh(self, pause_s: float = 0.0) -> None:
        """Validate the document, at once if that is quick, and ask the engine after the pause."""
        self._worker.cancel()
        now = self.document.now
        self.checked = self.activity = self.solvers = self.topic = self.fit_pick = None
        self.subject_stale, self.search_ended, self.effect = True, False, ""
        if is_quick(now.data):
            self._analyse(validated(now), pause_s)
        else:
            self.reading, self.activity = True, Activity("Reading the job's files")
            self._worker.submit(lambda _: map(validated, [now]), pause_s)
            self.changed.emit()
            self.progressed.emit()

    def resume(self) -> None:
        for task in self._tasks:
            task.forget_stop()
        self.refresh()

    def finish_reading(self) -> None:
        """For a caller that has to know now whether the job is valid."""
        if self.reading:
            self._worker.cancel()
            self._analyse(validated(self.document.now))

    def cancel(self) -> None:
        self._worker.cancel()
        for task in self._tasks:
            task.cancel()
        self._stop()

    def close(self) -> None:
        for task in self._tasks:  # All stop before any is waited for.
            task.reset()
        self._worker.close()
        for task in self._tasks:
            task.close()

    def notify(self, notice: Notice | None) -> None:
        self.notice = notice
        self.noticed.emit(notice)

    def report(self, error: BaseException) -> None:
        self.notify(notice_of(error))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Bad input becomes a notice."""
        try:
            yield
        except InputError as error:
            self.report(error)

    def _analyse(self, found: Validated, pause_s: float = 0.0) -> None:
        self.errors, self.reading, self.activity = found.errors, False, None
        self.ranking_stale = True
        if job := found.job:
            self.job, self.activity = job, Activity("Starting")
            if job.mesh:
                self.ranking, self.listed, self._ranked_job = None, (), None
            if not self.offers_solver:
                self.whose = "mine"
            self.ranking_stale = analysis.as_searched(job) != self._ranked_job
            known = None if self.ranking_stale else self.ranking
            solver = self._solver if self.offers_solver else None
            picked, every = self.document.now.picked, self.lists_every_plan
            work = partial(analysis.analyse, job, picked, every, known, self._ranked_fully, solver)
            self._worker.submit(work, pause_s)
        self.changed.emit()
        self.progressed.emit()

    def _edit(self, changes: Mapping[str, Any], run: str | None) -> None:
        now, of_plan = self.document.now, any(key.startswith("plan.") for key in changes)
        shown = (self.mine.job, self.mine.plan) if self.mine else None
        with self.reporting():
            data = edits.with_keys(now, changes, run is not None, shown)
            self._change(data, now.picked and not of_plan and "plan" in data, run)

    def _change(self, data: Document, picked: bool, run: str | None = None) -> None:
        revision = edits.revised(replace(self.document.now, picked=picked), data)
        self._revise(revision, run)
        if revision.data != data:
            self.notify(Notice(_FIT_DROPPED, "warning"))

    def _revise(self, revision: Revision, run: str | None = None) -> None:
        continues = self.document.continues(run)
        if self.document.change(revision, run):
            if not continues:
                self._before_edit = self.mine
            if self.notice and self.notice.severity != "error" and run is None:
                self.notify(None)  # The user has moved on.
            self.refresh(TYPING_PAUSE_S if run else 0.0)

    def _stop(self) -> None:
        self.activity = None
        self.ranking_stale |= self.reading
        self.changed.emit()
        self.progressed.emit()

    def _receive(self, message: object) -> None:
        match message:
            case Activity():
                self.activity = message
                self.progressed.emit()
            case Validated():
                self._analyse(message)
            case analysis.PlanOutdated(reason):
                self._drop_plan(reason)
            case Ended(error):
                if isinstance(error, InputError):
                    self.errors = (error,)
                elif error:
                    self.report(error)
                self._stop()
            case _:
                assert self.job is not None
                self._store(self.job, message)
                self.changed.emit()

    def _store(self, job: Job, message: object) -> None:
        match message:
            case ParameterCount():
                self.count = message
            case Checked():
                self.checked = message
            case analysis.SearchEnded():
                self.search_ended = self._ranked_fully = True
            case Ranking():
                self.ranking, self.ranking_stale = message, False
                self._ranked_job, self._ranked_fully = analysis.as_searched(job), False
                self.listed = (*message.plans, *message.tight)
                if self.mine and not self.subject_stale:
                    self.mine = replace(self.mine, ranking=message)
            case Sharded():
                self._show(job, message)
            case analysis.SolverAnswer(sharded):
                self.solvers = Subject(job, sharded)

    def _show(self, job: Job, sharded: Sharded) -> None:
        old, ranking = self.mine, None if self.ranking_stale else self.ranking
        subject = Subject(job, sharded, ranking, self._other)
        if old and ranking and old.ranking is ranking:
            hardware = old.hardware if old.job.size == job.size else None
            subject = replace(subject, hardware=hardware, trade_offs=old.trade_offs)
        if self.selection and not (old and _still_there(self.selection, old, subject)):
            self.selection = None
        self.mine, self.subject_stale = subject, False
        if self._before_edit:
            self.effect = effect_of(self._before_edit, subject)

    def _drop_plan(self, reason: str) -> None:
        now = self.document.now
        self.document.amend(replace(now, data=without(now.data, "plan"), picked=False))
        text = f"The plan that you picked was dropped: {reason}. Undo brings it back."
        self.notify(Notice(text, "warning"))
        self.refresh()


def _greeting(document: JobDocument) -> Notice | None:
    found = document.imported
    if found and not (found.assumed or found.unmodelled or found.missing):
        return Notice(document.remarks, "done", of_import=True)
    return Notice(document.remarks, "warning", of_import=bool(found)) if document.remarks else None


def _finding(conflict: Conflict, job: Job) -> Finding:
    # Without a limit of the user's, it is the device's, which no key of the solver can raise.
    limited = job.sharding.memory_gib is not None
    fields = tuple(field for field in conflict.fields if limited or field != MEMORY)
    fixes = [Fix({field: None}, f"no {field.removeprefix('sharding.')}") for field in fields]
    if limited and (least_gib := conflict.least_memory_gib):
        fixes.insert(0, Fix({"sharding.memory_gib": least_gib}, f"memory_gib {least_gib:g}"))
    return Finding("sharding", "error", conflict.message, fields=fields, fixes=tuple(fixes))


def _still_there(selection: Selection, old: Subject, new: Subject) -> bool:
    """A name stands while it exists; an index, while the list that it counts in does."""
    description, key = new.sharded.description, selection.key
    match selection.kind:
        case "operator":
            return any(operator.name == key for operator in description.operators)
        case "edge":
            return any((e.source, e.target, e.input) == key for e in description.edges)
        case "plan" | "candidate":
            return old.ranking is new.ranking
        case "hardware":
            return old.hardware is new.hardware
        case "departures":
            return old.curve is new.curve
    return old.plan == new.plan
