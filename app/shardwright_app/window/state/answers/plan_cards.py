"""The few plans worth a card: the chosen one, and those that really differ from it."""

from dataclasses import dataclass

from shardwright.cost.estimate import Estimate
from shardwright.spec.plan import Plan
from shardwright_app.plan_words import DOT, degrees, plan_settings, speed_beside
from shardwright_app.window.state.importing import still_missing
from shardwright_app.window.state.session import Session

_RIVALS = 2


@dataclass(frozen=True)
class Rival:
    caption: str
    estimate: Estimate
    # Its speed beside the chosen plan's.
    speed: str
    recommended: bool
    # Where it has the chosen plan's degrees: what it has instead, as in "With ZeRO 2".
    instead: str
    # Else what tells it from another listed plan that has its degrees.
    mark: str


def chosen_caption(session: Session) -> str:
    ranking = None if session.ranking_stale else session.ranking
    best = ranking and ranking.best
    if session.has_mesh:
        return "Your mesh"
    if not (session.job and session.job.plan):
        return "No answer yet" if ranking and not best else "Recommended"
    if best and best.plan == session.plan:
        return "Recommended"
    if session.document.now.data.get("plan") is None:  # A program comes with one.
        return "The program's own" if session.job.mesh else "Default for a program"
    return "Your pick" if session.document.now.picked else "Your plan"


def rivals(session: Session) -> list[Rival]:
    ranking, mine = session.ranking, session.mine
    if not (ranking and ranking.best and mine):
        return []
    best, chosen = ranking.best, mine.sharded.recipe_estimate
    wanted = [("Recommended", best), *(("Fastest", each) for each in ranking.tight[:1])]
    if ranking.roomier:
        wanted.append(("More headroom", ranking.roomier))
    wanted += [("Also fits", each) for each in ranking.plans if each.verdict == "fits"]
    found: list[Rival] = []
    for caption, each in wanted:
        plan, shown = each.plan, (chosen.plan, *(rival.estimate.plan for rival in found))
        if plan not in shown and len(found) < _RIVALS:
            marks = (mark for other in ranking.plans for mark in _added(plan, other.plan))
            mark = next(iter(sorted(marks, key=lambda mark: "chunks" not in mark)), "")
            twins = (
                _instead(plan, r.estimate.plan) for r in found if _alike(plan, r.estimate.plan)
            )
            if instead := next(twins, ""):
                mark = instead[0].lower() + instead[1:]
            words = _instead(plan, chosen.plan), mark
            found.append(Rival(caption, each, speed_beside(each, chosen), each is best, *words))
    return found


def _alike(plan: Plan, other: Plan) -> bool:
    return degrees(plan) == degrees(other)


def _added(plan: Plan, other: Plan) -> list[str]:
    """Nothing, where their degrees tell them apart."""
    if not _alike(plan, other):
        return []
    return [words for words in plan_settings(plan) if words not in plan_settings(other)]


def _instead(plan: Plan, chosen: Plan) -> str:
    added = _added(plan, chosen)
    # What has only another value, as micro-batch 2 for 1, is not also said to be gone.
    kept = {_setting(words) for words in added}
    dropped = [words for words in _added(chosen, plan) if _setting(words) not in kept]
    brief = ["recompute" if words.startswith("recompute") else words for words in dropped]
    if not added:
        return f"Without {DOT.join(brief)}" if brief else ""
    return f"With {DOT.join([*added, *(f'no {words}' for words in brief)])}"


def _setting(words: str) -> str:
    return next(word for word in words.split() if not word.isdigit())


def obstacle_title(session: Session) -> str:
    if session.error:
        asks = still_missing(session.document)
        return "The script leaves something out" if asks else "The job has a mistake"
    if session.checked and not session.checked.valid:
        return "This plan would not start"
    return "No plan is valid" if session.ranking and not session.ranking_stale else "Stopped"
