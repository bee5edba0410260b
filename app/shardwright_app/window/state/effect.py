"""What an edit did, as in "+80 ms a step, 2 all-gathers more"."""

from collections import Counter
from math import isclose

from shardwright.core.units import format_time
from shardwright.planning.collectives.entry import KINDS
from shardwright.planning.ilp.shard import Sharded
from shardwright_app.figures.subject import Subject
from shardwright_app.phrases import counted
from shardwright_app.plan_words import VERDICTS, duration, plan_title, speed_beside

_LEAST_S = 1e-9
_LEAST_GIB = 0.05


def signed_time(time_s: float) -> str:
    return f"{'−' if time_s < -_LEAST_S else '+'}{format_time(round(abs(time_s), 9))}"


def signed_gib(size_gib: float) -> str:
    return f"{size_gib:+z,.1f} GiB".replace("-", "−")


def effect_of(before: Subject, after: Subject) -> str:
    old, new = before.estimate, after.estimate
    words, same_model = [], before.job.model.name == after.job.model.name
    if abs(new.step_s - old.step_s) > _LEAST_S:
        step = signed_time(new.step_s - old.step_s)
        same_tokens = isclose(new.step_s * new.tokens_per_s, old.step_s * old.tokens_per_s)
        speed = speed_beside(new, old) + ("" if same_tokens else " for each token")
        # Another model is not faster, but smaller.
        words.append(f"{step} a step" + f" ({speed})" * same_model)
    elif new.days is not None and new.days != old.days:
        words.append(f"the run takes {duration(new.days)}")
    if abs(new.device_gib - old.device_gib) >= _LEAST_GIB:
        words.append(f"{signed_gib(new.device_gib - old.device_gib)} a device")
    if new.verdict != old.verdict:
        words.append(f"now {VERDICTS[new.verdict]}")
    if plan_title(new.plan) != plan_title(old.plan):
        words.append(f"now {plan_title(new.plan)}")
    elif same_model:
        had, has = _collectives(before.sharded), _collectives(after.sharded)
        words += [f"{counted(n, kind)} more" for kind, n in (has - had).items()]
        words += [f"{counted(n, kind)} fewer" for kind, n in (had - has).items()]
    return ", ".join(words) or "No change in time or memory"


def _collectives(sharded: Sharded) -> Counter[str]:
    """As the graph draws them: once for a repeated layer."""
    description = sharded.description
    transfers = [t for edge in description.edges for t in edge.forward + edge.backward]
    transfers += [t for op in description.operators for t in op.forward + op.backward]
    return Counter(KINDS[t.collective] for t in transfers if t.collective in KINDS)
