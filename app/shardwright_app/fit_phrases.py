"""The words of `fit`, for its command, its figure and the window."""

from collections.abc import Mapping

from shardwright.cost.memory.peak import of_capacity
from shardwright.planning.fit.fit import FitResult, Limit, MethodFit
from shardwright.planning.fit.point import FitPoint
from shardwright.planning.fit.pricing import host_needed_gib
from shardwright.planning.fit.setups import METHODS, Method, own_method
from shardwright_app.phrases import speed_words

METHOD_NAMES: Mapping[Method, str] = {"full": "Full fine-tuning", "lora": "LoRA", "qlora": "QLoRA"}

_LIMITS: Mapping[Limit | None, str] = {
    "positions": " (the model's limit)",
    "host": " (the host's limit)",
}
_DRAWBACKS: Mapping[Method, str] = {
    "lora": "trains only adapters",
    "qlora": "rounds the frozen weights to 4 bits",
}
# A smaller lead needs no excuse.
_NOTICEABLE = 1.02


def answer(found: FitResult) -> str:
    seq = f"{found.job.training.seq:,} tokens"
    if point := found.recommended:
        return f"{METHOD_NAMES[point.method]} fits at {seq}: {point_figures(point)}."
    if points := [each.longest for each in found.methods.values() if each.longest]:
        point = max(points, key=lambda point: point.seq)
        name = METHOD_NAMES[point.method]
        return f"Nothing fits at {seq}. {name} fits {reach(found.methods[point.method])}."
    return "No method fits on these devices, even with a short sequence."


def why_not_faster(found: FitResult) -> str:
    """Why a faster method, or one without offload, is not the recommended one; or else empty."""
    points = [each.fastest for each in found.methods.values() if each.fastest]
    if not (chosen := found.recommended):
        return ""
    best = max(points, key=lambda point: point.tokens_per_s)
    if (ratio := best.tokens_per_s / chosen.tokens_per_s) < _NOTICEABLE:
        return _why_offload(chosen, points)
    if METHODS.index(best.method) > METHODS.index(chosen.method):
        reason = _DRAWBACKS[best.method]
    elif METHODS.index(best.method) < METHODS.index(own_method(found.job)):
        reason = f"the job asks for {METHOD_NAMES[own_method(found.job)]}"
    else:
        reason = "needs offload" if best.trainers else "no trainer's file can state it"
    return f"{METHOD_NAMES[best.method]} is {speed_words(ratio)}, but {reason}."


def _why_offload(chosen: FitPoint, points: list[FitPoint]) -> str:
    later = METHODS[METHODS.index(chosen.method) + 1 :]
    other = next((p for p in points if p.method in later and not p.host_gib), None)
    if not (chosen.host_gib and other):
        return ""
    return f"{METHOD_NAMES[other.method]} needs no offload, but {_DRAWBACKS[other.method]}."


def reach(found: MethodFit) -> str:
    """As in "up to 864 tokens; with offload, up to 40,960 (the model's limit)"."""
    if found.longest is None:
        return "does not fit"
    longest, limit = found.longest, _LIMITS.get(found.limit, "")
    if not longest.host_gib:
        return f"up to {longest.seq:,} tokens{limit}"
    offloaded = f"with offload, up to {longest.seq:,} tokens{limit}"
    if longest.job.cluster.host_memory_gib is None:
        offloaded += f"; that length needs {host_needed_gib(longest.host_gib):,} GiB of RAM"
    if (on_devices := found.without_offload) is None:
        return f"only {offloaded}"
    if on_devices.seq >= longest.seq:
        return f"up to {longest.seq:,} tokens{limit}"
    return f"up to {on_devices.seq:,} tokens; {offloaded}"


def host_need(point: FitPoint) -> str:
    """What to have, which is more than what is offloaded."""
    if given_gib := point.job.cluster.host_memory_gib:
        return f"offloads {point.host_gib:,.1f} of {given_gib:,.0f} GiB of RAM"
    return f"needs {host_needed_gib(point.host_gib):,} GiB of RAM"


def point_figures(point: FitPoint) -> str:
    memory = of_capacity(point.device_gib, point.job.cluster.memory_gib)
    host = f"; it {host_need(point)}" if point.host_gib else ""
    return f"{point.tokens_per_s:,.0f} tokens/s in {memory}{host}"


def point_settings(point: FitPoint) -> str:
    return ", ".join(point.settings) or "the defaults"


def point_line(point: FitPoint) -> str:
    size = f"{point.seq:,} tokens and a micro-batch of {point.micro_batch:,}"
    return f"{METHOD_NAMES[point.method]} at {size}: {point_figures(point)}"


def to_install(point: FitPoint) -> str:
    return ", ".join((*point.trainers[:1], *point.install))
