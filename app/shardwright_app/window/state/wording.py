"""The session's results in words."""

from shardwright.core.units import format_count, format_time
from shardwright.cost.estimate import Estimate
from shardwright.planning.ilp.shard import Sharded
from shardwright.spec.model import Model
from shardwright_app.phrases import counted, printable
from shardwright_app.window.state.forms.fields import with_labels
from shardwright_app.window.state.importing import still_missing
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.tasks.background_task import STOPPED


def sentence(text: str) -> str:
    """The engine's messages start in lower case, and end without a stop. A name keeps its case."""
    first = text.partition(" ")[0].rstrip(":,")
    opened = text[:1].upper() + text[1:] if first.isalpha() else text
    return printable(opened.rstrip(".")) + "."


def parameter_count(session: Session) -> str:
    if (count := session.count) is None:
        return ""
    words = [f"{format_count(count.total)} parameters"]
    if count.active != count.total:
        words.append(f"{format_count(count.active)} active")
    if count.trainable < count.total:
        words.append(f"{format_count(count.trainable)} trained")
    # A config.json has no name but its folder's, so this says what was read.
    model = session.job.model if session.job else None
    family = f"{model.family} · " if isinstance(model, Model) and model.family else ""
    return family + ", ".join(words)


def headline(sharded: Sharded) -> Estimate:
    """What the framework would really do."""
    return sharded.recipe_estimate if sharded.cannot_run else sharded.estimate


def obstacle(session: Session) -> str:
    """Why there is no current plan to draw; empty if there is one, or one is on its way."""
    if not session.subject_stale:
        return "" if session.current or session.activity else STOPPED
    if session.reading:
        return "" if session.activity else STOPPED
    if session.error and (keys := still_missing(session.document)):
        return with_labels(f"The script does not give {', '.join(keys)}. Fill that in on the left.")
    if session.error:
        return with_labels(str(session.error))
    if session.checked and not session.checked.valid:
        return f"This plan would not start: {session.findings[0].message}"
    ranking = None if session.ranking_stale else session.ranking
    if ranking and not ranking.priced and not session.has_own_plan:
        if ranking.refused:
            return f"No plan passes the framework's rules: {ranking.refused[0].example}."
        return "The bounds under Parallelism leave no plan to try."
    return "" if session.activity else STOPPED


def status(session: Session, summary: str) -> str:
    """`summary` is for when the work has ended well."""
    if activity := session.any_activity:
        share = f": {activity.done:,} of {activity.total:,}" if activity.total else "…"
        return activity.label + share
    if session.error:
        return f"The job has {counted(len(session.errors), 'mistake')}."
    if (session.subject_stale and not session.search_ended) or session.job is None:
        return "Stopped."
    return summary


def search_summary(session: Session) -> str:
    if session.job is None:
        return ""
    devices = counted(session.job.cluster.devices, "device")
    if (ranking := session.ranking) is None:
        return f"{devices} on your own mesh"
    return (
        f"{devices}: {counted(ranking.priced, 'valid plan')} priced in "
        f"{format_time(ranking.search_s)}, of which {ranking.fitting:,} fit"
    )
