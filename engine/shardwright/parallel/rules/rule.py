"""A rule: a test on a batch of plans, and the arithmetic to show when one fails it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from shardwright.core.arrays import Mask, Numbers
from shardwright.model.decoder import graph_of
from shardwright.parallel.plans import Plans
from shardwright.spec.job import Job

# `unverified` is a warning that also keeps the plan out of a search that does not ask for it.
Severity: TypeAlias = Literal["error", "warning", "unverified"]


class Case:
    """What rules ask about a job, under short names."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.model, self.cluster = job.model, job.cluster
        self.training, self.framework = job.training, job.framework
        self.devices, self.seq = job.cluster.devices, job.training.seq

    @cached_property
    def mixers(self) -> frozenset[str]:
        return frozenset(kind.mixer for kind in self.model.layer_kinds)

    def size(self, dim: str) -> int:
        """0, which anything divides, for a dim that the model lacks."""
        return graph_of(self.job).sizes.get(dim, 0)


@dataclass(frozen=True)
class Rule:
    """`message` is formatted with `c`, the plan's keys, and whatever `figures` returns.

    `keys` are those whose change can satisfy the rule. A profile lists the rule by `listed_as`,
    where several frameworks have their own forms of a rule of one name.
    """

    name: str
    test: Callable[[Case, Plans], Numbers]
    message: str
    keys: tuple[str, ...] = ()
    severity: Severity = "error"
    figures: Callable[[Case, Plans], dict[str, Any]] = lambda c, p: {}
    listed_as: str | None = None

    def broken(self, case: Case, plans: Plans) -> Mask:
        return np.broadcast_to(np.asarray(self.test(case, plans), dtype=bool), len(plans))

    def explain(self, case: Case, plan: Plans) -> str:
        values = vars(plan) | {"micro_batches": plan.micro_batches} | self.figures(case, plan)
        single = {k: v[0].item() if isinstance(v, np.ndarray) else v for k, v in values.items()}
        return self.message.format(c=case, **single)
