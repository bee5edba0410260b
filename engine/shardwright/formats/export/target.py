"""What an export target is, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from shardwright.core.documents import Document
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job


class CannotExportError(Exception):
    """The job is sound, but the target cannot express it. The message names what and why."""


@dataclass(frozen=True)
class Exported:
    text: str
    # Where the text does something other than what was priced.
    notes: tuple[str, ...] = ()
    # The target's own keys for `--json`.
    data: Document = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    title: str
    suffix: str
    write: Callable[[Job, Sharded], Exported]
