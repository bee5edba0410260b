"""Results computed lazily for the visible view: its fields, a second plan, an explanation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from typing import cast

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.formats.job.reading import load_job
from shardwright.planning.ilp.explain import OperatorExplanation, explain_edge, explain_operator
from shardwright.planning.ilp.pin_preview import estimate_with_pin
from shardwright.planning.ilp.shard import Sharder, as_is
from shardwright.planning.select import InvalidPlanError, NothingFitsError, valid_plan
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan
from shardwright_app.figures.lazy_data import LazyField, missing_fields, with_field
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.plan_words import plan_title
from shardwright_app.window.state.session import Session


class FieldLoader:
    """Fills in the session's subject for one figure at a time."""

    def __init__(self, session: Session) -> None:
        self._session, self.task = session, session.new_task()
        self.task.changed.connect(self._take)

    def load(self, lazy_fields: Sequence[LazyField]) -> None:
        session = self._session
        subject, selection = session.current, session.selection
        lacking = missing_fields(lazy_fields, subject, selection) if subject else ()
        if subject is None or not lacking or "ranking" in lacking:  # That one is on its way.
            self.task.reset()
            return
        field = lacking[0]
        # A fuller ranking must not restart what does not depend on it.
        lasting = {"curve": subject.job, "hardware": subject.job, "trade_offs": subject.ranking}
        about = lasting.get(field, subject.sharded)
        key = (field, about, selection if field == "edge_costs" else None)
        self.task.run(key, partial(_computed, subject, field, selection))

    def _take(self) -> None:
        result, self.task.result = self.task.result, None
        self._session.update_subject(**(result or {}))


def _computed(
    subject: Subject, field: LazyField, selection: Selection | None, progress: Progress
) -> dict[str, object]:
    return {field: getattr(with_field(subject, field, selection, progress), field)}


class ComparedPlan:
    """The second plan of a comparison. One that the user chose stays through later edits."""

    def __init__(self, session: Session) -> None:
        self._session, self.task = session, session.new_task()
        # Empty while it is whichever other plan ranks highest.
        self.title = ""
        self.task.changed.connect(lambda: session.update_subject(other=self.task.result))

    def suggest(self) -> None:
        session = self._session
        if not self.title and session.current and not session.ranking_stale:
            others = (listed.plan for listed in session.listed if listed.plan != session.plan)
            if plan := next(others, None):
                self._price(session.current.job, plan)
            elif self.task.key is not None:
                self.release()

    def release(self) -> None:
        self.title = ""
        self.task.reset()
        self._session.update_subject(other=None)

    def choose(self, plan: Plan) -> None:
        """One of the search's."""
        session = self._session
        if session.job and not session.ranking_stale:
            self.title = plan_title(plan)
            self._price(session.job, plan)

    def keep(self) -> None:
        if subject := self._session.current:
            self.title = f"Kept: {plan_title(subject.plan)}"
            self.task.run(object(), lambda _: Subject(subject.job, subject.sharded))

    def load(self, path: str, name: str) -> None:
        self.title = name
        self.task.run(object(), partial(_file_subject, path))

    def _price(self, job: Job, plan: Plan) -> None:
        # Pins, and a mesh's rules, name the axes of another plan.
        dropped = {"pins": (), "rules": () if job.mesh else job.sharding.rules}
        plain = replace(job, mesh=(), plan=None, sharding=job.sharding.model_copy(update=dropped))
        self.task.run((plain, plan), lambda _: Subject(plain, as_is(plain, plan)))


def _file_subject(path: str, progress: Progress) -> Subject:
    try:
        job, plan = valid_plan(load_job(path), None, progress)
    except (InvalidPlanError, NothingFitsError) as error:
        raise InputError(f"{path}: {error}; open it to see why") from None
    return Subject(job, as_is(job, plan))


@dataclass(frozen=True)
class PricedStrategies:
    """An operator's strategies, and by pin what the job's own sharding would be with each."""

    explained: OperatorExplanation
    now: Estimate
    # None where it cannot be pinned. One that is absent is still to come.
    pinned: Mapping[str, Estimate | None]


class Explainer:
    """Asks why the selected operator or edge is as it is."""

    # The window draws a new selection first, since sharing the interpreter halves its speed.
    _DRAWING_S = 0.08
    _PINS_AT_ONCE = 12

    def __init__(self, session: Session) -> None:
        self._session, self.task = session, session.new_task()
        # Formulating the ILP is most of the work. Only the worker thread touches this.
        self._sharder: Sharder | None = None

    def follow(self, kind: str) -> None:
        """`kind` is that of the selections whose explanation is in sight."""
        session = self._session
        subject, selection, mine = session.current, session.selection, session.mine
        if not (subject and mine and selection and selection.kind == kind):
            self.task.reset()
            return
        work = partial(self._of_edge, subject, selection)
        if kind == "operator":
            name, solves = str(selection.key), session.offers_solver
            work = partial(self._of_operator, subject, mine.estimate, name, solves)
        self.task.stream((subject.sharded, selection), work, self._DRAWING_S)

    def _sharder_of(self, subject: Subject, progress: Progress) -> Sharder:
        sharder = self._sharder
        if not sharder or (sharder.job, sharder.plan) != (subject.job, subject.plan):
            sharder = self._sharder = Sharder(subject.job, subject.plan, earlier=sharder)
        sharder.progress = progress
        return sharder

    def _of_edge(
        self, subject: Subject, selection: Selection, progress: Progress
    ) -> Iterator[object]:
        edge = cast(tuple[str, str, int], selection.key)
        yield explain_edge(self._sharder_of(subject, progress), subject.sharded, *edge)

    def _of_operator(
        self, subject: Subject, now: Estimate, name: str, solves: bool, progress: Progress
    ) -> Iterator[object]:
        sharder = self._sharder_of(subject, progress)
        explained = explain_operator(sharder, subject.sharded, name, solve_again=False)
        pinned: dict[str, Estimate | None] = {}
        for number, alternative in enumerate(explained.alternatives, 1):
            progress.report("Pricing strategies", number, len(explained.alternatives))
            pinned[alternative.pin] = None
            with suppress(InputError):
                priced = estimate_with_pin(subject.job, subject.plan, name, alternative.pin)
                pinned[alternative.pin] = priced if isfinite(priced.step_s) else None
            if number % self._PINS_AT_ONCE == 0:
                yield PricedStrategies(explained, now, dict(pinned))
        yield PricedStrategies(explained, now, pinned)
        if solves:  # In the same order, so that no row moves under the pointer.
            solved = explain_operator(sharder, subject.sharded, name)
            by_pin = {alternative.pin: alternative for alternative in solved.alternatives}
            rows = tuple(by_pin[alternative.pin] for alternative in explained.alternatives)
            yield PricedStrategies(replace(solved, alternatives=rows), now, pinned)
