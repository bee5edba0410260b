"""Suggestions: the changes outside a plan that would gain most, or would make the job fit.

Each kind of suggestion_kinds.py is priced on a few plans that are at hand. The search runs again
only for one that frees memory, or that gains but needs more than the plan has to spare.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.model.decoder import with_shared_sharding
from shardwright.parallel.software_in_use import software_in_use
from shardwright.planning.check.neighbours import Move, contradicted
from shardwright.planning.edits import edited
from shardwright.planning.improve.change import Change, change_to
from shardwright.planning.improve.diff import in_words
from shardwright.planning.improve.remedies import fine_tuned, made_valid
from shardwright.planning.improve.resizing import resizings
from shardwright.planning.improve.suggestion_kinds import SUGGESTED, needs
from shardwright.planning.improve.walk import LocalSearch, Neighbour
from shardwright.planning.search.cluster_size import fewest_devices
from shardwright.planning.search.search import Ranking, Search
from shardwright.planning.select import with_plan
from shardwright.spec.job import Job

MOST = 5

_LEAST_GAIN = 1.01
# A setting frees memory if it leaves less than this share of the plan's load.
_FREES = 0.97
# A search of more candidates than this is run again for only a few settings, in one family.
_QUICK_SEARCH = 3_000
_SEARCHES = 2
_FAMILY = ("tp", "pp", "cp", "ep")
_BY_DEGREE = {"tp": ("tp_overlap",), "ep": ("expert_overlap", "dispatcher", "deepep")}
_VERDICTS = ("fits", "tight", "fails")


def for_plan(
    written: Job, start: Job, current: Estimate, keep: Collection[str], progress: Progress
) -> tuple[Change, ...]:
    """Suggestions that leave the plan of `start` as it is."""
    local = LocalSearch(start, current.plan, keep, progress)
    points = [point for _, point in _priced(local, start, current)]
    return tuple(
        replace(
            change_to(point, written, start, current.plan, current),
            needs=needs(start, point.kinds),
        )
        for point in _best(points, current)
    )


def for_ranking(job: Job, ranking: Ranking, progress: Progress) -> tuple[Change, ...]:
    """Suggestions against the search's best or its closest miss. Each may have its own plan."""
    if job.mesh:
        return ()
    job, current = with_shared_sharding(job), ranking.best or ranking.closest_miss
    if current:
        found = _settings(job, ranking, current, progress)
    else:
        found = tuple(made_valid(job, ranking, progress))
    listed = [change.set for change in found]
    sizes = [each for each in resizings(job, ranking.best, progress) if each.set not in listed]
    both = (*found[: MOST - len(sizes)], *sizes)
    found = tuple(sorted(both, key=lambda change: _merit(change.estimate)))
    if ranking.best or any(change.estimate.verdict == "fits" for change in found):
        return found
    return (*fine_tuned(job, progress), *found)


def _settings(
    job: Job, ranking: Ranking, current: Estimate, progress: Progress
) -> tuple[Change, ...]:
    start = with_plan(job, current.plan)
    local = LocalSearch(start, current.plan, (), progress)
    priced = list(_priced(local, start, current))
    points = [point for _, point in priced]
    load, quick = Neighbour(start, current, ()).load, ranking.priced <= _QUICK_SEARCH
    savers = [
        (move, point)
        for move, point in priced
        if point.load < _FREES * load or (quick and SUGGESTED[point.kinds[0]].frees_memory)
    ]
    if not ranking.best:
        points += _rescues(job, savers, progress)
    else:
        # Settings for one degree's traffic gain most where that degree is large.
        for degree, kinds in _BY_DEGREE.items():
            widest = max(ranking.plans, key=attrgetter(f"plan.{degree}"))
            if getattr(widest.plan, degree) > getattr(current.plan, degree):
                other = with_plan(job, widest.plan)
                points += [point for _, point in _priced(local, other, widest, kinds)]
        blocked = [
            (move, point)
            for move, point in priced
            if point.speed > _LEAST_GAIN * current.tokens_per_s and point.load > load
            if point.estimate.verdict != "fits" and (move, point) not in savers
        ]
        searched, again = job, savers + blocked
        if not quick:
            searched = _within_family(job, current)
            again = sorted(again, key=lambda pair: pair[1].load / pair[1].speed)[:_SEARCHES]
        for move, point in again:
            points += _searched(searched, move, point.kinds, progress)

    def suggestion(point: Neighbour) -> Change:
        change = change_to(point, start, start, current.plan, ranking.best)
        keys = {key: value for key, value in change.set.items() if not key.startswith("plan.")}
        if job.search.global_batch:  # The search chooses it, as it does the plan.
            keys.pop("training.global_batch", None)
        text = in_words(start, current.plan, point.job, current.plan)
        return replace(change, set=keys, text=text, needs=needs(job, point.kinds))

    return tuple(map(suggestion, _best(points, current)))


def _within_family(job: Job, best: Estimate) -> Job:
    family = {key: getattr(best.plan, key) for key in _FAMILY}
    return replace(job, search=job.search.with_bounds(family))


def _priced(
    local: LocalSearch, job: Job, current: Estimate, kinds: Collection[str] = SUGGESTED
) -> Iterator[tuple[Move, Neighbour]]:
    """Each move that is valid under the job's own plan, and that has something to act on."""
    for name in kinds:
        for alone in SUGGESTED[name].moves(job):
            move = contradicted(job, alone) | alone
            moved = edited(job, move)
            idle = "precision" not in move and (
                software_in_use(moved, current.plan) == current.software
            )
            if not idle and (point := local.point(moved, (name,))):
                yield move, point


def _searched(job: Job, move: Move, kinds: tuple[str, ...], progress: Progress) -> list[Neighbour]:
    """The best plan after a move, if any fits."""
    progress.report("Trying settings")
    try:
        moved = edited(job, move)
        best = Search(moved, progress.quiet()).best()
    except InputError:  # Two moves contradict each other, or the bounds allow nothing.
        return []
    return [Neighbour(with_plan(moved, best.plan), best, kinds)] if best else []


def _rescues(
    job: Job, savers: Sequence[tuple[Move, Neighbour]], progress: Progress
) -> list[Neighbour]:
    """Settings with which some plan fits: each alone, or else as few as possible together."""
    moves = {point.kinds[0]: move for move, point in savers}

    def together(kinds: Sequence[str]) -> list[Neighbour]:
        move = {key: value for kind in kinds for key, value in moves[kind].items()}
        with suppress(InputError):  # Two moves may contradict each other.
            if fewest_devices(edited(job, move)) <= job.cluster.devices:
                return _searched(job, move, tuple(kinds), progress)
        return []

    alone = [point for kind in moves for point in together([kind])]
    if alone or len(moves) < 2:
        return alone
    found = together(list(moves))
    for dropped in reversed(moves) if found else ():  # The last kinds alter the most.
        found = together([kind for kind in found[0].kinds if kind != dropped]) or found
    return found


def _priced_as(point: Neighbour) -> tuple[object, ...]:
    """Two kinds can come to the same, as flash and the best kernel do."""
    return point.job.training.precision, point.estimate.software


def _merit(estimate: Estimate) -> tuple[int, float]:
    return _VERDICTS.index(estimate.verdict), -estimate.tokens_per_s


def _best(points: Sequence[Neighbour], current: Estimate) -> list[Neighbour]:
    """Of each kind the best that helps, the safest and then the fastest first."""
    least = _VERDICTS.index(current.verdict), -_LEAST_GAIN * current.tokens_per_s
    best: dict[tuple[str, ...], Neighbour] = {}
    for point in sorted(points, key=lambda point: _merit(point.estimate)):
        repeats = any(_priced_as(point) == _priced_as(other) for other in best.values())
        if point.estimate.verdict != "fails" and _merit(point.estimate) < least and not repeats:
            best.setdefault(point.kinds, point)
    return list(best.values())[:MOST]
