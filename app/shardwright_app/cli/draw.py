"""`shardwright draw`"""

import argparse
from pathlib import Path

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.formats.saving import write_file
from shardwright_app.cli import shard
from shardwright_app.cli.outcome import Outcome
from shardwright_app.figures.catalog import VIEWS, render
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.theme import DARK, LIGHT

_SUFFIXES = (".png", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shard.add_arguments(parser)
    parser.add_argument("--view", choices=list(VIEWS), default="graph", help="the figure (graph)")
    parser.add_argument("--dark", action="store_true", help="light lines on a dark ground")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help=", ".join(_SUFFIXES)
    )


def run(arguments: argparse.Namespace, progress: Progress) -> Outcome:
    output: Path = arguments.output
    if (suffix := output.suffix.lower()) not in _SUFFIXES:
        raise InputError(f"-o is {output}, but must end in {', '.join(_SUFFIXES)}")
    # Only the graph shows shardings; the other views are of what the framework will run.
    arguments.as_is |= arguments.view != "graph"
    job, sharded = shard.sharded_from(arguments, progress)
    progress.report("Drawing")
    theme = DARK if arguments.dark else LIGHT
    write_file(output, render(arguments.view, Subject(job, sharded), suffix, theme))
    name = sharded.estimate.plan.name
    return Outcome(
        {"view": arguments.view, "file": str(output), "name": name},
        [f"Saved the {arguments.view} of {name} as {output}"],
    )
