"""`shardwright export`"""

import argparse
from pathlib import Path

from shardwright.core.progress import Progress
from shardwright.formats.export import TARGETS, CannotExportError, Target, export
from shardwright.formats.saving import write_file
from shardwright_app.cli import shard, text
from shardwright_app.cli.arguments import add_job
from shardwright_app.cli.outcome import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser)
    parser.add_argument("--to", choices=list(TARGETS), required=True, help="the target")
    parser.add_argument(
        "--as-is", action="store_true", help="export the recipe and pins, without solving"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="where to write (standard output)"
    )


def run(arguments: argparse.Namespace, progress: Progress) -> Outcome:
    row = TARGETS[arguments.to]
    arguments.as_is |= not (isinstance(row, Target) and row.solves)
    job, sharded = shard.sharded_from(arguments, progress)
    name, title = sharded.estimate.plan.name, TARGETS[arguments.to].title
    output: Path | None = arguments.output
    common = {"target": arguments.to, "name": name}
    try:
        exported = export(job, sharded, arguments.to)
    except CannotExportError as no:
        # Standard output may be on its way into a file of code.
        message = f"Cannot export to {title}: {no}"
        return Outcome(common | {"refused": str(no)}, [], yes=False, verbatim="", aside=message)
    document = {**common, "text": exported.text, "notes": list(exported.notes), **exported.data}
    if output is None:
        return Outcome(document, [], verbatim=exported.text)
    write_file(output, exported.text.encode())
    saved = f"Saved {name} for {title} as {output}"
    return Outcome(document | {"file": str(output)}, [saved, *text.notes(exported.notes)])
