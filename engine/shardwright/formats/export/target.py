"""What an export target is, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from shardwright.core.documents import Document
from shardwright.planning.shard import Sharded
from shardwright.spec.job import Job
from shardwright.spec.plan import Plan


class CannotExportError(Exception):
    """The job is sound, but the target cannot express it. The message names what and why."""


@dataclass(frozen=True)
class Exported:
    text: str
    # Where the text does something other than what was priced.
    notes: tuple[str, ...] = ()
    # The target's own keys for `--json`.
    data: Document = field(default_factory=dict)
    # A launcher's flags or dotted keys, each with its value. A bare flag's is empty.
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    title: str
    suffix: str
    write: Callable[[Job, Sharded], Exported]
    # False where the recipe and pins are what it shows.
    solves: bool = True


@dataclass(frozen=True)
class Launcher:
    """A framework that runs its own recipe, and so needs the plan and no sharding."""

    title: str
    # The profile whose rules it keeps.
    framework: str
    # The forms that it can be written in, the default first, each with its file's suffix.
    forms: Mapping[str, str]
    write: Callable[[Job, Plan, str], Exported]

    @property
    def suffix(self) -> str:
        return next(iter(self.forms.values()))
