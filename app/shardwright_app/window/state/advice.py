"""What `improve` says of the chosen plan, asked only while somebody looks."""

from dataclasses import dataclass
from functools import partial

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.core.units import format_time
from shardwright.formats.advice import cause_text, flag_diff
from shardwright.planning.choose import NothingFitsError, with_plan
from shardwright.planning.improve import Advice, Change, improve
from shardwright.spec.job import Job
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.typed import text_of

_LEADS = {
    "invalid": "These changes make it valid and fit, fastest first.",
    "fails": "These are the smallest changes that fit, by time lost.",
    "tight": "These are the smallest changes that leave room to spare, by time lost.",
    "fits": "These changes gain most.",
}
_NONE = {
    "invalid": "No change was found that makes it valid and fit.",
    "fails": "No change was found that fits. It needs a larger cluster.",
    "tight": "No change was found that leaves more room. It is worth a short trial as it is.",
    "fits": "No change was found that is faster and fits.",
}


@dataclass(frozen=True)
class Suggestion:
    change: Change
    title: str
    figures: str
    # What else it alters; empty if nothing.
    marks: str
    # Lines of the framework's flags, or else of the job's keys.
    diff: tuple[str, ...]


@dataclass(frozen=True)
class Suggestions:
    lead: str
    listed: tuple[Suggestion, ...]


class Adviser:
    def __init__(self, session: Session) -> None:
        self._session, self.inquiry = session, session.inquiry()

    def follow(self, wanted: bool) -> None:
        session = self._session
        job = session.job if wanted and session.error is None else None
        if job and job.plan is None:  # The engine would start from the fastest, even if tight.
            job = with_plan(job, session.plan) if session.current and session.plan else None
        if job:
            self.inquiry.ask(job, partial(_suggestions, job))
        else:
            self.inquiry.forget()


def _suggestions(job: Job, progress: Progress) -> Suggestions:
    try:
        advice = improve(job, progress=progress)
    except NothingFitsError:
        raise InputError("There is no valid plan to start from.") from None
    lead = (_LEADS if advice.changes else _NONE)[advice.state]
    if advice.cause:
        lead = f"{cause_text(advice.cause)} {lead}"
    elif advice.current is None:
        lead = f"This plan would not start: {advice.checked.findings[0].message}. {lead}"
    listed = [_suggestion(advice, change, change.text) for change in advice.changes]
    if whole := advice.replan:
        listed.append(_suggestion(advice, whole, f"The search's best: {whole.text}"))
    return Suggestions(lead, tuple(listed))


def _suggestion(advice: Advice, change: Change, title: str) -> Suggestion:
    estimate = change.estimate
    time = f"{format_time(estimate.step_s)} a step"
    if change.time_change is not None:
        time += f" ({change.time_change:+z.1%}{' a token' * change.alters_batch})"
    figures = f"{time}, {estimate.allocated_gib:.1f} GiB, {estimate.verdict}"
    marks = {"the batch": change.alters_batch, "the checkpoint's layout": change.alters_checkpoint}
    altered = " and ".join(name for name, alters in marks.items() if alters)
    diff = [line for flag in flag_diff(advice, change) or () for line in flag.lines()]
    keys = [f"{key}: {text_of(value) or 'default'}" for key, value in change.set.items()]
    return Suggestion(change, title, figures, altered and f"Alters {altered}.", tuple(diff or keys))
