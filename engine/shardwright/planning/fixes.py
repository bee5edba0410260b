"""The nearest changes that remove a finding. Each has been checked, and adds no error."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from math import log
from typing import Any

from shardwright.core.errors import InputError
from shardwright.parallel.rules import broken_rules
from shardwright.parallel.rules.rule import Rule
from shardwright.parallel.stages import default_stage_layers
from shardwright.planning.complete import complete
from shardwright.planning.moves import Move, moves
from shardwright.spec.cluster import Cluster
from shardwright.spec.framework import framework_named
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan, PlanSection
from shardwright.spec.training import Training

MAX_FIXES = 3
_SECOND_STEPS = 6


@dataclass(frozen=True)
class Fix:
    # Dotted keys, as `--set` takes them.
    changes: Mapping[str, Any]
    text: str


@dataclass(frozen=True)
class _Trial:
    move: Move
    job: Job
    section: PlanSection
    plan: Plan
    broken: list[Rule]

    @property
    def errors(self) -> set[str]:
        return {rule.name for rule in self.broken if rule.severity == "error"}


def dotted_key(key: str) -> str:
    sections = (("plan", PlanSection), ("training", Training), ("cluster", Cluster))
    return next((f"{name}.{key}" for name, s in sections if key in s.model_fields), f"model.{key}")


def fixes_for(job: Job, section: PlanSection, rule: Rule) -> tuple[Fix, ...]:
    plan = complete(job, section)
    start = _Trial({}, job, section, plan, broken_rules(job, plan))
    cures = list(_cures(start, rule))
    found = [trial for trial in cures if trial.errors <= start.errors]
    if not found:  # Each cure breaks something else, which a second change may mend.
        for cure in sorted(cures, key=lambda trial: _cost(start, trial, rule))[:_SECOND_STEPS]:
            added = next(r for r in cure.broken if r.name in cure.errors - start.errors)
            mended = (
                trial
                for trial in _cures(cure, added)
                if trial.errors <= start.errors and all(r.name != rule.name for r in trial.broken)
            )
            found += islice(mended, 2)
    # The best of each set of changed keys, so that the fixes differ in kind.
    best: dict[frozenset[str], _Trial] = {}
    for trial in sorted(found, key=lambda trial: _cost(start, trial, rule)):
        best.setdefault(frozenset(trial.move), trial)
    return tuple(_fix(start, trial) for trial in islice(best.values(), MAX_FIXES))


def _cures(start: _Trial, rule: Rule) -> Iterator[_Trial]:
    for key in rule.keys:
        for move in moves(start.job, start.plan, key):
            try:
                trial = _apply(start, _with_dependants(start, move))
            except InputError:  # Beyond a field's limits.
                continue
            if all(broken.name != rule.name for broken in trial.broken):
                yield trial


def _with_dependants(start: _Trial, move: Move) -> Move:
    """Keys that the user spelt out but that follow from others move along with them."""
    section, plan, cluster = start.section, start.plan, start.job.cluster
    tp, pp, cp, vpp = (move.get(key, getattr(plan, key)) for key in ("tp", "pp", "cp", "vpp"))
    devices = move.get("nodes", cluster.nodes) * cluster.devices_per_node
    resized = move.keys() & {"tp", "pp", "cp", "nodes"}
    dp = move.get("dp", max(devices // (tp * pp * cp), 1) if resized else plan.dp)
    following: Move = {}
    if section.dp and dp != plan.dp:
        following["dp"] = dp
    if section.op == plan.dp * plan.cp != dp * cp:
        following["op"] = dp * cp
    if section.schedule and (vpp > 1) != (plan.vpp > 1):
        following["schedule"] = "interleaved" if vpp > 1 else "1f1b"
    if (pp, vpp) != (plan.pp, plan.vpp):
        for key in ("stage_layers", "stage_recompute"):
            if getattr(section, key):
                following[key] = list(default_stage_layers(start.job, pp, vpp))
    return following | move


def _apply(start: _Trial, move: Move) -> _Trial:
    job, section = start.job, start.section
    for key, value in move.items():
        name = dotted_key(key).partition(".")[0]
        old = section if name == "plan" else getattr(job, name)
        new = type(old).read(
            {k: getattr(old, k) for k in old.model_fields_set} | {key: value}, name
        )
        if name == "plan":
            section = new
        else:
            job = replace(job, **{name: new})
    job = replace(job, framework=framework_named(job.training.framework))
    plan = complete(job, section)
    return _Trial(start.move | move, job, section, plan, broken_rules(job, plan))


def _cost(start: _Trial, trial: _Trial, rule: Rule) -> tuple[int, float]:
    """Fewest errors left; then the smallest change, to the key that the rule names first."""
    distance = 0.0
    for key, value in trial.move.items():
        old = getattr(start.plan, key, None)
        ratio = value / old if type(value) is int and value and old else 1.5
        distance += abs(log(ratio)) + 0.3
        distance += dotted_key(key).partition(".")[0] != "plan" and key != "global_batch"
    first = min((rule.keys.index(key) for key in trial.move if key in rule.keys), default=2)
    warnings = len(trial.broken) - len(trial.errors)
    return len(trial.errors), distance + 0.2 * first + 0.2 * warnings


def _fix(start: _Trial, trial: _Trial) -> Fix:
    shown = dict(trial.move)
    if trial.plan.dp != start.plan.dp:
        shown["dp"] = trial.plan.dp
    words = [f"{key} {str(value).lower()}".replace("'", "") for key, value in shown.items()]
    text = words[0] + (f" with {', '.join(words[1:])}" if words[1:] else "")
    return Fix({dotted_key(key): value for key, value in trial.move.items()}, text)
