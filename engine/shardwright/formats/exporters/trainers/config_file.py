"""What the trainers' exports share: the Trainer's arguments, and the file around the settings."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shardwright.core.documents import Document
from shardwright.formats.exporters.accelerate import (
    deepspeed_settings,
    engine_of,
    fsdp_strategy,
    optimizer_of,
)
from shardwright.formats.exporters.config_syntax import (
    as_text,
    comments,
    nested,
    present,
    under,
    yaml_text,
)
from shardwright.formats.exporters.job_comment import remark, title, whole_model
from shardwright.formats.exporters.software import spelt
from shardwright.formats.exporters.target import Exported, Launcher
from shardwright.formats.job.checkpoints import checkpoint_of
from shardwright.parallel.rules.export_trainers import is_quantised
from shardwright.parallel.spellings import spelling_of
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan
from shardwright.spec.software import SETTINGS

NO_CHECKPOINT = "path/to/checkpoint"
FILE = "FILE"
_WRITTEN = (
    *SETTINGS, "seq", "global_batch", "precision", "flash", "overlap", "fused_loss", "grad_dtype",
    "optimizer", "sync_each_batch", "lora", "method", "offload", "fused_optimizer", "fsdp_version",
)  # fmt: skip


@dataclass(frozen=True)
class TrainerRun:
    """A job and its plan, as one trainer starts them."""

    job: Job
    plan: Plan
    form: str

    @property
    def engine(self) -> str:
        """accelerate's word: NO, MULTI_GPU, FSDP or DEEPSPEED."""
        return engine_of(self.job, self.plan)

    @property
    def checkpoint(self) -> str:
        return checkpoint_of(self.job) or NO_CHECKPOINT

    @property
    def base(self) -> str | None:
        return self.job.training.lora.base if self.job.training.lora else None

    @property
    def is_dpo(self) -> bool:
        return self.job.training.method == "dpo"

    @property
    def learning_rate(self) -> float:
        """A usual value to start from, which no estimate depends on."""
        return (1e-4 if self.base else 1e-5) / (10 if self.is_dpo else 1)

    @property
    def optimizer(self) -> str:
        # bitsandbytes cannot update FSDP2's tensors, and torchao can.
        sharded = self.job.training.optimizer == "adam_8bit" and self.engine == "FSDP"
        return "adamw_torch_8bit" if sharded else optimizer_of(self.job)

    @property
    def mixes_bf16(self) -> bool:
        """The Trainer's `bf16`. Under mixed precision, FSDP2 casts what it trains to fp32."""
        narrow = not self.base and self.job.software.weight_dtype == "bf16"
        return self.job.training.precision == "bf16" and not (narrow and self.engine == "FSDP")

    @property
    def needs_flash_attn(self) -> bool:
        """In place of SDPA, which cannot skip other documents, and which some models refuse."""
        return self.job.packs_documents or self.job.lacks_sdpa

    @property
    def replicas(self) -> int:
        """The groups that each hold all of FSDP2's shards."""
        return self.plan.dp * self.plan.cp // self.plan.op

    def software(self) -> tuple[Document, dict[str, str]]:
        """The trainer's own names for the software, and the environment variables."""
        return spelt(self.job, self.plan, spelling_of("transformers", self.form))

    def engine_settings(self) -> Document:
        """What all of them pass on to the Trainer unchanged: DeepSpeed's config, and the sync."""
        values: Document = {}
        if self.job.training.sync_each_batch:
            values["accelerator_config.gradient_accumulation_kwargs.sync_each_batch"] = True
        if self.engine == "DEEPSPEED":
            own = deepspeed_settings(self.job, self.plan)
            follows = ("gradient_accumulation_steps", "bf16.enabled", "fp16.enabled")
            values |= under("deepspeed", own | dict.fromkeys(follows, "auto"))
        return values

    def fsdp_settings(self) -> Document:
        """The Trainer's own keys for FSDP, as transformers 5.6 and 5.27 both take them."""
        if self.engine != "FSDP":
            return {}
        return {
            "fsdp": "full_shard auto_wrap" + " offload" * self.job.training.offload,
            "fsdp_config.version": self.job.training.fsdp_version,
            "fsdp_config.reshard_after_forward": fsdp_strategy(self.job, self.plan),
            "fsdp_config.cpu_ram_efficient_loading": True,
        }

    def fsdp_environment(self) -> dict[str, str]:
        """Without these, which accelerate's launcher sets, each process loads the whole model."""
        values = {
            "ACCELERATE_USE_FSDP": "true",
            "FSDP_VERSION": str(self.job.training.fsdp_version),
        }
        return values if self.engine == "FSDP" else {}

    def torchrun_options(self) -> list[str]:
        cluster = self.job.cluster
        words = ["--nproc_per_node", str(cluster.devices_per_node)]
        if cluster.nodes > 1:
            words += ["--nnodes", str(cluster.nodes), "--node_rank", "$NODE_RANK"]
            words += ["--master_addr", "$MASTER_ADDR"]
        return words


@dataclass(frozen=True)
class TrainerFile:
    settings: Document
    # Variables for the command line, and its words.
    environment: Mapping[str, str]
    command: Sequence[str]
    # The keys that name the data, and what else is the user's to choose.
    yours: str


def installs(run: TrainerRun, settings: Document) -> Iterator[str]:
    job = run.job
    wanted = {
        "peft": run.base and run.form == "trl",
        "deepspeed": run.engine == "DEEPSPEED",
        "bitsandbytes": is_quantised(job) or run.optimizer in ("adamw_bnb_8bit", "lion_32bit"),
        "torchao": run.optimizer == "adamw_torch_8bit" or job.training.precision == "fp8",
        "liger-kernel": any("liger" in key and value is True for key, value in settings.items()),
        "flash-attn": any(value in ("fa2", "flash_attention_2") for value in settings.values()),
        "FlashAttention-3": job.software.attention_kernel == "best",
    }
    return (name for name, needed in wanted.items() if needed)


def _notes(run: TrainerRun, file: TrainerFile, command: str) -> Iterator[str]:
    yield f"Start it{' on each node' * (run.job.cluster.nodes > 1)} with: {command}"
    if needs := list(installs(run, file.settings)):
        yield f"It needs {', '.join(needs)}."
    stated = "expandable_segments" in f"{command} {file.settings}"
    if run.job.software.expandable_segments and not stated:
        yield "The trainer turns on expandable segments by itself."
    if run.checkpoint == NO_CHECKPOINT:
        yield f"Replace {NO_CHECKPOINT}, or set training.checkpoint: the job names no weights."
    yield f"The data is a public sample. Give your own {file.yours}."


def trainer_launcher(name: str, form: str, write: Callable[[TrainerRun], TrainerFile]) -> Launcher:
    def exported(job: Job, plan: Plan, _: str, cautions: Sequence[str]) -> Exported:
        run = TrainerRun(job, plan, form)
        file = write(run)
        values, environment = present(file.settings), dict(file.environment)
        if run.engine == "NO":  # Each would take every device that it can see.
            environment = {"CUDA_VISIBLE_DEVICES": "0"} | environment
        assigned = (f"{key}={shlex.quote(value)}" for key, value in environment.items())
        command = " ".join([*assigned, *file.command])
        notes = tuple(_notes(run, file, command))
        extra = whole_model(job.model) | {"training.checkpoint": run.checkpoint}
        if "PYTORCH_CUDA_ALLOC_CONF" in environment:
            extra["training.expandable_segments"] = True
        # In the plan's name, "full" is the recomputation, and would be taken for the method.
        method = ("QLoRA" if is_quantised(job) else "LoRA") if job.training.lora else None
        heading = [f"Written by Shardwright, for {name}", title(job, plan, method), *cautions]
        heading += notes
        text = comments([*heading, remark(job, plan, _WRITTEN, extra)]) + yaml_text(values)
        data = {"command": command, "config": nested(values), "env": environment}
        return Exported(text, notes, data, as_text(values))

    return Launcher(name, "transformers", {form: ".yaml"}, exported)
