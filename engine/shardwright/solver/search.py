"""The search for tied graphs: price the rows, drop hopeless entries, give the rest to the ILP."""

import math
from dataclasses import dataclass

import numpy as np

from shardwright.core.arrays import Floats
from shardwright.solver.clock import Clock
from shardwright.solver.elimination import Elimination
from shardwright.solver.graph import Graph
from shardwright.solver.incumbent import TOLERANCE, Incumbent
from shardwright.solver.pricing import Pricing, admissible
from shardwright.solver.schedule import Bucket, schedule

# The most entries that one elimination step adds up: at first, and once pruning has stalled.
QUICK_STEP_ENTRIES = 2_000_000
THOROUGH_STEP_ENTRIES = 60_000_000
# The ILP is quick below the first, and needs too much memory above the second.
EASY_ILP_ENTRIES = 600
MOST_ILP_ENTRIES = 60_000
PRICING_ROUNDS = 40
# An entry that saves memory looks good at a high price, and one that spends it at a low one; it
# has to look good at all of them.
PRICE_MULTIPLES = (0.0, 0.6, 1.6, 6.0)


@dataclass(frozen=True, eq=False)
class Narrowed:
    """What is left of a graph, with a bound on the choices that take each entry."""

    graph: Graph
    entry_bounds: list[Floats]
    prices: Floats

    def below(self, cutoff: float) -> Graph | None:
        return self.graph.restricted([bounds < cutoff for bounds in self.entry_bounds])


class Search:
    """Improves `incumbent` and `bound` until they are within `gap`; both hold at any moment.

    Nothing at or above `ceiling` is wanted, so a bound that reaches it means infeasible.
    """

    def __init__(
        self,
        incumbent: Incumbent,
        ceiling: float,
        gap: float,
        clock: Clock,
        ilp_effort: float = math.inf,
    ) -> None:
        self.bound = -math.inf
        self._incumbent = incumbent
        self._ceiling = ceiling
        self._gap = max(0.999 * gap, TOLERANCE / 2)  # rounding must not leave it just outside
        self._clock = clock
        self._ilp_effort = ilp_effort

    def run(self, graph: Graph) -> None:
        """Looks below a cutoff close to the bound, where few entries are left, then further up."""
        root = self._narrow(graph, np.zeros(len(graph.limits)), math.inf, QUICK_STEP_ENTRIES)
        if root is None:
            return
        width = 0.004 * (abs(self.bound) or abs(self._target))
        while self.bound < (target := self._target):
            cutoff = self.bound + width
            easy = sum((bounds < target).sum() for bounds in root.entry_bounds) < EASY_ILP_ENTRIES
            if easy or not width or cutoff + width >= target:
                cutoff = target
            self._explore(root, cutoff)
            if cutoff == target == self._target:
                return
            width *= 2

    @property
    def _target(self) -> float:
        return min(self._ceiling, self._incumbent.to_beat(self._gap))

    def _prove(self, bound: float, cutoff: float) -> None:
        """Takes a bound on a graph that has lost entries at or above the cutoff or the target."""
        self.bound = max(self.bound, min(bound, cutoff, self._target))

    def _explore(self, root: Narrowed, cutoff: float) -> None:
        graph = root.below(cutoff)
        core = graph and self._narrow(graph, root.prices, cutoff, THOROUGH_STEP_ENTRIES)
        graph = core and core.below(min(cutoff, self._target))
        if core is None or graph is None:
            self._prove(math.inf, cutoff)
            return
        complete = graph.entry_count <= MOST_ILP_ENTRIES
        if not complete and (graph := _most_promising(core)) is None:
            return
        from shardwright.solver.ilp import solve_ilp  # importing OR-Tools takes half a second

        allowance = self._gap * max(0.0, self.bound) / 2
        outcome = solve_ilp(graph, self._target, allowance, self._clock, self._ilp_effort)
        if complete:
            self._prove(outcome.bound, cutoff)
        if outcome.options is not None:
            self._incumbent.offer(graph.choice(outcome.options))

    def _narrow(
        self, graph: Graph, prices: Floats, cutoff: float, step_entries: int
    ) -> Narrowed | None:
        """Prices and prunes in turn while that pays. None if nothing is left below the cutoff."""
        thorough = False
        while True:
            self._clock.progress.report("Choosing strategies")
            buckets = schedule(graph, step_entries, self._clock)
            best = self._price(graph, buckets, prices, cutoff, thorough)
            if self.bound >= min(cutoff, self._target):
                return None
            prices, bounds = best.prices, best.entry_bounds()
            for multiple in PRICE_MULTIPLES if thorough and prices.any() else ():
                other = self._eliminate(graph, buckets, admissible(graph, multiple * prices))
                bounds = list(map(np.maximum, bounds, other.entry_bounds()))
            self._prove(max(float(b.min()) for b in bounds), cutoff)
            narrowed = Narrowed(graph, bounds, prices)
            smaller = narrowed.below(min(cutoff, self._target))
            if smaller is None:
                self._prove(math.inf, cutoff)
                return None
            count = smaller.entry_count
            stalled = count > 0.6 * graph.entry_count or count < EASY_ILP_ENTRIES
            if stalled and thorough:
                return narrowed
            graph, thorough = smaller, thorough or stalled or count < 20_000

    def _price(
        self, graph: Graph, buckets: list[Bucket], prices: Floats, cutoff: float, thorough: bool
    ) -> Elimination:
        """The pass with the highest bound. Rough prices do for a first pruning."""
        best, pricing = None, None
        for _ in range(PRICING_ROUNDS):
            latest = Elimination(graph, buckets, prices, self._clock)
            if best is None or latest.bound > best.bound:
                best = latest
            cost, excess = self._try(graph, latest)
            self._prove(best.bound, cutoff)
            open_gap = min(cutoff, self._target) - best.bound
            if open_gap <= 0 or cost == math.inf or not len(prices):
                break
            pricing = pricing or Pricing(graph, prices, abs(cost) or abs(self._target) or 1.0)
            pricing.add(cost, excess)
            proposed, promise = pricing.propose()
            enough = (0.02 if thorough else 0.5) * min(open_gap, abs(best.bound))
            if promise - best.bound <= enough or np.allclose(proposed, prices, rtol=1e-6, atol=0):
                break
            prices = proposed
        assert best is not None
        return best

    def _eliminate(self, graph: Graph, buckets: list[Bucket], prices: Floats) -> Elimination:
        elimination = Elimination(graph, buckets, prices, self._clock)
        self._try(graph, elimination)
        return elimination

    def _try(self, graph: Graph, elimination: Elimination) -> tuple[float, Floats]:
        options = elimination.best_options()
        cost, excess = graph.measure(options)
        objective = cost + excess[graph.soft].max(initial=0.0)
        if objective < self._incumbent.objective and np.all(excess[~graph.soft] <= 0):
            self._incumbent.offer(graph.choice(options))
        return cost, excess


def _most_promising(core: Narrowed) -> Graph | None:
    """The same number of options for every variable, as many as the ILP can take."""
    factors, count = core.graph.factors, len(core.graph.strategies)
    options = max(2, math.isqrt(MOST_ILP_ENTRIES // len(factors)))
    keep = [np.isfinite(bounds) for bounds in core.entry_bounds]
    for mask, bounds in zip(keep[:count], core.entry_bounds, strict=False):
        mask[np.argsort(bounds, kind="stable")[options:]] = False
    return core.graph.restricted(keep)
