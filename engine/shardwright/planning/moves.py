"""The small changes to a plan or its job that a fix is chosen from, nearest first for each key."""

from collections.abc import Iterable, Iterator
from math import log
from typing import Any, TypeAlias

from shardwright.core.factors import divisors
from shardwright.parallel.stages import default_stage_layers
from shardwright.spec import presets
from shardwright.spec.job import Job
from shardwright.spec.plan import MAX_STAGES, Plan

# By bare key, as rules name them.
Move: TypeAlias = dict[str, Any]

_NEAREST = 8
_SPLITS = ("tp", "cp", "pp")


def moves(job: Job, plan: Plan, key: str) -> Iterator[Move]:
    if key in _SPLITS:
        yield from _degree_moves(job, plan, key)
    elif key == "dp":
        yield {"dp": max(job.cluster.devices // (plan.tp * plan.cp * plan.pp), 1)}
        for degree in _SPLITS:
            yield from _degree_moves(job, plan, degree)
    elif key == "cp_algo":
        algos = job.framework.cp_algos
        if "hybrid" in algos:
            inner = reversed(divisors(plan.cp)[1:-1])
            yield from ({"cp_algo": "hybrid", "ulysses": ulysses} for ulysses in inner)
        yield from ({"cp_algo": algo} for algo in algos if algo != "hybrid")
    else:
        yield from ({key: value} for value in _values(job, plan, key))


def _nearest(values: Iterable[int], current: int) -> list[int]:
    others = {value for value in values if value > 0} - {current}
    return sorted(others, key=lambda value: (abs(log(value / current)), value))[:_NEAREST]


def _multiples(step: int, current: int) -> tuple[int, int]:
    return current // step * step, -(-current // step) * step


def _degree_moves(job: Job, plan: Plan, key: str) -> Iterator[Move]:
    """The factor that one degree gives up goes to dp, or to another degree."""
    old = getattr(plan, key)
    limit = MAX_STAGES if key == "pp" else job.cluster.devices
    values = _nearest((d for d in divisors(job.cluster.devices) if d <= limit), old)
    for new in dict.fromkeys((*values, *[1] * (old > 1))):
        yield {key: new}
        for other in _SPLITS:
            traded, rest = divmod(getattr(plan, other) * old, new)
            if other != key and not rest and traded <= MAX_STAGES:
                yield {key: new, other: traded}


def _values(job: Job, plan: Plan, key: str) -> Iterable[Any]:
    framework, training, cluster = job.framework, job.training, job.cluster
    per_pass = plan.dp * plan.micro_batch
    match key:
        case "ep":
            return (*_nearest(divisors(job.model.experts or 1), plan.ep), 1)
        case "etp":
            return (1, *_nearest(divisors(plan.tp * plan.cp * plan.dp), plan.etp))
        case "op":
            return (plan.dp * plan.cp, *_nearest(divisors(plan.dp * plan.cp), plan.op))
        case "vpp":
            return (*_nearest(range(1, 17), plan.vpp), 1)
        case "micro_batch":
            share = max(plan.global_batch // plan.dp, 1)
            return (*_nearest(divisors(share), plan.micro_batch), share, 1)
        case "global_batch":
            steps = (per_pass, per_pass * plan.pp)
            sizes = [size for step in steps for size in _multiples(step, plan.global_batch)]
            return (*_nearest(sizes, plan.global_batch), per_pass)
        case "seq":
            return _nearest(_multiples(2 * plan.cp * plan.tp, training.seq), training.seq)
        case "nodes":
            replica = plan.tp * plan.cp * plan.pp
            sizes = [replica * plan.dp, *_multiples(replica, cluster.devices), 2 * cluster.devices]
            return _nearest((-(-size // cluster.devices_per_node) for size in sizes), cluster.nodes)
        case "stage_layers":
            return [list(default_stage_layers(job, plan.pp, plan.vpp))]
        case "stage_recompute":
            return [list(plan.stage_layers)]
        case "zero":
            return sorted(framework.zero, key=lambda zero: (abs(zero - plan.zero), -zero))
    options: dict[str, Iterable[Any]] = {
        "sp": [not plan.sp],
        "schedule": framework.schedules,
        "recompute": reversed(framework.recompute),
        "order": [list(framework.order)],
        "precision": ("bf16", "fp16"),
        "overlap": [True],
        "flash": [True],
        "accumulates": [True],
        "offload": [False],
        "mtp_layers": [0],
        "framework": presets.names("frameworks"),
    }
    return options.get(key, ())
