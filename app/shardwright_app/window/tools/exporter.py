"""The chosen plan in a framework's words, to read, copy or save."""

from functools import partial

from PySide6.QtWidgets import QApplication, QComboBox

from shardwright.core.errors import InputError
from shardwright.core.progress import Progress
from shardwright.formats.export import TARGETS, CannotExportError, Exported, export
from shardwright.formats.saving import write_file
from shardwright_app.figures.subject import Subject
from shardwright_app.window.state import wording
from shardwright_app.window.tools.tool import Tool, code_box
from shardwright_app.window.widgets.common import button, label

_TARGET_OF = {"transformers": "accelerate", "generic": "dtensor"}


class Exporter(Tool):
    title = "Export"

    def build(self) -> None:
        self._framework = ""
        self.target = QComboBox()
        self.target.setAccessibleName("Target")
        for name, target in TARGETS.items():
            self.target.addItem(target.title, name)
        self.target.activated.connect(lambda: self.display())
        self.preview = code_box("Preview", read_only=True)
        clipboard = QApplication.clipboard()
        self.copy = button(
            "&Copy", lambda: clipboard.setText(self.preview.toPlainText()), keyed=True
        )
        self.save = button("&Save…", self._save, keyed=True)
        self.add_row(label("To"), self.target, self.copy, self.save, growing=self.target)
        self.body.addWidget(self.preview, 1)
        self.body.addWidget(self.message)

    def display(self) -> None:
        subject, inquiry = self.session.current, self.inquiry
        if subject is None:
            inquiry.forget()
        else:
            if (framework := subject.job.training.framework) != self._framework:
                self._framework = framework
                index = self.target.findData(_TARGET_OF.get(framework, framework))
                self.target.setCurrentIndex(max(index, 0))
            name = self.target.currentData()
            inquiry.ask((subject.sharded, name), partial(_exported, subject, name))
        done = inquiry.answer if isinstance(inquiry.answer, Exported) else None
        if (text := done.text if done else "") != self.preview.toPlainText():
            self.preview.setPlainText(text)
        self.copy.setEnabled(done is not None)
        self.save.setEnabled(done is not None)
        if done:
            self.say("\n".join(done.notes), "warning")
        elif problem := inquiry.problem or wording.obstacle(self.session):
            self.say(problem, "error")
        else:
            self.say("Working…")

    def _save(self) -> None:
        target = TARGETS[self.target.currentData()]
        text = self.inquiry.answer.text  # The job may move on while the dialog is open.
        write = partial(write_file, data=text.encode())
        self.files.save_with(f"plan{target.suffix}", target.title, write)


def _exported(subject: Subject, target: str, progress: Progress) -> Exported:
    try:
        return export(subject.job, subject.sharded, target)
    except CannotExportError as error:
        raise InputError(str(error)) from None
