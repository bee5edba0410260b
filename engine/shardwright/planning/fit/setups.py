"""The jobs that `fit` tries: a method of fine-tuning, under settings that save memory.

A new setting is a row of `SAVERS`, and a place in `setups_of`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from shardwright.core.errors import InputError
from shardwright.parallel.trainers import as_run_by, trainers_for
from shardwright.planning.check.fixes import Trial
from shardwright.planning.edits import edited
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan, PlanSection, Recompute
from shardwright.spec.sharding import ShardingSection
from shardwright.spec.software import SETTINGS

Method: TypeAlias = Literal["full", "lora", "qlora"]
METHODS: tuple[Method, ...] = get_args(Method)

FRAMEWORK = "transformers"
DEFAULT_RANK = 16
RECOMPUTES: tuple[Recompute, ...] = ("none", "full")

_LEAN = (
    ("fused_head", "fused_norm", "expandable_segments"),
    ("fused_head", "expandable_segments"),
    ("expandable_segments",),
)
_OFFLOADS = ("offload", "offload_weights", "offload_activations")
# An imported file's would hold every plan to DeepSpeed.
_OF_ENGINE = ("deepspeed", "overlap")
_SOFTWARE = (*SETTINGS, "flash", "overlap", "fused_loss", "grad_dtype", "sync_each_batch")


class Saver(NamedTuple):
    """A setting that saves memory."""

    # By bare key of `training`.
    changes: Mapping[str, Any]
    # It alters the numerics or takes the host's memory, and so is tried where nothing else fits.
    last_resort: bool = False
    offloads: bool = False


SAVERS: Mapping[str, Saver] = {
    "expandable_segments": Saver({"expandable_segments": True}),
    "fused_head": Saver({"fused_head": True, "fused_loss": None}),
    "fused_norm": Saver({"fused_norm": True}),
    "sync_each_batch": Saver({"sync_each_batch": True}),
    "adam_8bit": Saver({"optimizer": "adam_8bit"}, last_resort=True),
    "bf16_weights": Saver({"weight_dtype": "bf16"}, last_resort=True),
    # The host's optimizer is Adam.
    "offload": Saver({"offload": True, "optimizer": None}, last_resort=True, offloads=True),
    "offload_activations": Saver(
        {"offload_activations": ["layer_input"]}, last_resort=True, offloads=True
    ),
}


@dataclass(frozen=True, eq=False)
class Setup:
    """A method's job, with some savers. `bound` is false where no trainer can run the model."""

    base: Job
    savers: tuple[str, ...] = ()
    bound: bool = True
    _trainers: dict[tuple[int, Recompute], tuple[str, ...] | None] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def last_resort(self) -> bool:
        return any(SAVERS[name].last_resort for name in self.savers)

    @property
    def offloads(self) -> bool:
        return any(SAVERS[name].offloads for name in self.savers)

    @property
    def alters_numerics(self) -> bool:
        return any(SAVERS[name].last_resort and not SAVERS[name].offloads for name in self.savers)

    @cached_property
    def job(self) -> Job:
        changes = {k: value for name in self.savers for k, value in SAVERS[name].changes.items()}
        return edited(self.base, changes)

    @cached_property
    def stages(self) -> tuple[int, ...]:
        """The ZeRO stages worth pricing."""
        if self.job.training.offload:
            return (3, 2)
        if self.job.cluster.devices == 1:
            return (0,)
        return (3,) if "sync_each_batch" in self.savers and not self.last_resort else (0, 3, 2)

    def job_under(self, zero: int) -> Job:
        """Without a saver that has no effect there."""
        if zero == 3 or "sync_each_batch" not in self.savers:
            return self.job
        return edited(self.job, {"sync_each_batch": self.base.training.sync_each_batch})

    def trainers(self, zero: int, recompute: Recompute) -> tuple[str, ...] | None:
        """Those that can write the plan, or None if it cannot be launched."""
        if (zero, recompute) not in self._trainers:
            job = edited(self.job_under(zero), {"global_batch": self.base.cluster.devices})
            trial = Trial(job, PlanSection.read({"zero": zero, "recompute": recompute}, "plan"))
            able = () if trial.errors else _trainers(job, trial.plan)
            runs = bool(able) if self.bound else not trial.errors
            self._trainers[zero, recompute] = able if runs else None
        return self._trainers[zero, recompute]

    def runs_under(self, zero: int) -> bool:
        return zero in self.stages and self.trainers(zero, "full") is not None

    @property
    def runs(self) -> bool:
        return any(map(self.runs_under, self.stages))

    def covers(self, other: "Setup") -> bool:
        """Whether it needs no more of a device than the other, whose savers it has too.

        ZeRO 2 is passed over: it holds more than stage 3, or on one device than stage 0.
        """
        if not set(other.savers) < set(self.savers):
            return False
        stages = [zero for zero in other.stages if zero != 2 and other.runs_under(zero)]
        return all(map(self.runs_under, stages or other.stages))


def _trainers(job: Job, plan: Plan) -> tuple[str, ...]:
    """First those that run the job as it is priced; the others add a saver of their own."""
    able = trainers_for(job, plan)
    return tuple(sorted(able, key=lambda trainer: as_run_by(job, plan, trainer) is not job))


def own_method(job: Job) -> Method:
    if (lora := job.training.lora) is None:
        return "full"
    return "qlora" if lora.base in ("nf4", "int8") else "lora"


def setups_of(job: Job, method: Method) -> list[Setup]:
    """Those with most savers first. All keep as much of the job's own as a trainer can write."""
    plain = _plain(job, method)
    base, software = plain.base, plain.base.software
    # These cost next to no time, so they are tried together, as far as the model has kernels.
    lean = next(
        savers
        for wanted in (*_LEAN, ())
        if not (savers := tuple(name for name in wanted if not getattr(software, name)))
        or replace(plain, savers=savers).runs
    )
    states: list[tuple[str, ...]] = [(), ("offload",)]
    if method == "full":
        narrows = software.weight_dtype != "bf16" and base.compute_dtype == "bf16"
        weights = [(), ("bf16_weights",)] if narrows else [()]
        states += [("adam_8bit",)] if base.training.optimizer_bytes > 2 else []
        states = [(*state, *dtype) for state in states for dtype in weights]
    combinations = [(), lean]
    for state in states:
        # Under FSDP2, accumulation otherwise holds whole gradients.
        shards = base.cluster.devices > 1 or "offload" in state
        syncs = method == "full" and software.defers_reduction and shards
        savers = (*lean, *(["sync_each_batch"] if syncs else []), *state)
        combinations += [savers, (*savers, "offload_activations")]
    ordered = sorted(dict.fromkeys(combinations), key=len, reverse=True)
    return [replace(plain, savers=savers) if savers else plain for savers in ordered]


def _plain(job: Job, method: Method) -> Setup:
    bases = []
    for base in _bases(job, method):
        if (plain := Setup(base)).runs or Setup(base, ("offload",)).runs:
            return plain
        bases.append(base)
    for base in bases:
        if (plain := Setup(base, bound=False)).runs:
            return plain
    trial = Trial(edited(bases[-1], {"global_batch": job.cluster.devices}), PlanSection())
    why = next(rule for rule in trial.findings if rule.severity == "error")
    raise InputError(
        f"fit plans under {FRAMEWORK}, which refuses this job: "
        f"{why.explain(trial.case, trial.plans)}; `plan` tries the job's own framework"
    )


def _bases(job: Job, method: Method) -> Iterator[Job]:
    """The job under a trainer, with fewer and fewer of its own settings."""
    own = job.training
    precision = "bf16" if job.cluster.device.bf16 and own.precision != "fp16" else "fp16"
    adapters = None
    if method != "full":
        stated = own.lora.model_dump(exclude_unset=True) if own.lora else {"rank": DEFAULT_RANK}
        if method == "lora":  # Trainers widen only a quantised model.
            stated.pop("upcast", None)
        adapters = stated | {"base": "nf4" if method == "qlora" else precision}
    cleared = [
        *_OFFLOADS,
        *_OF_ENGINE,
        "accumulates",
        *(() if own.framework == FRAMEWORK else _SOFTWARE),
    ]
    changes = dict.fromkeys(cleared) | {"framework": FRAMEWORK, "lora": adapters}
    changes |= {"precision": precision} if precision != own.precision else {}
    job = replace(job, plan=None, mesh=(), sharding=ShardingSection())
    # A length that the model refuses is no fault of the method.
    changes |= {"seq": min(own.seq, job.model.longest_seq or own.seq)}
    yield (job := edited(job, changes))
    yield (job := edited(job, dict.fromkeys(_SOFTWARE)))
    adapters = adapters and {key: adapters[key] for key in ("rank", "base")}
    yield edited(job, {"optimizer": None, "lora": adapters})
