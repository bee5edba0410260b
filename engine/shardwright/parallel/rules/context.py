"""Context parallelism: the rules of every framework, those of some, and the summary of both."""

from dataclasses import dataclass

import numpy as np

from shardwright.core.arrays import Floats, Ints, Mask
from shardwright.core.factors import divisors
from shardwright.core.units import GIB
from shardwright.parallel.grid import dimension_group
from shardwright.parallel.plans import Plans
from shardwright.parallel.rules.rule import Case, Rule

SHORT_SEQ = 8192
_FIXES = ("cp", "cp_algo", "tp")


@dataclass(frozen=True)
class ContextReport:
    seq_divisible: bool
    topology_feasible: bool
    devices_sufficient: bool
    memory_within_limit: bool
    topology_penalty: float
    recommended_max: int


def report(c: Case, p: Plans) -> ContextReport:
    crosses = bool(_crosses(c, p)[0])
    return ContextReport(
        seq_divisible=not _uneven(c, p)[0],
        topology_feasible=not crosses,
        devices_sufficient=not _too_few_devices(c, p)[0],
        memory_within_limit=not _too_large(c, p)[0],
        topology_penalty=_penalty(c) if crosses else 0.0,
        recommended_max=_recommended_max(c),
    )


def _pieces(c: Case, p: Plans) -> Ints:
    """Each device takes two pieces, one from each end, which balances causal attention."""
    halves = ~p.uses("ulysses") | c.framework.ulysses_halves
    return np.where(halves, 2, 1)


def _uneven(c: Case, p: Plans) -> Mask:
    return (p.cp > 1) & (c.seq % (_pieces(c, p) * p.cp) != 0)


def _too_few_devices(c: Case, p: Plans) -> Mask:
    return (p.cp > 1) & (p.tp * p.cp * p.pp > c.devices)


def _crosses(c: Case, p: Plans) -> Mask:
    crosses: Mask = dimension_group(c.job, p, "cp").domains > 1
    return crosses


def _penalty(c: Case) -> float:
    network_gb_per_s = c.cluster.network_gbit_per_s / 8 / c.cluster.devices_per_node
    return max(0.0, 1 - network_gb_per_s / c.cluster.link_gb_per_s)


def _recommended_max(c: Case) -> int:
    return 16 if c.model.kv_rank else 8 if c.model.kv_heads < c.model.heads else 4


def _kv_gib(c: Case, p: Plans) -> Floats:
    """The local K and V of all layers, at two bytes an element."""
    model = c.model
    width = model.kv_rank or np.maximum(model.kv_heads / p.tp, 1) * model.head_dim
    return 4 * c.seq / p.cp * p.micro_batch * width * model.layers / GIB


def _too_large(c: Case, p: Plans) -> Mask:
    return (p.cp > 1) & (_kv_gib(c, p) > c.cluster.memory_gib)


def _legal_degrees(heads: int, p: Plans) -> dict[str, object]:
    local = max(heads // int(p.tp[0]), 1)
    return {"ways": p.head_ways, "heads": heads, "legal": ", ".join(map(str, divisors(local)))}


def _scan_heads(c: Case) -> int:
    return int(np.gcd(c.size("linear_heads"), c.size("mamba_groups")))


def _kv_mismatch(c: Case, p: Plans) -> Mask:
    ways, heads = p.tp * p.head_ways, c.model.cached_heads
    return (p.head_ways > 1) & (heads % ways != 0) & (ways % heads != 0)


RULES = (
    Rule(
        "cp.seq",
        _uneven,
        "seq {c.seq} does not divide by {halves}cp {cp}",
        ("cp", "seq"),
        figures=lambda c, p: {"halves": "2 × " * int(_pieces(c, p)[0] == 2)},
    ),
    Rule(
        "cp.devices",
        _too_few_devices,
        "tp {tp} × cp {cp} × pp {pp} exceeds the {c.devices} devices",
        ("cp", "tp", "pp", "nodes"),
    ),
    Rule(
        "cp.hybrid",
        lambda c, p: p.uses("hybrid") & ((p.ulysses == 0) | (p.cp % p.head_ways != 0)),
        "cp_algo hybrid needs a ulysses degree that divides cp {cp}, and it is {given}",
        ("cp_algo",),
        figures=lambda c, p: {"given": int(p.ulysses[0]) or "not given"},
    ),
    Rule(
        "cp.heads",
        lambda c, p: (p.head_ways > 1) & (c.size("heads") % (p.tp * p.head_ways) != 0),
        "tp {tp} × Ulysses degree {ways} does not divide the {heads} heads; "
        "at this tp the degrees that do are {legal}",
        _FIXES,
        figures=lambda c, p: _legal_degrees(c.model.heads, p),
    ),
    Rule(
        "cp.scan",
        lambda c, p: (p.cp > 1) & (_scan_heads(c) % (p.tp * p.cp) != 0),
        "a scan needs its whole sequence, so tp {tp} × cp {cp} must divide its {heads} heads or "
        "groups; passing the state between devices is not modelled",
        ("cp", "tp"),
        figures=lambda c, p: {"heads": _scan_heads(c)},
    ),
    Rule(
        "cp.crosses_node",
        _crosses,
        "with tp {tp}, a group of cp {cp} spans more than the {c.cluster.domain} devices on one "
        "fast link, and has {penalty:.0%} less bandwidth",
        ("cp", "tp"),
        "warning",
        lambda c, p: {"penalty": _penalty(c)},
    ),
    Rule(
        "cp.short_seq",
        lambda c, p: (p.cp > 1) & (c.seq < SHORT_SEQ),
        f"seq {{c.seq}} is below {SHORT_SEQ}, so there is little attention to hide cp's traffic",
        ("cp",),
        "warning",
    ),
)

OPTIONAL = (
    Rule(
        "cp.heads",
        lambda c, p: (p.head_ways > 1) & (c.model.cached_heads % (p.tp * p.head_ways) != 0),
        "tp {tp} × Ulysses degree {ways} does not divide the {heads} KV heads; "
        "at this tp the degrees that do are {legal}",
        _FIXES,
        figures=lambda c, p: _legal_degrees(c.model.cached_heads, p),
        listed_as="cp.divides_kv_heads",
    ),
    Rule(
        "cp.heads",
        _kv_mismatch,
        "tp {tp} × Ulysses degree {ways} is neither a divisor nor a multiple of the "
        "{c.model.cached_heads} KV heads",
        _FIXES,
        figures=lambda c, p: {"ways": p.head_ways},
        listed_as="cp.matches_kv_heads",
    ),
    Rule(
        "cp.window",
        lambda c, p: bool(c.mixers & {"sliding", "chunked"}) & p.uses("ring", "hybrid"),
        "a sliding window does not run on a ring; it needs cp_algo ulysses or all_gather",
        ("cp_algo", "cp"),
    ),
    Rule(
        "cp.sinks",
        lambda c, p: c.model.sinks & p.uses("ring", "hybrid", "all_gather"),
        "attention sinks need cp_algo ulysses",
        ("cp_algo", "cp"),
    ),
    Rule(
        "cp.flash",
        lambda c, p: (not c.training.flash) & p.uses("ring", "hybrid"),
        "a ring merges partial softmaxes, which needs flash attention",
        ("cp_algo", "cp", "flash"),
    ),
    Rule(
        "cp.sp",
        lambda c, p: (p.cp > 1) & p.sp,
        "sp cannot be on together with cp {cp}",
        ("sp", "cp"),
    ),
    Rule(
        "cp.memory",
        _too_large,
        "K and V of all {c.model.layers} layers take {gib:.0f} GiB at cp {cp}, "
        "and a device has {c.cluster.memory_gib:g}",
        ("cp", "tp", "micro_batch", "nodes"),
        figures=lambda c, p: {"gib": _kv_gib(c, p)},
    ),
    Rule(
        "cp.above_recommended",
        lambda c, p: p.cp > _recommended_max(c),
        "cp {cp} is above the {limit} recommended for this kind of attention",
        ("cp",),
        "warning",
        lambda c, p: {"limit": _recommended_max(c)},
    ),
)
