"""The open job and all that is known about it. Every edit passes through here."""

import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from shardwright.core.documents import Document
from shardwright.core.errors import InputError
from shardwright.formats.job_file import resolve
from shardwright.model.counts import ParameterCount
from shardwright.planning.check import Checked, Finding
from shardwright.planning.complete import brief_section
from shardwright.planning.search import Ranking
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job
from shardwright.spec.overrides import with_overrides
from shardwright.spec.plan import Plan
from shardwright_app.figures.subject import Selection, Subject
from shardwright_app.window.state.analysis import Outgrown, Sizing, analyse
from shardwright_app.window.state.document import JobDocument, without
from shardwright_app.window.state.events import Event
from shardwright_app.window.state.worker import Activity, Ended, Post, Worker

TYPING_PAUSE_S = 0.35


@dataclass(frozen=True)
class Notice:
    text: str
    is_error: bool = True
    # The traceback of an error that is not the user's.
    details: str = ""


class Session:
    """A result outlives an edit, marked stale, until the next one replaces it."""

    def __init__(self, document: JobDocument, post: Post) -> None:
        self.document = document
        # The last valid job, and what is wrong with the document now.
        self.job: Job | None = None
        self.error: InputError | None = None
        self.count: ParameterCount | None = None
        self.ranking: Ranking | None = None
        self.sizing: Sizing | None = None
        self.checked: Checked | None = None
        self.subject: Subject | None = None
        self.ranking_stale = self.subject_stale = True
        self.selection: Selection | None = None
        self.last_typed: str | None = None
        self.activity: Activity | None = None

        self.changed: Event[[]] = Event()
        self.progressed: Event[[]] = Event()
        self.selected: Event[[]] = Event()
        self.noticed: Event[[Notice | None]] = Event()

        self._ranked_job: Job | None = None
        self._plan_dropped = False
        self._worker = Worker(post, self._receive)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.checked.findings if self.checked else ()

    @property
    def plan(self) -> Plan | None:
        """The plan last drawn."""
        return self.subject.sharded.estimate.plan if self.subject else None

    @property
    def has_own_plan(self) -> bool:
        """Otherwise the best plan is shown, whichever that is."""
        return self.document.now.data.get("plan") is not None

    def open(self, document: JobDocument) -> None:
        self.document = document
        self.job = self.count = self.ranking = self.subject = self._ranked_job = None
        self.noticed.emit(None)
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

    def pick(self, index: int) -> None:
        if self.ranking_stale or self.ranking is None or self.job is None:
            return
        plan = self.ranking.plans[index].plan
        self._change(_with_plan(self.document.now.data, self.job, plan), picked=True)

    def undo(self) -> None:
        self.document.undo()
        self.noticed.emit(None)
        self.refresh()

    def redo(self) -> None:
        self.document.redo()
        self.refresh()

    def select(self, selection: Selection | None) -> None:
        self.selection = selection
        self.selected.emit()

    def refresh(self, pause_s: float = 0.0) -> None:
        """Validate the document at once, and ask the engine about it after the pause."""
        self._worker.cancel()
        now = self.document.now
        self.error = self.checked = self.sizing = self.activity = None
        self.ranking_stale = self.subject_stale = True
        try:
            self.job = job = resolve(now.data, now.origin.parent)
        except InputError as error:
            self.error = error
        else:
            self.ranking_stale = replace(job, plan=None) != self._ranked_job
            known = None if self.ranking_stale else self.ranking
            self.activity = Activity("Starting")
            self._worker.submit(partial(analyse, job, now.picked, known), pause_s)
        self.changed.emit()
        self.progressed.emit()

    def cancel(self) -> None:
        self._worker.cancel()
        self._stop()

    def close(self) -> None:
        self._worker.close()

    def report(self, error: BaseException) -> None:
        self._plan_dropped = False
        if isinstance(error, InputError):
            self.noticed.emit(Notice(str(error)))
        else:
            text = f"Shardwright failed, and your job is unchanged: {type(error).__name__}: {error}"
            self.noticed.emit(Notice(text, details="".join(traceback.format_exception(error))))

    def _edit(self, changes: Mapping[str, Any], run: str | None) -> None:
        now = self.document.now
        data, of_plan = now.data, any(key.startswith("plan.") for key in changes)
        if of_plan and not self.has_own_plan:
            if run and changes[run] is None:
                return
            if self.subject and self.plan:  # The user is changing the plan that they see.
                data = _with_plan(data, self.subject.job, self.plan)
        if (now.picked or not self.has_own_plan) and changes.keys() & {"plan.pp", "plan.vpp"}:
            data = without(data, "plan.stage_layers")  # It was the search's, for other stages.
        try:
            emptied = run is not None and changes[run] is None
            data = without(data, run) if run and emptied else with_overrides(data, changes)
        except InputError as error:
            self.report(error)
            return
        self._change(data, now.picked and not of_plan, run)

    def _change(self, data: Document, picked: bool, run: str | None = None) -> None:
        if self.document.change(replace(self.document.now, data=data, picked=picked), run):
            if self._plan_dropped and run is None:  # The user has moved on.
                self._plan_dropped = False
                self.noticed.emit(None)
            self.refresh(TYPING_PAUSE_S if run else 0.0)

    def _stop(self) -> None:
        self.activity = None
        self.changed.emit()
        self.progressed.emit()

    def _receive(self, message: object) -> None:
        assert self.job is not None
        match message:
            case Activity():
                self.activity = message
                self.progressed.emit()
                return
            case Outgrown(reason):
                self._let_plan_go(reason)
                return
            case Ended(error):
                if isinstance(error, InputError):
                    self.error = error
                elif error:
                    self.report(error)
                self._stop()
                return
            case ParameterCount():
                self.count = message
            case Checked():
                self.checked = message
            case Sizing():
                self.sizing = message
            case Ranking():
                self.ranking, self.ranking_stale = message, False
                self._ranked_job = replace(self.job, plan=None)
                if self.subject and not self.subject_stale:
                    self.subject = replace(self.subject, ranking=message)
            case Sharded():
                ranking = None if self.ranking_stale else self.ranking
                self.subject, self.subject_stale = Subject(self.job, message, ranking), False
        self.changed.emit()

    def _let_plan_go(self, reason: str) -> None:
        now = self.document.now
        self.document.amend(replace(now, data=without(now.data, "plan"), picked=False))
        text = f"The plan that you picked was dropped: {reason}. Undo brings it back."
        self._plan_dropped = True
        self.noticed.emit(Notice(text, is_error=False))
        self.refresh()


def _with_plan(data: Document, job: Job, plan: Plan) -> Document:
    changes: dict[str, Any] = {"plan": brief_section(job, plan)}
    if plan.global_batch != job.training.global_batch:
        changes["training.global_batch"] = plan.global_batch
    return with_overrides(data, changes)
