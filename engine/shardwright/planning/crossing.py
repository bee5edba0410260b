"""A table of placements grows by one key at a time, within the limits of a search."""

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np

from shardwright.core.arrays import Ints, Numbers
from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_PAIRINGS, MAX_PLACEMENTS

Columns: TypeAlias = dict[str, Ints]


def cross(
    columns: Columns, key: str, values: Collection[int], keep: Callable[[Columns], Numbers]
) -> Columns:
    """Pair every row with every value, and keep the pairs that make sense."""
    count, total, pieces = len(columns["dp"]), 0, []
    if count * len(values) > MAX_PAIRINGS:
        raise too_wide(f"{MAX_PAIRINGS:,} pairings to sift", f"{key}, or a degree")
    for value in values:
        piece = columns | {key: np.full(count, int(value))}
        rows = np.flatnonzero(np.broadcast_to(keep(piece), count))
        pieces.append({name: column[rows] for name, column in piece.items()})
        if (total := total + len(pieces[-1]["dp"])) > MAX_PLACEMENTS:
            raise too_wide(f"{MAX_PLACEMENTS:,} placements", f"{key}, or a degree")
    empty = [np.zeros(0, dtype=np.int64)]
    return {name: np.concatenate([p[name] for p in pieces] + empty) for name in (*columns, key)}


def too_wide(amount: str, keys: str) -> InputError:
    return InputError(f"search has over {amount}; fix or bound search.{keys}", "search")
