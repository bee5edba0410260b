"""What an estimate leaves out or takes on trust, said by name."""

from shardwright.cost import uncertainty
from shardwright.cost.memory import peak
from shardwright.model.adapters import EXPERT_PARTS
from shardwright.model.decoder import graph_of
from shardwright.sharding.stated import unplaced_axes
from shardwright.spec.custom_graph import GraphModel, ProgramModel
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan
from shardwright.spec.redaction import shown_entry


def memory_caveats(job: Job, plan: Plan, allocated_gib: float, host_gib: float) -> list[str]:
    """What bears on the verdict, and is not in the device's memory figure."""
    found = []
    if host_gib and job.cluster.host_memory_gib is None:
        found.append(
            f"Offload needs {host_gib:,.1f} GiB of host memory a node. "
            "Set cluster.host_memory_gib to have that checked."
        )
    if logits_gib := peak.logit_headroom_gib(job, plan, allocated_gib):
        found.append(
            "Memory is tight only because some stacks gather whole fp32 logits, which would add "
            f"{logits_gib:,.1f} GiB; training.fused_loss avoids that."
        )
    return found


def caveats(job: Job, plan: Plan) -> tuple[str, ...]:
    model, training, cluster = job.model, job.training, job.cluster
    blind = uncertainty.unmeasured(job, plan)
    unmodelled = "; ".join(map(shown_entry, job.unmodelled))
    applies = {
        f"No measured run has {' or '.join(blind)}, so the step time is less sure.": bool(blind),
        "Under zero 3, memory has been compared with PyTorch's tracker, and with no real run.": (
            plan.zero == 3
        ),
        "The calibration was fitted on another device or framework.": uncertainty.foreign(job),
        "Every expert is taken to be padded to its capacity.": (
            bool(model.experts) and job.software.pads_experts
        ),
        "The nodes do not divide evenly over the switches, so each is taken to have fewer.": any(
            ranks < min(nodes * cluster.devices_per_node, cluster.devices)
            for (ranks, _), nodes in zip(cluster.tiers, cluster.tier_nodes or (), strict=True)
        ),
        **dict.fromkeys(cluster.caveats, True),
        f"Left out of time and memory: {', '.join(model.left_out)}.": bool(model.left_out),
        "The vision tower is taken not to be loaded; set training.image_tokens or training.vision "
        "to count it.": bool(model.vision) and job.vision == "none",
        "The vision tower's weights are counted, and no image; set training.image_tokens if there "
        "are any.": job.vision != "none" and not training.image_tokens,
        "The indexer of sparse attention is taken to be frozen.": (
            bool(model.indexer) and not training.lora
        ),
        f"{job.framework.name} has no kernel for sparse attention, so every score is priced.": (
            job.software.masks_sparse_attention and bool(model.indexer or model.compressed)
        ),
        f"{job.framework.name} builds no multi-token prediction, so none is priced.": (
            bool(model.mtp_layers) and not job.software.builds_mtp
        ),
        f"Set at launch, and not modelled: {unmodelled}.": bool(unmodelled),
        "Routing is taken as balanced; set training.expert_imbalance if it is not.": (
            plan.ep > 1 and training.expert_imbalance == 1 and not job.software.pads_experts
        ),
        "Selective recompute repeats attention alone, which saves nothing under flash attention; "
        "plan.recompute_modules chooses other parts.": not job.saves_memory(plan.policy),
        "Forward only: a block's tensors count as all live at once, and there is no KV cache.": (
            job.sharding.forward_only
        ),
        "transformers has no SDPA for this model, so attention is eager. If a FlashAttention for "
        "it runs on your device, set training.attention_kernel.": (
            job.lacks_sdpa
            and job.has_flash
            and not (job.software.flash or training.attention_kernel)
        ),
        "Routed experts get no LoRA adapters.": bool(
            training.lora and model.experts and not {*training.lora.targets} & {*EXPERT_PARTS}
        ),
        "Embeddings, norms and head are taken to stay in 16 bits; set training.lora.upcast if your "
        "code calls prepare_model_for_kbit_training.": bool(
            training.lora
            and training.lora.base in ("nf4", "int8")
            and "upcast" not in training.lora.model_fields_set
            and plan.zero == 0
        ),
        "A batch counts pairs, and both sequences of a pair are taken to be seq long.": (
            training.method == "dpo"
        ),
        "Only training is priced: generating the student's completions, as TRL does, is not.": (
            training.method == "distill"
        ),
        "Only what layers hand to one another is priced between pipeline stages, and not what a "
        "block reads from an earlier one.": plan.pp > 1 and _skips_stages(job),
        "Routed experts are taken to be quantised too. Under transformers 5 that takes axolotl's "
        "quantize_moe_experts, on CUDA.": bool(
            model.experts and training.lora and training.lora.base in ("nf4", "int8")
        ),
        "Documents are taken to be of one length, and a ring to send all keys regardless.": bool(
            training.document_length and training.document_length < training.seq
        ),
    }
    return (*(text for text, true in applies.items() if true), *_of_program(job, plan))


def _skips_stages(job: Job) -> bool:
    return isinstance(job.model, GraphModel) and bool(graph_of(job).skipping_edges)


def _of_program(job: Job, plan: Plan) -> list[str]:
    if not isinstance(job.model, ProgramModel):
        return []
    notes, dtype = job.model.program.notes, job.model.program.matmul_dtype
    if dtype != job.training.precision:
        notes.append(f"matmuls are in {dtype}, and priced in {job.training.precision}")
    trace = job.model.program.trace
    if trace.framework == "torch" and not trace.checkpointed_flops and plan.recompute == "none":
        notes.append(
            "no activation checkpointing is seen, but torch.export can hide it; "
            "if you use it, set plan.recompute"
        )
    if job.model.states_shardings and job.mesh:
        for axis, name in unplaced_axes(graph_of(job), dict(job.mesh)).items():
            notes.append(
                f"{axis} divides no single dim of {name}, which is priced as not split by it"
            )
    return [f"In the program, {note}." for note in notes]
