"""What `size` found, in the words that its command and its figure share."""

from shardwright.core.units import format_count, format_time
from shardwright.planning.search.sizing import NOMINAL_TOKENS, HardwareOption, HardwareOptions
from shardwright.spec.job import Job
from shardwright.spec.presets import device_title
from shardwright_app.names import value_name
from shardwright_app.phrases import counted


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def device(option: HardwareOption) -> str:
    return device_title(option.job.cluster.device.name)


def cluster(option: HardwareOption) -> str:
    return f"{counted(option.nodes, 'node')} of {device(option)}"


def duration(option: HardwareOption) -> tuple[float, str]:
    """With its unit. Without `training.tokens` it is that of a few, and so is in hours."""
    return (option.hours / 24, "days") if option.job.training.tokens else (option.hours, "hours")


def about(job: Job) -> str:
    training, limits = job.training, job.size
    assumed = "" if training.tokens else " assumed"
    parts = [
        job.model.name,
        f"{format_count(training.tokens or NOMINAL_TOKENS)} tokens{assumed}",
        value_name(job.framework.name),
        value_name(training.precision),
        f"batch {training.global_batch:,} × {training.seq:,}",
        f"goodput {100 * training.goodput:.4g}%",
    ]
    if limits.days:
        parts.append(f"within {limits.days:,.10g} days")
    if limits.budget:
        parts.append(f"budget {limits.budget:,.15g}")
    return ", ".join(parts)


def answer(job: Job, sizing: HardwareOptions) -> tuple[str, str]:
    """The finding, and its figures."""
    if sizing.options:
        first = sizing.options[0]
        tight = ", tight on memory" if first.best and first.best.verdict == "tight" else ""
        lead = "Cheapest" if first.cost else "Fewest device-hours"
        return f"{lead} on {cluster(first)}", _totals(first) + tight
    if not (planned := [option for option in sizing.excluded if option.best]):
        last = sizing.excluded[-1]
        return "No cluster has a plan", f"on {cluster(last)}, {last.obstacle}"

    def excess(option: HardwareOption) -> float:
        days, budget = job.size.days, job.size.budget
        shares = (days and option.hours / 24 / days, budget and (option.cost or 0) / budget)
        return max(share or 0 for share in shares)

    nearest = min(planned, key=excess)
    return "No cluster meets the limits", f"the nearest is {cluster(nearest)}, {_totals(nearest)}"


def _totals(option: HardwareOption) -> str:
    time, unit = duration(option)
    cost = f", costing {amount(option.cost)}" if option.cost else ""
    return f"{amount(time)} {unit}, {amount(option.device_hours)} device-hours{cost}"


def figures(option: HardwareOption) -> dict[str, str]:
    """The columns of an option that has a plan."""
    assert option.best
    time, unit = duration(option)
    return {
        "device": device(option),
        "nodes": f"{option.nodes:,}",
        "devices": f"{option.devices:,}",
        unit: amount(time),
        "cost": amount(option.cost) if option.cost else "",
        "device-hours": amount(option.device_hours),
        "step": format_time(option.best.step_s),
        "MFU": f"{option.best.mfu:.1%}",
    }
