"""Edits with a button: the settings that gain most, and a way out of every "no"."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.formats.exporters.export import launch_settings, own_target
from shardwright.formats.job.reading import resolve
from shardwright.parallel.rules import export_model
from shardwright.planning.fit.point import FitPoint
from shardwright.planning.improve import suggestions
from shardwright.planning.improve.change import Change
from shardwright.planning.improve.suggestion_kinds import NO_NEEDS
from shardwright.planning.search.cluster_size import smallest_cluster
from shardwright.planning.search.search import Ranking, search
from shardwright.planning.select import without_programs_mesh
from shardwright.spec import presets
from shardwright.spec.custom_graph import GraphModel, ProgramModel
from shardwright.spec.job import Job
from shardwright.spec.overrides import with_overrides
from shardwright_app.phrases import counted, device_memory
from shardwright_app.plan_words import VERDICTS, change_words, pace, plan_title, speed_beside
from shardwright_app.window.state.document import Revision
from shardwright_app.window.state.edits import FIRST_LORA_RANK, revised, section_of
from shardwright_app.window.state.forms.fields import field_for
from shardwright_app.window.state.forms.labels import setting_words, value_words
from shardwright_app.window.state.importing import own_file
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.wording import obstacle

_ENOUGH = 2
_HALVINGS = 4
# The search would find a plan for these, but they launch nothing.
_NO_LAUNCHERS = ("generic",)


@dataclass(frozen=True)
class Offer:
    title: str
    outcome: str
    changes: Mapping[str, Any]
    # What must be installed, or what it alters.
    needs: str = ""
    # Of a suggestion, for a longer account of it.
    change: Change | None = field(default=None, compare=False)
    # Fit's set-up, which is taken in place of any keys.
    fit_point: FitPoint | None = field(default=None, compare=False)


class WayOut(NamedTuple):
    """The button beside an obstacle: keys to set, or one of the window's commands."""

    text: str
    action: Mapping[str, Any] | Literal["field", "again", "undo", "improve", "plan", "example"]
    field: str = ""


class OfferFinder:
    """Asks only while somebody looks, and once the search has the processor no longer."""

    def __init__(self, session: Session) -> None:
        self._session, self.task = session, session.new_task()

    @property
    def offers(self) -> tuple[Offer, ...]:
        checked = self._session.checked
        if checked and not checked.valid:
            fixes = checked.findings[0].fixes
            return tuple(Offer(f"Use {fix.text}", "", fix.changes) for fix in fixes)
        return tuple(self.task.result or ())

    def follow(self, wanted: bool) -> None:
        session = self._session
        job, ranking, mine = session.job, session.ranking, session.current
        if not (job and session.search_ended):
            self.task.reset()
        elif not wanted:
            if self.task.activity:
                self.task.reset()
        elif ranking and has_no_plan(session):
            self.task.stream(job, partial(_ways_out, job, ranking, session.document.now))
        elif unbuildable(session):
            self.task.stream(job, partial(_other_frameworks, job, session.document.now))
        elif mine and not isinstance(job.model, GraphModel):
            self.task.run(job, partial(_gains, job, ranking, mine.sharded.recipe_estimate))
        elif mine and isinstance(job.model, ProgramModel) and job.model.gives_mesh:
            self.task.run(job, partial(_other_mesh, job, mine.estimate))
        else:
            self.task.reset()


def has_no_plan(session: Session) -> bool:
    """The search has none that fits, and neither does the job have one of its own."""
    mine = None if session.subject_stale else session.mine
    if session.ranking is None or session.ranking_stale or session.ranking.best:
        return False
    return mine.sharded.recipe_estimate.verdict == "fails" if mine else session.checked is None


def unbuildable(session: Session) -> str:
    """Why no plan gives a launch file under this framework. The user's own file needs none."""
    findings = () if own_file(session.document) else session.findings
    return next((each.message for each in findings if each.rule == export_model.NAME), "")


def remedy(session: Session, offers: tuple[Offer, ...] = ()) -> WayOut | None:
    """None where nothing stands in the way, or an answer is about to come."""
    checked = session.checked
    undo = WayOut("Undo the last edit", "undo") if session.document.can_undo else None
    if error := session.error:
        return mend(error.field) or undo
    if checked and not checked.valid:
        if fixes := checked.findings[0].fixes:
            return WayOut(f"Use {fixes[0].text}", fixes[0].changes)
        return WayOut("Find changes that work", "improve")
    if has_no_plan(session):
        if offers:
            return WayOut(offers[0].title, offers[0].changes)
        if session.subject_stale or not session.has_own_plan:
            return WayOut("Find a way out", "plan")
    if session.mine and not session.subject_stale and session.mine.estimate.verdict == "fails":
        return WayOut("Make it fit", "improve")
    if unbuildable(session):
        if offers:
            return WayOut(offers[0].title, offers[0].changes)
        return WayOut("Choose another framework", "field", "training.framework")
    return WayOut("Search again", "again") if obstacle(session) else None


def mend(key: str | None) -> WayOut | None:
    found = field_for(key)
    return WayOut("Show the field", "field", found) if found else None


def _gains(
    job: Job, ranking: Ranking | None, current: Estimate, progress: Progress
) -> tuple[Offer, ...]:
    if ranking and job.plan is None:
        changes = suggestions.for_ranking(job, ranking, progress)
    else:
        changes = suggestions.for_plan(job, job, current, (), progress)
    return tuple(_offer(change, current) for change in changes)


def _other_mesh(job: Job, current: Estimate, progress: Progress) -> tuple[Offer, ...]:
    """The search's best, where it beats the mesh that a program brings."""
    job = without_programs_mesh(job)
    best = search(job, 1, progress).best
    if best is None or (current.verdict != "fails" and best.step_s >= current.step_s):
        return ()
    title, changes = f"Another mesh: {plan_title(best.plan)}", {"plan": section_of(job, best.plan)}
    return (Offer(title, _outcome(best, current), changes),)


def _outcome(estimate: Estimate, current: Estimate) -> str:
    if estimate.verdict != current.verdict:
        return f"{VERDICTS[estimate.verdict]}, {_figures(estimate)}"
    return speed_beside(estimate, current)


def needs_of(change: Change) -> str:
    """Empty where it needs nothing, which is no cause for a warning."""
    return "" if change.needs == NO_NEEDS else change.needs


def _offer(change: Change, current: Estimate) -> Offer:
    outcome = _outcome(change.estimate, current)
    title = setting_words(change.set) or change_words(change)
    return Offer(title, outcome, change.set, needs_of(change), change)


def _figures(estimate: Estimate) -> str:
    return f"{pace(estimate)}, {device_memory(estimate)}"


def _ways_out(
    job: Job, ranking: Ranking, revision: Revision, progress: Progress
) -> Iterator[tuple[Offer, ...]]:
    """Where no plan fits or is valid. Each has been searched, and has a plan that is."""
    found: list[Offer] = []
    if miss := ranking.closest_miss:
        found += [_offer(each, miss) for each in suggestions.for_ranking(job, ranking, progress)]
        yield tuple(found)
        if sized := smallest_cluster(job, progress):
            size = {"cluster.nodes": sized.nodes}
            if sized.devices_per_node != job.cluster.devices_per_node:
                size["cluster.devices_per_node"] = sized.devices_per_node
            title = f"Use {counted(sized.nodes, 'node')} of {sized.devices_per_node} devices"
            found.insert(min(len(found), 1), Offer(title, _figures(sized.best), size))
            yield tuple(found)
    for title, changes in _other_jobs(job, revision, refused=miss is None):
        if len(found) >= _ENOUGH:
            return
        progress.report("Looking for a way out")
        try:
            other = _job_with(revision, changes)
            tried = search(other, 1, progress.quiet())
        except InputError:
            continue
        # A job that is refused outright gains by becoming valid, even if it is then too large.
        best = tried.best or (None if miss else tried.closest_miss)
        if best and not any(offer.changes.keys() == changes.keys() for offer in found):
            found.append(Offer(title, _figures(best), changes))
            yield tuple(found)


def _job_with(revision: Revision, changes: Mapping[str, Any]) -> Job:
    """As the offer's button would leave it."""
    edited = revised(revision, with_overrides(revision.data, changes))
    return resolve(edited.data, revision.origin.parent)


def _frameworks(job: Job) -> Iterator[tuple[str, dict[str, Any]]]:
    usual = "transformers" if job.training.lora else "megatron"
    for name in sorted(presets.names("frameworks"), key=lambda name: name != usual):
        if name not in (job.framework.name, *_NO_LAUNCHERS):
            title = value_words("training.framework", name)
            yield f"Plan for {title}", {"training.framework": name}


def _other_frameworks(
    job: Job, revision: Revision, progress: Progress
) -> Iterator[tuple[Offer, ...]]:
    """Those that have a plan, and a launch file for it."""
    found: list[Offer] = []
    for title, keys in _frameworks(job):
        progress.report("Trying other frameworks")
        changes = keys | {"plan": None}
        try:
            other = _job_with(revision, changes)
            best = search(other, 1, progress.quiet()).best if own_target(other) else None
        except InputError:
            continue
        if best and launch_settings(other, best.plan) is not None:
            found.append(Offer(title, _figures(best), changes))
            yield tuple(found)
        if len(found) > _ENOUGH:
            return


def _other_jobs(
    job: Job, revision: Revision, refused: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The smallest departures from what the user asked for come first."""
    training, devices = job.training, job.cluster.devices
    if revision.data.get("search"):
        yield "Search without your bounds", {"search": None}
    if refused and training.global_batch % devices:
        batch = -(-training.global_batch // devices) * devices
        yield f"Use a batch of {batch:,} sequences", {"training.global_batch": batch}
    if refused:
        yield from _frameworks(job)
    if isinstance(job.model, GraphModel):
        return
    if not (refused or training.lora):
        lora = {"training.lora.rank": FIRST_LORA_RANK, "training.framework": "transformers"}
        yield "Train LoRA adapters", lora
        yield "Train QLoRA adapters", lora | {"training.lora.base": "nf4"}
    for seq in filter(None, (training.seq >> n for n in range(1, _HALVINGS + 1))):
        yield f"Shorten sequences to {seq:,} tokens", {"training.seq": seq}
