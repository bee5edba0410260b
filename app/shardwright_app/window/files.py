"""The File menu's commands, and the only dialogs that the window has."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from shardwright.core.errors import InputError
from shardwright.formats.saving import write_file
from shardwright_app.figures.catalog import SUFFIXES
from shardwright_app.window.frame import NAME, settings
from shardwright_app.window.state import opening
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.views import Views

_Answer = QMessageBox.StandardButton


class Files:
    def __init__(self, parent: QWidget, session: Session, views: Views) -> None:
        self._parent, self._session, self._views = parent, session, views

    def new(self) -> None:
        if self.may_discard():
            self._session.open(opening.untitled())

    def open_example(self, name: str) -> None:
        if self.may_discard():
            self._session.open(opening.example(name))

    def choose_job(self) -> None:
        self._choose("Open", "Jobs and configs (*.yaml *.yml *.json);;All files (*)")

    def choose_config(self) -> None:
        self._choose("Open config.json", "Model configs (*.json);;All files (*)")

    def open(self, source: str) -> None:
        """A job replaces the open one; a config.json replaces only its model."""
        with self._reporting():
            if config := opening.lone_config(source):
                self._session.noticed.emit(None)
                self._session.apply({"model": config})
                return
            opening.opened(source)  # Nobody is asked to give up edits for a file that fails.
            if self.may_discard():  # Which may save to this very file, so it is read again.
                self._session.open(opening.opened(source))

    def save(self) -> bool:
        path = self._session.document.path
        return self._save(path) if path else self.save_as()

    def save_as(self) -> bool:
        start = self._session.document.path or self._folder() / "job.yaml"
        path = self._destination("Save job", start, {"Jobs (*.yaml *.yml)": (".yaml", ".yml")})
        return path is not None and self._save(path)

    def save_figure(self) -> None:
        kinds = {f"{suffix[1:].upper()} (*{suffix})": (suffix,) for suffix in SUFFIXES}
        if path := self._destination("Save figure", self._folder() / self._views.name, kinds):
            with self._reporting():
                write_file(path, self._views.picture(path.suffix.lower()))

    def may_discard(self) -> bool:
        document = self._session.document
        if not document.modified:
            return True
        answers = _Answer.Save | _Answer.Discard | _Answer.Cancel
        answer = self._ask(f"Save the changes to {document.name}?", answers)
        return self.save() if answer == _Answer.Save else answer == _Answer.Discard

    def _save(self, path: Path) -> bool:
        with self._reporting():
            self._session.save(path)
            return True
        return False

    def _ask(self, question: str, answers: QMessageBox.StandardButton) -> int:
        box = QMessageBox(QMessageBox.Icon.Question, NAME, "", answers, self._parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(question)
        answer = box.exec()
        box.deleteLater()
        return answer

    def _choose(self, title: str, kinds: str) -> None:
        name, _ = QFileDialog.getOpenFileName(self._parent, title, str(self._folder()), kinds)
        if name:
            settings().setValue("folder", str(Path(name).parent))
            self.open(name)

    def _destination(
        self, title: str, start: Path, kinds: Mapping[str, Sequence[str]]
    ) -> Path | None:
        name, kind = QFileDialog.getSaveFileName(self._parent, title, str(start), ";;".join(kinds))
        if not name:
            return None
        path = Path(name)
        settings().setValue("folder", str(path.parent))
        known = [suffix for suffixes in kinds.values() for suffix in suffixes]
        if path.suffix.lower() in known:
            return path
        path = path.with_name(path.name + kinds.get(kind, known)[0])
        # The dialog asked about the name as typed, and not about this one.
        question, answers = f"Replace {path.name}?", _Answer.Yes | _Answer.No
        return path if not path.exists() or self._ask(question, answers) == _Answer.Yes else None

    def _folder(self) -> Path:
        return Path(str(settings().value("folder", str(Path.cwd()))))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._session.report(error)
