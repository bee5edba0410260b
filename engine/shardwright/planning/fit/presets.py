"""`fit` without a model: the largest presets that each method can train."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from shardwright.core.progress import Progress
from shardwright.model.counts import parameters
from shardwright.model.decoder import build_graph
from shardwright.planning.fit.fit import host_note, least_state_gib
from shardwright.planning.fit.limits import MethodSearch
from shardwright.planning.fit.point import FitPoint, point_of
from shardwright.planning.fit.pricing import HOST_SHARE, assumed_host_gib
from shardwright.planning.fit.setups import METHODS, Method
from shardwright.spec import presets
from shardwright.spec.job import Job
from shardwright.spec.model import Model

_LISTED_ON_DEVICES = 2


@dataclass(frozen=True)
class PresetFit:
    preset: str
    parameters: int
    # At the job's sequence and batch.
    point: FitPoint


@dataclass(frozen=True)
class LargestPresets:
    job: Job
    # The largest first: one that needs offload, if it is larger, and two that need none.
    methods: Mapping[Method, tuple[PresetFit, ...]]
    notes: tuple[str, ...]


def largest_presets(job: Job, progress: Progress | None = None) -> LargestPresets:
    """The job's own model is passed over."""
    progress, sized = progress or Progress(), []
    for name in presets.unshadowed("models"):
        model = Model.read(presets.built_in("models", name), "model")
        if model.family and job.training.seq <= (model.longest_seq or job.training.seq):
            sized.append((parameters(build_graph(model)).total, name, replace(job, model=model)))
    sized.sort(key=lambda entry: -entry[0])
    methods = {}
    for number, method in enumerate(METHODS):
        progress.report("Trying the presets", number, len(METHODS))
        methods[method] = tuple(_largest(sized, method, progress))
    offloads = any(each.point.host_gib for listed in methods.values() for each in listed)
    notes = [host_note(job)] if offloads and job.cluster.host_memory_gib is None else []
    return LargestPresets(job, methods, (*notes, *job.cluster.caveats))


def _largest(
    sized: list[tuple[int, str, Job]], method: Method, progress: Progress
) -> Iterator[PresetFit]:
    listed = on_devices = 0
    for count, name, job in sized:
        cluster, least_gib = job.cluster, least_state_gib(job, method)
        host_gib = HOST_SHARE * cluster.nodes * (cluster.host_memory_gib or assumed_host_gib(job))
        may_stay = least_gib <= cluster.devices * cluster.memory_gib
        if not (may_stay or (not listed and least_gib <= host_gib)):
            continue
        search = MethodSearch(job, method, progress)
        stays = may_stay and search.fits(offloads=False)
        moves = not (stays or listed) and search.fits(offloads=True)
        way = search.fastest(offloads=moves) if stays or moves else None
        if way and (point := point_of(job, method, way)).trainers:
            yield PresetFit(name, count, replace(point, changes={"model": name} | point.changes))
            listed, on_devices = listed + 1, on_devices + (not way.host_gib)
        if on_devices == _LISTED_ON_DEVICES:
            return
