"""A model and its plan as a MaxText config, over MaxText's own base.yml."""

from collections.abc import Iterator, Sequence
from math import gcd, inf, nextafter

from shardwright.core.documents import Document
from shardwright.formats.exporters.config_syntax import as_text, comments, present, yaml_text
from shardwright.formats.exporters.job_comment import remark, title, whole_model
from shardwright.formats.exporters.software import held_keys, spelt
from shardwright.formats.exporters.target import Exported, Launcher
from shardwright.model.maxtext import MaxTextModel, keys_named
from shardwright.parallel.spellings import spelling_of
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan

DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
CP_STRATEGIES = {"all_gather": "all_gather", "ring": "ring", "ulysses": "ulysses", "hybrid": "usp"}
# The names under which a layer's tensors can be kept or offloaded. The first is a dense layer's.
TENSORS = {
    "layer_input": ("decoder_layer_input",),
    "q": ("query_proj",),
    "k": ("key_proj",),
    "v": ("value_proj",),
    "context": ("context",),
    "out": ("out_proj",),
    "gate": ("mlpwi_0", "moe_mlpwi_0"),
    "up": ("mlpwi_1", "moe_mlpwi_1"),
    "down": ("mlpwo", "moe_mlpwo"),
}
# DeepSeek-V3's rate. At MaxText's default of 0, the bias balances nothing.
_BIAS_UPDATE_RATE = 0.001
_MOST_TILES = 8
_LEAST_SEGMENTS = 32
_WRITTEN = ("seq", "global_batch", "precision", "optimizer", "overlap", "grad_dtype")


def _model(job: Job) -> Document:
    keys = MaxTextModel.of(job.model)
    values = keys.model_dump(mode="json", exclude_unset=True)
    if named := keys_named(keys.model_name):
        changed = any(values.get(key, value) != value for key, value in named.items())
        values["override_model_config"] = changed or None
    values["routed_bias_update_rate"] = _BIAS_UPDATE_RATE if keys.routed_bias else None
    whole = {k: int(v) for k, v in values.items() if isinstance(v, float) and v.is_integer()}
    return present(values | whole)


def _mesh(job: Job, plan: Plan) -> Document:
    """Each axis, fastest first, takes what it can of a slice or NVLink domain: that is its ICI."""
    inner = plan.ulysses or 1 if plan.cp > 1 else 1
    shards = plan.op // (plan.cp * plan.ep) if plan.zero == 3 else 1
    sizes = {
        "tensor": plan.tp,
        "context_usp_ulysses": inner,
        "context": plan.cp // inner,
        "expert": plan.ep,
        "fsdp": max(shards, 1),
        "data": max(plan.dp // (plan.ep * max(shards, 1)), 1),
        "pipeline": plan.pp,
    }
    ici, dcn, left = {}, {}, job.cluster.domain
    for axis, size in sizes.items():
        ici[f"ici_{axis}_parallelism"] = near = gcd(size, left)
        dcn[f"dcn_{axis}_parallelism"] = size // near
        left //= near
    always = ("ici_fsdp_parallelism", "dcn_data_parallelism")  # Unset, these two take the rest.
    values: Document = {key: n for key, n in (ici | dcn).items() if n > 1 or key in always}
    values["allow_split_physical_axes"] = job.cluster.is_torus or None
    values["shard_optimizer_over_data"] = (plan.zero == 1 and plan.op > 1) or None
    return values


def _context(job: Job, plan: Plan) -> Document:
    if plan.cp == 1:
        return {}
    own_kernel = job.cluster.device.needs_xla and plan.cp_algo != "all_gather"
    return {
        "context_parallel_strategy": CP_STRATEGIES[plan.cp_algo],
        "use_tokamax_splash": own_kernel or None,
        "context_parallel_load_balance": False if plan.cp_algo == "ulysses" else None,
    }


def _batch(job: Job, plan: Plan) -> Document:
    """MaxText multiplies its batch by all the devices, and rounds down."""
    devices, steps = job.cluster.devices, 1 if plan.pp > 1 else plan.micro_batches
    at_once = plan.global_batch // steps
    each = at_once / devices
    each = each if int(each * devices) == at_once else nextafter(each, inf)
    values: Document = {
        "max_target_length": job.training.seq,
        "per_device_batch_size": int(each) if each.is_integer() else each,
        "gradient_accumulation_steps": steps,
        "steps": job.training.steps(plan.global_batch),
    }
    if job.software.fused_head:
        values["num_vocab_tiling"] = gcd(int(each * job.training.seq), _MOST_TILES)
    if plan.pp > 1:
        values["num_layers_per_pipeline_stage"] = job.model.layers // plan.pp
        values["num_pipeline_microbatches"] = plan.micro_batches
        values["pipeline_fsdp_ag_once"] = (
            plan.zero == 3 and not plan.reshard_after_forward
        ) or None
    return values


def _remat(job: Job, plan: Plan) -> Document:
    offloaded, kept = job.software.offloaded_tensors, plan.recompute_keep or ()
    if not offloaded and not kept:
        return {"remat_policy": "none" if plan.recompute == "none" else "full"}
    named = spelling_of("jax").entry("recompute_keep", kept)
    # The named policies miss one of the experts' outputs.
    if named and not offloaded and not (job.model.experts and "up" in kept):
        return named
    values = {"remat_policy": "custom"}
    for tensor, names in TENSORS.items():
        own = names if job.model.experts else names[:1]
        if not job.model.gated and tensor in ("gate", "up"):
            own = ("mlpwi",) if tensor == "up" else ()
        if tensor in (*offloaded, *kept):
            values |= dict.fromkeys(own, "offload" if tensor in offloaded else "device")
    return values


def _software(job: Job, plan: Plan) -> Document:
    values = {
        "dtype": DTYPES[job.compute_dtype],
        "opt_type": "sgd" if job.training.optimizer == "sgd" else "adamw",
        **spelt(job, plan, spelling_of("jax"))[0],
    }
    values.pop("remat_policy", None)
    if job.cluster.device.needs_xla:  # The table has the names of the GPUs' kernels.
        values |= {"attention": "flash"} if job.software.flash else {}
        if job.training.precision == "fp8":
            values |= {"quantization": "fp8_full", "use_qwix_quantization": True}
    elif job.software.attention_kernel == "best":  # cuDNN needs a bound on packed documents.
        documents = -(-job.training.seq // (job.training.document_length or job.training.seq))
        values["max_segments_per_seq"] = max(2 * documents, _LEAST_SEGMENTS)
    return values


def _notes(job: Job, plan: Plan, values: Document) -> Iterator[str]:
    yield "Checked against MaxText's source of August 2026, and never run on an accelerator."
    yield "Give run_name, base_output_directory and the data on the command line."
    if values["per_device_batch_size"] < 1:
        yield "MaxText loads a sequence for each device, and drops those beyond this batch."
    if plan.pp > 1:
        yield "MaxText spreads the embedding and the head over all stages; we price them on two."


def _write(job: Job, plan: Plan, form: str, cautions: Sequence[str]) -> Exported:
    hardware = "tpu" if job.cluster.device.needs_xla else "gpu"
    values = {"base_config": "base.yml", "hardware": hardware} | _model(job)
    for part in (_batch, _mesh, _context, _remat, _software):
        values |= present(part(job, plan))
    notes = tuple(_notes(job, plan, values))
    written = (*_WRITTEN, *held_keys(spelling_of("jax")))
    heading = [
        "Written by Shardwright.",
        title(job, plan),
        *cautions,
        *notes,
        remark(job, plan, written, whole_model(job.model)),
    ]
    return Exported(comments(heading) + yaml_text(values), notes, settings=as_text(values))


LAUNCHER = Launcher("MaxText", "jax", {"yaml": ".yml"}, _write)
