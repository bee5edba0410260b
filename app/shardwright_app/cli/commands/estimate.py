"""`shardwright estimate`"""

import argparse
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from rich.console import RenderableType

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.core.units import format_count, format_time
from shardwright.cost.estimate import Estimate, estimate
from shardwright.formats.results import estimate_json
from shardwright.formats.tables.reading import read_table
from shardwright.formats.tables.runs import EstimatedRow, estimate_rows
from shardwright.planning.select import valid_plan
from shardwright.spec.job import Job
from shardwright_app.cli import text
from shardwright_app.cli.arguments import add_job, base_from, job_from
from shardwright_app.cli.outcome import Outcome
from shardwright_app.phrases import memory_needs, part_name, software_words, spaced

_STAGES_A_TABLE = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser, optional=True)
    parser.add_argument("--table", type=Path, metavar="CSV", help="estimate every row of a table")


def run(arguments: argparse.Namespace, progress: Progress) -> Outcome:
    if arguments.table:
        return _rows(estimate_rows(read_table(arguments.table), base_from(arguments), progress))
    if not arguments.job:
        raise InputError("give a JOB or --table; see shardwright estimate --help")
    job, plan = valid_plan(job_from(arguments), arguments.rank, progress)
    result = estimate(job, plan)
    parts = [
        (part_name(name, plan.cp, plan.tp), format_time(time_s), f"{time_s / result.step_s:.1%}")
        for name, time_s in result.time_s.items()
        if time_s > 0
    ]
    table = text.table(("part of the step", "time", "share"), parts)
    lines: list[RenderableType] = [text.heading(job, plan), text.summary(result), "", table, ""]
    software = text.narrow(f"{name}: {words}" for name, words in software_words(result).items())
    lines += [*_stages(result), _totals(job, result), "", *software, *text.notes(result.caveats)]
    if result.verdict == "fails":
        tunes = job.training.lora or job.cluster.slots
        more = "; `shardwright fit` tries LoRA, QLoRA and offload too" if tunes else ""
        lines += ["", f"`shardwright improve` finds the changes that make it fit{more}."]
    return Outcome(estimate_json(result), lines)


def _rows(results: list[EstimatedRow]) -> Outcome:
    def cells(result: EstimatedRow) -> tuple[object, ...]:
        if not (e := result.estimate):
            return result.row.id, f"error: {result.error}", "", "", "", "", ""
        figures = format_time(e.step_s), f"{e.mfu:.1%}", memory_needs(e)
        measured = result.row.cells.get("measured.step_s", "")
        return result.row.id, e.plan.name, *figures, text.styled(e.verdict), measured

    headers = ("id", "plan", "step", "MFU", "memory", "verdict", "measured s")
    rows = [
        {"id": r.row.id} | (estimate_json(r.estimate) if r.estimate else {"error": r.error})
        for r in results
    ]
    return Outcome({"rows": rows}, [text.table(headers, map(cells, results), left=(0, 1, 5))])


def _stages(result: Estimate) -> Iterator[RenderableType]:
    """A column for each stage, whose parts add up to its total."""
    parts = [stage.parts_gib for stage in result.stages]
    items = [item for item in parts[0] if any(each[item] for each in parts)]
    for first in range(0, len(parts), _STAGES_A_TABLE):
        stages = result.stages[first : first + _STAGES_A_TABLE]
        rows = [
            *((spaced(item), *(f"{s.parts_gib[item]:,.1f}" for s in stages)) for item in items),
            (f"total, of {result.capacity_gib:g}", *(f"{s.device_gib:,.1f}" for s in stages)),
            (),
            ("layers", *(s.layers for s in stages)),
            ("parameters", *(format_count(s.parameters) for s in stages)),
        ]
        headers = (f"stage {first + number}" for number in range(len(stages)))
        yield text.table(("GiB on a device", *headers), rows)
        yield ""


def _totals(job: Job, result: Estimate) -> str:
    plan = result.plan
    runs = [(layers, len(list(run))) for layers, run in groupby(plan.stage_layers)]
    terms = [f"{count} × {layers}" if count > 1 else str(layers) for layers, count in runs]
    line = f"{plan.micro_batches:,} micro-batches a step."
    if plan.pp > 1:
        line += f" Layers by chunk: {' + '.join(terms)} = {job.model.layers}."
    if result.padded_vocab != job.model.vocab:
        line += f" The vocabulary is padded from {job.model.vocab:,} to {result.padded_vocab:,}."
    return line
