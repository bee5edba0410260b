"""The File menu's commands, and the dialogs that ask for a file."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QMessageBox, QWidget

from shardwright.core.inputs import same_file
from shardwright.formats.output.file_kinds import FileKind
from shardwright.formats.output.guard import allow_update
from shardwright.formats.output.writing import write_file
from shardwright_app.figures.catalog import SUFFIXES
from shardwright_app.window.frame import NAME, settings
from shardwright_app.window.state import opening
from shardwright_app.window.state.document import JobDocument
from shardwright_app.window.state.events import Event
from shardwright_app.window.state.notices import Notice
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.tasks.validation import is_built_in
from shardwright_app.window.widgets.canvas import Canvas

_Answer = QMessageBox.StandardButton
_RECENT = 9
_PROGRAMS = "*.pt2 *.mlir *.stablehlo *.hlo *.gz *.txt"
_OPENED = f"*.yaml *.yml *.json *.toml *.py *.sh *.slurm *.sbatch *.log *.out {_PROGRAMS}"


class Files:
    def __init__(self, parent: QWidget, session: Session) -> None:
        self._window, self._session = parent, session
        self.problem_requested: Event[[Path]] = Event()
        self.compiled_requested: Event[[opening.CompiledFile]] = Event()
        # Just before a file takes the place of the job, or with True only of its model.
        self.replacing: Event[[bool]] = Event()
        # Files are read on a thread of their own, since a program takes seconds.
        self._reading, self._source = session.new_task(), ""
        self._reading.changed.connect(self._take)
        # Unlike other inputs, a job that has been open here may be saved over by another.
        self._jobs: set[Path] = set()
        session.changed.connect(lambda: self._jobs.add(session.document.now.origin))

    @property
    def _parent(self) -> QWidget:
        """Of a dialog: the tool that asked for it gets the focus back."""
        return QApplication.activeWindow() or self._window

    def new(self) -> None:
        if self.may_discard():
            self.replace(opening.untitled())

    def open_example(self, name: str) -> None:
        if self.may_discard():
            self.replace(opening.example(name))

    def choose_job(self) -> None:
        kinds = f"Jobs, configs, launch scripts, programs and problems ({_OPENED});;All files (*)"
        self._choose("Open", kinds)

    def choose_config(self) -> None:
        self._choose("Open config.json", "Model configs (*.json);;All files (*)")

    def choose_program(self) -> None:
        self._choose(
            "Open a program's loss or forward pass", f"Programs ({_PROGRAMS});;All files (*)"
        )

    def choose_hub_name(self) -> None:
        question = "Its name, as in meta-llama/Llama-3.1-8B. Nothing is downloaded."
        name, accepted = QInputDialog.getText(self._parent, "A Hugging Face model", question)
        if accepted and name.strip():
            self.use_model(name.strip())

    def choose_graph(self) -> None:
        self._choose("Open a graph", "Graphs (*.yaml *.yml *.json);;All files (*)")

    def recent(self) -> list[str]:
        return str(settings().value("recent", "")).splitlines()

    def remember(self, source: str | Path) -> None:
        name = str(Path(source).absolute())
        names = [name, *(other for other in self.recent() if other != name)]
        settings().setValue("recent", "\n".join(names[:_RECENT]))

    def open(self, source: str) -> None:
        """A job or a program replaces the open job; a config.json or a graph, only its model."""
        self._source, cluster = source, self._session.document.now.data.get("cluster")
        self._reading.run(object(), partial(opening.contents, source, cluster))

    def replace(self, document: JobDocument) -> None:
        self._reading.reset()
        self.replacing.emit(False)
        self._session.open(document)

    def use_model(self, value: str) -> None:
        if is_built_in(value):
            self._reading.reset()
            self._session.use_model(value)
        else:
            self._source, folder = "", self._session.document.now.origin.parent
            self._reading.run(object(), lambda _: opening.lone_model(value, folder))

    def save(self) -> bool:
        path = self._session.document.path
        return self._save(path) if path else self.save_as()

    def save_as(self) -> bool:
        start = self._session.document.path or self._folder() / "job.yaml"
        path = self._destination("Save job", start, {"Jobs (*.yaml *.yml)": (".yaml", ".yml")})
        return path is not None and self._save(path)

    def save_figure(self, canvas: Canvas[Any], name: str) -> None:
        kinds = {f"{suffix[1:].upper()} (*{suffix})": (suffix,) for suffix in SUFFIXES}
        if path := self._destination("Save figure", self._folder() / name, kinds):
            with self._session.reporting():
                write_file(path, canvas.picture(path.suffix.lower()))
                self._session.notify(Notice(f"Saved as {path}.", "done"))

    def save_with(self, name: str, kind: str, write: Callable[[Path], None]) -> Path | None:
        """Asks where, starting from `name`. None if nothing was written."""
        suffix = Path(name).suffix
        kinds = {f"{kind} (*{suffix})": (suffix,)}
        if path := self._destination(f"Save {kind}", self._folder() / name, kinds):
            with self._session.reporting():
                write(path)
                return path
        return None

    def may_replace(self, path: Path) -> bool:
        return not path.exists() or self._confirm(f"Replace {path.name}?")

    def may_write_back(self, path: Path) -> bool:
        return self._confirm(f"Write these changes into {path}?\n\nA copy is kept beside it.")

    def ask_for(self, title: str, kinds: str) -> str:
        """Empty if the user names no file."""
        folder, brief = str(self._folder()), QFileDialog.Option.HideNameFilterDetails
        name, _ = QFileDialog.getOpenFileName(self._parent, title, folder, kinds, "", brief)
        if name:
            settings().setValue("folder", str(Path(name).parent))
        return name

    def may_discard(self) -> bool:
        document = self._session.document
        if not document.modified:
            return True
        answers = _Answer.Save | _Answer.Discard | _Answer.Cancel
        what = "the changes to {}" if document.path else "the job that is open, {}, in a new file"
        answer = self._ask(f"Save {what.format(document.name)}?", answers)
        return self.save() if answer == _Answer.Save else answer == _Answer.Discard

    def _take(self) -> None:
        task, source, session = self._reading, self._source, self._session
        found, task.result = task.result, None
        if task.error and not task.failed:
            session.notify(Notice(task.error))
        if found is not None and source:
            self.remember(source)
        match found:
            case Path():
                self.problem_requested.emit(found)
            case opening.CompiledFile():
                self.compiled_requested.emit(found)
            case opening.LoneModel(value):
                session.notify(None)
                self.replacing.emit(True)
                session.use_model(value)
            case JobDocument():  # Nobody is asked to give up edits for a file that fails.
                was_modified = session.document.modified
                if not self.may_discard():
                    return
                if was_modified and not session.document.modified:  # Perhaps to this very file.
                    self.open(source)
                else:
                    self.replace(found)

    def _save(self, path: Path) -> bool:
        session, document = self._session, self._session.document
        session.finish_reading()
        if session.error:
            mistakes = "\n".join(map(str, session.errors))
            question = f"The job is not valid:\n{mistakes}\n\nSave {path.name} all the same?"
            if not self._confirm(question):
                return False
        if document.path and same_file(path, document.path) and document.changed_on_disk:
            question = f"{path.name} has changed on disk.\n\nSave over those changes?"
            if not self._confirm(question):
                return False
        with session.reporting():
            if any(same_file(path, job) for job in self._jobs):
                allow_update(path, FileKind.JOB)
            session.save(path)
            self.remember(path)
            return True
        return False

    def _confirm(self, question: str) -> bool:
        return self._ask(question, _Answer.Yes | _Answer.No, _Answer.No) == _Answer.Yes

    def _ask(self, question: str, answers: _Answer, default: _Answer = _Answer.NoButton) -> int:
        box = QMessageBox(QMessageBox.Icon.NoIcon, NAME, "", answers, self._parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(question)
        box.setDefaultButton(default)
        answer = box.exec()
        box.deleteLater()
        return answer

    def _choose(self, title: str, kinds: str) -> None:
        if name := self.ask_for(title, kinds):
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
        return path if self.may_replace(path) else None

    def _folder(self) -> Path:
        return Path(str(settings().value("folder", str(Path.cwd()))))
