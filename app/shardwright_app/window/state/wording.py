"""The session's results in words."""

from shardwright.core.units import format_count, format_time
from shardwright.cost.estimate import Estimate
from shardwright.planning.shard import Sharded
from shardwright_app.window.state.session import Session


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def parameter_count(session: Session) -> str:
    if (count := session.count) is None:
        return ""
    words = [f"{format_count(count.total)} parameters"]
    if count.active != count.total:
        words.append(f"{format_count(count.active)} active")
    if count.trainable < count.total:
        words.append(f"{format_count(count.trainable)} trained")
    return ", ".join(words)


def figures(estimate: Estimate) -> list[tuple[str, str]]:
    """The headline figures, each with its caption."""
    low, high = map(format_time, estimate.step_s_range)
    memory = f"{estimate.allocated_gib:.1f} of {estimate.capacity_gib:g} GiB"
    shown = [
        (format_time(estimate.step_s), f"a step ({low} to {high})"),
        (f"{estimate.mfu:.1%}", "MFU"),
        (f"{memory}, {estimate.verdict}", "peak memory of a device"),
        (format_count(estimate.tokens_per_s), "tokens a second"),
    ]
    if estimate.days is not None:
        days = f"{estimate.days:,.1f} days" if estimate.days >= 1 else f"{estimate.days * 24:.2g} h"
        shown.append((days, "the whole run"))
    return shown


def standing(session: Session) -> str:
    """Whose plan is shown, and where it comes among the search's."""
    plans = session.ranking.plans if session.ranking and not session.ranking_stale else None
    if not session.has_own_plan:
        return "Closest miss" if plans == () else "Best plan"
    if not plans or session.subject is None or session.subject_stale:
        return "Your plan"
    own = session.subject.sharded.recipe_estimate
    rank = next((n for n, listed in enumerate(plans, 1) if listed.plan == own.plan), None)
    words = ["Your plan", *([f"rank {rank}"] if rank else [])]
    if (behind := plans[0].tokens_per_s / own.tokens_per_s - 1) >= 0.0005:
        words.append(f"{behind:.1%} slower than the best")
    return ", ".join(words)


def gain(sharded: Sharded, working: bool) -> str:
    if sharded.status == "as_is":
        return "The framework's recipe; " + (
            "the ILP is to come…" if working else "no ILP was run."
        )
    if sharded.estimate is sharded.recipe_estimate:
        found = sharded.objective is not None
        return f"The ILP ({sharded.status}) " + ("keeps the recipe." if found else "found no fit.")
    recipe_s = sharded.recipe_estimate.step_s
    saved = 1 - sharded.estimate.step_s / recipe_s
    change = f"{saved:.1%} faster" if saved >= 0 else f"to fit, {-saved:.1%} slower"
    departures = counted(len(sharded.departures), "departure")
    return (
        f"The ILP ({sharded.status}): {change} than the recipe's {format_time(recipe_s)}, "
        f"with {departures}."
    )


def obstacle(session: Session) -> str:
    """Why there is no current plan to draw; empty if there is one, or one is on its way."""
    if not session.subject_stale:
        return ""
    if session.error:
        return str(session.error)
    if session.checked and not session.checked.valid:
        return f"This plan would not start: {session.findings[0].message}"
    ranking = None if session.ranking_stale else session.ranking
    if ranking and not ranking.priced and not session.has_own_plan:
        return "No candidate passes the framework's rules; the Refused tab says why."
    return "" if session.activity else "Stopped. Plan > Search again (F5) continues."


def shortfall(session: Session) -> str:
    """Where nothing fits: how near the search came, and what would fit."""
    if (ranking := session.ranking) is None:
        return ""
    if miss := ranking.closest_miss:
        host = f", and {miss.host_gib:,.0f} GiB on the host" if miss.host_gib else ""
        lines = [
            f"None of {counted(ranking.priced, 'valid plan')} fits in memory.",
            f"The closest is {', '.join(miss.plan.words())}. It reserves {miss.reserved_gib:,.1f} "
            f"GiB where a device has {miss.usable_gib:,.1f} GiB to give{host}.",
        ]
    elif ranking.refused:
        lines = ["Every candidate is refused. Most often:", ranking.refused[0].example]
    else:
        lines = ["The search's bounds leave no candidate. Widen them in the Mesh form."]
    if session.sizing is None:
        lines += ["Looking for the smallest cluster that fits…"] if session.activity else []
    elif sized := session.sizing.sized:
        lines.append(
            f"The smallest cluster that fits has {sized.nodes * sized.devices_per_node:,} devices: "
            f"{format_time(sized.best.step_s)} a step with {', '.join(sized.best.plan.words())}."
        )
    else:
        lines.append("No larger cluster helps. Try a shorter sequence or a wider search.")
    return "\n".join(lines)


def status(session: Session) -> str:
    if activity := session.activity:
        share = f": {activity.done:,} of {activity.total:,}" if activity.total else "…"
        return activity.task + share
    if session.error:
        return "The job has a mistake."
    if session.ranking is None or session.ranking_stale or session.job is None:
        return "Stopped."
    ranking = session.ranking
    return (
        f"{counted(session.job.cluster.devices, 'device')}: {counted(ranking.priced, 'valid plan')}"
        f" priced in {format_time(ranking.search_s)}, of which {ranking.fitting:,} fit."
    )
