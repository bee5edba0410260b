"""`fit`: for full fine-tuning, LoRA and QLoRA, what fits on the job's devices with room, and how.

Every plan is data parallel over all devices, under settings that some trainer's export can write.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_DEVICES
from shardwright.core.progress import Progress
from shardwright.core.units import DTYPE_BYTES, GIB, format_duration
from shardwright.cost.caveats import caveats
from shardwright.model.counts import parameters
from shardwright.model.decoder import build_graph
from shardwright.planning.check.fixes import Fix
from shardwright.planning.defaults import complete
from shardwright.planning.fit.limits import MethodSearch
from shardwright.planning.fit.point import FitPoint, point_of
from shardwright.planning.fit.pricing import assumed_host_gib, host_needed_gib
from shardwright.planning.fit.setups import METHODS, Method, own_method
from shardwright.spec.custom_graph import GraphModel
from shardwright.spec.job import Job
from shardwright.spec.plan import PlanSection

# What a longer sequence runs into: the model's positions, or memory.
Limit: TypeAlias = Literal["positions", "device", "host"]
# A method, a sequence length and a micro-batch.
Cell: TypeAlias = tuple[Method, int, int]

# Sequences in a step: as a rule, and at most without a remark.
_BATCH_PER_DEVICE, _LARGEST_BATCH_PER_DEVICE = 8, 64
# A parameter's bytes under the leanest settings: weights, gradients and moments.
_LEAST_BYTES: Mapping[Method, float] = {"full": 2 + 2 + 2, "lora": 2, "qlora": DTYPE_BYTES["nf4"]}
_NAMES: Mapping[Method, str] = {"full": "full fine-tuning", "lora": "LoRA", "qlora": "QLoRA"}
_USUAL_NODE = 8
_MORE_DEVICES_TRIED = 3


@dataclass(frozen=True)
class MethodFit:
    """All None where not even a short sequence fits."""

    # At the job's sequence and batch; at its sequence, the largest micro-batch.
    fastest: FitPoint | None
    widest: FitPoint | None
    # At a micro-batch of 1.
    longest: FitPoint | None
    # The longest that takes nothing of the host. None too where that is `longest`.
    without_offload: FitPoint | None
    limit: Limit | None
    # Where the job's sequence does not fit: changes, each of which makes it or a shorter one fit.
    fixes: tuple[Fix, ...]
    # At the job's sequence. Otherwise `fastest` offloads only where that gains much.
    needs_offload: bool = False
    # What would be `fastest`, if the job gave a host that holds it.
    if_offloaded: FitPoint | None = None


@dataclass(frozen=True)
class FitResult:
    job: Job
    methods: Mapping[Method, MethodFit]
    recommended: FitPoint | None
    notes: tuple[str, ...]
    # The figure's cells, None where nothing fits. `with_grid` adds them.
    grid: Mapping[Cell, FitPoint | None] = field(default_factory=dict)

    def point(self, cell: object) -> FitPoint | None:
        """For a selection's key."""
        return next((point for key, point in self.grid.items() if key == cell), None)


def fit(job: Job, progress: Progress | None = None) -> FitResult:
    if isinstance(job.model, GraphModel):
        raise InputError(
            "fit needs a decoder that a trainer can load, and the model is a graph or a program; "
            "`plan` finds what fits for those",
            "model",
        )
    progress, methods = progress or Progress(), {}
    for number, method in enumerate(METHODS):
        progress.report("Fitting", number, len(METHODS))
        methods[method] = _method_fit(MethodSearch(job, method, progress), progress)
    recommended = _recommended(job, methods)
    return FitResult(job, methods, recommended, tuple(_notes(job, methods, recommended)))


def usual_batch(job: Job) -> int:
    return _BATCH_PER_DEVICE * job.cluster.devices


def batch_fix(job: Job) -> Fix | None:
    """For a batch of pretraining's size on a few cards, which would make very few updates."""
    if job.training.global_batch <= _LARGEST_BATCH_PER_DEVICE * job.cluster.devices:
        return None
    return Fix({"training.global_batch": usual_batch(job)}, f"a batch of {usual_batch(job):,}")


def least_state_gib(job: Job, method: Method) -> float:
    """A lower bound on the memory of all devices and hosts together."""
    return parameters(build_graph(job.model)).total * _LEAST_BYTES[method] / GIB


def _method_fit(search: MethodSearch, progress: Progress) -> MethodFit:
    # In this order, each question saves the next some work.
    ways = search.widest(), (plain := search.fastest()), search.longest()
    widest, fastest, longest, offloaded = (
        way and point_of(search.job, search.method, way)
        for way in (*ways, plain and search.much_faster_with_offload(plain))
    )
    needs_offload = bool(fastest and fastest.host_gib)
    if offloaded and search.job.cluster.host_memory_gib:  # A guess at the host is not enough.
        fastest, offloaded = offloaded, None
    if fastest and widest and fastest.micro_batch == widest.micro_batch:
        widest = fastest  # With no saver that gains nothing.
    fixes = () if fastest else tuple(_fixes(search, longest, progress))
    limit = _limit(search, longest) if longest else None
    on_devices = search.longest(offloads=False) if longest and longest.host_gib else None
    without_offload = on_devices and point_of(search.job, search.method, on_devices)
    return MethodFit(
        fastest, widest, longest, without_offload, limit, fixes, needs_offload, offloaded
    )


def _limit(search: MethodSearch, longest: FitPoint) -> Limit:
    if longest.seq == search.lengths[-1]:
        return "positions"
    host_gib = search.job.cluster.host_memory_gib
    if host_gib is None or not longest.host_gib:
        return "device"
    longer = search.lengths[search.lengths.index(longest.seq) + 1]
    ways = (way for s in search.setups if s.offloads for way in search.ways(s, longer))
    return "host" if any(way.fits_device and way.runs for way in ways) else "device"


def _fixes(search: MethodSearch, longest: FitPoint | None, progress: Progress) -> Iterator[Fix]:
    job = search.job
    if longest:
        yield Fix({"training.seq": longest.seq}, f"a sequence of {longest.seq:,} tokens")
    if job.training.seq > search.lengths[-1]:
        if not job.model.positions and job.model.max_positions:
            stretched = f"max_positions {job.training.seq:,}, if you stretch its positions"
            yield Fix({"model.max_positions": job.training.seq}, stretched)
        if not longest:
            most = search.lengths[-1]
            yield Fix({"training.seq": most}, f"the model's own {most:,} tokens")
        return
    ways = (way for ways in search.roomiest.values() for way in ways if way.micro_batch == 1)
    if hosts := [way.host_gib for way in ways if way.fits_device and way.runs]:
        needed = host_needed_gib(min(hosts))
        yield Fix({"cluster.host_memory_gib": needed}, f"offload to {needed:,} GiB of host memory")
    yield from _more_devices(job, search.method, progress)


def _more_devices(job: Job, method: Method, progress: Progress) -> Iterator[Fix]:
    """The first doubling on which it fits without offload. A lone node is filled up first."""
    cluster, least_gib, tried = job.cluster, least_state_gib(job, method), 0
    slots = cluster.slots or (0 if cluster.link_domain else _USUAL_NODE)
    while tried < _MORE_DEVICES_TRIED and 2 * cluster.devices <= MAX_DEVICES:
        if cluster.nodes == 1 and cluster.devices_per_node < slots:
            size = {"devices_per_node": min(2 * cluster.devices_per_node, slots)}
        else:
            size = {"nodes": 2 * cluster.nodes}
        cluster = cluster.model_copy(update=size)
        if cluster.devices * cluster.memory_gib < least_gib:
            continue
        tried += 1
        if MethodSearch(replace(job, cluster=cluster), method, progress).fits(offloads=False):
            keys = ("nodes", "devices_per_node")
            changed = [key for key in keys if getattr(cluster, key) != getattr(job.cluster, key)]
            nodes = f" in {cluster.nodes:,} nodes" if cluster.nodes > 1 else ""
            changes = {f"cluster.{key}": getattr(cluster, key) for key in changed}
            yield Fix(changes, f"{cluster.devices:,} devices{nodes}")
            return


def _recommended(job: Job, methods: Mapping[Method, MethodFit]) -> FitPoint | None:
    """The job's own kind of LoRA if that fits; else the most faithful that needs no offload."""
    lora, order = job.training.lora, METHODS[METHODS.index(own_method(job)) :]
    points = [point for method in order if (point := methods[method].fastest)]
    points = [point for point in points if point.trainers] or points
    on_devices = (point for point in points if lora or not methods[point.method].needs_offload)
    return next(on_devices, points[0] if points else None)


def _notes(
    job: Job, methods: Mapping[Method, MethodFit], recommended: FitPoint | None
) -> Iterator[str]:
    rows = ((each.fastest, each.without_offload, each.longest) for each in methods.values())
    points = [point for row in rows for point in row if point]
    if recommended and (fix := batch_fix(job)):
        yield (
            f"A global batch of {job.training.global_batch:,} makes one update every "
            f"{format_duration(recommended.step_s)}. For fine-tuning on these devices, "
            f"{fix.text} is more usual."
        )
    if recommended and (faster := methods[recommended.method].if_offloaded):
        yield (
            f"With offload, {_NAMES[faster.method]} would make {faster.tokens_per_s:,.0f} "
            f"tokens/s, in {host_needed_gib(faster.host_gib):,} GiB of RAM. "
            "Set cluster.host_memory_gib to have that recommended."
        )
    if altered := dict.fromkeys(point.method for point in points if point.alters_numerics):
        yield (
            f"For {' and '.join(_NAMES[method] for method in altered)}, some set-ups use "
            "8-bit Adam or bf16 weights, which alter the numerics: small updates may be lost."
        )
    if job.cluster.host_memory_gib is None and any(point.host_gib for point in points):
        yield host_note(job)
    if unwritten := dict.fromkeys(point.method for point in points if not point.trainers):
        which = f"its {' or '.join(unwritten)}" if any(p.trainers for p in points) else "this job"
        yield f"No trainer's export can write {which}; `export --to axolotl` says why."
    if shown := recommended or next(iter(points), None):
        yield from caveats(shown.job, complete(shown.job, shown.job.plan or PlanSection()))
    else:
        yield from job.cluster.caveats


def host_note(job: Job) -> str:
    return (
        "The host's memory is not given, so offload of weights and optimizer was tried on a guess "
        f"of {assumed_host_gib(job):,.0f} GiB. Set cluster.host_memory_gib to have it checked."
    )
