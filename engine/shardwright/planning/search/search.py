"""The plan search: the fastest parallel plans that fit in memory, by branch and bound.

1. Enumerate (space.py). A candidate is a placement, which fixes the cost of every block (degrees,
   ZeRO stage, micro-batch), under a variant of the pipeline (vpp, schedule, recompute).
2. Filter (filtering.py). A candidate that breaks a rule of the framework is refused.
3. Price (screening.py). Cost terms are computed once for each valid placement. They give each
   candidate lower bounds on step time and memory that hold for every split of its layers.
4. Evaluate (branch_and_bound.py). The most promising first, a candidate's bounds are tightened, its
   layers are balanced and its pipeline is simulated, until no other can change the shortlist.
5. Rank (shortlist.py), by time per sequence.

Only step 1 leaves plans out: the ranking is the one that evaluating every candidate would give.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from shardwright.core.progress import Progress
from shardwright.cost.estimate import Estimate
from shardwright.cost.uncertainty import RESOLUTION
from shardwright.model.decoder import with_shared_sharding
from shardwright.planning.search.branch_and_bound import nearest_miss, rank_candidates
from shardwright.planning.search.candidates import Candidates
from shardwright.planning.search.filtering import Refusal, apply_rules
from shardwright.planning.search.pareto import least_memory
from shardwright.planning.search.shortlist import Families, Fastest, fastest_first
from shardwright.planning.search.space import space_of
from shardwright.spec.job import Job

# Lower ends of the bands of excess memory, as shares of a device's usable HBM.
_EXCESS_BANDS = {"up to 10%": 0.0, "10% to 50%": 0.1, "50% to 100%": 0.5, "over 100%": 1.0}
_LIGHTER, _HEADROOM_LOSSES = 0.9, (0.02, RESOLUTION)


@dataclass(frozen=True, eq=False)
class Ranking:
    """A search's result: the ranked plans, and what became of every other candidate.

    A candidate is refused by one rule, or is among the `priced`, which fit or are over memory. One
    that is too slow to be worth balancing is counted by the memory of an even split.
    """

    plans: tuple[Estimate, ...]
    space: Mapping[str, list[Any]]
    priced: int
    fitting: int
    refused: tuple[Refusal, ...]
    over_memory: Mapping[str, int]
    # Where nothing fits: the candidate that comes nearest.
    closest_miss: Estimate | None
    search_s: float
    # The plan to launch, which every command takes: rank 1, unless `every` plan is ranked.
    best: Estimate | None = None
    # The first in this ranking's order that is not tight, whether or not it is among `plans`.
    best_safe: Estimate | None = None
    # Faster than `best`, but with little memory to spare.
    tight: tuple[Estimate, ...] = ()
    every: bool = False
    # Nearly as fast as `best`, in much less memory. `with_headroom` adds it.
    roomier: Estimate | None = None
    valid_candidates: Candidates | None = None

    @property
    def indistinct(self) -> int:
        """How many plans, from the first, the model cannot tell apart from it."""
        rates = [estimate.tokens_per_s for estimate in self.plans]
        return sum(rate * (1 + RESOLUTION) >= rates[0] for rate in rates)

    @property
    def candidates(self) -> int:
        return self.priced + sum(refusal.count for refusal in self.refused)


class Search:
    """A job's valid candidates, priced. Each question evaluates only those that it needs."""

    def __init__(self, job: Job, progress: Progress | None = None) -> None:
        self._started_s, self._progress = perf_counter(), progress or Progress()
        job = with_shared_sharding(job)
        if job.mesh:  # A search is over plans, whose axes the mesh's rules and pins do not name.
            unruled = job.sharding.model_copy(update={"rules": (), "pins": ()})
            job = replace(job, mesh=(), plan=None, sharding=unruled)
        self._space = space_of(job)
        valid, self.refused = apply_rules(self._space, self._progress)
        self._candidates = Candidates(self._space, valid, self._progress)

    def best(self) -> Estimate | None:
        """Rank 1."""
        families = Families(self._candidates, 1, tight=False)
        rank_candidates(self._candidates, families, self._progress)
        return next(map(self._candidates.estimate, families.lists()[0]), None)

    def closest_miss(self) -> Estimate | None:
        """Where nothing fits, the candidate that comes nearest, if any is valid."""
        candidates = self._candidates
        return (
            candidates.estimate(nearest_miss(candidates, self._progress))
            if candidates.total
            else None
        )

    def ranking(self, top: int, every: bool) -> Ranking:
        candidates, progress = self._candidates, self._progress
        families = Families(candidates, 1 if every else top, tight=not every)
        rank_candidates(candidates, families, progress)
        ranked, tight = families.lists()
        best = ranked[:1]
        safe = [row for row in best if candidates.safe[row]]
        if every:
            singles = Fastest(candidates, top)
            rank_candidates(candidates, singles, progress)
            ranked = singles.rows()
            safe = _fastest_with_room(candidates, progress) if safe else []
        miss = None if ranked else self.closest_miss()
        estimates: dict[int, Estimate] = {}
        for row in (shown := dict.fromkeys([*ranked, *tight, *best, *safe])):
            progress.report("Ranking", len(estimates), len(shown))
            estimates[row] = candidates.estimate(row)
        beyond = candidates.over([1 + excess for excess in _EXCESS_BANDS.values()])
        counts = (-np.diff([*beyond, 0])).tolist()
        return Ranking(
            plans=tuple(estimates[row] for row in ranked),
            space=self._space.bounds(),
            priced=candidates.total,
            fitting=candidates.total - beyond[0],
            refused=self.refused,
            over_memory={band: n for band, n in zip(_EXCESS_BANDS, counts, strict=True) if n},
            closest_miss=miss,
            search_s=perf_counter() - self._started_s,
            best=estimates[best[0]] if best else None,
            best_safe=estimates[safe[0]] if safe else None,
            tight=tuple(estimates[row] for row in tight),
            every=every,
            valid_candidates=candidates,
        )


def search(
    job: Job, top: int = 10, progress: Progress | None = None, *, every: bool = False
) -> Ranking:
    """Rank one plan of each family, or with `every` all plans that do not fail."""
    return Search(job, progress).ranking(top, every)


def with_headroom(ranking: Ranking, progress: Progress) -> Ranking:
    """The first loss of speed that saves a tenth of the best plan's memory is taken."""
    best, candidates = ranking.best, ranking.valid_candidates
    if best is None or candidates is None:
        return ranking
    for loss in _HEADROOM_LOSSES:
        row = least_memory(candidates, best.step_s / best.plan.global_batch * (1 + loss), progress)
        found = None if row is None else candidates.estimate(row)
        if found and found.device_gib <= _LIGHTER * best.device_gib:
            return replace(ranking, roomier=found)
    return ranking


def _fastest_with_room(candidates: Candidates, progress: Progress) -> list[int]:
    rank_candidates(candidates, Fastest(candidates, 1, tight=False), progress)
    known = np.flatnonzero(candidates.exact & candidates.safe)
    return [int(row) for row in fastest_first(candidates, known)[:1]]
