"""The chosen plan in a framework's words or in the user's own file, to read, copy or save."""

import json
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QApplication, QComboBox, QPlainTextEdit

from shardwright.core.documents import Document
from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.core.units import format_time
from shardwright.formats.exporters.export import TARGETS, export_job, own_target
from shardwright.formats.exporters.target import CannotExportError, Exported, Launcher, Target
from shardwright.formats.onto.writing import Rewritten, export_onto
from shardwright.formats.output.writing import write_file
from shardwright.planning.check.check import check
from shardwright.planning.ilp.shard import as_is
from shardwright.spec.job import Job
from shardwright_app.figures.subject import Subject
from shardwright_app.window.state import wording
from shardwright_app.window.state.document import JobDocument
from shardwright_app.window.state.importing import own_file
from shardwright_app.window.tools.tool import Tool
from shardwright_app.window.widgets.common import button, code_box, label
from shardwright_app.window.widgets.diff import DiffColours

_Wrap = QPlainTextEdit.LineWrapMode
_WHOLE_CHARACTERS, _COLUMNS = 300_000, 400
# In the list of targets, the file that the job was imported from.
_OWN_FILE = "onto"
# Where a command, in a comment or a note, stands for the file itself.
_ITSELF = re.compile(r"^((?:# )?(?:Start it|Written by Shardwright).*? )FILE\b", re.MULTILINE)


@dataclass(frozen=True)
class _Refused:
    reason: str
    nearest: Document | None
    forcible: bool


_Result = Exported | Rewritten | _Refused


class Exporter(Tool):
    title = "Export"

    def build(self) -> None:
        # The job's own target, and one that is to be picked in its place once the job has come.
        self._usual = self._wanted = ""
        self._document: JobDocument | None = None
        self._own_file: Path | None = None
        # The copies that were kept of it, each time that it was written back.
        self._backups: list[Path] = []
        # The question that the user chose to have written although its plan does not fit.
        self._forced: tuple[object, ...] | None = None
        # Fit's pick, which is written in place of the job, and the job that it was found for.
        self._pick: Job | None = None
        self._picked_for: Document | None = None
        # The result that was last saved, and where.
        self._saved: tuple[object, Path] | None = None
        self.target, self.form = QComboBox(), QComboBox()
        for name, target in TARGETS.items():
            self.target.addItem(target.title, name)
        for picker, name in ((self.target, "Target"), (self.form, "Form")):
            picker.setAccessibleName(name)
            picker.activated.connect(lambda: self.display())
        self.form.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.preview = code_box("Preview", read_only=True)
        self.preview.setPlaceholderText("There is no file to show. The line below says why.")
        self._colours = DiffColours(self.preview.document())
        clipboard = QApplication.clipboard()
        self.copy = button("&Copy", lambda: clipboard.setText(self.task.result.text), keyed=True)
        self.save = button("&Save…", self._save, keyed=True, look="primary")
        self.write_back = button("&Write back…", self._write_back, keyed=True)
        self.nearest = button("", lambda: self.session.apply(self.task.result.nearest["set"]))
        self.adopt = button("", self._adopt)
        self.force = button("Write it anyway", self._force)
        self.close_button = button("Close", self.close)
        buttons = (self.copy, self.write_back, self.save, self.close_button)
        self.add_row(label("To"), self.target, self.form, *buttons, growing=self.target)
        self.body.addWidget(self.preview, 1)
        self.add_row(self.message, self.nearest, self.adopt, self.force, growing=self.message)

    def display(self) -> None:
        if self._pick and self._picked_for != self.session.document.now.data:
            self._pick = None
            self.close()  # It answered a question that has changed.
            return
        self._follow_job()
        self._start_export()
        result, row = self.task.result, self._row()
        done = result if isinstance(result, Exported | Rewritten) else None
        own = result if isinstance(result, Rewritten) else None
        refused = result if isinstance(result, _Refused) else None
        text = _preview(_shown(done)) if done else refused.reason if refused else ""
        if text != self.preview.toPlainText():
            self._colours.is_diff = own is not None
            self.preview.setLineWrapMode(_Wrap.WidgetWidth if refused or own else _Wrap.NoWrap)
            self.preview.setPlainText(text)
        self.copy.setEnabled(done is not None)
        self.save.setEnabled(done is not None)
        self.write_back.setVisible(row is None)
        self.write_back.setEnabled(bool(own and own.diff))
        self._offer(refused)
        if own and not own.diff and self._backups:
            self.say(f"Written. The earlier file is kept as {self._backups[-1].name}.")
        elif done and self._saved and self._saved[0] is done:
            path = self._saved[1]
            notes = (_naming(note, path) for note in done.notes)
            self.say("\n".join([f"Saved as {path}.", *notes]), "done")
        elif done:
            self.say("\n".join(done.notes), "warning")
        elif refused and refused.forcible:
            self.say("This plan does not fit.", "error")
        elif refused and row:
            self.say(f"{row.title} cannot express this plan.", "error")
        elif refused:
            self.say("This plan cannot be written onto your file.", "error")
        elif problem := self.task.error or wording.obstacle(self.session):
            self.say(problem, "error")
        else:
            self.say("Working…")

    def choose(self, target: str, pick: Job | None = None) -> None:
        """A `pick` has its own plan, and is written in place of the open job, which stays as is."""
        if pick is None and self._pick:
            self._document = None  # So that the job's own target comes back.
        self._wanted, self._pick, self._picked_for = target, pick, self.session.document.now.data
        self.display()

    def hideEvent(self, event: QHideEvent) -> None:
        """A pick that outlived the dialog would close it as it next opens."""
        super().hideEvent(event)
        if self._pick and not event.spontaneous():
            self._pick = self._document = None

    def _row(self) -> Target | Launcher | None:
        """None for the user's own file."""
        return TARGETS.get(self.target.currentData())

    def _follow_job(self) -> None:
        """Pick the file that the job came from, or else its framework's own target."""
        subject, document = self.session.current, self.session.document
        if document is not self._document:
            if self._own_file:
                self.target.removeItem(0)
            self._document, self._own_file = document, own_file(document)
            self._usual, self._backups = "", []
            if self._own_file:
                self.target.insertItem(0, f"Your own {self._own_file.name}", _OWN_FILE)
                self.target.setCurrentIndex(0)
        job = self._pick or (subject.job if subject else None)
        if job is None:
            return
        usual, wanted = _target_of(job), self._wanted
        if usual != self._usual and (self._usual or not self._own_file):
            wanted = wanted or usual
        self._usual, self._wanted = usual, ""
        if wanted:
            self.target.setCurrentIndex(self.target.findData(wanted))

    def _start_export(self) -> None:
        subject, row, name = self.session.current, self._row(), self.target.currentData()
        forms = list(row.forms) if isinstance(row, Launcher) else []
        if forms != [self.form.itemText(index) for index in range(self.form.count())]:
            self.form.clear()
            self.form.addItems(forms)
        self.form.setVisible(len(forms) > 1)
        key = self._key()
        force, form = key == self._forced, self.form.currentText()
        if self._pick and row:
            self.task.run((*key, force), partial(_exported_pick, self._pick, name, form, force))
        elif subject is None:
            self.task.reset()
        else:
            work = partial(_exported, subject, name, form, force)
            if row is None:
                work = partial(_rewritten, subject, self.session.document, force)
            self.task.run((*key, force), work)

    def _key(self) -> tuple[object, ...]:
        subject = self.session.current
        written = self._pick if self._pick and self._row() else subject and subject.sharded
        return written, self.target.currentData(), self.form.currentText()

    def _force(self) -> None:
        self._forced = self._key()
        self.display()

    def _offer(self, refused: _Refused | None) -> None:
        # These buttons edit the job, which a pick is not.
        nearest, row = refused and not self._pick and refused.nearest, self._row()
        self.nearest.setVisible(bool(nearest))
        self.force.setVisible(bool(refused and refused.forcible))
        if isinstance(nearest, dict) and nearest:
            step = format_time(nearest["step_s"])
            self.nearest.setText(f"Use the nearest plan ({step}, {nearest['verdict']})")
        job = None if self._pick else self.session.job
        foreign = job and isinstance(row, Launcher) and row.framework != job.framework.name
        self.adopt.setVisible(bool(refused and foreign and not self.session.has_mesh))
        self.adopt.setText(f"Plan for {row.title}" if row else "")

    def _adopt(self) -> None:
        if isinstance(row := self._row(), Launcher):
            self.session.apply({"training.framework": row.framework})

    def _write_back(self) -> None:
        own: Rewritten = self.task.result
        if self.files.may_write_back(own.source.path):
            with self.session.reporting():
                self._backups += filter(None, [own.write_back()])
            self.task.reset()  # Written or not, the file is read again.
            self.display()

    def _save(self) -> None:
        done = self.task.result  # The job may move on while the dialog is open.
        if isinstance(done, Rewritten):
            name = done.source.path.with_stem(f"{done.source.path.stem}-planned").name
            path = self.files.save_with(name, "a copy", partial(write_file, data=done.data))
        else:
            row = TARGETS[self.target.currentData()]
            suffix = row.forms[self.form.currentText()] if isinstance(row, Launcher) else row.suffix
            path = self.files.save_with(f"plan{suffix}", row.title, partial(_write, done.text))
        self._saved = (done, path) if path else None
        self.refresh()


def _naming(text: str, path: Path) -> str:
    """A name with a line break would end the comment, so it is left out."""
    name = shlex.quote(path.name) if path.name.isprintable() else "FILE"
    text = text.replace('_config FILE",', f"_config {json.dumps(name)[1:]},")  # In JSON's notes.
    return _ITSELF.sub(lambda found: found[1] + name, text)


def _write(text: str, path: Path) -> None:
    is_new = not path.exists()
    write_file(path, _naming(text, path).encode())
    if is_new and text.startswith("#!"):
        with suppress(OSError):  # Not every file system has modes.
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)


def _shown(done: Exported | Rewritten) -> str:
    if isinstance(done, Exported):
        return done.text
    return done.diff.replace("\r\n", "\n") or f"{done.source.path.name} has this plan already."


def _preview(text: str) -> str:
    """Laying out megabytes would stall the window."""
    if len(text) <= _WHOLE_CHARACTERS:
        return text
    lines = (line[:_COLUMNS] for line in text[:_WHOLE_CHARACTERS].splitlines())
    return "\n".join([*lines, f"… {len(text):,} characters in all, which Copy and Save take whole"])


def _target_of(job: Job) -> str:
    return own_target(job) or (job.framework.name if job.framework.name in TARGETS else "dtensor")


def _exported(subject: Subject, target: str, form: str, force: bool, progress: Progress) -> _Result:
    job, sharded = subject.job, subject.sharded
    plan = sharded.estimate.plan
    try:
        return export_job(
            job, plan, target, form or None, force=force, sharded=sharded, progress=progress
        )
    except CannotExportError as error:
        reason = str(error).replace("from `shard`", "from Debug")
        return _Refused(reason, error.nearest, error.forcible)


def _exported_pick(job: Job, target: str, form: str, force: bool, progress: Progress) -> _Result:
    assert job.plan is not None
    subject = Subject(job, as_is(job, check(job, job.plan).plan))
    return _exported(subject, target, form, force, progress)


def _rewritten(subject: Subject, document: JobDocument, force: bool, progress: Progress) -> _Result:
    assert document.script is not None
    try:
        return export_onto(
            subject.job,
            subject.sharded.estimate.plan,
            document.script,
            env=document.script_env,
            args=document.script_args,
            force=force,
            progress=progress,
        )
    except CannotExportError as error:
        return _Refused(str(error), error.nearest, error.forcible)
    except InputError as error:  # The file has been moved or spoilt since its import.
        return _Refused(str(error), None, False)
