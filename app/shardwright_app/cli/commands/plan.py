"""`shardwright plan`"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rich.console import RenderableType

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.core.units import format_time
from shardwright.cost.estimate import Estimate
from shardwright.cost.uncertainty import RESOLUTION
from shardwright.formats.job.reading import read_job
from shardwright.formats.job.saving import save_job
from shardwright.formats.output.writing import write_file
from shardwright.formats.results import ranking_json, reason_json
from shardwright.formats.tables.plans import plans_csv
from shardwright.planning.defaults import brief_section
from shardwright.planning.improve import suggestions
from shardwright.planning.reports.reasons import reasons
from shardwright.planning.search.search import Ranking, search, with_headroom
from shardwright.planning.select import NothingFitsError, with_plan, without_programs_mesh
from shardwright.spec.job import Job
from shardwright.spec.overrides import parse_overrides, with_overrides
from shardwright.spec.plan import Plan
from shardwright_app.cli import text
from shardwright_app.cli.arguments import add_job, job_from, positive
from shardwright_app.cli.outcome import Outcome
from shardwright_app.plan_words import other_settings, plan_text, reason_words, speed_beside

_TIGHT_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser, ranked=False)
    add = parser.add_argument
    add("--top", type=positive, default=10, metavar="N", help="plans to list (10)")
    add("--all", action="store_true", help="rank every plan that does not fail, tight or not")
    add("--candidates", action="store_true", help="say what became of every candidate")
    add("--why", action="store_true", help="say what plan 1 loses without each of its degrees")
    add("-o", "--output", type=Path, metavar="JOB", help="save the job with plan 1 chosen")
    add("--csv", type=Path, metavar="FILE", help="save the plans as a table")


def run(arguments: argparse.Namespace, progress: Progress) -> Outcome:
    job = without_programs_mesh(job_from(arguments))
    if job.mesh and arguments.output:
        raise InputError("-o saves a plan, and this job has a mesh instead; add --set mesh=null")
    ranking = search(job, arguments.top, progress, every=arguments.all)
    if not ranking.plans:
        raise NothingFitsError(job, ranking)
    best = ranking.plans[0]
    lines: list[RenderableType] = [text.heading(job, best.plan), text.summary(best), ""]
    lines.append(_table(ranking.plans, ranked=True))
    if tight := ranking.tight[:_TIGHT_SHOWN]:
        gain = tight[0].tokens_per_s / best.tokens_per_s - 1
        lead = f"Up to {gain:.1%} faster, but tight: they may run out of memory. --all ranks them."
        lines += ["", lead, _table(tight, ranked=False)]
    ranking = with_headroom(ranking, progress)
    if light := ranking.roomier:
        lead = f"More headroom, and {speed_beside(light, best)}, which is too close to call:"
        lines += ["", lead, _table((light,), ranked=False)]
    suggested = suggestions.for_ranking(job, ranking, progress)
    lines += text.suggestions(suggested, best.verdict)
    result = ranking_json(ranking, suggestions=suggested)
    if arguments.why:
        why = reasons(job, best, progress)
        result["why"] = list(map(reason_json, why))
        found = (reason_words(reason, best) for reason in why)
        lines += ["", *(f"{lead}. {detail}".strip() for lead, detail in found)]
    if arguments.candidates:
        lines += ["", *text.accounts(ranking)]
    lines += text.notes([*_remarks(ranking, arguments.top), *best.caveats])
    lines = text.narrow(lines)
    if arguments.output:
        _save(arguments, job, best.plan)
        lines.append(f"Saved the job with plan 1 as {arguments.output}")
    if arguments.csv:
        write_file(arguments.csv, plans_csv(job, ranking.plans).encode())
        lines.append(f"Saved the plans as {arguments.csv}")
    return Outcome(result, lines)


def _save(arguments: argparse.Namespace, job: Job, plan: Plan) -> None:
    document, origin = read_job(arguments.job)
    document = with_overrides(document, parse_overrides(arguments.set))
    chosen: dict[str, object] = {"plan": brief_section(with_plan(job, plan), plan)}
    if plan.global_batch != job.training.global_batch:
        chosen["training.global_batch"] = plan.global_batch
    save_job(with_overrides(document, chosen), arguments.output, origin)


def _remarks(ranking: Ranking, top: int) -> list[str]:
    first, remarks = ranking.plans[0], []
    if (close := ranking.indistinct) > 1:
        last = f"{close}, at least," if close == top else close
        remarks.append(f"Plans 1 to {last} are within {RESOLUTION:.0%}, too close to call.")
    if first.verdict == "tight":
        remark = "A tight plan may run out of memory, and is worth a short trial. "
        if safe := ranking.best_safe:
            slower, words = first.tokens_per_s / safe.tokens_per_s - 1, plan_text(safe.plan)
            remarks.append(f"{remark}The fastest with room is {slower:.1%} slower: {words}")
        else:
            remarks.append(f"{remark}No plan has more room.")
    return remarks


def _table(estimates: Sequence[Estimate], ranked: bool) -> RenderableType:
    plans = [estimate.plan for estimate in estimates]
    columns: dict[str, Sequence[object]] = {"#": range(1, len(plans) + 1)} if ranked else {}
    for key in ("tp", "pp", "cp", "ep", "dp", "zero"):
        degrees = [getattr(plan, key) for plan in plans]
        if key not in ("cp", "ep") or max(degrees) > 1:
            columns[key] = degrees
    columns["mbs"] = [plan.micro_batch for plan in plans]
    if len({plan.global_batch for plan in plans}) > 1:
        columns["batch"] = [plan.global_batch for plan in plans]
    times_s = [estimate.step_s for estimate in estimates]
    columns["step"] = [f"{s:.2f} s" if s >= 1 else format_time(s) for s in times_s]
    columns["MFU"] = [f"{e.mfu:.1%}" for e in estimates]
    if estimates[0].days:
        columns["days"] = [f"{e.days:,.1f}" for e in estimates]
    columns["GiB"] = [f"{e.device_gib:.1f}" for e in estimates]
    if any(estimate.verdict != "fits" for estimate in estimates):
        columns["memory"] = [text.styled(e.verdict) for e in estimates]
    columns["settings"] = [other_settings(plan, columns) for plan in plans]
    left = [number for number, key in enumerate(columns) if key in ("memory", "settings")]
    table = text.table(list(columns), zip(*columns.values(), strict=True), left)
    for column in table.columns[:-1]:
        column.no_wrap = True
    return table
