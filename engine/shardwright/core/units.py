"""Units, and numbers as people type and read them."""

import re
from unicodedata import normalize

GIB = 2**30
DAY_S = 86_400

DTYPE_BYTES = {"fp32": 4.0, "bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "int8": 1.0}
DTYPE_BYTES |= {"bool": 1.0, "int32": 4.0, "int64": 8.0}
# Four bits a weight, and a byte of scale for each 64 of them.
DTYPE_BYTES["nf4"] = 0.5 + 1 / 64
FP32_BYTES = DTYPE_BYTES["fp32"]
NF4_FP32_SCALES_BYTES = 0.5 + FP32_BYTES / 64

# 8.192 and 8,192: three decimals in one country, and thousands in the next.
TWO_WAYS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(
    r"(?P<figures>[-+]?(?:[1-9]\d{0,2}([, '\u2019])\d{3}(?:\2\d{3})*|\d*)(?:\.\d*)?"
    r"(?:e[-+]?\d\d?)?) ?(?P<suffix>[kmbgt]?)"
)
_POWERS = {"": 0, "k": 1, "m": 2, "b": 3, "g": 3, "t": 4}
_LONGEST_NUMBER = 64


class NumberError(ValueError):
    """A number that cannot stand as it is written. The message ends in the fix."""


class TwoWaysError(NumberError):
    """A number whose mark may be a decimal mark or a thousands separator."""

    def __init__(self, word: str) -> None:
        decimal = float(word.replace(",", "."))
        super().__init__(f"reads in two ways; write {round(decimal * 1000)} or {decimal:g}")


def parse_number(text: str, kilo: int = 1024) -> float:
    """Read `8k`, `1e6`, `79.5` or `128,256`. Raises ValueError for anything else.

    The point is the only decimal mark. A comma, a space or an apostrophe separates thousands.
    """
    word = folded(text).replace("_", "")
    if len(word) > _LONGEST_NUMBER or not (match := _NUMBER.fullmatch(word)):
        raise ValueError(text)
    scale: int = kilo ** _POWERS[match["suffix"]]
    return float(re.sub(r"[, '\u2019]", "", match["figures"])) * scale


def parse_count(text: str) -> int:
    """A whole number. Raises NumberError for a fraction, and ValueError for what is no number."""
    word, number = folded(text), parse_number(text)
    if TWO_WAYS.fullmatch(word) and "." in word:
        if number.is_integer():
            raise TwoWaysError(word)
        fix = f"write {round(number)}, or {word.replace('.', '')} if that is meant"
        raise NumberError(f"must be a whole number; {fix}")
    if not number.is_integer():
        raise NumberError(f"must be a whole number, such as {round(number) or 1}")
    return int(number)


def loses_digits(word: str) -> bool:
    """Whether a number must stay text until its key reads it: as a float, 32.000 would be 32."""
    return word.endswith("0") and bool(TWO_WAYS.fullmatch(word))


def folded(text: str) -> str:
    """The text in lower case and plain letters, without the spaces around it."""
    return normalize("NFKC", text).strip().lower()


def _scaled(value: float, units: tuple[tuple[float, str], ...]) -> str:
    scale, unit = next((pair for pair in units if abs(value) >= pair[0]), units[-1])
    number = value / scale
    return f"{number:,.0f}{unit}" if abs(number) >= 99.95 else f"{number:.3g}{unit}"


def format_bytes(size_bytes: float) -> str:
    return _scaled(size_bytes, ((GIB, " GiB"), (2**20, " MiB"), (2**10, " KiB"), (1, " B")))


def format_time(time_s: float) -> str:
    return (
        _scaled(time_s, ((1, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")))
        if time_s
        else "0 s"
    )


def format_duration(time_s: float) -> str:
    """As `format_time`, but in minutes where seconds are too many to picture."""
    return f"{time_s / 60:,.0f} min" if time_s >= 300 else format_time(time_s)


def format_count(count: float) -> str:
    return _scaled(count, ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")))
