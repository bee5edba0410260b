"""One way to fine-tune that fits, with the keys that make a job of it."""

from dataclasses import dataclass
from typing import Any

from shardwright.core.documents import Document
from shardwright.planning.edits import edited
from shardwright.planning.fit.pricing import Priced
from shardwright.planning.fit.setups import Method
from shardwright.spec.job import Job
from shardwright.spec.overrides import dotted_keys
from shardwright.spec.sharding import ShardingSection

_ALWAYS_SET = ("framework", "seq", "global_batch")
_SHARDING = {2: "DeepSpeed ZeRO 2", 3: "FSDP"}


@dataclass(frozen=True)
class FitPoint:
    method: Method
    seq: int
    micro_batch: int
    global_batch: int
    tokens_per_s: float
    device_gib: float
    host_gib: float
    # Dotted keys, as `--set` takes them. None removes a key.
    changes: Document
    # The job that they make.
    job: Job
    # The export targets that can write it, the most faithful first.
    trainers: tuple[str, ...]

    @property
    def step_s(self) -> float:
        sequences = self.global_batch * self.job.training.sequences_per_sample
        return sequences * self.seq / self.tokens_per_s

    @property
    def recomputes(self) -> bool:
        return bool(self.changes["plan.recompute"] == "full")

    @property
    def alters_numerics(self) -> bool:
        """Beyond the method itself."""
        narrow = self.job.software.weight_dtype == "bf16"
        return narrow or self.job.training.optimizer == "adam_8bit"

    @property
    def settings(self) -> tuple[str, ...]:
        """What saves memory, in words."""
        software, zero = self.job.software, self.changes["plan.zero"]
        moved = "optimizer" if zero < 3 else "weights" if self.job.training.lora else "all state"
        used = {
            _SHARDING.get(zero, ""): zero > 0,
            "checkpointing": self.recomputes,
            "fused head": software.fused_head,
            "fused norms": software.fused_norm,
            "expandable segments": software.expandable_segments,
            "gradients reduced each micro-batch": zero == 3 and not software.defers_reduction,
            "8-bit Adam": self.job.training.optimizer == "adam_8bit",
            "bf16 weights": software.weight_dtype == "bf16",
            f"{moved} offloaded": software.offload,
            "checkpoints offloaded": bool(software.offload_activations),
        }
        return tuple(words for words, on in used.items() if on)

    @property
    def install(self) -> tuple[str, ...]:
        """The packages that it takes, beside the first trainer."""
        training, software = self.job.training, self.job.software
        # TRL cuts the head in chunks by itself, and the other trainers bring PEFT with them.
        trl = self.trainers[:1] == ("trl",)
        # bitsandbytes' optimizers take no sharded tensors.
        narrow, sharded = training.optimizer == "adam_8bit", self.changes["plan.zero"] == 3
        needed = {
            "peft": self.method != "full" and trl,
            "bitsandbytes": self.method == "qlora" or (narrow and not sharded),
            "torchao": narrow and sharded,
            "liger-kernel": software.fused_norm or (software.fused_loss and not trl),
            "flash-attn": self.job.packs_documents and software.flash,
            "deepspeed": self.changes["plan.zero"] == 2,
        }
        return tuple(package for package, used in needed.items() if used)


def point_of(given: Job, method: Method, way: Priced) -> FitPoint:
    """`given` is the user's job, to which the point's changes apply."""
    plan = {"zero": way.zero, "micro_batch": way.micro_batch, "recompute": way.recompute}
    job = edited(
        way.setup.job_under(way.zero), plan | {"seq": way.seq, "global_batch": way.global_batch}
    )
    changes: Document = dict.fromkeys(["mesh"] if given.mesh else [])
    changes |= dict.fromkeys(["sharding"] if given.sharding != ShardingSection() else [])
    changes |= _training_changes(given, job)
    stated = sorted(given.plan.model_fields_set) if given.plan else []
    changes |= dotted_keys("plan", dict.fromkeys(key for key in stated if key not in plan) | plan)
    return FitPoint(
        method,
        way.seq,
        way.micro_batch,
        way.global_batch,
        way.tokens_per_s,
        way.device_gib,
        way.host_gib,
        changes,
        job,
        way.setup.trainers(way.zero, way.recompute) or (),
    )


def _training_changes(given: Job, job: Job) -> Document:
    old, new = (_stated(each) for each in (given, job))
    if given.training.lora and not job.training.lora:
        old = {key: value for key, value in old.items() if not key.startswith("lora.")}
        old["lora"] = True
    keys = [key for key in new if key in _ALWAYS_SET or new[key] != old.get(key)]
    changes = {key: new[key] for key in keys} | dict.fromkeys(key for key in old if key not in new)
    return dotted_keys("training", changes)


def _stated(job: Job) -> dict[str, Any]:
    values = job.training.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    adapters = values.pop("lora", {})
    return values | dotted_keys("lora", adapters)
