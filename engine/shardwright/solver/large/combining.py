"""The other core's work: set the prices, and combine the answers into one that fits."""

import math

import numpy as np

from shardwright.core.arrays import Ints
from shardwright.solver.clock import Clock
from shardwright.solver.large.exploring import disturbance
from shardwright.solver.large.forests import improved
from shardwright.solver.large.market import Market
from shardwright.solver.large.moves import moves_towards
from shardwright.solver.large.network import Answer, Network, measure, peaks
from shardwright.solver.large.parts import Part
from shardwright.solver.large.pieces import fuse
from shardwright.solver.large.priced import Pricer

PRICE_TRIALS = 4
# How many of the known answers lend their pieces, and how many new variations of the base do.
LENDERS = 6
VARIATIONS = 4
WATCHED_ROWS = 30
# Repair is for a best answer this far above the priced ones. Its first rise is a share of the cost.
FAR, FIRST_RISE, REPAIR_STEPS = 0.03, 0.02, 10


class Combiner:
    def __init__(
        self, network: Network, pricer: Pricer, rng: np.random.Generator, clock: Clock
    ) -> None:
        self._network, self._pricer, self._rng, self._clock = network, pricer, rng, clock
        self.market = Market(network)
        self.best: Answer | None = None
        self._fresh: list[Ints] = []
        self._watched: list[int] = []

    def enter(self, part: Part) -> None:
        """From now on prices are for this part. An answer from anywhere may still be the best."""
        self.market.restart(part.allowed, part.prices)
        for options in part.answers:
            self._note(options)

    def offer(self, options: Ints) -> None:
        self._fresh.append(options)
        self._note(options)

    def round(self, length: int) -> None:
        for _ in range(length if self.market.answers else 0):
            for _ in range(PRICE_TRIALS):
                self._try_prices()
            self._repair()
            self._pack()

    def tight_rows(self) -> list[int]:
        return sorted({*self._watched[-10:], *np.flatnonzero(self.market.prices).tolist()})

    def _try_prices(self) -> None:
        """Answers at new prices from the known ones' best pieces: far cheaper than messages."""
        self._clock.check()
        trial = self.market.propose()
        priced, ranked = self._pricer(trial, self.market.allowed), self.market.ranked(trial)
        options = improved(priced, ranked[0].options, self._rng)
        for other in [*(answer.options for answer in ranked[1:LENDERS]), *self._fresh[-LENDERS:]]:
            options = fuse(priced, options, other)
        self._note(options)
        self.market.accept(trial)

    def _repair(self) -> None:
        """Raises the prices of overflowing rows until the priced answer fits.

        Packing changes only some hundreds of pieces, too few while the best answer is far off.
        """
        network, market = self._network, self.market
        answer, prices = market.ranked(market.prices)[0], market.prices.copy()
        rise = FIRST_RISE * abs(answer.cost)
        for _ in range(REPAIR_STEPS):
            rows = peaks(answer.excess)
            if not len(rows) or (self.best and self.best.objective < (1 + FAR) * market.least()):
                return
            self._clock.check()
            prices[rows] += rise / (np.abs(network.limits[rows]) + answer.excess[rows]) / len(rows)
            priced, rise = self._pricer(prices, market.allowed), 1.7 * rise
            answer = self._note(improved(priced, answer.options, self._rng))
            self._fresh.append(answer.options)

    def _pack(self) -> None:
        market = self.market
        ranked = market.ranked(market.prices)
        others = [*self._fresh, *(answer.options for answer in ranked[:LENDERS])]
        self._fresh = []
        base = ranked[0]
        if self.best and self._rng.random() < 0.7:
            base = self.best
        elif self.best:
            others.append(self.best.options)
        if not self._watched and not market.rows:
            return  # no row has overflowed yet, so fusing has done all that packing could
        from shardwright.solver.large.packing import pack  # OR-Tools takes time to import

        for _ in range(VARIATIONS):
            self._clock.check()
            factors = disturbance(self._network, self._rng)
            priced = self._pricer(market.prices, factors=factors)
            others.append(improved(priced, base.options, self._rng))
        moves = moves_towards(self._network, base, others)
        self._watched = list(dict.fromkeys([*self._watched[-WATCHED_ROWS:], *market.rows[-10:]]))
        self._note(pack(self._network, moves, market.prices, self._watched, self._rng, self._clock))

    def _note(self, options: Ints) -> Answer:
        answer = measure(self._network, options)
        self.market.add(answer)
        if answer.objective < (self.best.objective if self.best else math.inf):
            self.best = answer
        return answer
