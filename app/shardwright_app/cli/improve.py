"""`shardwright improve`"""

import argparse
import json
import shlex
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from shardwright.core.progress import Progress
from shardwright.core.units import format_time
from shardwright.formats.advice import advice_json, cause_text, flag_diff
from shardwright.planning.improve import TOP, Advice, Change, improve
from shardwright_app.cli import text
from shardwright_app.cli.arguments import add_job, job_from, positive
from shardwright_app.cli.outcome import Outcome

_LEADS = {
    "invalid": "Changes that make it valid and fit, fastest first:",
    "fails": "The smallest changes that fit, by time lost:",
    "tight": "The smallest changes that leave room to spare, by time lost:",
    "fits": "The changes that gain most:",
}
_STUCK = "`shardwright plan` gives the smallest cluster that fits."
_NONE = {
    "invalid": f"No change was found that makes it valid and fit. {_STUCK}",
    "fails": f"No change was found that fits. {_STUCK}",
    "tight": "No change was found that leaves more room. It is worth a short trial as it is.",
    "fits": "No change was found that is faster and fits.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser)
    parser.add_argument(
        "--keep", action="append", default=[], metavar="KEYS", help="keys not to change, as tp,pp"
    )
    parser.add_argument(
        "--top", type=positive, default=TOP, metavar="N", help=f"changes to list ({TOP})"
    )


def run(arguments: argparse.Namespace, progress: Progress) -> Outcome:
    keep = [key for keys in arguments.keep for key in keys.split(",")]
    advice = improve(job_from(arguments), keep, arguments.top, arguments.rank, progress)
    lines: list[RenderableType]
    if advice.current:
        lines = [text.heading(advice.job, advice.current.plan), text.summary(advice.current)]
    else:
        lines = text.findings(advice.job, advice.checked)
    if advice.cause:
        lines.append(cause_text(advice.cause))
    lines += ["", (_LEADS if advice.changes else _NONE)[advice.state]]
    for number, change in enumerate(advice.changes, start=1):
        lines += ["", *_change(advice, f"{number}. ", change)]
    if advice.replan:
        lines += ["", *_change(advice, "If more may change, the search's best: ", advice.replan)]
    runs = advice.state in ("fits", "tight")
    return Outcome(advice_json(advice), lines, yes=runs or bool(advice.changes))


def _change(advice: Advice, lead: str, change: Change) -> list[RenderableType]:
    estimate = change.estimate
    time = f"{format_time(estimate.step_s)} a step"
    if change.time_change is not None:
        time += f" ({change.time_change:+.1%}{' a token' * change.alters_batch})"
    marks = {"the batch": change.alters_batch, "the checkpoint's layout": change.alters_checkpoint}
    altered = " and ".join(name for name, alters in marks.items() if alters)
    words = (shlex.quote(f"{key}={_typed(value)}") for key, value in change.set.items())
    flags = [line for flag in flag_diff(advice, change) or () for line in flag.lines()]
    return [
        Text(lead + change.text, style="bold"),
        Text.assemble(
            f"   {time}, {estimate.mfu:.1%} MFU, {estimate.allocated_gib:.1f} GiB: ",
            text.styled(estimate.verdict),
            (f"; alters {altered}" if altered else "", "yellow"),
        ),
        "   " + " ".join(f"--set {word}" for word in words),
        *(Text(f"     {line}", style="red" if line[0] == "-" else "green") for line in flags),
    ]


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
