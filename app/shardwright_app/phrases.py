"""Words that the commands, the figures, the report and the window have in common."""

from shardwright.core.units import format_time
from shardwright.planning.improve import Advice, Change
from shardwright.spec.job import Job

_FOUND = {
    "invalid": "Changes that make it valid and fit, fastest first:",
    "fails": "The smallest changes that fit, by time lost:",
    "tight": "The smallest changes that leave room to spare, by time lost:",
    "fits": "The changes that gain most:",
}
_NOT_FOUND = {
    "invalid": "No change was found that makes it valid and fit.",
    "fails": "No change was found that fits.",
    "tight": "No change was found that leaves more room. It is worth a short trial as it is.",
    "fits": "No change was found that is faster and fits.",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def job_title(job: Job) -> str:
    return f"{job.model.name} on {job.cluster.devices:,} × {job.cluster.device.name}"


def advice_lead(advice: Advice) -> str:
    return (_FOUND if advice.changes else _NOT_FOUND)[advice.state]


def changed_step(change: Change) -> str:
    time = f"{format_time(change.estimate.step_s)} a step"
    if change.time_change is None:
        return time
    return f"{time} ({change.time_change:+z.1%}{' a token' * change.alters_batch})"


def altered(change: Change) -> str:
    """What it changes besides speed and memory; empty if nothing."""
    marks = {"the batch": change.alters_batch, "the checkpoint's layout": change.alters_checkpoint}
    return " and ".join(name for name, alters in marks.items() if alters)
