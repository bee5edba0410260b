"""What `improve` says of the chosen plan, asked only while somebody looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.formats.advice import cause_text, flag_diff
from shardwright.planning.improve.change import Change
from shardwright.planning.improve.improve import Advice, improve
from shardwright.planning.select import NothingFitsError, with_plan
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan
from shardwright_app.phrases import (
    advice_lead,
    altered,
    changed_step,
    further_suggestions,
    memory_needs,
)
from shardwright_app.plan_words import change_words, plan_text
from shardwright_app.window.state.answers.offers import Offer, needs_of
from shardwright_app.window.state.forms.field_text import text_of
from shardwright_app.window.state.forms.labels import setting_words
from shardwright_app.window.state.session import Session


@dataclass(frozen=True)
class Suggestion:
    # Keys alone leave the plan to the search.
    change: Change | Mapping[str, Any] = field(compare=False)
    title: str
    figures: str
    # What else it alters or needs; empty if nothing.
    marks: str
    # Lines of the framework's flags, or else of the job's keys.
    diff: tuple[str, ...]
    tokens_per_s: float = 0.0


@dataclass(frozen=True)
class Suggestions:
    lead: str
    listed: tuple[Suggestion, ...]
    fits: bool


class Adviser:
    def __init__(self, session: Session) -> None:
        self._session, self.task = session, session.new_task()

    def follow(self, wanted: bool) -> None:
        session = self._session
        job = session.job if wanted and session.error is None else None
        if job and job.plan is None:  # The plan on show saves a search.
            job = with_plan(job, session.plan) if session.current and session.plan else None
        if job:
            self.task.run(job, partial(_suggestions, job))
        else:
            self.task.reset()


def with_offers(found: Suggestions, offers: Sequence[Offer], plan: Plan | None) -> Suggestions:
    """With those of Plan's card, which may have another plan than this. The fastest first."""
    listed = {each.figures for each in found.listed}
    added = [each for offer in offers if (each := _offered(offer, plan)).figures not in listed]
    if not (found.fits and (added or found.listed)):
        return found
    both = sorted((*added, *found.listed), key=lambda each: -each.tokens_per_s)
    return Suggestions("The changes that gain most:", tuple(both), True)


def _offered(offer: Offer, plan: Plan | None) -> Suggestion:
    keys, title = _keys(offer.changes), offer.title
    if (change := offer.change) is None:
        return Suggestion(offer.changes, title, offer.outcome, offer.needs, keys)
    if plan and (words := plan_text(change.estimate.plan)) != plan_text(plan):
        title += f", and then {words}"
    rate = change.estimate.tokens_per_s
    return Suggestion(offer.changes, title, _figures(change), offer.needs, keys, rate)


def _figures(change: Change) -> str:
    return f"{changed_step(change)}, {memory_needs(change.estimate)}, {change.estimate.verdict}"


def _keys(changes: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(f"{key}: {text_of(value) or 'default'}" for key, value in changes.items())


def _suggestions(job: Job, progress: Progress) -> Suggestions:
    try:
        advice = improve(job, progress=progress)
    except NothingFitsError:
        raise InputError("There is no valid plan to start from.") from None
    lead = advice_lead(advice)
    if advice.state == "fails" and not (advice.changes or advice.suggestions):
        lead += " It needs a larger cluster."
    if advice.cause:
        lead = f"{cause_text(advice.cause)} {lead}"
    elif advice.current is None:
        lead = f"This plan would not start: {advice.checked.findings[0].message}. {lead}"
    listed = [_suggestion(advice, change, change_words(change)) for change in advice.changes]
    if whole := advice.replan:
        listed.append(_suggestion(advice, whole, f"The search's best: {change_words(whole)}"))
    for change in further_suggestions(advice):
        listed.append(
            _suggestion(advice, change, setting_words(change.set) or change_words(change))
        )
    return Suggestions(lead, tuple(listed), advice.state == "fits")


def _suggestion(advice: Advice, change: Change, title: str) -> Suggestion:
    others, figures = altered(change), _figures(change)
    diff = [line for flag in flag_diff(advice, change) or () for line in flag.lines()]
    needs = needs_of(change)
    marks = f"Alters {others}. {needs}".strip() if others else needs
    lines, rate = tuple(diff) or _keys(change.set), change.estimate.tokens_per_s
    return Suggestion(change, title[:1].upper() + title[1:], figures, marks, lines, rate)
