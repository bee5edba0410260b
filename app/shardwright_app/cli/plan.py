"""`shardwright plan`"""

import argparse
from collections.abc import Callable
from pathlib import Path

from rich.console import RenderableType

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.core.units import format_time
from shardwright.cost.confidence import RESOLUTION
from shardwright.cost.estimate import Estimate
from shardwright.formats.job_file import read_job
from shardwright.formats.plans_csv import plans_csv
from shardwright.formats.results import ranking_json
from shardwright.formats.saving import save_job
from shardwright.formats.writing import write_file
from shardwright.planning.choose import NothingFitsError, with_plan
from shardwright.planning.complete import brief_section
from shardwright.planning.search import search
from shardwright.spec.job import Job
from shardwright.spec.overrides import parse_overrides, with_overrides
from shardwright.spec.plan import Plan
from shardwright_app.cli import text
from shardwright_app.cli.arguments import add_job, job_from, positive
from shardwright_app.cli.outcome import Outcome

# Each key's cell, and the text that means it has no effect; such columns are left out.
_COLUMNS: dict[str, tuple[Callable[[Plan], object], str | None]] = {
    "tp": (lambda p: p.tp, None),
    "cp": (lambda p: f"{p.cp} {p.cp_algo} {p.ulysses or ''}".strip() if p.cp > 1 else 1, "1"),
    "pp": (lambda p: p.pp, None),
    "vpp": (lambda p: p.vpp, "1"),
    "dp": (lambda p: p.dp, None),
    "ep": (lambda p: p.ep, "1"),
    "etp": (lambda p: p.etp, "1"),
    "sp": (lambda p: "on" if p.sp else "", ""),
    "mbs": (lambda p: p.micro_batch, None),
    "zero": (lambda p: f"{p.zero}{'' if p.reshard_after_forward or p.zero < 3 else ' kept'}", None),
    "op": (lambda p: p.op if p.op != p.dp * p.cp else "", ""),
    "recompute": (lambda p: "" if p.recompute == "none" else p.recompute, ""),
    "schedule": (lambda p: "" if p.schedule in ("1f1b", "interleaved") else p.schedule, ""),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser, ranked=False)
    parser.add_argument("--top", type=positive, default=10, metavar="N", help="plans to list (10)")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="JOB", help="save the job with the best plan chosen"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="save the plans as a table")


def run(arguments: argparse.Namespace, progress: Progress) -> Outcome:
    job = job_from(arguments)
    if job.mesh and arguments.output:
        raise InputError("-o saves a plan, and this job has a mesh instead; add --set mesh=null")
    ranking = search(job, arguments.top, progress)
    if not ranking.plans:
        raise NothingFitsError(job, ranking)
    best = ranking.plans[0]
    lines = [text.heading(job), "", _table(ranking.plans), "", *text.accounts(ranking)]
    remarks = list(best.caveats)
    if best.verdict == "tight":
        safe = ranking.best_safe
        remarks.insert(0, "A tight plan may run out of memory, and is worth a short trial.")
        if safe:
            words, slower = "  ".join(safe.plan.words()), best.tokens_per_s / safe.tokens_per_s - 1
            remarks[0] += f" The fastest with room to spare is {slower:.1%} slower: {words}"
    if ranking.indistinct > 1:
        last = f"1 to {ranking.indistinct}" + (
            ", at least," if ranking.indistinct == arguments.top else ""
        )
        remarks.insert(
            0, f"Plans {last} are within {RESOLUTION:.0%}, too close to call: try a few."
        )
    lines += text.notes(remarks)
    if arguments.output:
        _save(arguments, job, best.plan)
        lines.append(f"Saved the job with plan 1 as {arguments.output}")
    if arguments.csv:
        write_file(arguments.csv, plans_csv(job, ranking.plans).encode())
        lines.append(f"Saved the plans as {arguments.csv}")
    return Outcome(ranking_json(ranking), lines)


def _save(arguments: argparse.Namespace, job: Job, plan: Plan) -> None:
    document, origin = read_job(arguments.job)
    document = with_overrides(document, parse_overrides(arguments.set))
    chosen: dict[str, object] = {"plan": brief_section(with_plan(job, plan), plan)}
    if plan.global_batch != job.training.global_batch:
        chosen["training.global_batch"] = plan.global_batch
    save_job(with_overrides(document, chosen), arguments.output, origin)


def _table(estimates: tuple[Estimate, ...]) -> RenderableType:
    columns: dict[str, list[object]] = {"#": list(range(1, len(estimates) + 1))}
    for key, (cell, idle) in _COLUMNS.items():
        cells = [cell(estimate.plan) for estimate in estimates]
        if any(str(value) != idle for value in cells):
            columns[key] = cells
    if len({estimate.plan.global_batch for estimate in estimates}) > 1:
        columns["batch"] = [estimate.plan.global_batch for estimate in estimates]
    columns["step"] = [
        f"{e.step_s:.2f} s" if e.step_s >= 1 else format_time(e.step_s) for e in estimates
    ]
    columns["MFU"] = [f"{e.mfu:.1%}" for e in estimates]
    if estimates[0].days:
        columns["days"] = [f"{e.days:,.1f}" for e in estimates]
    columns["GiB"] = [f"{e.allocated_gib:.1f}" for e in estimates]
    columns["memory"] = [text.styled(e.verdict) for e in estimates]
    left = [n for n, key in enumerate(columns) if key in ("cp", "recompute", "schedule", "memory")]
    return text.table(list(columns), zip(*columns.values(), strict=True), left)
