"""The plan search: refuse by the rules, price every other candidate, and rank those that fit."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from shardwright.core.arrays import Floats, Ints, Mask
from shardwright.core.progress import Progress
from shardwright.core.units import GIB
from shardwright.cost import memory
from shardwright.cost.blocks import recipe_parts
from shardwright.cost.estimate import Estimate, from_parts, pipeline_shape
from shardwright.cost.pipeline import pipeline_of
from shardwright.cost.step import Step
from shardwright.parallel.grid import structure
from shardwright.parallel.plans import Plans, grouped
from shardwright.parallel.rules import rules_for
from shardwright.parallel.rules.rule import Case, Rule
from shardwright.parallel.stages import default_stage_layers
from shardwright.planning.space import Space, Variant, space_of, with_variant
from shardwright.spec.job import Job

_CHUNK = 30_000
# Upper ends of the bands of excess memory, as shares of what a device can hold.
_EXCESS_BANDS = {"up to 10%": 0.1, "10% to 50%": 0.5, "50% to 100%": 1.0, "over 100%": np.inf}


@dataclass(frozen=True)
class Refusal:
    rule: str
    count: int
    example: str


@dataclass(frozen=True, eq=False)
class Priced:
    """One entry for each valid candidate."""

    placement: Ints
    variant: Ints
    step_s: Floats
    allocated_gib: Floats
    # Memory needed over memory there, on the device or its host; above 1 fails.
    load: Floats


@dataclass(frozen=True, eq=False)
class Ranking:
    """Every candidate is refused by one rule, or priced; a priced one fits or is over memory."""

    plans: tuple[Estimate, ...]
    space: Mapping[str, list[Any]]
    priced: int
    fitting: int
    refused: tuple[Refusal, ...]
    over_memory: Mapping[str, int]
    # Where nothing fits: the candidate that comes nearest.
    closest_miss: Estimate | None
    search_s: float
    # The fastest plan that is not tight, whether or not it is among `plans`.
    best_safe: Estimate | None = None

    @property
    def candidates(self) -> int:
        return self.priced + sum(refusal.count for refusal in self.refused)


def search(job: Job, top: int = 10, progress: Progress | None = None) -> Ranking:
    started_s, progress = perf_counter(), progress or Progress()
    if job.mesh:  # A search is over plans, whose axes the mesh's rules and pins do not name.
        unruled = job.sharding.model_copy(update={"rules": (), "pins": ()})
        job = replace(job, mesh=(), plan=None, sharding=unruled)
    space = space_of(job)
    valid, refused = apply_rules(space, progress)
    priced = price(space, valid, progress)
    fitting = np.flatnonzero(priced.load <= 1)
    best = _best(space, priced, fitting, top)
    safe = fitting[priced.allocated_gib[fitting] <= memory.limits_gib(job)[0]]
    missed = np.argsort(priced.load, kind="stable")[: 0 if len(fitting) else 1]
    excess = priced.load[priced.load > 1] - 1
    counts = np.histogram(excess, [0, *_EXCESS_BANDS.values()])[0].tolist()
    # At most one of the last two exists.
    rows = np.concatenate([best, _best(space, priced, safe, 1), missed])
    estimates = _estimates(space, priced, rows, progress)
    extra = next(iter(estimates[len(best) :]), None)
    return Ranking(
        plans=estimates[: len(best)],
        space=space.bounds(),
        priced=len(priced.load),
        fitting=len(fitting),
        refused=refused,
        over_memory={band: n for band, n in zip(_EXCESS_BANDS, counts, strict=True) if n},
        closest_miss=extra if len(missed) else None,
        search_s=perf_counter() - started_s,
        best_safe=extra if len(safe) else None,
    )


def apply_rules(space: Space, progress: Progress) -> tuple[list[Mask], tuple[Refusal, ...]]:
    """Per variant, the valid placements. A candidate counts under the first rule that it breaks."""
    job, case = space.job, Case(space.job)
    rules = [rule for rule in rules_for(job) if _refuses(job, rule)]
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    valid = []
    for number, variant in enumerate(space.variants):
        progress.report("Checking", number, len(space.variants))
        applies = space.applies(variant)
        plans = with_variant(space.placements[applies], variant)
        alive = np.ones(len(plans), dtype=bool)
        for rule in rules if len(plans) else ():
            if len(rows := np.flatnonzero(rule.broken(case, plans) & alive)):
                counts[rule.name] += len(rows)
                if rule.name not in examples:
                    examples[rule.name] = rule.explain(case, plans[rows[:1]])
                alive[rows] = False
        applies[applies] = alive
        valid.append(applies)
    return valid, tuple(Refusal(name, n, examples[name]) for name, n in counts.most_common())


def _refuses(job: Job, rule: Rule) -> bool:
    """What is not known to run is offered only to a search that names one of the rule's keys."""
    asked = any(getattr(job.search, key, None) is not None for key in rule.keys)
    return rule.severity == "error" or (rule.severity == "unverified" and not asked)


def price(space: Space, valid: list[Mask], progress: Progress) -> Priced:
    job, placements = space.job, space.placements
    rows = np.flatnonzero(np.any(valid, axis=0))
    rows = rows[np.lexsort(structure(job, placements[rows]))]  # Few structures to each chunk.
    total, done = int(np.sum(valid)), 0
    columns: list[tuple[Any, ...]] = [(rows[:0], rows[:0], *np.zeros((3, 0)))]
    for start in range(0, len(rows), _CHUNK):
        progress.report("Pricing", done, total)
        chunk = rows[start : start + _CHUNK]
        parts = recipe_parts(job, placements[chunk], progress)
        for number, variant in enumerate(space.variants):
            here = np.flatnonzero(valid[number][chunk])
            for group in grouped([placements.pp[chunk[here]]]):
                picked = here[group]
                plans = with_variant(placements[chunk[picked]], variant)
                figures = _price_pipeline(job, plans, variant, parts[:, :, picked])
                columns.append((chunk[picked], np.full(len(picked), number), *figures))
                done += len(picked)
                progress.report("Pricing", done, total)
    return Priced(*(np.concatenate(column) for column in zip(*columns, strict=True)))


def _stage_layers(job: Job, pp: int, variant: Variant) -> tuple[int, ...]:
    return job.search.stage_layers or default_stage_layers(job, pp, variant.vpp)


def _price_pipeline(
    job: Job, plans: Plans, variant: Variant, parts: Floats
) -> tuple[Floats, Floats, Floats]:
    pp = int(plans.pp[0])
    layers = _stage_layers(job, pp, variant)
    shape = pipeline_shape(job, pp, variant.vpp, variant.schedule, variant.recompute)
    pipeline = pipeline_of(shape, layers, plans.stage_recompute)
    step_s = Step(job, plans, pipeline, parts).bound_s()
    allocated_gib = np.empty(len(plans))
    for order, rows in shape.settled(plans.micro_batches):
        moments = memory.moments_of(pipeline, order, job.framework.torch_fsdp)
        allocated_gib[rows] = memory.peak_bytes(job, moments, parts[:, :, rows]) / GIB
    load = memory.load(job, allocated_gib, memory.host_gib(job, pipeline, parts))
    return step_s, allocated_gib, load


def _best(space: Space, priced: Priced, rows: Ints, top: int) -> Ints:
    """By time per sequence, since the batch may vary; among equals, by memory."""
    sequence_s = priced.step_s[rows] / space.placements.global_batch[priced.placement[rows]]
    rounded = np.log(sequence_s).round(9)
    if len(rows) > top:
        near = rounded <= np.partition(rounded, top)[top]
        rows, rounded = rows[near], rounded[near]
    keys = (priced.variant[rows], priced.placement[rows], priced.allocated_gib[rows].round(6))
    return rows[np.lexsort((*keys, rounded))][:top]


def _estimates(
    space: Space, priced: Priced, rows: Ints, progress: Progress
) -> tuple[Estimate, ...]:
    def each() -> Iterator[Estimate]:
        job, plans = space.job, space.placements[priced.placement[rows]]
        parts = recipe_parts(job, plans, progress)
        for index, row in enumerate(rows):
            progress.report("Ranking", index, len(rows))
            variant = space.variants[priced.variant[row]]
            layers = _stage_layers(job, int(plans.pp[index]), variant)
            plan = with_variant(plans[index : index + 1], variant).plan(0, layers)
            yield from_parts(job, plan, parts[:, :, index : index + 1])

    return tuple(each())
