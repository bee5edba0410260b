"""Where two answers differ, each connected piece can be taken from either, whatever the others."""

import numpy as np

from shardwright.core.arrays import Floats, Ints
from shardwright.solver.large.kernel import bare_kernel
from shardwright.solver.large.network import Edges, strides
from shardwright.solver.large.priced import Priced


def pieces(first: Ints, cost: Floats, edges: Edges, base: Ints, other: Ints) -> tuple[Ints, Floats]:
    """Per factor, its piece or -1; and per piece, what taking it from `other` adds to the cost."""
    piece = np.full(len(base) + len(edges.table_at), -1, np.int64)
    added = np.zeros(len(base))
    count = _label(first, cost, edges, base, other, piece, added, np.empty(len(base), np.int64))
    return piece, added[:count]


def fuse(priced: Priced, base: Ints, other: Ints) -> Ints:
    """The cheaper side of every piece."""
    piece, added = pieces(priced.first, priced.cost, priced.edges, base, other)
    return np.where(np.append(added < 0, False)[piece[: len(base)]], other, base)


@bare_kernel
def _label(
    first: Ints,
    cost: Floats,
    edges: Edges,
    base: Ints,
    other: Ints,
    piece: Ints,
    added: Floats,
    stack: Ints,
) -> int:
    classes, count, found = edges.classes, len(base), 0
    for root in range(count):
        if piece[root] >= 0 or base[root] == other[root]:
            continue
        piece[root], stack[0], height = found, root, 1
        before, after = 0.0, 0.0
        while height:
            height -= 1
            v = stack[height]
            before, after = before + cost[first[v] + base[v]], after + cost[first[v] + other[v]]
            for index in range(edges.sides_at[v], edges.sides_at[v + 1]):
                side = edges.sides[index]
                far, e = edges.variable[side ^ 1], side >> 1
                own_at, far_at = edges.class_at[side], edges.class_at[side ^ 1]
                own, new_own = classes[own_at + base[v]], classes[own_at + other[v]]
                # An edge that cannot tell the variable's two options apart joins nothing.
                if own == new_own or piece[count + e] >= 0:
                    continue
                piece[count + e] = found
                theirs, new_theirs = classes[far_at + base[far]], classes[far_at + other[far]]
                step, far_step = strides(edges, side)
                before += edges.tables[edges.table_at[e] + own * step + theirs * far_step]
                after += edges.tables[edges.table_at[e] + new_own * step + new_theirs * far_step]
                if theirs != new_theirs and piece[far] < 0:
                    piece[far], stack[height] = found, far
                    height += 1
        added[found] = after - before if after < np.inf else np.inf
        found += 1
    return found
