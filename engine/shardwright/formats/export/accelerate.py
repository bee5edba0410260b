"""A plan as accelerate's YAML config, with the Trainer's arguments that go with it."""

import json
import shlex
from collections.abc import Iterator

from shardwright.core.documents import Document
from shardwright.formats.export import limits
from shardwright.formats.export.remark import remark, title, whole_model
from shardwright.formats.export.settings import as_text, comments, present, under, yaml_text
from shardwright.formats.export.target import Exported, Launcher, Limit
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

_OPTIMIZERS = {
    "adam": "adamw_torch_fused",
    "adamw": "adamw_torch_fused",
    "adam_8bit": "adamw_bnb_8bit",
    "lion": "lion_32bit",
    "adafactor": "adafactor",
    "sgd": "sgd",
}
_ROTATIONS = {"all_gather": "allgather", "ring": "alltoall"}


def _ulysses(plan: Plan) -> bool:
    return plan.cp > 1 and plan.cp_algo == "ulysses"


def _engine(job: Job, plan: Plan) -> str:
    if plan.zero in (1, 2) or _ulysses(plan):
        return "DEEPSPEED"
    if plan.zero == 3:
        return "FSDP"
    return "MULTI_GPU" if job.cluster.devices > 1 else "NO"


def _limits(job: Job, plan: Plan, form: str) -> Iterator[Limit]:
    yield from limits.rank_order(job, plan)
    yield from limits.optimizers(job, _OPTIMIZERS)
    yield from limits.whole_recompute(plan)
    yield from limits.fixed(job, "overlap", "grad_dtype")
    if _engine(job, plan) == "DEEPSPEED":
        yield from limits.resharding(plan)
        if plan.tp > 1:
            remedy = {"plan.cp_algo": "all_gather"} if _ulysses(plan) else {}
            yield Limit("its YAML has no tp under DeepSpeed", {"plan.zero": 3, **remedy})


def _settings(job: Job, plan: Plan) -> Document:
    training, cluster, engine = job.training, job.cluster, _engine(job, plan)
    values: Document = {
        "compute_environment": "LOCAL_MACHINE",
        "distributed_type": engine,
        "mixed_precision": "no" if training.precision == "fp32" else training.precision,
        "num_machines": cluster.nodes,
        "num_processes": cluster.devices,
        "machine_rank": 0,
        "fp8_config.backend": "AO" if training.precision == "fp8" else None,
    }
    if engine == "FSDP":
        fsdp = {
            "fsdp_version": 2,
            "fsdp_auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
            "fsdp_reshard_after_forward": plan.reshard_after_forward,
            "fsdp_activation_checkpointing": plan.recompute == "full",
            "fsdp_offload_params": training.offload,
            "fsdp_cpu_ram_efficient_loading": True,
            "fsdp_state_dict_type": "SHARDED_STATE_DICT",
        }
        values |= under("fsdp_config", fsdp)
    if engine == "DEEPSPEED":
        host = "cpu" if training.offload else "none"
        zero = {
            "zero_stage": plan.zero,
            "gradient_accumulation_steps": plan.micro_batches,
            "offload_optimizer_device": host,
            "offload_param_device": host if plan.zero == 3 else "none",
            "zero3_init_flag": plan.zero == 3,
            "deepspeed_multinode_launcher": "standard",
        }
        values |= under("deepspeed_config", zero)
    degrees = {f"parallelism_config_{key}": value for key, value in _degrees(plan).items()}
    return present(values) | under("parallelism_config", degrees)


def _degrees(plan: Plan) -> Document:
    """Nothing for plain data parallelism, which takes every device unasked."""
    if _ulysses(plan):
        return {"dp_replicate_size": plan.dp, "sp_size": plan.cp, "sp_backend": "deepspeed"}
    shard = plan.op // plan.cp if plan.zero == 3 else 1
    if plan.tp * plan.cp == 1 and (plan.zero < 3 or shard == plan.dp):
        return {}
    return {
        "dp_replicate_size": plan.dp // shard,
        "dp_shard_size": shard,
        "tp_size": plan.tp,
        "cp_size": plan.cp,
        "cp_comm_strategy": _ROTATIONS[plan.cp_algo] if plan.cp > 1 else None,
    }


def _trainer(job: Job, plan: Plan) -> dict[str, str]:
    syncs = {"gradient_accumulation_kwargs": {"sync_each_batch": True}}
    values = {
        "--per_device_train_batch_size": plan.micro_batch,
        "--gradient_accumulation_steps": plan.micro_batches,
        "--optim": _OPTIMIZERS[str(job.training.optimizer)],
        # FSDP's own checkpointing takes its place, and the two exclude each other.
        "--gradient_checkpointing": plan.recompute == "full" and _engine(job, plan) != "FSDP",
        "--use_liger_kernel": job.fused_loss,
        "--accelerator_config": None if job.defers_reduction else json.dumps(syncs),
    }
    return as_text(present(values))


def _in_code(job: Job, plan: Plan) -> Iterator[str]:
    training, lora = job.training, job.training.lora
    yield f"sequences of {training.seq} tokens"
    yield f"attn_implementation={'sdpa' if training.flash else 'eager'}"
    if plan.tp > 1:
        yield f"a model loaded with tp_size={plan.tp}"
    if lora:
        modules = [f"{'o' if name == 'out' else name}_proj" for name in lora.targets]
        yield f"LoraConfig(r={lora.rank}, target_modules={modules}) over {lora.base} weights"


def _write(job: Job, plan: Plan, form: str) -> Exported:
    values, trainer = _settings(job, plan), _trainer(job, plan)
    args = [word for item in trainer.items() for word in item]
    notes = [
        f"Give the Trainer: {shlex.join(args)}",
        f"Your code must give: {'; '.join(_in_code(job, plan))}.",
    ]
    if job.cluster.nodes > 1:
        notes.append("On each node, give accelerate launch --machine_rank and --main_process_ip.")
    extra = whole_model(job.model)
    extra |= {"plan.micro_batch": plan.micro_batch, "plan.recompute": plan.recompute}
    heading = [
        "Written by Shardwright, for: accelerate launch --config_file FILE",
        title(job, plan),
        *notes,
        remark(job, plan, ("precision", "offload"), extra),
    ]
    text = comments(heading) + yaml_text(values)
    return Exported(text, tuple(notes), {"args": args}, as_text(values) | trainer)


LAUNCHER = Launcher(
    "accelerate",
    "transformers",
    {"yaml": ".yaml"},
    _write,
    _limits,
    doubts=("ep", "cp.unsharded"),
)
