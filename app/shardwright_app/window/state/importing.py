"""A launch script as a document, and what its import has to say."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from shardwright.formats.importers.draft import Imported
from shardwright.formats.importers.launch_file import import_launch
from shardwright.spec.overrides import value_at
from shardwright_app.window.state.document import JobDocument, Revision

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def imported(path: Path, words: Sequence[str] = ()) -> JobDocument:
    """`words` are as in a shell: variables, and then arguments."""
    env = dict(word.split("=", 1) for word in takewhile(_ASSIGNMENT.match, words))
    args = words[len(list(takewhile(_ASSIGNMENT.match, words))) :]
    found = import_launch(path, env=env, args=args)
    # With no path of its own, so that a save never replaces the script.
    revision = Revision(found.job, path.with_name("untitled.json"))
    document = JobDocument(revision, f"{path.name} (imported)", unsaved=True)
    document.script, document.imported = path, found
    document.script_env, document.script_args = env, args
    counts = [f"{len(items)} {fate}" for fate, items in _fates(found).items() if items]
    if found.ignored:
        counts[-1] += " (of no consequence for time or memory)"
    document.remarks = f"Imported {path.name} ({found.kind})"
    document.remarks += f": {', '.join(counts)}." if counts else "."
    if found.missing:
        document.remarks += f" Fill in: {', '.join(found.missing)}."
    return document


def own_file(document: JobDocument) -> Path | None:
    """The file that the job was imported from, if a plan can be written onto it."""
    if (found := document.imported) is None:
        return None
    from shardwright.formats.onto.formats import format_of  # The first answer need not wait.

    return document.script if format_of(found) else None


def cells(found: Imported) -> tuple[tuple[str, str], ...]:
    fates = {"missing": found.missing} | _fates(found)
    return (("fate", "setting"), *((fate, item) for fate in fates for item in fates[fate]))


def still_missing(document: JobDocument) -> list[str]:
    keys = document.imported.missing if document.imported else ()
    return [key for key in keys if value_at(document.now.data, key) is None]


def _fates(found: Imported) -> dict[str, tuple[str, ...]]:
    return {"assumed": found.assumed, "not modelled": found.unmodelled, "ignored": found.ignored}
