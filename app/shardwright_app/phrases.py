"""Words that the commands, the figures, the report and the window have in common."""

import json
import shlex
from collections.abc import Sequence
from pathlib import PureWindowsPath

from shardwright.core.slice_shapes import shape_text
from shardwright.core.units import format_bytes, format_time
from shardwright.cost.estimate import Estimate
from shardwright.cost.memory.peak import of_capacity
from shardwright.parallel.process_groups import Link
from shardwright.parallel.torus_order import PLACE
from shardwright.planning.collectives.difference import Difference, ShardingChange
from shardwright.planning.collectives.entry import ListedCollective, step_bytes
from shardwright.planning.improve.change import Change
from shardwright.planning.improve.improve import Advice
from shardwright.spec.cluster import Cluster
from shardwright.spec.job import Job
from shardwright.spec.presets import device_title

_FOUND = {
    "invalid": "Changes that make it valid and fit, fastest first:",
    "fails": "The smallest changes that fit, by time lost:",
    "tight": "The smallest changes that leave room to spare, by time lost:",
    "fits": "The changes that gain most:",
}
_SUGGESTED = {"fits": "gain most", "tight": "help most", "fails": "make it fit"}
_NOT_FOUND = {
    "invalid": "No change was found that makes it valid and fit.",
    "fails": "No change was found that fits.",
    "tight": "No change was found that leaves more room. It is worth a short trial as it is.",
    "fits": "No change was found that is faster and fits.",
}


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def clipped(text: str, length: int) -> str:
    return f"{text[:length]}…" if len(text) > length else text


def spaced(name: str) -> str:
    return name.replace("_", " ")


def part_name(name: str, cp: int, tp: int) -> str:
    """Of a part of the step. All-to-alls are priced with context parallelism's, even without it."""
    if name == "context_traffic" and cp == 1:
        return "activation exchanges"
    if name == "tensor_traffic" and tp == 1:
        return "activation traffic"
    return spaced(name)


def job_title(job: Job) -> str:
    return f"{job.model.name} on {job.cluster.devices:,} × {device_title(job.cluster.device.name)}"


def route(cluster: Cluster, link: Link) -> str:
    """Where a dimension's traffic goes, as in "across nodes" or "rings x, y; line z"."""
    if link.tiers_left:
        return f"out of tier {link.tiers_left}"
    if cluster.is_torus:
        kinds: dict[str, list[str]] = {}
        for axis, _, wraps in link.torus_axes:
            if axis != "chip":
                kinds.setdefault("ring" if wraps else "line", []).append(axis)
        words = [f"{kind}{'s' * (len(axes) > 1)} {', '.join(axes)}" for kind, axes in kinds.items()]
        if link.crosses_domains:
            return "; ".join([*words, "slices"]) if words else "across slices"
        return "; ".join(words) or "in a chip"
    if link.in_pair:
        return "in a bridged pair"
    if cluster.domain == cluster.devices_per_node:
        return "across nodes" if link.crosses_domains else "in a node"
    return "over the network" if link.crosses_domains else "on the fast link"


def slices_text(cluster: Cluster) -> str:
    """As in "2 slices of 8x16, where y wraps around"."""
    axes = [axis for axis, wraps in zip(PLACE, cluster.wraps, strict=False) if wraps]
    wrapped = f"where {''.join(axes[:1])} wraps around" if axes else "without wraparound"
    if len(axes) > 1:
        wrapped = f"where {', '.join(axes[:-1])} and {axes[-1]} wrap around"
    shape = shape_text(cluster.slice_shape)
    return f"{counted(cluster.slice_count, 'slice')} of {shape}, {wrapped}"


def device_memory(estimate: Estimate) -> str:
    """As in "56.7 of 80 GiB"."""
    return of_capacity(estimate.device_gib, estimate.capacity_gib)


def host_memory(estimate: Estimate) -> str:
    """What offload needs of a node, against its memory if the job gives that."""
    if estimate.host_capacity_gib is None:
        return f"{estimate.host_gib:,.1f} GiB"
    return of_capacity(estimate.host_gib, estimate.host_capacity_gib)


def memory_needs(estimate: Estimate) -> str:
    """The device's memory, and the host's where the plan offloads."""
    host = f", and {host_memory(estimate)} on each host" if estimate.host_gib else ""
    return device_memory(estimate) + host


def software_words(estimate: Estimate) -> dict[str, str]:
    """The software that was priced, in words, under the headings Software, On and Off."""
    values, on, off = [], [], []
    for key, value in estimate.software.items():
        if value is True:
            on.append(key)
        elif value:
            values.append(f"{key} {' '.join(value) if isinstance(value, list) else value}")
        elif value is not None:
            off.append(key)
    groups = {"Software": values, "On": on, "Off": off}
    return {heading: ", ".join(words) for heading, words in groups.items() if words}


def advice_lead(advice: Advice) -> str:
    if advice.suggestions and not advice.changes:
        return "No change of the plan alone was found that helps."
    return (_FOUND if advice.changes else _NOT_FOUND)[advice.state]


def further_suggestions(advice: Advice) -> list[Change]:
    """The suggestions that are not among the changes already."""
    listed = [change.set for change in advice.changes]
    return [change for change in advice.suggestions if change.set not in listed]


def suggestions_lead(verdict: str) -> str:
    """`verdict` is that of the plan without them."""
    if verdict == "invalid":
        return "Changes that would make it valid:"
    return f"Changes outside the plan that would {_SUGGESTED[verdict]}:"


def set_flags(change: Change) -> str:
    """The change as a shell takes it."""
    pairs = (f"{key}={_typed(value)}" for key, value in change.set.items())
    return " ".join(f"--set {shlex.quote(pair)}" for pair in pairs)


def _typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def speed_words(ratio: float) -> str:
    """Of two rates. "25% faster" is 25% more tokens a second; the other is then "25% slower"."""
    factor, word = (ratio, "fast") if ratio >= 1 else (1 / ratio, "slow")
    if factor < 1.0005:
        return "as fast"
    if factor >= 1.995:
        return f"{factor:,.1f} times as {word}"
    return f"{factor - 1:.{int(factor < 1.0995)}%} {word}er"


def changed_step(change: Change) -> str:
    time = f"{format_time(change.estimate.step_s)} a step"
    if change.time_change is None:
        return time
    ratio = 1 / (1 + change.time_change)
    if change.alters_batch:  # Its step is of another size, so "faster" would not be of the step.
        return f"{time} ({abs(ratio - 1):.1%} {'more' if ratio >= 1 else 'fewer'} tokens a second)"
    return f"{time} ({speed_words(ratio)})"


def altered(change: Change) -> str:
    """What it changes besides speed and memory; empty if nothing."""
    marks = {"the batch": change.alters_batch, "the checkpoint's layout": change.alters_checkpoint}
    return " and ".join(name for name, alters in marks.items() if alters)


def printable(text: str) -> str:
    """Text from a user's file, without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)


COLLECTIVE_HEADERS = ("collective", "over", "received", "times", "time", "exposed", "at", "cause")


def without_folder(text: str, source: str | None) -> str:
    """Where `source` is `folder/file:line`, the text's files in that folder by their names."""
    folder = (source or "").removesuffix(PureWindowsPath(source or "").name)
    return text.replace(f" at {folder}", " at ")


def collective_place(entry: ListedCollective) -> str:
    """Its line, without the file's folders; or else its operator."""
    return printable(PureWindowsPath(entry.source).name if entry.source else entry.operator)


def collective_row(entry: ListedCollective) -> tuple[str, ...]:
    return (
        entry.kind,
        printable(",".join(entry.axes)),
        format_bytes(entry.received_bytes),
        f"{entry.times:,.0f}",
        format_time(entry.time_s),
        format_time(entry.exposed_s),
        collective_place(entry),
        printable(f"{entry.phase}: {entry.cause}"),
    )


def costliest(entries: Sequence[ListedCollective]) -> str:
    """Of a list that has the costliest first."""
    if not entries:
        return "No device sends anything to another."
    entry = entries[0]
    return printable(
        f"The costliest collective is the {entry.kind} over {', '.join(entry.axes)} at "
        f"{collective_place(entry)}: {format_time(entry.time_s)} a step."
    )


def traffic_totals(entries: Sequence[ListedCollective]) -> str:
    time_s, exposed_s = sum(e.time_s for e in entries), sum(e.exposed_s for e in entries)
    return (
        f"{counted(len(entries), 'collective')}, {format_bytes(step_bytes(entries))} received, "
        f"{format_time(time_s)}, {format_time(exposed_s)} exposed"
    )


def difference_lead(found: Difference) -> str:
    before_s, after_s = found.mine.step_s, found.mine.step_s - found.gain_s
    limit = f" in JAX or DTensor; {found.refused_by} cannot run it" if found.refused_by else ""
    takes = "takes" if len(found.changes) == 1 else "take"
    return (
        f"{counted(len(found.changes), 'change')} {takes} the step from {format_time(before_s)} "
        f"to {format_time(after_s)}{limit}"
    )


def change_gain(change: ShardingChange, found: Difference) -> str:
    """A change that loses time is there to save memory."""
    memory = of_capacity(change.device_gib, found.mine.capacity_gib)
    verb = "saves" if change.gain_s > 0 else "adds"
    return f"{verb} {format_time(abs(change.gain_s))}; memory is then {memory}"
