"""A model and its plan as Megatron's flags and environment, in a torchrun or a Slurm script."""

import shlex
from collections.abc import Iterator, Sequence

from shardwright.core.documents import Document
from shardwright.formats.exporters import plan_facts
from shardwright.formats.exporters.config_syntax import comments, template
from shardwright.formats.exporters.job_comment import model_label, remark, title
from shardwright.formats.exporters.model.megatron import model_flags
from shardwright.formats.exporters.software import spelt
from shardwright.formats.exporters.target import CannotExportError, Exported, Launcher
from shardwright.parallel.spellings import spelling_of
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan
from shardwright.spec.software import SETTINGS
from shardwright.spec.training import NARROW_STATE

_CP_COMM = {"ring": "p2p", "all_gather": "all_gather", "ulysses": "a2a", "hybrid": "a2a+p2p"}
# From here on Megatron warns that routing in 16 bits is unstable.
_MANY_EXPERTS = 32
_FSDP = {2: "optim_grads", 3: "optim_grads_params"}
_OPTIMIZERS: dict[str, Document] = {
    "adam": {"--optimizer": "adam"},
    "adamw": {"--optimizer": "adam"},
    "adam_bf16": {"--optimizer": "adam", "--exp-avg-dtype": "bf16", "--exp-avg-sq-dtype": "bf16"},
    "adam_8bit": {"--optimizer": "adam", "--exp-avg-dtype": "fp8", "--exp-avg-sq-dtype": "fp8"},
    "momentum": {"--optimizer": "sgd", "--sgd-momentum": 0.9},
    "sgd": {"--optimizer": "sgd", "--sgd-momentum": 0},
    "lion": {"--optimizer": "lion"},
    "muon": {"--optimizer": "muon"},
}
_WRITTEN = (
    "seq", "global_batch", "precision", "flash", "overlap", "fused_loss", "grad_dtype",
    "optimizer", "offload", "fp8_format", *SETTINGS,
)  # fmt: skip


def _parallel(job: Job, plan: Plan) -> Document:
    experts, algo = bool(job.model.experts), plan.cp > 1 and plan.cp_algo
    inner = plan.ulysses or 1
    copies = plan.dp * plan.cp // plan.op if plan.zero else 1
    return {
        "--tensor-model-parallel-size": plan.tp,
        "--sequence-parallel": plan.sp and plan.tp > 1,
        "--pipeline-model-parallel-size": plan.pp,
        **_stages(job, plan),
        "--context-parallel-size": plan.cp,
        "--cp-comm-type": algo and _CP_COMM[algo],
        "--hierarchical-context-parallel-sizes": algo == "hybrid" and [inner, plan.cp // inner],
        "--expert-model-parallel-size": experts and plan.ep,
        # It defaults to tp.
        "--expert-tensor-parallel-size": experts and plan.etp,
        "--use-tp-pp-dp-mapping": plan.order in job.framework.other_orders
        or not plan_facts.same_ranks(plan, job.framework.order),
        "--use-distributed-optimizer": plan.zero > 0,
        "--num-distributed-optimizer-instances": copies > 1 and copies,
        "--use-megatron-fsdp": plan.zero > 1,
        "--data-parallel-sharding-strategy": _FSDP.get(plan.zero),
        "--ckpt-format": plan.zero > 1 and "fsdp_dtensor",
    }


def _stages(job: Job, plan: Plan) -> Document:
    if len(set(plan.stage_layers)) == 1:
        return {"--num-virtual-stages-per-pipeline-rank": plan.vpp > 1 and plan.vpp}
    chunks = "|".join(f"t*{count}" if count > 1 else "t" * count for count in plan.stage_layers)
    return {"--pipeline-model-parallel-layout": f"E{chunks}{'m' * job.model.mtp_layers}L"}


def _recompute(job: Job, plan: Plan) -> Document:
    if plan.recompute != "full":
        modules = job.resolved(plan.policy).recompute_modules
        return {
            "--recompute-granularity": plan.recompute != "none" and plan.recompute,
            "--recompute-modules": modules and list(modules),
        }
    # uniform would also repeat the multi-token-prediction layers, which are priced as kept.
    block = plan_facts.recomputes_some(plan) or job.model.mtp_layers
    return {
        "--recompute-granularity": "full",
        "--recompute-method": "block" if block else "uniform",
        "--recompute-num-layers": max(plan_facts.recomputed(plan)) if block else 1,
    }


def _overlap(job: Job, plan: Plan) -> Document:
    if not job.software.overlap:
        return {"--no-overlap-p2p-communication": True}
    # Below zero 3, the second is the setting weight_overlap.
    return {"--overlap-grad-reduce": True, "--overlap-param-gather": plan.zero == 3}


def _software(job: Job, plan: Plan) -> tuple[Document, dict[str, str]]:
    """The flags of the software settings, and their environment."""
    spelling = spelling_of("megatron")
    names, environment = spelt(job, plan, spelling)
    flags: Document = {}
    for name, value in names.items():
        turned_off = value is False and spelling.absent.get(name) is True
        flags[f"--{'no-' if turned_off else ''}{name.replace('_', '-')}"] = turned_off or value
    return flags | _expert_kernels(job) | _graphed(job, plan), environment


def _expert_kernels(job: Job) -> Document:
    """The price is that of fused routing and permutation, which are off unless asked for."""
    if not job.model.experts:
        return {}
    wide = job.software.dispatches_per_node or job.model.experts >= _MANY_EXPERTS
    return {
        "--moe-permute-fusion": True,
        "--moe-router-fusion": True,
        "--no-moe-grouped-gemm": not job.cluster.device.bf16,  # It asserts before Ampere.
        "--moe-router-dtype": wide and "fp32",
    }


def _graphed(job: Job, plan: Plan) -> Document:
    """Experts take a varying number of tokens, so a graph of their layer ends at the router."""
    software = job.software
    if not (software.cuda_graphs and job.model.experts):
        return {}
    modules = ["attn"]
    if "moe" not in (job.resolved(plan.policy).recompute_modules or ()):
        modules.append("moe_router")
        if not (software.capacity_factor and software.dispatcher == "alltoall"):
            modules.append("moe_preprocess")
    return {"--cuda-graph-modules": modules}


def needs(job: Job, plan: Plan) -> Iterator[str]:
    """What the run takes beyond Megatron's own requirements."""
    software = job.software
    if software.fused_loss:
        yield "Its fused loss needs Transformer Engine 2.19 or later."
    if job.model.experts and software.dispatches_per_node:
        yield f"The dispatcher {software.dispatcher} needs DeepEP installed."
    if plan.recompute == "full" and _software(job, plan)[0].get(
        "--overlap-moe-expert-parallel-comm"
    ):
        yield "It needs megatron-core 0.21: 0.20 refuses expert overlap with full recompute."
    if plan.zero > 1:
        yield (
            f"ZeRO {plan.zero} is {job.framework.fsdp_name}, whose checkpoints have a format of "
            "their own, fsdp_dtensor."
        )


def _training(job: Job, plan: Plan) -> Document:
    training, dtype = job.training, job.compute_dtype
    wide = job.gradient_bytes == 4
    return {
        "--seq-length": training.seq,
        "--micro-batch-size": plan.micro_batch,
        "--global-batch-size": plan.global_batch,
        f"--{dtype}": dtype != "fp32",
        "--fp8-format": training.precision == "fp8" and training.fp8_format,
        "--grad-reduce-in-bf16": dtype == "bf16" and not wide,
        "--accumulate-allreduce-grads-in-fp32": dtype == "fp16" and wide,
        "--megatron-fsdp-main-grads-dtype": plan.zero > 1 and ("fp32" if wide else dtype),
        "--transformer-impl": "transformer_engine",
        # It would build seq × seq for each sample, though attention makes its own mask.
        "--no-create-attention-mask-in-dataloader": True,
        "--dataloader-inter-document-masking": job.packs_documents,
        **_recompute(job, plan),
        **_overlap(job, plan),
        **_OPTIMIZERS[str(training.optimizer)],
        "--use-precision-aware-optimizer": training.offload or training.optimizer in NARROW_STATE,
        "--optimizer-cpu-offload": training.offload,
        "--optimizer-offload-fraction": training.offload and 1.0,
    }


def _connections(plan: Plan) -> dict[str, str]:
    # tp and cp need 1 before Blackwell, and FSDP refuses it.
    if plan.zero > 1:
        return {"CUDA_DEVICE_MAX_CONNECTIONS": "8"}
    return {"CUDA_DEVICE_MAX_CONNECTIONS": "1"} if plan.tp * plan.cp > 1 else {}


def _words(flags: Document) -> Iterator[list[str]]:
    for flag, value in flags.items():
        if value is True:
            yield [flag]
        elif value is not None and value is not False:
            yield [flag, *map(str, value if isinstance(value, list) else [value])]


def _segment(job: Job) -> str:
    """Slurm's option that keeps the nodes of one priced NVLink domain in one rack."""
    nodes = job.cluster.domain // job.cluster.devices_per_node
    return f"#SBATCH --segment={nodes}\n" if nodes > 1 else ""


def launch_flags(job: Job, plan: Plan) -> tuple[Document, dict[str, str]]:
    """All flags but the model's, and the environment."""
    software, variables = _software(job, plan)
    return _parallel(job, plan) | _training(job, plan) | software, _connections(plan) | variables


def _write(job: Job, plan: Plan, form: str, cautions: Sequence[str]) -> Exported:
    if job.training.lora:
        raise CannotExportError("Megatron-LM's script has no LoRA; export to megatron-bridge")
    software, variables = _software(job, plan)
    groups = {
        "MODEL_ARGS": list(_words(model_flags(job.model, job.training.seq))),
        "PARALLEL_ARGS": list(_words(_parallel(job, plan))),
        "TRAINING_ARGS": list(_words(_training(job, plan) | software)),
    }
    env = _connections(plan) | variables
    flags = [flag for group in groups.values() for flag in group]
    arrays = (
        f"{name}=(\n" + "".join(f"    {shlex.join(flag)}\n" for flag in group) + ")\n"
        for name, group in groups.items()
    )
    notes = tuple(needs(job, plan))
    if job.model.experts and job.cluster.device.bf16:
        notes += ("Grouped GEMM is on by default in 0.21. Under 0.20, add --moe-grouped-gemm.",)
    if steps := job.training.steps(plan.global_batch):
        notes += (f"Give it --train-iters {steps} and your data. Without, it takes 20 mock steps.",)
    comment = remark(job, plan, _WRITTEN, model_label(job.model))
    heading = [title(job, plan), *cautions, *notes, comment]
    body = template("megatron.sh").substitute(
        heading=comments(heading),
        settings="".join((*(f"export {key}={value}\n" for key, value in env.items()), *arrays)),
    )
    text = template(f"{form}.sh").substitute(
        body=body,
        name=plan.name,
        nodes=job.cluster.nodes,
        devices=job.cluster.devices_per_node,
        segment=_segment(job),
    )
    return Exported(
        text,
        notes=notes,
        data={"args": [word for flag in flags for word in flag], "env": env},
        settings={flag: " ".join(values) for flag, *values in flags} | env,
    )


LAUNCHER = Launcher("Megatron", "megatron", {"torchrun": ".sh", "slurm": ".sbatch"}, _write)
