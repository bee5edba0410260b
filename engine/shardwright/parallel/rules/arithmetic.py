"""Rules that hold in every framework: degrees divide what they split."""

from shardwright.core.arrays import Ints
from shardwright.parallel.plans import Plans
from shardwright.parallel.rules.rule import Case, Rule
from shardwright.spec.job import Job

_DEGREES = ("dp", "tp", "pp", "cp")


def padded_vocab(job: Job, tp: Ints) -> Ints:
    multiple = job.framework.vocab_multiple * tp
    return -(-job.model.vocab // multiple) * multiple


def _product(p: Plans) -> Ints:
    # In floats, since four typed degrees can overflow 64 bits.
    product: Ints = (1.0 * p.dp * p.tp * p.pp * p.cp).clip(max=2.0**62).astype(int)
    return product


def _tp_divides(dim: str, what: str) -> Rule:
    return Rule(
        f"tp.{dim}",
        lambda c, p: c.size(dim) % p.tp != 0,
        f"tp {{tp}} does not divide {what}",
        ("tp",),
        figures=lambda c, p: {"size": c.size(dim)},
    )


def _inner_ranks(p: Plans) -> Ints:
    ranks = p.dp // p.dp
    for dimension in p.order[: p.order.index("pp")]:
        ranks = ranks * getattr(p, dimension)
    return ranks


def _recomputes_too_many(c: Case, p: Plans) -> bool:
    pairs = zip(p.stage_recompute or (), p.stage_layers or (), strict=False)
    return any(recomputed > layers for recomputed, layers in pairs)


RULES = (
    Rule(
        "devices",
        lambda c, p: _product(p) != c.devices,
        "dp {dp} × tp {tp} × pp {pp} × cp {cp} = {product}, but the cluster has "
        "{c.cluster.nodes} nodes × {c.cluster.devices_per_node} = {c.devices} devices",
        (*_DEGREES, "nodes"),
        figures=lambda c, p: {"product": _product(p)},
    ),
    Rule(
        "batch",
        lambda c, p: p.global_batch % (p.dp * p.micro_batch) != 0,
        "global_batch {global_batch} does not divide by dp {dp} × micro_batch {micro_batch}",
        ("micro_batch", "global_batch", "dp"),
    ),
    Rule(
        "batch.accumulates",
        lambda c, p: (not c.training.accumulates) & (p.pp == 1) & (p.micro_batches > 1),
        "{micro_batches} micro-batches without a pipeline need gradient accumulation, "
        "and training.accumulates is false",
        ("micro_batch", "global_batch", "accumulates"),
    ),
    _tp_divides("heads", "the {size} attention heads"),
    _tp_divides("ffn", "the MLP's width of {size}"),
    _tp_divides("shared_ffn", "the shared experts' width of {size}"),
    _tp_divides("linear_heads", "the {size} key heads of linear attention"),
    _tp_divides("mamba_groups", "the {size} Mamba groups"),
    Rule(
        "sp.seq",
        lambda c, p: p.sp & (p.tp > 1) & (c.seq % (p.cp * p.tp) != 0),
        "with sp, seq {c.seq} must divide by cp {cp} × tp {tp}",
        ("sp", "tp", "cp"),
    ),
    Rule(
        "ep.experts",
        lambda c, p: (c.model.experts or 1) % p.ep != 0,
        "ep {ep} does not divide the experts, of which the model has {c.model.experts}",
        ("ep",),
    ),
    Rule(
        "etp.ffn",
        lambda c, p: c.size("expert_ffn") % p.etp != 0,
        "etp {etp} does not divide an expert's width of {c.model.expert_ffn}",
        ("etp",),
    ),
    Rule(
        "ep.devices",
        lambda c, p: (p.ep * p.etp > 1) & (c.devices % (p.etp * p.ep * p.pp) != 0),
        "etp {etp} × ep {ep} × pp {pp} = {product} does not divide the {c.devices} devices",
        ("etp", "ep", "pp"),
        figures=lambda c, p: {"product": p.etp * p.ep * p.pp},
    ),
    Rule(
        "ep.order",
        lambda c, p: (p.order[-1] != "pp") & (p.pp > 1) & (_inner_ranks(p) % (p.etp * p.ep) != 0),
        "etp {etp} × ep {ep} must divide the {inner} ranks that this order puts inside pp",
        ("order", "ep", "etp"),
        figures=lambda c, p: {"inner": _inner_ranks(p)},
    ),
    Rule(
        "op",
        lambda c, p: (p.zero > 0) & (p.dp * p.cp % p.op != 0),
        "op {op} does not divide dp {dp} × cp {cp}",
        ("op",),
    ),
    Rule(
        "vpp.pp",
        lambda c, p: (p.vpp > 1) & (p.pp == 1),
        "vpp {vpp} interleaves pipeline stages, and needs pp above 1",
        ("vpp", "pp"),
    ),
    Rule(
        "vpp.schedule",
        lambda c, p: (p.vpp > 1) != (p.schedule == "interleaved"),
        "schedule {schedule} does not go with vpp {vpp}: interleaved is for vpp above 1, alone",
        ("schedule", "vpp"),
    ),
    Rule(
        "pp.layers",
        lambda c, p: p.pp * p.vpp > c.model.layers + 2,
        "pp {pp} × vpp {vpp} makes more chunks than there are parts to put in them: "
        "{c.model.layers} layers, the embedding and the head",
        ("vpp", "pp"),
    ),
    Rule(
        "stage_layers.chunks",
        lambda c, p: p.stage_layers is not None and len(p.stage_layers) != p.pp * p.vpp,
        "stage_layers has {count} numbers, but needs pp {pp} × vpp {vpp} of them",
        ("stage_layers",),
        figures=lambda c, p: {"count": len(p.stage_layers or ())},
    ),
    Rule(
        "stage_layers.sum",
        lambda c, p: p.stage_layers is not None and sum(p.stage_layers) != c.model.layers,
        "stage_layers sums to {total}, but the model has {c.model.layers} layers",
        ("stage_layers",),
        figures=lambda c, p: {"total": sum(p.stage_layers or ())},
    ),
    Rule(
        "stage_recompute",
        lambda c, p: (
            p.stage_recompute is not None
            and (len(p.stage_recompute) != p.pp * p.vpp) | _recomputes_too_many(c, p)
        ),
        "stage_recompute needs pp {pp} × vpp {vpp} numbers, each at most its chunk's layers",
        ("stage_recompute",),
    ),
    Rule(
        "precision",
        lambda c, p: (
            (c.training.precision == "fp8" and not c.cluster.device.fp8_tflops)
            or (c.training.precision == "bf16" and not c.cluster.device.bf16)
        ),
        "{c.cluster.device.name} has no {c.training.precision} matmul units",
        ("precision",),
    ),
    Rule(
        "zero.no_effect",
        lambda c, p: (p.zero > 0) & (p.dp * p.cp == 1),
        "zero {zero} shards over dp {dp} × cp {cp} = 1 device, and so saves no memory",
        ("zero",),
        "warning",
    ),
    Rule(
        "vocab.padded",
        lambda c, p: padded_vocab(c.job, p.tp) != c.model.vocab,
        "the vocabulary of {c.model.vocab:,} is padded to {padded:,} at tp {tp}; "
        "a checkpoint must have that many rows",
        severity="warning",
        figures=lambda c, p: {"padded": padded_vocab(c.job, p.tp)},
    ),
)
