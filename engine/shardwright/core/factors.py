"""Divisors: the degrees that a count allows."""

from functools import cache
from math import isqrt


@cache
def divisors(count: int) -> tuple[int, ...]:
    small = [d for d in range(1, isqrt(count) + 1) if count % d == 0]
    return tuple(sorted({*small, *(count // d for d in small)}))
