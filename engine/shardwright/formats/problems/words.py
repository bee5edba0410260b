"""A problem's figures as sentences, alike for the command and the window."""

import math
from collections.abc import Mapping
from typing import Any

from shardwright.core.units import format_bytes, format_time
from shardwright.formats.problems.loaded import Loaded, Number
from shardwright.formats.problems.solving import Answer, Sample

_PARTS = ("compute", "communication", "resharding", "overbudget")


def cost(loaded: Loaded, value: Number | str | None) -> str:
    return _amount(value, loaded.units.get("cost", ""))


def memory(loaded: Loaded, value: Number | str | None) -> str:
    return _amount(value, loaded.units.get("size", ""))


def size(loaded: Loaded) -> str:
    problem = loaded.problem
    counts = {
        "node": len(problem.nodes),
        "edge": len(problem.edges),
        "memory row" if loaded.row_names else "time step": len(problem.budgets),
    }
    listed = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    return f"{loaded.name}: {listed}"


def sample(loaded: Loaded, given: Sample) -> str:
    objective, bound = cost(loaded, given.objective), cost(loaded, given.lower_bound)
    return f"{given.time_s:6.1f} s  cost {objective}  bound {bound}"


def answer(loaded: Loaded, given: Answer) -> list[str]:
    if given.status == "infeasible":
        return ["infeasible: no choice meets every limit"]
    if given.totals is None:
        return ["unknown: stopped with neither an answer nor a proof that there is none"]
    first = f"{given.status}: cost {cost(loaded, given.objective)}"
    if given.status != "optimal" and given.gap is not None:
        first += f", within {given.gap:.3%} of the bound {cost(loaded, given.lower_bound)}"
    lines = [first]
    if rows := given.totals.row_memory:
        row = max(range(len(rows)), key=rows.__getitem__)
        budget = budget_of(loaded, row)
        limit = "" if budget == math.inf else f" of {memory(loaded, budget)}"
        lines.append(f"peak memory {memory(loaded, rows[row])}{limit}, at {loaded.row_name(row)}")
    first_s, last_s = given.first_answer_s or 0, given.history[-1].time_s
    return [*lines, f"first answer after {format_time(first_s)}, done in {format_time(last_s)}"]


def evaluation(loaded: Loaded, scored: Mapping[str, Any]) -> list[str]:
    least = scored["lower_bound"]
    rows = [(part, cost(loaded, scored[part]), cost(loaded, least[part])) for part in _PARTS]
    rows += [
        ("objective", cost(loaded, scored["objective"]), ""),
        (
            "peak memory",
            memory(loaded, scored["peak_memory"]),
            memory(loaded, least["peak_memory"]),
        ),
        ("departures", f"{scored['departures']:,}", ""),
    ]
    rows.insert(0, ("", "this choice", "lower bound"))
    width = max(len(cell) for row in rows for cell in row[1:]) + 2
    lines = [f"{name:13}{value:>{width}}{bound:>{width}}" for name, value, bound in rows]
    return [*lines, f"violations: {', '.join(scored['violations']) or 'none'}"]


def budget_of(loaded: Loaded, row: int) -> Number:
    return loaded.integers.budgets[row] if loaded.integers else float(loaded.problem.budgets[row])


def _amount(value: Number | str | None, unit: str) -> str:
    if value is None or isinstance(value, str) or value == math.inf:
        return "none" if value is None else "inf"
    if unit == "B":
        return format_bytes(value)
    number = f"{int(value):,}" if value == int(value) else f"{value:,.7g}"
    return f"{number} {unit}".rstrip()
