"""Balancing and simulating candidates in the order of their floors, until none can rank."""

import heapq
from math import inf

import numpy as np

from shardwright.core.arrays import Ints
from shardwright.core.progress import Progress
from shardwright.cost import memory
from shardwright.planning.balance import Choices
from shardwright.planning.pricing import Priced

# The first wave finds a time to beat. Later ones grow, since each pays once for every shape.
_FIRST_WAVE = 30
_GROWTH = 12
_MAX_WAITING = 2_000
_TIE_SHARE = 1e-8


class _Leaders:
    """The times per sequence that a candidate has to beat: the Nth best, and the best safe one."""

    def __init__(self, top: int) -> None:
        self._top, self._safe_s = top, inf
        self._slowest_first: list[float] = []

    def add(self, sequence_s: float, safe: bool) -> None:
        heapq.heappush(self._slowest_first, -sequence_s)
        if len(self._slowest_first) > self._top:
            heapq.heappop(self._slowest_first)
        if safe:
            self._safe_s = min(self._safe_s, sequence_s)

    def cutoff_s(self, safe: bool) -> float:
        last_s = -self._slowest_first[0] if len(self._slowest_first) == self._top else inf
        return (max(last_s, self._safe_s) if safe else last_s) * (1 + _TIE_SHARE)


def settle_best(priced: Priced, top: int, progress: Progress) -> None:
    """Afterwards the `top` fastest that fit are exact, and so is the fastest that is not tight."""
    sequences = priced.space.placements.global_batch[priced.placement]
    floor_s, leaders = priced.floor_s / sequences, _Leaders(max(top, 1))
    may_be_safe = priced.floor_gib <= memory.limits_gib(priced.space.job)[0]
    waiting: list[tuple[float, int, int, Choices]] = []

    def hopeful(rows: Ints) -> Ints:
        cutoff_s = np.where(may_be_safe[rows], leaders.cutoff_s(True), leaders.cutoff_s(False))
        return rows[floor_s[rows] <= cutoff_s]

    def simulate_waiting() -> None:
        for bound_s, row, plan, choices in sorted(waiting, key=lambda entry: entry[0]):
            if bound_s <= leaders.cutoff_s(safe := bool(choices.safe[plan])):
                progress.check()
                priced.simulate(row, choices, plan)
                leaders.add(priced.step_s[row] / sequences[row], safe)
        waiting.clear()

    rest, size, done = np.flatnonzero(priced.floor_load <= 1), _FIRST_WAVE + 2 * top, 0
    # The rough figures guess better than the floors which candidates will set the time to beat.
    promise = priced.step_s / sequences * np.maximum(priced.load, 1) ** 4
    while len(rest):
        ranks = np.argpartition(promise[rest], min(size, len(rest) - 1))
        wave, rest = rest[ranks[:size]], rest[ranks[size:]]
        total = done + len(wave) + len(rest)
        for batch in priced.batches(wave[np.argsort(promise[wave])]):
            progress.report("Balancing", done, total)
            done += len(batch)
            if len(rows := hopeful(batch)):
                choices = priced.balance(rows)
                bounds_s = choices.bound_s / sequences[rows]
                plans = np.flatnonzero(~choices.fails & (bounds_s <= leaders.cutoff_s(True)))
                waiting += [(bounds_s[p], int(rows[p]), p, choices) for p in plans.tolist()]
            if len(waiting) > _MAX_WAITING:
                simulate_waiting()
        simulate_waiting()
        rest = hopeful(rest)
        size = size * _GROWTH if leaders.cutoff_s(True) == inf else len(rest)


def nearest_miss(priced: Priced, progress: Progress) -> int:
    """Where nothing fits: the candidate with the least load, made exact."""
    rest, size = np.argsort(priced.floor_load, kind="stable"), _FIRST_WAVE
    nearest, least = 0, inf
    while len(rest):
        for batch in priced.batches(rest[:size]):
            progress.report("Finding the nearest miss")
            priced.balance(batch)
            row = int(batch[priced.load[batch].argmin()])
            least, nearest = min((least, nearest), (float(priced.load[row]), row))
        rest, size = rest[size:][priced.floor_load[rest[size:]] < least], size * _GROWTH
    priced.settle(np.array([nearest]), progress)
    return nearest
