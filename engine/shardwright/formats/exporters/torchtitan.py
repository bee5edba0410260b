"""A plan for torchtitan: a Python module for 0.4, or TOML for 0.2, the last release to read it."""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from shardwright.core.documents import Document
from shardwright.formats.exporters.config_syntax import (
    as_text,
    comments,
    nested,
    present,
    template,
    toml_text,
    under,
)
from shardwright.formats.exporters.job_comment import remark, title, whole_model
from shardwright.formats.exporters.model.torchtitan import amendments
from shardwright.formats.exporters.plan_facts import recomputes_some
from shardwright.formats.exporters.software import environment_notes, held_keys, spelt
from shardwright.formats.exporters.target import Exported, Launcher
from shardwright.model.adapters import adapted_parts
from shardwright.model.framework_classes import FUSED, Flavor, flavor_of
from shardwright.parallel.spellings import spelling_of
from shardwright.parallel.stage_split import recompute_period
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

_ADAPTED = ("wqkv", "wo", "w13", "w2")
# Tokens. A micro-batch whose documents are shorter on average is padded.
_SHORT_DOCUMENT = 64
_ALGOS = {"all_gather": "AllGatherKV", "ulysses": "Ulysses"}
_LATENT = {"all_gather": "AllGatherKVMLAFlexAttention", "ulysses": "UlyssesMLAAttention"}
# What each family compiles by default, beside its loss.
_COMPILED = {
    "llama3": ["fused_binary_activation", "rope"],
    "qwen3": ["fused_binary_activation", "rope", "fp32_to_bf16_split"],
    "deepseek_v3": [
        "fused_binary_activation",
        "fp32_to_bf16_split",
        "moe_aux_loss",
        "rope",
        "mla_qk",
    ],
    "gpt_oss": ["fused_binary_activation", "rope", "fp32_to_bf16_split"],
}


class Code(str):
    """An expression, written as it is. None holds a user's text."""


def _components(job: Job, plan: Plan, flavor: Flavor, software: Document) -> Document:
    """All but the sections `parallelism` and `training`, by the place of each in the template."""
    training, model = job.training, job.model
    build = {
        "flavor": flavor.name,
        "seq_len": training.seq,
        **software["model"],
        "num_mtp_layers": model.mtp_layers or None,
        "converters": _converters(job) if training.precision == "fp8" else None,
    }
    loss = "MTPLoss" if model.mtp_layers else "CrossEntropyLoss"
    loss = f"{loss}.Config(global_vocab_size={model.vocab})"
    compiled_loss = ["loss"] if software["loss"]["compiled"] else []
    moments = "bfloat16" if training.optimizer == "adam_bf16" else "parameter"
    return under("model", build) | {
        "loss": Code(
            f"ChunkedLossWrapper.Config(loss_fn={loss})" if software["loss"]["chunked"] else loss
        ),
        "local_compile_regions": [*compiled_loss, *_COMPILED[flavor.family]],
        "optimizer": Code(f'AdamW.Config(pattern=".*", lr=3e-4, moment_dtype="{moments}")'),
        "activation_remat": Code(_remat(plan, software)),
        # With offload it refuses to seed every shard alike.
        "seed_axes": ["pp", "dp_shard"] if training.offload else ["pp"],
        "transforms": [Code(transform) for transform in _transforms(job, plan, software)],
    }


def _converters(job: Job) -> list[Code]:
    # The head and the router stay in 16 bits.
    linear = 'MXFP8LinearConverter.Config(fqns=["attention", "feed_forward", "shared_experts"])'
    grouped = ["MXFP8GroupedLinearConverter.Config()"] if job.model.experts else []
    return [Code(f"transform.{converter}") for converter in (linear, *grouped)]


def _remat(plan: Plan, software: Document) -> str:
    if plan.recompute == "selective":
        regions = ", ".join(f"{k}={json.dumps(names)}" for k, names in software["remat"].items())
        return f"remat.ActivationRematConfig({regions})"
    return "remat.FullActivationRematConfig()" if plan.recompute == "full" else "None"


def _transforms(job: Job, plan: Plan, software: Document) -> Iterator[str]:
    asked = software.get("transform", {})
    if dispatcher := asked.get("dispatcher"):
        tokens = -(-plan.micro_batch * job.training.seq // (plan.cp * plan.tp))
        yield (
            f"transform.TokenDispatcherTransform(dispatcher=token_dispatcher.{dispatcher}, "
            f"num_max_tokens_per_rank={tokens})"
        )
    if asked.get("async_tp"):
        yield (
            "transform.AsyncTensorParallelTransform(enable_sequence_parallel=True, "
            "disable_inplace_wgrad_accum=True)"
        )
    if plan.cp > 1:
        kinds = ["FlexInnerAttention"]
        if job.model.window:
            kinds.append("SlidingWindowFlexInnerAttention")
        kernels = {kind: f"cp_attention.{_ALGOS[plan.cp_algo]}{kind}" for kind in kinds}
        if job.model.kv_rank:
            kernels["MLAAttention"] = f"cp_mla.{_LATENT[plan.cp_algo]}"
        pairs = "".join(f"{' ' * 12}attention.{old}: {new},\n" for old, new in kernels.items())
        yield f"transform.ContextParallelTransform(inner_attention_map={{\n{pairs}        }})"
    if lora := job.training.lora:
        adapted = zip(_ADAPTED, FUSED, strict=True)
        parts = adapted_parts(job.model, lora)
        modules = json.dumps([name for name, group in adapted if group[0] in parts])
        yield f"transform.LoRATransform(rank={lora.rank}, target_modules={modules})"


def _bounds_documents(job: Job) -> bool:
    """In a CUDA graph, varlen attention needs a fixed number of documents."""
    return job.software.attention_kernel == "best" and job.software.cuda_graphs


def _most_documents(job: Job, plan: Plan) -> int | None:
    tokens = plan.micro_batch * job.training.seq
    shortest = min(_SHORT_DOCUMENT, job.training.document_length or _SHORT_DOCUMENT)
    return -(-tokens // shortest) + 1 if _bounds_documents(job) else None


def _python_text(
    heading: str, job: Job, flavor: Flavor, values: Document, documents: int | None
) -> str:
    def arguments(section: str) -> str:
        return "".join(
            f"        {key.partition('.')[2]}={_literal(value, 8)},\n"
            for key, value in values.items()
            if key.startswith(f"{section}.")
        )

    code = str(list(values.values()))
    optional = {
        "from torchtitan.components.loss import ChunkedLossWrapper": "ChunkedLossWrapper",
        "from torchtitan.components.loss import CrossEntropyLoss": "CrossEntropyLoss",
        "from torchtitan.distributed import activation_remat as remat": "remat.",
        "from torchtitan.distributed.context_parallel import HeadTailCPLoadBalancer": "HeadTail",
        "from torchtitan.models.common import attention": "cp_attention.",
        "from torchtitan.models.common.attention import cp_attention": "cp_attention.",
        "from torchtitan.models.common.attention import cp_mla": "cp_mla.",
        "from torchtitan.models.common.moe import token_dispatcher": "token_dispatcher.",
        "from torchtitan.models.deepseek_v3.mtp import MTPLoss": "MTPLoss",
    }
    imports, statements = amendments(job.model, flavor)
    return template("torchtitan.py").substitute(
        {section: arguments(section) for section in ("parallelism", "model", "training")},
        heading=heading,
        nodes=job.cluster.nodes,
        devices=job.cluster.devices_per_node,
        family=flavor.family,
        imports="".join(f"{line}\n" for line, name in optional.items() if name in code) + imports,
        amendments=statements,
        documents=documents,
        **{key: _literal(value, 4) for key, value in values.items() if "." not in key},
    )


def _literal(value: Any, indent: int) -> str:
    if isinstance(value, list) and value and isinstance(value[0], list | Code):
        rows = "".join(f"{' ' * (indent + 4)}{_literal(row, indent + 4)},\n" for row in value)
        return f"[\n{rows}{' ' * indent}]"
    return str(value) if isinstance(value, Code | bool) else json.dumps(value)


_SCHEDULES = {
    "1f1b": "1F1B",
    "interleaved": "Interleaved1F1B",
    "gpipe": "GPipe",
    "zero_bubble": "InterleavedZeroBubble",
    "dualpipev": "DualPipeV",
}
_WRITTEN = ("seq", "global_batch", "precision", "offload", "overlap", "grad_dtype")
_WRITTEN_IN_PYTHON = ("optimizer", "sync_each_batch")


def _degrees(plan: Plan) -> Document:
    shard = plan.op // plan.cp if plan.zero else 1
    reshards = "always" if plan.reshard_after_forward else "never"
    return {
        "data_parallel_replicate_degree": plan.dp // shard,
        "data_parallel_shard_degree": shard,
        "fsdp_reshard_after_forward": reshards if plan.zero else None,
        "tensor_parallel_degree": plan.tp,
        "context_parallel_degree": plan.cp,
        "expert_parallel_degree": plan.ep,
        "pipeline_parallel_degree": plan.pp,
        "pipeline_parallel_schedule": _SCHEDULES[plan.schedule] if plan.pp > 1 else None,
    }


def _modules(plan: Plan, head: str) -> list[list[str]] | None:
    """Always listed: left alone, it counts the embedding and the head as layers."""
    if plan.pp == 1:
        return None
    ends = accumulate(plan.stage_layers)
    chunks = [
        [f"layers.{layer}" for layer in range(end - count, end)]
        for count, end in zip(plan.stage_layers, ends, strict=True)
    ]
    chunks[0].insert(0, "tok_embeddings")
    chunks[-1] += ["norm", head]
    return chunks


def _training(job: Job, plan: Plan) -> Document:
    return {
        "steps": job.training.steps(plan.global_batch),
        "mixed_precision_param": "float32" if job.training.precision == "fp32" else "bfloat16",
        "mixed_precision_reduce": "float32" if job.gradient_bytes == 4 else "bfloat16",
        "enable_cpu_offload": job.training.offload,
    }


def _python(job: Job, plan: Plan, flavor: Flavor) -> Document:
    seq, gathers = job.training.seq, plan.cp > 1 and plan.cp_algo == "all_gather"
    software = nested(spelt(job, plan, spelling_of("torchtitan", "python"))[0])
    balancer = Code("HeadTailCPLoadBalancer.Config()")
    parallelism = _degrees(plan) | {
        "num_pp_microbatches": plan.micro_batches if plan.pp > 1 else None,
        "pipeline_parallel_module_fqns_per_model_part": _modules(plan, "lm_head"),
        "enable_sequence_parallel": plan.sp,
        "context_parallel_load_balancer": balancer if gathers else None,
        "fsdp_defer_gradient_reduction": job.software.defers_reduction,
    }
    training = {
        "max_context_length": seq,
        "num_tokens_per_microbatch_per_dp_rank": plan.micro_batch * seq,
        "num_tokens_per_train_step": plan.global_batch * seq,
        **_training(job, plan),
        **software["training"],
    }
    values = under("parallelism", parallelism) | under("training", training)
    return values | _components(job, plan, flavor, software)


def _toml(job: Job, plan: Plan, flavor: Flavor) -> Document:
    piped = plan.pp > 1
    parallelism = _degrees(plan) | {
        "expert_tensor_parallel_degree": 1 if job.model.experts else None,
        "context_parallel_rotate_method": "allgather" if plan.cp > 1 else None,
        "pipeline_parallel_microbatch_size": plan.micro_batch if piped else None,
        "module_fqns_per_model_part": _modules(plan, "output"),
    }
    values = {
        "model.name": flavor.family,
        "model.flavor": flavor.name,
        "model.hf_assets_path": "./assets/hf",
        "optimizer.name": "AdamW",
        "training.seq_len": job.training.seq,
        # A pipeline cuts the local batch into its micro-batches.
        "training.local_batch_size": plan.micro_batch * (plan.micro_batches if piped else 1),
        "training.global_batch_size": plan.global_batch,
        **under("training", _training(job, plan)),
        **under("parallelism", parallelism),
        **_checkpointing(plan),
        **spelt(job, plan, spelling_of("torchtitan", "toml"))[0],
    }
    if job.training.precision == "fp8":
        values.setdefault("model.converters", ["quantize.linear.float8"])
    for linear in [*values.get("model.converters", ())]:
        # The head and the router stay in 16 bits.
        values[f"{linear}.filter_fqns"] = ["output", "router.gate"]
        if job.model.experts:
            grouped = linear.replace("linear", "grouped_mm")
            values["model.converters"].append(grouped)
            values[f"{grouped}.fqns"] = ["experts"]
    return present(values)


def _checkpointing(plan: Plan) -> Document:
    """To 0.2, whole layers are `selective` too, if they are one in every few."""
    if not (plan.stage_recompute and recomputes_some(plan)):
        return {"activation_checkpoint.mode": plan.recompute}
    period = recompute_period(plan.stage_recompute, plan.stage_layers, plan.pp)
    return under("activation_checkpoint", {"mode": "selective", "selective_ac_option": str(period)})


def _needs(job: Job, form: str) -> Iterator[str]:
    """What must be installed or set, beyond torchtitan's own requirements."""
    software = job.software
    if not job.training.tokens:
        yield "Set its training.steps, or it stops after 10,000."
    if form == "python" and software.fp8_recipe:
        yield "Its fp8 is MXFP8, which needs a nightly build of torchao."
    if software.attention_kernel == "best":
        yield "Its attention needs FlashAttention 3 on Hopper, and 4 on Blackwell."
    if _bounds_documents(job):
        yield "In a CUDA graph it needs the data loader's max_num_documents, for a micro-batch."
    if job.model.experts and software.dispatches_per_node:
        yield f"The dispatcher {software.dispatcher} needs DeepEP installed."


def _write(job: Job, plan: Plan, form: str, cautions: Sequence[str]) -> Exported:
    flavor = flavor_of(job.model)
    assert flavor is not None
    extra = whole_model(job.model)
    if plan.zero and plan.op == 1:  # Written as zero 0 is.
        extra["plan.zero"] = plan.zero
    spelling = spelling_of("torchtitan", form)
    environment = spelt(job, plan, spelling)[1]
    notes = (*_needs(job, form), *environment_notes(environment))
    written = (*_WRITTEN, *held_keys(spelling), *(_WRITTEN_IN_PYTHON if form == "python" else ()))
    lines = [title(job, plan), *cautions, *notes, remark(job, plan, written, extra)]
    if form == "python":
        values = _python(job, plan, flavor)
        text = _python_text(comments(lines), job, flavor, values, _most_documents(job, plan))
    else:
        values = _toml(job, plan, flavor)
        heading = comments(["Written by Shardwright for torchtitan 0.2.", *lines])
        text = f"{heading}\n{toml_text(values)}"
    return Exported(text, notes, {"env": environment}, as_text(values))


LAUNCHER = Launcher("torchtitan", "torchtitan", {"python": ".py", "toml": ".toml"}, _write)
