"""The job as the user has typed it, valid or not, with its history and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from shardwright.core.documents import Document
from shardwright.formats.importers.draft import Imported
from shardwright.formats.job.saving import save_job
from shardwright.spec.overrides import canonical, value_at
from shardwright.spec.paths import real_file


@dataclass(frozen=True)
class Revision:
    data: Document
    # The file that its paths are relative to, and whose comments a save keeps.
    origin: Path
    # The plan came from the table, so it may be let go once the job outgrows it.
    picked: bool = False
    # The keys that Fit set out of sight, each with its value and the one before.
    fitted: Mapping[str, tuple[object, object]] = field(default_factory=dict)


class JobDocument:
    def __init__(
        self, revision: Revision, name: str, path: Path | None = None, *, unsaved: bool = False
    ) -> None:
        self.now, self._name, self.path = revision, name, path
        # Of a built-in example, the model that it is named for.
        self.examples_model: object = None
        self._saved = {} if unsaved else revision.data
        # Of the file, as it was last opened or saved.
        self.checksum = _checksum(path)
        # It is on show only because the window has to open on something.
        self.is_default = False
        # Of a program, the device that it took from the job that was open before.
        self.inherited_device: object = None
        # What to tell the user on opening it, as after an import.
        self.remarks = ""
        self.script: Path | None = None
        # The variables and the arguments that it was read with.
        self.script_env: dict[str, str] = {}
        self.script_args: Sequence[str] = ()
        self.imported: Imported | None = None
        self._past: list[Revision] = []
        self._future: list[Revision] = []
        self._run: str | None = None

    @property
    def name(self) -> str:
        renamed = self.examples_model is not None and not self.has_examples_model
        return "Untitled" if renamed else self._name

    @property
    def has_examples_model(self) -> bool:
        model = self.now.data.get("model")
        base = model.get("from", model) if isinstance(model, dict) else model
        return self.examples_model is not None and self.examples_model in (model, base)

    @property
    def modified(self) -> bool:
        return self.now.data != self._saved or _order(self.now.data) != _order(self._saved)

    @property
    def is_placeholder(self) -> bool:
        return self.is_default and not self.modified and self.path is None

    @property
    def changed_on_disk(self) -> bool:
        """Whether saving would lose what another program has written to the file."""
        return _checksum(self.path) not in (None, self.checksum)

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    def change(self, revision: Revision, run: str | None = None) -> bool:
        """Changes of one `run`, such as the keystrokes in one field, are undone together."""
        if revision == self.now and _order(revision.data) == _order(self.now.data):
            return False
        if not self.continues(run):
            self._past.append(self.now)
        self.now, self._run, self._future = revision, run, []
        return True

    def continues(self, run: str | None) -> bool:
        return run is not None and run == self._run

    def amend(self, revision: Revision) -> None:
        """A consequence of the last change, which is undone with it."""
        self.now = revision

    def end_run(self) -> None:
        self._run = None

    def undo(self) -> None:
        self._step(self._past, self._future)

    def redo(self) -> None:
        self._step(self._future, self._past)

    def save(self, path: Path) -> None:
        self._saved = save_job(self.now.data, path, self.now.origin)
        self.now = replace(self.now, data=self._saved, origin=real_file(path.absolute()))
        self._name, self.path, self._run, self.examples_model = path.name, path, None, None
        self.checksum = _checksum(path)

    def _step(self, source: list[Revision], target: list[Revision]) -> None:
        if source:
            target.append(self.now)
            self.now, self._run = source.pop(), None


def _checksum(path: Path | None) -> str | None:
    try:
        return sha256(path.read_bytes()).hexdigest() if path and path.is_file() else None
    except OSError:
        return None


def _order(data: Document) -> str:
    """Equal mappings may differ in order, which for axes and operators has meaning."""
    return repr((data.get("mesh"), value_at(data, "model.blocks")))


def without(data: Document, dotted: str) -> Document:
    """A copy that does not mention the key. A null would also hide the preset's value."""
    result = canonical(data)
    _remove(result, dotted.split("."))
    return result


def _remove(section: Document, path: list[str]) -> None:
    key, *rest = path
    inner = section.get(key)
    if not rest or ".".join(path) in section:
        section.pop(".".join(path), None)
    elif isinstance(inner, dict):
        _remove(inner, rest)
        if not inner:
            del section[key]
        elif inner.keys() == {"from"}:
            section[key] = inner["from"]
