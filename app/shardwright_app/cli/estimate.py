"""`shardwright estimate`"""

import argparse
from itertools import groupby

from rich.console import RenderableType

from shardwright.core.progress import Progress
from shardwright.core.units import format_count, format_time
from shardwright.cost.estimate import Estimate, estimate
from shardwright.formats.results import estimate_json
from shardwright.planning.choose import valid_plan
from shardwright.spec.job import Job
from shardwright_app.cli import text
from shardwright_app.cli.arguments import add_job, job_from
from shardwright_app.cli.outcome import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser)


def run(arguments: argparse.Namespace, progress: Progress) -> Outcome:
    job, plan = valid_plan(job_from(arguments), arguments.rank, progress)
    result = estimate(job, plan)
    parts = [
        (name.replace("_", " "), format_time(time_s), f"{time_s / result.step_s:.1%}")
        for name, time_s in result.time_s.items()
        if time_s > 0
    ]
    return Outcome(
        estimate_json(result),
        [
            text.heading(job, plan),
            text.summary(result),
            "",
            text.table(("part of the step", "time", "share"), parts),
            "",
            _stages(result),
            _totals(job, result),
            *text.notes(result.caveats),
        ],
    )


def _stages(result: Estimate) -> RenderableType:
    stages = result.stages
    items = [item for item in stages[0].memory_gib if any(s.memory_gib[item] for s in stages)]
    rows = [
        (
            number,
            stage.layers,
            format_count(stage.parameters),
            *(f"{stage.memory_gib[item]:.1f}" for item in items),
            f"{stage.allocated_gib:.1f}",
        )
        for number, stage in enumerate(stages)
    ]
    headers = [f"{item.replace('_', ' ')}\nGiB" for item in (*items, "allocated")]
    return text.table(("stage", "layers", "parameters", *headers), rows, left=())


def _totals(job: Job, result: Estimate) -> str:
    plan = result.plan
    runs = [(layers, len(list(run))) for layers, run in groupby(plan.stage_layers)]
    terms = " + ".join(
        f"{count} × {layers}" if count > 1 else str(layers) for layers, count in runs
    )
    line = f"{plan.micro_batches:,} micro-batches a step."
    if plan.pp > 1:
        line += f" Layers by chunk: {terms} = {job.model.layers}."
    if result.padded_vocab != job.model.vocab:
        line += f" The vocabulary is padded from {job.model.vocab:,} to {result.padded_vocab:,}."
    return line
