"""Ways to make a graph smaller when it is still too large for the ILP."""

import math
from dataclasses import dataclass

import numpy as np

from shardwright.core.arrays import Floats, Mask
from shardwright.solver.graph import Graph


@dataclass(frozen=True, eq=False)
class Answer:
    """A priced problem's best choice, which may pass the limits."""

    options: list[int]
    cost: float
    excess: Floats


def halves(
    graph: Graph, keep: list[Mask], prices: Floats, answers: list[Answer]
) -> list[Graph] | None:
    """Splits the kept entries into light and heavy ones of one factor. None if no factor serves.

    The priced bound is that of a blend of an answer that overflows and one that leaves room. It is
    loose because some large tensor is blended, so the split goes where the two differ most.
    """
    ranked = sorted(answers, key=lambda answer: answer.cost + prices @ answer.excess)
    if not ranked or not prices.any():
        return None
    overflows = ranked[0].excess > 0
    rival = next((a for a in ranked if np.any((a.excess > 0) != overflows)), None)
    if rival is None:
        return None
    uses = [factor.use(prices) for factor in graph.factors]
    ends = [
        sorted(float(use[factor.entry(answer.options)]) for answer in (ranked[0], rival))
        for factor, use in zip(graph.factors, uses, strict=True)
    ]
    index = int(np.argmax([heavy - light for light, heavy in ends]))
    light, heavy = ends[index]
    middle = (light + heavy) / 2
    if not light < middle < heavy:
        return None
    is_light = uses[index] < middle
    graphs = (
        graph.restricted([*keep[:index], keep[index] & side, *keep[index + 1 :]])
        for side in (is_light, ~is_light)
    )
    return [half for half in graphs if half is not None]


def most_promising(graph: Graph, entry_bounds: list[Floats], entries: int) -> Graph | None:
    """The best few options of every variable, in about that many entries. It proves nothing."""
    options = max(2, math.isqrt(entries // len(graph.factors)))
    keep = [np.isfinite(bounds) for bounds in entry_bounds]
    for variable in range(len(graph.strategies)):
        keep[variable][np.argsort(entry_bounds[variable], kind="stable")[options:]] = False
    return graph.restricted(keep)
