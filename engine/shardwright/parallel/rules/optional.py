"""Rules that only some frameworks have. A profile lists its own by name."""

from shardwright.core.arrays import Ints, Mask
from shardwright.parallel.plans import Plans
from shardwright.parallel.rules.rule import Case, Rule


def _not_power_of_two(degree: Ints) -> Mask:
    uneven: Mask = degree & (degree - 1) != 0
    return uneven


def _fused_qkv(c: Case) -> int:
    return (c.size("heads") + 2 * c.size("kv_heads")) * c.size("head_dim") * (not c.model.kv_rank)


def _uneven_stages(c: Case, p: Plans) -> Mask:
    given = len(set(p.stage_layers or ())) > 1
    uneven: Mask = given | (c.model.layers % (p.pp * p.vpp) != 0)
    return uneven


RULES = (
    Rule(
        "tp.kv_heads",
        lambda c, p: (c.size("kv_heads") % p.tp != 0) & (p.tp % c.model.kv_heads != 0),
        "tp {tp} is neither a divisor nor a multiple of the {c.model.kv_heads} KV heads",
        ("tp",),
        listed_as="tp.matches_kv_heads",
    ),
    Rule(
        "tp.kv_heads",
        lambda c, p: c.size("kv_heads") % p.tp != 0,
        "tp {tp} does not divide the {c.model.kv_heads} KV heads",
        ("tp",),
        listed_as="tp.divides_kv_heads",
    ),
    Rule(
        "tp.qkv",
        lambda c, p: _fused_qkv(c) % p.tp != 0,
        "tp {tp} does not divide the fused QKV width, ({c.model.heads} + 2 × {c.model.kv_heads}) "
        "× {c.model.head_dim}",
        ("tp",),
    ),
    Rule(
        "tp.power_of_two",
        lambda c, p: _not_power_of_two(p.tp),
        "tp {tp} is not a power of two",
        ("tp",),
    ),
    Rule(
        "op.power_of_two",
        lambda c, p: (p.zero > 0) & _not_power_of_two(p.op),
        "op {op} is not a power of two",
        ("op", "zero"),
    ),
    Rule(
        "vpp.micro_batches",
        lambda c, p: (p.vpp > 1) & (p.micro_batches % p.pp != 0),
        "interleaving needs a multiple of pp {pp} micro-batches, and global_batch {global_batch} "
        "/ (dp {dp} × micro_batch {micro_batch}) is {micro_batches}",
        ("global_batch", "micro_batch", "vpp"),
    ),
    Rule(
        "vpp.overlap",
        lambda c, p: (not c.job.overlap) & (p.vpp > 1) & (p.pp == 2),
        "without overlap of transfers, interleaving needs pp above 2",
        ("vpp", "overlap", "pp"),
    ),
    Rule(
        "pp.micro_batches",
        lambda c, p: (p.schedule != "gpipe") & (p.micro_batches < p.pp),
        "pp {pp} needs at least as many micro-batches, and global_batch {global_batch} "
        "/ (dp {dp} × micro_batch {micro_batch}) is {micro_batches}",
        ("global_batch", "micro_batch", "pp"),
    ),
    Rule(
        "pp.tied",
        lambda c, p: c.model.tied & (p.pp > 1),
        "the embedding and the head are tied, so pp {pp} cannot put them on different stages",
        ("pp",),
    ),
    Rule(
        "pp.mtp",
        lambda c, p: (c.model.mtp_layers > 0) & (p.pp > 1),
        "multi-token prediction does not run with pp {pp}",
        ("pp", "mtp_layers"),
    ),
    Rule(
        "pp.zero",
        lambda c, p: (p.pp > 1) & (p.zero > 1),
        "a pipeline (pp {pp}) takes zero 0 or 1, not {zero}",
        ("zero", "pp"),
    ),
    Rule(
        "ep.sp",
        lambda c, p: (c.size("experts") > 0) & (p.tp > 1) & ~p.sp,
        "experts with tp {tp} need sp",
        ("sp", "tp"),
    ),
    Rule(
        "ep.tp",
        lambda c, p: (c.size("experts") > 0) & (p.ep < p.tp),
        "experts need ep at least as large as tp, and ep {ep} is below tp {tp}",
        ("ep", "tp"),
    ),
    Rule(
        "ep.op",
        lambda c, p: (p.zero > 0) & (p.op * p.tp % p.ep != 0),
        "ep {ep} does not divide op {op} × tp {tp}",
        ("ep", "op"),
    ),
    Rule(
        "ep.zero",
        lambda c, p: (p.ep > 1) & (p.zero == 3),
        "expert parallelism (ep {ep}) does not run with zero 3",
        ("zero", "ep"),
    ),
    Rule(
        "offload.zero",
        lambda c, p: c.training.offload & (p.zero == 0),
        "offload moves sharded optimizer state, and needs zero above 0",
        ("zero", "offload"),
    ),
    Rule(
        "unverified.kv_heads",
        lambda c, p: c.size("kv_heads") % p.tp != 0,
        "tp {tp} does not divide the {c.model.kv_heads} KV heads, which is not known to run",
        ("tp",),
        "unverified",
    ),
    Rule(
        "unverified.uneven_stages",
        _uneven_stages,
        "{c.model.layers} layers split unevenly over pp {pp} × vpp {vpp}, "
        "which is not known to run",
        ("pp", "vpp", "stage_layers"),
        "unverified",
    ),
    Rule(
        "unverified.tied",
        lambda c, p: c.model.tied & (p.pp > 1),
        "tied embeddings with pp {pp} are not known to run",
        ("pp",),
        "unverified",
    ),
    Rule(
        "unverified.zero",
        lambda c, p: (p.pp > 1) & (p.zero > 1),
        "zero {zero} with pp {pp} is not known to run",
        ("zero",),
        "unverified",
    ),
    Rule(
        "unverified.ep",
        lambda c, p: (p.ep > 1) & (p.dp % p.ep != 0),
        "ep {ep} does not divide dp {dp}, which is not known to run",
        ("ep",),
        "unverified",
    ),
)
