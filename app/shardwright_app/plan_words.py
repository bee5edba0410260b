"""A plan and its estimate in words that need no manual."""

from collections.abc import Container, Sequence

from shardwright.core.units import format_count, format_time
from shardwright.cost.estimate import Estimate
from shardwright.cost.uncertainty import RESOLUTION
from shardwright.planning.improve.change import Change
from shardwright.planning.reports.reasons import Reason
from shardwright.planning.search.search import Ranking
from shardwright.planning.search.shortlist import NEAR
from shardwright.spec.plan import DEFAULT_SCHEDULES, Plan
from shardwright_app.names import in_words
from shardwright_app.phrases import counted, device_memory, part_name, spaced, speed_words

DOT = " · "
VERDICTS = {"fits": "fits", "tight": "may run out of memory", "fails": "out of memory"}

_DEGREES = ("tp", "cp", "pp", "dp", "ep", "etp")
_KEYS = {
    "micro_batch": "micro-batch",
    "zero": "ZeRO",
    "op": "ZeRO group",
    "sp": "sequence parallel",
    "vpp": "chunks a stage",
    "cp_algo": "attention exchange",
    "grad_dtype": "gradient dtype",
    "seq": "sequence length",
    "stage_layers": "layers a chunk",
    "stage_recompute": "recomputed a chunk",
    "micro_batches": "micro-batches",
    "order": "rank order",
    "departures": "operators changed",
}


def degrees(plan: Plan) -> dict[str, str]:
    """For each axis that splits something, as in {"tp": "TP 4"}."""
    if plan.mesh:
        return {axis: f"{axis} {size}" for axis, size in plan.mesh}
    sizes = {axis: getattr(plan, axis) for axis in _DEGREES}
    split = {axis: f"{axis.upper()} {size}" for axis, size in sizes.items() if size > 1}
    return split or {"dp": "One device"}


def plan_title(plan: Plan) -> str:
    return DOT.join(degrees(plan).values())


def plan_settings(plan: Plan) -> list[str]:
    """The rest of the plan, without what has no effect."""
    shown = {
        f"micro-batch {plan.micro_batch}": True,
        f"ZeRO {plan.zero}": plan.zero > 0,
        f"sharding over {plan.op}": plan.zero > 0 and plan.op != plan.dp * plan.cp,
        "weights stay gathered": plan.zero == 3 and not plan.reshard_after_forward,
        "sequence parallel": plan.sp and plan.tp > 1,
        f"{plan.cp_algo.replace('_', '-')} attention": plan.cp > 1,
        f"{plan.vpp} chunks a stage": plan.vpp > 1,
        f"{spaced(plan.schedule)} schedule": plan.schedule not in DEFAULT_SCHEDULES
        and (plan.pp > 1 or plan.schedule != "gpipe"),
        f"recompute {_recomputed(plan)}": plan.recompute_label != "none",
    }
    return [words for words, matters in shown.items() if matters]


def _recomputed(plan: Plan) -> str:
    return plan.recompute_label.removeprefix("selective of ").replace("+", " + ")


def plan_text(plan: Plan) -> str:
    """The whole plan on one line."""
    return DOT.join([plan_title(plan), *plan_settings(plan)])


def other_settings(plan: Plan, headed: Container[str]) -> str:
    """The words of a plan beside the keys that a table has columns for."""
    words = [text for axis, text in degrees(plan).items() if axis not in headed]
    columns = {"micro-batch": "mbs", "ZeRO": "zero"}
    words += [text for text in plan_settings(plan) if columns.get(text.split()[0]) not in headed]
    return ", ".join(words + ["uneven stages"] * (len(set(plan.stage_layers)) > 1))


def key_words(key: str) -> str:
    return key.upper() if key in _DEGREES else _KEYS.get(key, spaced(key))


def layer_range(layers: Sequence[int]) -> str:
    return " to ".join(map(str, sorted({min(layers), max(layers)})))


def change_words(change: Change) -> str:
    """As in "TP 4 → 8, sequence parallel on"."""
    words = []
    for part in change.text.split(", "):
        key, _, rest = part.partition(" ")
        if key == "stage_layers":
            spread = layer_range(change.estimate.plan.stage_layers)
            words.append(f"layers moved between stages ({spread} in each chunk)")
        else:
            words.append(f"{key_words(key)} {rest}")
    return ", ".join(words)


def duration(days: float) -> str:
    return f"{days:,.{int(days < 100)}f} days" if days >= 1 else f"{days * 24:.2g} hours"


def pace(estimate: Estimate) -> str:
    """As in "28.8 s a step · 39.7 days"."""
    run = [] if estimate.days is None else [duration(estimate.days)]
    return DOT.join([f"{format_time(estimate.step_s)} a step", *run])


def rates(estimate: Estimate) -> list[str]:
    low, high = map(format_time, estimate.step_s_range)
    words = [f"likely {low} to {high}", f"{estimate.mfu:.0%} MFU"]
    words.append(f"{format_count(estimate.tokens_per_s)} tokens/s")
    if estimate.cost is not None:
        words.append(f"costs {format_count(estimate.cost)}")
    elif estimate.device_hours is not None:
        words.append(f"{format_count(estimate.device_hours)} device-hours")
    return words


def why_recommended(ranking: Ranking) -> str:
    if (best := ranking.best) is None:
        return ""
    room = "have memory to spare" if best.verdict == "fits" else "may fit, though none has room"
    plans = counted(ranking.priced, "valid plan")
    words = [f"Of {plans}, it is the fastest, to within {NEAR - 1:.0%}, of those that {room}."]
    if ranking.tight:
        speed = speed_beside(ranking.tight[0], best)
        words.append(f"One that is {speed} may run out of memory.")
    if (roomier := ranking.roomier) and roomier.tokens_per_s * NEAR >= best.tokens_per_s:
        words.append(
            f"{plan_text(roomier.plan)} is {speed_beside(roomier, best)}, in "
            f"{device_memory(roomier)}, and as good a choice. It is not first because the ranking "
            f"does not weigh how much is spare, and within {NEAR - 1:.0%} lists the plan with "
            "fewer chunks and options."
        )
    if (tied := ranking.indistinct - 1) > 0:
        words.append(
            f"Within {RESOLUTION:.0%} of the first, which is too close to call, the ranking has "
            f"{counted(tied, 'other plan')}: take one that you know, or time a few."
        )
    return "\n".join(words)


def reason_words(reason: Reason, chosen: Estimate) -> tuple[str, str]:
    """As in "Without PP: 12% slower", and the plan and cause behind that."""
    lead, other = f"{'Without' if reason.is_used else 'With'} {key_words(reason.key)}", reason.other
    lead += " 2 or 3" * (reason.key == "zero")
    if other is None:
        return f"{lead}: no plan is valid", ""
    if other.verdict == "fails":
        closest = f"The closest, {plan_text(other.plan)}, needs {device_memory(other)}."
        return f"{lead}: nothing fits", closest
    speed, plan = speed_beside(other, chosen), other.plan
    which = "best with memory to spare" if other.verdict == "fits" else "best"
    words = f"The {which} is {plan_text(plan)}, in {device_memory(other)}."
    if other.verdict == "tight":
        speed += f", and {VERDICTS['tight']}"
    if reason.unverified:
        speed += ", and not known to run"
        words += f" The doubt: {in_words(reason.unverified).rstrip('.')}."
    if other.tokens_per_s < chosen.tokens_per_s:
        part = part_name(reason.part, plan.cp, plan.tp)
        words += f" What grows most is {part}, by {format_time(reason.added_s)} a step."
    return f"{lead}: {speed}", words


def speed_beside(estimate: Estimate, other: Estimate) -> str:
    return speed_words(estimate.tokens_per_s / other.tokens_per_s)
