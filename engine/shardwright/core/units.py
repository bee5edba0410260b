"""Units, and numbers as people type and read them."""

import re
from unicodedata import normalize

GIB = 2**30
DAY_S = 86_400

DTYPE_BYTES = {"fp32": 4.0, "bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "int8": 1.0}
DTYPE_BYTES |= {"bool": 1.0, "int32": 4.0, "int64": 8.0}
# Four bits a weight, and a byte of scale for each 64 of them.
DTYPE_BYTES["nf4"] = 0.5 + 1 / 64

_THOUSANDS = re.compile(r"\d{1,3}((,\d{3})+|( \d{3})+)")
_SUFFIXED = re.compile(r"([-+]?[\d.]+(?:e[-+]?\d{1,2})?)\s*([kmbgt]?)")
_POWERS = {"": 0, "k": 1, "m": 2, "b": 3, "g": 3, "t": 4}


def parse_number(text: str, kilo: int = 1024) -> float:
    """Read `8k`, `4M`, `1e6` or `128,256`. Raises ValueError for anything else."""
    word = normalize("NFKC", text).strip().lower().replace("_", "")
    if _THOUSANDS.fullmatch(word):
        word = word.replace(",", "").replace(" ", "")
    if not (match := _SUFFIXED.fullmatch(word)):
        raise ValueError(text)
    scale: int = kilo ** _POWERS[match[2]]
    return float(match[1]) * scale


def _scaled(value: float, units: tuple[tuple[float, str], ...]) -> str:
    scale, unit = next((pair for pair in units if abs(value) >= pair[0]), units[-1])
    number = value / scale
    return f"{number:,.0f}{unit}" if abs(number) >= 99.95 else f"{number:.3g}{unit}"


def format_bytes(size_bytes: float) -> str:
    return _scaled(size_bytes, ((GIB, " GiB"), (2**20, " MiB"), (2**10, " KiB"), (1, " B")))


def format_time(time_s: float) -> str:
    return _scaled(time_s, ((1, " s"), (1e-3, " ms"), (1e-6, " µs"))) if time_s else "0 s"


def format_count(count: float) -> str:
    return _scaled(count, ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")))
