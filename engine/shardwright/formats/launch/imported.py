"""What an import gives back."""

from dataclasses import dataclass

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
    # Dotted keys that must be given as overrides.
    missing: tuple[str, ...] = ()
    # One message that asks for them all; empty if nothing is missing.
    request: str = ""

    def json(self) -> Document:
        lists = ("ignored", "unmodelled", "assumed", "missing")
        return {"job": self.job, "kind": self.kind} | {k: list(getattr(self, k)) for k in lists}
