"""One line of a user's graph: `function(operand, [dims of a weight]) -> dims as dtype`."""

import re
from dataclasses import dataclass

_LINE = re.compile(
    r"(?P<function>\w+)\s*\((?P<operands>[^()]*)\)"
    r"(?:\s*(?P<clause>->|over\b)(?P<dims>[\w\s]*?))?(?:\s+as\s+(?P<dtype>\w+))?"
)
_WEIGHT = re.compile(r"\[([\w\s]+)\]")
_MAX_LINE = 1_000


class LineError(Exception):
    """What is wrong with one line. The caller says which line."""


@dataclass(frozen=True)
class Line:
    function: str
    # A tensor's name, or the dims of a weight that is made on the spot.
    operands: tuple[str | tuple[str, ...], ...]
    dims: tuple[str, ...] | None
    dtype: str | None


def parse_line(text: str) -> Line:
    match = _LINE.fullmatch(" ".join(text.split())) if len(text) <= _MAX_LINE else None
    if not match:
        raise LineError(
            f"cannot read {text[:80]!r}; write it as einsum(x, [hidden ffn]) -> batch ffn"
        )
    words = [word.strip() for word in match["operands"].split(",") if word.strip()]
    operands = tuple(
        tuple(weight[1].split()) if (weight := _WEIGHT.fullmatch(word)) else word for word in words
    )
    dims = tuple(match["dims"].split()) if match["clause"] else None
    return Line(match["function"].lower(), operands, dims, match["dtype"])
