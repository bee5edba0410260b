"""From a framework's launch script, config or log to a job. Nothing is ever executed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shardwright.core.documents import read_text
from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_LOG_BYTES
from shardwright.formats.importers.draft import Imported
from shardwright.formats.importers.kinds import kind_of


def import_launch(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
    args: Sequence[str] = (),
) -> Imported:
    """The job that a launch file describes. `env` and `args` are a script's own.

    What the file leaves out is listed in `missing`; a file that cannot be read raises InputError.
    """
    path = Path(path).expanduser()
    from shardwright.formats.importers.reading import import_text  # Every dialect is slow to load.

    return import_text(read_text(path, MAX_LOG_BYTES), path, overrides or {}, env or {}, args)


def is_launch_file(path: str | Path) -> bool:
    """False for a job, a model's config, and what cannot be read."""
    try:
        return kind_of(read_text(Path(path), MAX_LOG_BYTES)) is not None
    except InputError:
        return False
