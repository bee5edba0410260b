"""A plan as DeepSpeed's JSON config. The notes name what is left to the model's own code."""

import json
from collections.abc import Iterator, Sequence

from shardwright.core.documents import Document
from shardwright.formats.exporters.config_syntax import as_text, nested, present
from shardwright.formats.exporters.job_comment import remark, whole_model
from shardwright.formats.exporters.model.transformers import model_in_code
from shardwright.formats.exporters.software import environment_notes, held_keys, spelt
from shardwright.formats.exporters.target import Exported, Launcher
from shardwright.parallel.spellings import spelling_of
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

_OPTIMIZERS = {
    "adam": "AdamW",
    "adamw": "AdamW",
    "adam_bf16": "AdamW",
    "lion": "Lion",
    "muon": "Muon",
}
_WRITTEN = ("global_batch", "precision", "overlap", "grad_dtype", "optimizer", "offload")
# More parameters than any model has, so that none is released before the backward pass.
_ALL_PARAMETERS = 10**14
_KERNELS = {
    "eager": "eager attention",
    "fused_softmax": "attention with a fused softmax",
    "flash1": "FlashAttention 1",
    "flash2": "FlashAttention 2",
    "best": "the device's newest flash attention",
}


def zero_settings(job: Job, plan: Plan) -> Document:
    """The section `zero_optimization`, and the software. accelerate's export has them too."""
    gathered = _ALL_PARAMETERS if plan.zero == 3 and not plan.reshard_after_forward else None
    values: Document = {
        "zero_optimization.stage": plan.zero,
        "zero_optimization.overlap_comm": job.software.overlap,
        "zero_optimization.stage3_max_live_parameters": gathered,
        "zero_optimization.stage3_max_reuse_distance": gathered,
    }
    if job.training.offload:
        values["zero_optimization.offload_optimizer.device"] = "cpu"
        values["zero_optimization.offload_optimizer.pin_memory"] = True
    return present(values) | spelt(job, plan, spelling_of("deepspeed"))[0]


def _settings(job: Job, plan: Plan) -> Document:
    training = job.training
    values: Document = {
        "train_batch_size": plan.global_batch,
        "train_micro_batch_size_per_gpu": plan.micro_batch,
        "gradient_accumulation_steps": plan.micro_batches,
        "bf16.enabled": training.precision == "bf16",
        "fp16.enabled": training.precision == "fp16",
        "data_types.grad_accum_dtype": training.grad_dtype,
        "communication_data_type": training.grad_dtype,
        "optimizer.type": _OPTIMIZERS[str(training.optimizer)],
        "optimizer.params.lr": 0.0001,
        "bf16.bf16_optimizer_states": training.optimizer == "adam_bf16" or None,
        **zero_settings(job, plan),
    }
    if plan.tp > 1:
        values["tensor_parallel.autotp_size"] = plan.tp
    if plan.cp > 1:
        values |= {"sequence_parallel_size": plan.cp, "data_parallel_size": plan.dp}
    if plan.ep * plan.etp > 1 and job.model.experts:
        values["expert_parallel.enabled"] = True
        values["expert_parallel.autoep_size"] = plan.ep
        values["expert_parallel.expert_tensor_parallel_size"] = plan.etp
    if plan.pp > 1:
        values["pipeline.stages"] = plan.pp
        values["pipeline.activation_checkpoint_interval"] = int(plan.recompute == "full")
    return present(values)


def _in_code(job: Job, plan: Plan) -> Iterator[str]:
    training = job.training
    yield f"sequences of {training.seq} tokens"
    yield _KERNELS[job.software.attention_kernel]
    if job.packs_documents:
        yield "attention that stops at the end of each document"
    yield f"{'fused' if job.software.fused_norm else 'unfused'} norms and activations"
    if plan.pp > 1:
        yield f"a PipelineModule of {plan.pp} stages with {plan.stage_layers[0]} layers each"
    elif plan.recompute == "full":
        yield "activation checkpointing of every layer"
    if plan.cp > 1:
        yield f"Ulysses attention over {plan.cp} devices"
    if job.software.offloaded_tensors:
        yield "checkpoints by deepspeed.checkpointing.checkpoint, which alone offloads them"
    if job.software.fused_head:
        yield "the head and the loss in chunks, as Liger has them"
    elif job.software.fused_loss:
        yield "a fused cross-entropy"
    if job.software.compile:
        yield "a call of engine.compile()"
    yield from model_in_code(job)


def _write(job: Job, plan: Plan, form: str, cautions: Sequence[str]) -> Exported:
    values = _settings(job, plan)
    extra = whole_model(job.model)
    if plan.recompute != "none":
        extra["plan.recompute"] = plan.recompute
    spelling = spelling_of("deepspeed")
    environment = spelt(job, plan, spelling)[1]
    written = (*_WRITTEN, *held_keys(spelling))
    nodes = f"--hostfile HOSTS --num_nodes {job.cluster.nodes} " * (job.cluster.nodes > 1)
    notes = (
        f"Start it with: deepspeed {nodes}--num_gpus {job.cluster.devices_per_node} "
        "YOUR_SCRIPT --deepspeed_config FILE",
        f"Your code must give: {'; '.join(_in_code(job, plan))}.",
        *environment_notes(environment),
    )
    # JSON has no comments, and DeepSpeed passes over a key that it does not know.
    document = nested(values) | {
        "_notes": list(notes),
        "_comment": remark(job, plan, written, extra),
    }
    if cautions:
        document = {"_warning": " ".join(cautions)} | document
    return Exported(
        json.dumps(document, indent=2) + "\n",
        notes,
        {"config": document, "env": environment},
        as_text(values) | {"recompute (in the model's code)": plan.recompute},
    )


LAUNCHER = Launcher("DeepSpeed", "deepspeed", {"json": ".json"}, _write)
