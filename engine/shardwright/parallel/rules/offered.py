"""Rules that a profile's lists imply: a plan uses only what its framework offers."""

import numpy as np

from shardwright.parallel.plans import CP_ALGOS
from shardwright.parallel.rules.rule import Case, Rule


def _either(options: tuple[object, ...]) -> dict[str, str]:
    return {"options": ", ".join(map(str, options))}


def _degree(name: str) -> Rule:
    return Rule(
        f"{name}.offered",
        lambda c, p: name not in c.framework.dimensions and getattr(p, name) > 1,
        f"{name} is {{{name}}}, but {{c.framework.name}} has no {name}",
        (name,),
    )


def _features(c: Case) -> dict[str, bool]:
    training = c.training
    return {
        "fp8": training.precision == "fp8",
        "lora": training.lora is not None,
        "offload": training.offload,
    }


def _feature(name: str, key: str) -> Rule:
    return Rule(
        f"{name}.offered",
        lambda c, p: _features(c)[name] and name not in c.framework.features,
        f"{{c.framework.name}} has no {name}",
        (key, "framework"),
    )


RULES = (
    *(_degree(name) for name in ("tp", "pp", "cp", "ep", "etp")),
    Rule(
        "sp.offered",
        lambda c, p: "sp" not in c.framework.dimensions and p.sp & (p.tp > 1),
        "{c.framework.name} has no sp",
        ("sp",),
    ),
    Rule(
        "op.offered",
        lambda c, p: "op" not in c.framework.dimensions and (p.zero > 0) & (p.op != p.dp * p.cp),
        "op is {op}, but {c.framework.name} shards over all of dp {dp} × cp {cp}",
        ("op",),
    ),
    Rule(
        "zero.offered",
        lambda c, p: ~np.isin(p.zero, c.framework.zero),
        "zero is {zero}, but {c.framework.name} has zero {options}",
        ("zero",),
        figures=lambda c, p: _either(c.framework.zero),
    ),
    Rule(
        "cp_algo.offered",
        lambda c, p: bool(c.framework.cp_algos) and (p.cp > 1) & ~p.uses(*c.framework.cp_algos),
        "cp_algo is {algo}, but {c.framework.name} has {options}",
        ("cp_algo", "cp"),
        figures=lambda c, p: _either(c.framework.cp_algos) | {"algo": CP_ALGOS[p.cp_algo_index[0]]},
    ),
    Rule(
        "schedule.offered",
        lambda c, p: p.schedule not in c.framework.schedules and p.pp > 1,
        "the schedule is {schedule}, but {c.framework.name} has {options}",
        ("schedule", "vpp"),
        figures=lambda c, p: _either(c.framework.schedules),
    ),
    Rule(
        "recompute.offered",
        lambda c, p: p.recompute not in c.framework.recompute,
        "recompute is {recompute}, but {c.framework.name} has {options}",
        ("recompute",),
        figures=lambda c, p: _either(c.framework.recompute),
    ),
    _feature("fp8", "precision"),
    _feature("lora", "lora"),
    _feature("offload", "offload"),
)
