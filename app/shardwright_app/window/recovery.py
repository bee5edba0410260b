"""A draft of unsaved edits, which outlives a crash and is offered at the next start."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from PySide6.QtCore import QLockFile

from shardwright.core import inputs
from shardwright.core.errors import InputError
from shardwright.formats.output.writing import write_file
from shardwright_app.window.frame import settings
from shardwright_app.window.state.document import JobDocument, Revision


@dataclass(frozen=True)
class RecoveryFile:
    document: JobDocument
    path: Path
    # Held while it is on offer, so that a second window does not offer it too.
    lock: QLockFile

    def delete(self) -> None:
        with suppress(OSError):
            self.path.unlink()
        self.lock.unlock()


class Recovery:
    """Each window locks its own draft; one whose lock can be taken has lost its window."""

    def __init__(self) -> None:
        self._folder = Path(settings().fileName()).parent / "recovery"
        self._path = self._folder / f"{uuid4().hex}.json"
        self._lock = _lock(self._path)
        self._kept: Revision | None = None
        self._closed = False

    def keep(self, document: JobDocument) -> None:
        now = document.now if document.modified else None
        if now is self._kept or self._closed:
            return
        self._kept = now
        with suppress(OSError, InputError):  # A full or read-only disk must not stop the work.
            if now is None:
                self._path.unlink(missing_ok=True)
                self._lock.unlock()
                return
            self._folder.mkdir(parents=True, exist_ok=True)
            if not self._lock.isLocked():
                self._lock.tryLock(0)
            draft = vars(now) | {"name": document.name, "path": document.path}
            draft |= {"checksum": document.checksum, "script": document.script}
            data = json.dumps(draft, default=str, skipkeys=True).encode()
            write_file(self._path, data, synced=False)  # A keystroke must not wait for the disk.

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
        self._lock.unlock()

    def orphan(self) -> RecoveryFile | None:
        for path in sorted(self._folder.glob("*.json")):
            if path != self._path and (lock := _lock(path)).tryLock(0):
                with suppress(OSError, ValueError, KeyError, TypeError):
                    return RecoveryFile(_document(path), path, lock)
                lock.unlock()
        return None


def _lock(draft: Path) -> QLockFile:
    lock = QLockFile(str(draft.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # Stale only once its process has gone, however old it is.
    return lock


def _document(path: Path) -> JobDocument:
    draft = json.loads(path.read_text(encoding="utf-8"))
    fitted = {
        key: (value, before) for key, (value, before) in dict(draft.get("fitted", {})).items()
    }
    revision = Revision(dict(draft["data"]), Path(draft["origin"]), bool(draft["picked"]), fitted)
    file = Path(draft["path"]) if draft["path"] else None
    document = JobDocument(revision, str(draft["name"]), file, unsaved=True)
    document.checksum = draft.get("checksum")  # The file may have changed since the crash.
    for source in filter(None, (draft["path"], draft.get("script"))):
        inputs.record(Path(source))
    return document
