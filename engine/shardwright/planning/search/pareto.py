"""The Pareto front of a search: the candidates that no other beats in both time and memory."""

import numpy as np

from shardwright.core.arrays import Floats, Ints
from shardwright.core.progress import Progress
from shardwright.cost.memory import peak
from shardwright.planning.search.candidates import Candidates
from shardwright.planning.search.lower_bounds import ROOMY

# A point that is this close to a faster one in memory adds nothing to the front.
_FRONT_STEP_SHARE = 0.005
_AT_ONCE = 16


def pareto_front(candidates: Candidates, progress: Progress) -> list[int]:
    """The front's rows, fastest first. Rows on it are evaluated until all of them are exact."""
    gib, rows = device_gib(candidates), np.flatnonzero(~candidates.fails)
    rows = rows[np.argsort(candidates.sequence_s(rows))]
    # Only a point near the rough front can reach the exact one.
    rows = rows[gib[rows] <= 1.25 * np.minimum.accumulate(gib[rows])]
    while True:
        progress.report("Tracing the front")
        rows = rows[candidates.load[rows] <= 1]
        rows = rows[np.lexsort((gib[rows], candidates.sequence_s(rows)))]
        front = rows[_new_minima(gib[rows])]
        if candidates.exact[front].all():
            return [int(row) for row in front]
        candidates.evaluate(front, progress)
        gib = device_gib(candidates)


def least_memory(candidates: Candidates, most_sequence_s: float, progress: Progress) -> int | None:
    """The row that needs least memory of those that are this fast, by the front's method."""
    bounds_s = (screen.bound_s[ROOMY] for screen in candidates.screens)
    candidates.admit([bound_s <= most_sequence_s for bound_s in bounds_s], progress)
    while True:
        progress.report("Looking for headroom")
        rows = np.flatnonzero(~candidates.fails & (candidates.sequence_s() <= most_sequence_s))
        gib = device_gib(candidates)[rows]
        rows = rows[np.lexsort((candidates.sequence_s(rows), gib.round(1)))][:_AT_ONCE]
        if not len(rows) or candidates.exact[rows[0]]:
            return next(iter(rows.tolist()), None)
        candidates.evaluate(rows, progress)


def device_gib(candidates: Candidates) -> Floats:
    """The memory that is shown. ZeRO's stage changes the reserve, and so the order of two plans."""
    zero = candidates.space.placements.zero[candidates.placement]
    return np.asarray(peak.device_gib(candidates.space.job, candidates.allocated_gib, zero))


def _new_minima(gib: Floats) -> Ints:
    """The positions that need less memory than all before them."""
    kept, last_gib = [], np.inf
    for at in np.flatnonzero(gib == np.minimum.accumulate(gib)).tolist():
        if gib[at] < last_gib * (1 - _FRONT_STEP_SHARE):
            kept.append(at)
            last_gib = gib[at]
    return np.array(kept, dtype=np.int64)
