"""A change to a job, with its estimate: what `improve` lists, and what a suggestion is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shardwright.cost.estimate import Estimate
from shardwright.planning.improve.diff import checkpoint_layout, in_words, overrides_between
from shardwright.planning.improve.suggestion_kinds import needs
from shardwright.planning.improve.walk import Neighbour
from shardwright.planning.select import with_plan
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan


@dataclass(frozen=True)
class Change:
    kinds: tuple[str, ...]
    text: str
    # Dotted keys for the job as it was given. None removes a key.
    set: Mapping[str, Any]
    job: Job
    estimate: Estimate
    # Of the time per token: -0.1 is a tenth less. None beside an invalid plan, which has no time.
    time_change: float | None
    alters_batch: bool
    alters_checkpoint: bool
    # What must be installed; of a suggestion, also what it alters.
    needs: str = ""


def change_to(
    point: Neighbour, written: Job, start: Job, plan: Plan, current: Estimate | None
) -> Change:
    """From `start` and its `plan`, which the `written` job need not spell out, to `point`."""
    new = point.estimate.plan
    tokens = new.global_batch * point.job.training.seq
    installs = [kind for kind in point.kinds if kind in dict(start.framework.installs)]
    return Change(
        kinds=point.kinds,
        text=in_words(start, plan, point.job, new),
        set=overrides_between(written, point.job, new),
        job=with_plan(point.job, new),
        estimate=point.estimate,
        time_change=current.tokens_per_s / point.speed - 1 if current else None,
        alters_batch=tokens != plan.global_batch * start.training.seq,
        alters_checkpoint=checkpoint_layout(start, plan) != checkpoint_layout(point.job, new),
        needs=needs(start, installs) if installs else "",
    )
