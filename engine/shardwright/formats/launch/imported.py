"""What an import gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shardwright.core.documents import Document


@dataclass(frozen=True)
class Imported:
    # A job document. It resolves if nothing is missing.
    job: Document
    # What the file turned out to be, in words, as in "Megatron script".
    kind: str
    # Settings of no consequence for time or memory.
    ignored: tuple[str, ...] = ()
    # Settings that may change time or memory. The job holds them too.
    unmodelled: tuple[str, ...] = ()
    # What the file leaves open, and what was taken for it.
    assumed: tuple[str, ...] = ()
    # Dotted keys that must be given as overrides, each with the reason if there is one.
    asked: Mapping[str, str] = field(default_factory=dict)
    # What else might tell them.
    advice: str = ""
    # What the command line adds, where a script read variables that nobody set.
    flags: str = ""

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(self.asked)

    def request(self, before_key: str = "") -> str:
        """One message that asks for all that is missing."""
        asked, lead = self.asked, f"the {self.kind} does not tell {', '.join(self.asked)}; add"
        lines = [f"  {before_key}{key}=..." + (why and f"  ({why})") for key, why in asked.items()]
        doubts = [self.advice] if self.advice and (any(asked.values()) or len(asked) > 3) else []
        return "\n".join([lead, *lines, *doubts])

    def json(self) -> Document:
        lists = ("ignored", "unmodelled", "assumed", "missing")
        return {"job": self.job, "kind": self.kind} | {k: list(getattr(self, k)) for k in lists}
