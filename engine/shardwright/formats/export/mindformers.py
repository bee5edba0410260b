"""MindFormers's settings for a plan."""

from shardwright.formats.export.target import Exported
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan


def write(job: Job, plan: Plan, form: str) -> Exported:
    values = {"parallel_config.model_parallel": plan.tp}
    settings = {key: str(value) for key, value in values.items()}
    return Exported("".join(f"{k} {v}\n" for k, v in settings.items()), settings=settings)
