"""LoRA under Megatron, as a script for Megatron-Bridge: Megatron-LM's own has no adapters."""

from collections.abc import Iterator, Sequence
from math import lcm

from shardwright.core.documents import Document
from shardwright.formats.exporters import megatron
from shardwright.formats.exporters.config_syntax import comments, template
from shardwright.formats.exporters.job_comment import title
from shardwright.formats.exporters.target import CannotExportError, Exported, Launcher
from shardwright.model.adapters import EXPERT_PARTS, MLP_PARTS, adapted_parts
from shardwright.spec.job import Job
from shardwright.spec.overrides import dotted_keys
from shardwright.spec.plan import Plan
from shardwright.spec.training import Lora

# Megatron's flags are named after its configs' fields. Those of the model are written even where
# the script has no such flag, since a family's provider has defaults of its own.
_MODEL: Document = {
    "tensor_model_parallel_size": 1,
    "sequence_parallel": False,
    "pipeline_model_parallel_size": 1,
    "virtual_pipeline_model_parallel_size": None,
    "pipeline_model_parallel_layout": None,
    "context_parallel_size": 1,
    "recompute_granularity": None,
    "recompute_method": None,
    "recompute_num_layers": None,
    "recompute_modules": None,
    "cross_entropy_loss_fusion": False,
    "tp_comm_overlap": False,
}
# The flags of another config, or of another name.
_FIELDS = {
    "num_virtual_stages_per_pipeline_rank": "model.virtual_pipeline_model_parallel_size",
    "use_tp_pp_dp_mapping": "dist.use_tp_pp_dp_mapping",
    "num_distributed_optimizer_instances": "ddp.num_distributed_optimizer_instances",
    "micro_batch_size": "train.micro_batch_size",
    "global_batch_size": "train.global_batch_size",
    "fp8_format": "mixed_precision.fp8",
    "fp8_recipe": "mixed_precision.fp8_recipe",
    "fp8_param_gather": "mixed_precision.fp8_param_gather",
}
# What `_settings` decides itself, and what Bridge's recipe has already.
_ELSEWHERE = (
    "bf16", "grad_reduce_in_bf16", "use_distributed_optimizer", "overlap_grad_reduce",
    "overlap_param_gather", "no_overlap_p2p_communication", "optimizer", "transformer_impl",
    "no_create_attention_mask_in_dataloader", "dataloader_inter_document_masking",
)  # fmt: skip


def _from_flags(flags: Document) -> Iterator[tuple[str, object]]:
    for flag, value in flags.items():
        name = flag.removeprefix("--").replace("-", "_")
        if value is None or value is False or name in _ELSEWHERE:
            continue
        if name.startswith("no_"):
            name, value = name.removeprefix("no_"), False
        yield _FIELDS.get(name, f"model.{name}"), value


def _settings(job: Job, plan: Plan, flags: Document) -> Document:
    """By dotted field of Bridge's ConfigContainer."""
    software, sharded = job.software, plan.zero > 0
    sends_behind = software.overlap and plan.vpp > 1
    values = dotted_keys("model", _MODEL) | dict(_from_flags(flags))
    if software.fp8_params and software.fp8_recipe == "mxfp8":
        values["mixed_precision.reuse_grad_buf_for_mxfp8_param_ag"] = True
    if plan.cp > 1:
        values["model.calculate_per_token_loss"] = True
    if job.model.shared_ffn:
        values["model.moe_shared_expert_overlap"] = False
    return values | {
        "model.overlap_p2p_comm": sends_behind,
        "model.batch_p2p_comm": not sends_behind,
        "mixed_precision.grad_reduce_in_fp32": job.gradient_bytes == 4,
        "optimizer.use_distributed_optimizer": sharded,
        "ddp.use_distributed_optimizer": sharded,
        "ddp.overlap_grad_reduce": software.overlap,
        "ddp.overlap_param_gather": flags.get("--overlap-param-gather", False),
    }


def target_modules(job: Job, lora: Lora) -> list[str]:
    """An MLP's modules go by their paths, since routed experts have the same names."""
    model = job.model
    dense = any(kind.mlp == "dense" for kind in model.layer_kinds)
    owners = ["mlp"] * dense + ["mlp.shared_experts"] * bool(model.experts and model.shared_ffn)
    found = []
    for part, name in adapted_parts(model, lora, megatron=True).items():
        paths = owners if part in MLP_PARTS else ["mlp"] if part in EXPERT_PARTS else []
        found += [f"*.{path}.{name}" for path in paths] or [name]
    return list(dict.fromkeys(found))


def _write(job: Job, plan: Plan, form: str, cautions: Sequence[str]) -> Exported:
    if not (lora := job.training.lora):
        raise CannotExportError("this export is for training.lora; export to megatron")
    flags, environment = megatron.launch_flags(job, plan)
    settings, modules = _settings(job, plan, flags), target_modules(job, lora)
    backend = settings.pop("model.attention_backend")
    lines = [f"cfg.{field} = {value!r}\n" for field, value in sorted(settings.items())]
    lines.append(f"cfg.model.attention_backend = AttnBackend.{backend}\n")
    # Packed sequences need a micro-batch of one.
    multiple = lcm(2 * plan.cp if plan.cp > 1 else 1, plan.cp * plan.tp if plan.sp else 1)
    data = f"{job.training.seq}, enable_offline_packing={plan.micro_batch == 1}"
    dropout = f", dropout={lora.dropout}" if lora.dropout else ""
    needs = tuple(megatron.needs(job, plan))
    text = template("bridge.py").substitute(
        heading=comments([title(job, plan), *cautions, *needs]),
        nodes=job.cluster.nodes,
        devices=job.cluster.devices_per_node,
        environment=environment,
        shape=(job.model.layers, job.model.hidden),
        lora=f"dim={lora.rank}, target_modules={modules}{dropout}",
        settings="".join(lines),
        data=f"{data}, pad_seq_to_mult={multiple}",
    )
    settings |= {"model.attention_backend": backend, "peft.dim": lora.rank}
    settings["peft.target_modules"] = modules
    return Exported(
        text,
        notes=needs,
        data={"env": environment},
        settings={field: str(value) for field, value in settings.items()} | environment,
    )


LAUNCHER = Launcher("Megatron-Bridge", "megatron", {"python": ".py"}, _write)
