"""The strips around the results: a message above them, and the engine's progress below."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QHBoxLayout,
    QProgressBar,
    QSizePolicy,
    QStatusBar,
)

from shardwright_app.phrases import clipped
from shardwright_app.window.state import wording
from shardwright_app.window.state.forms.fields import field_for
from shardwright_app.window.state.notices import Notice
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.common import button, label, panel, restyle, row, tooltip

_MAX_CHARACTERS = 600


class _Banner(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.message = label(wraps=True)
        self._layout = QHBoxLayout(self)
        self._layout.setContentsMargins(14, 5, 10, 5)
        self._layout.addWidget(self.message, 1)
        self.hide()

    def _say(self, text: str, severity: str) -> None:
        restyle(self, "look", severity)
        self.message.setText(clipped(text, _MAX_CHARACTERS))
        self.setVisible(bool(text))


class NoticeBar(_Banner):
    """Something that happened: a file that would not open, or a failure of ours."""

    import_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.notice: Notice | None = None
        self.copy = button("Copy", self._copy)
        self.settings = button("Details…", self.import_requested.emit)
        self._layout.addWidget(self.settings)
        self._layout.addWidget(self.copy)
        self._layout.addWidget(button("Dismiss", lambda: self.display(None)))

    def display(self, notice: Notice | None) -> None:
        self.notice = notice
        severity = notice.severity if notice else "done"
        of_import = notice is not None and notice.of_import
        self.settings.setVisible(of_import)
        self.copy.setVisible(severity != "done" and not of_import)
        self._say(notice.text if notice else "", severity)

    def _copy(self) -> None:
        if self.notice:
            QApplication.clipboard().setText(self.notice.details or self.notice.text)


class MistakeBar(_Banner):
    """A mistake in the job that has no field to sit on."""

    def __init__(self, remove: Callable[[str], None]) -> None:
        super().__init__()
        self._key = ""
        self.remove = button("", lambda: remove(self._key))
        self._layout.addWidget(self.remove)

    def display(self, session: Session) -> None:
        error = session.error if session.error and not field_for(session.error.field) else None
        self._key = (error.field if error else None) or ""
        self.remove.setText(f"Remove {self._key[:40]}".replace("&", "&&"))
        self.remove.setVisible(bool(self._key))
        self._say(str(error or ""), "error")


class RecoveryBar(_Banner):
    """Edits that a crash left unsaved."""

    answered = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self.restore = button("Restore", lambda: self.answered.emit(True))
        self.discard = button("Discard", lambda: self.answered.emit(False))
        self._layout.addWidget(self.restore)
        self._layout.addWidget(self.discard)

    def offer(self, name: str | None) -> None:
        self._say(f"Shardwright ended with unsaved edits to {name}." if name else "", "warning")


class StatusBar(QStatusBar):
    """What the last edit did, with Undo; and what the engine is doing, with Cancel."""

    cancelled = Signal()
    undone = Signal()

    def __init__(self) -> None:
        super().__init__(sizeGripEnabled=False)
        self.effect, self.text = label(), label(tone="muted")
        self.undo = button("Undo", self.undone.emit, look="link")
        self._pill = panel("effect")
        self._pill.setLayout(strip := row(self.effect, self.undo))
        strip.setContentsMargins(8, 0, 4, 0)
        self.effect.setMinimumWidth(1)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedSize(120, 4)
        self.cancel = button("Cancel", self.cancelled.emit, look="link")
        # The figure must not change its size whenever work starts.
        self.setFixedHeight(self.fontMetrics().height() + 11)
        self.setContentsMargins(6, 0, 8, 0)
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.text.setIndent(6)
        self.addWidget(self._pill)
        self.addWidget(self.text, 1)
        self.addPermanentWidget(self.bar)
        self.addPermanentWidget(self.cancel)

    def show_effect(self, effect: str) -> None:
        self.effect.setText(effect)
        self.effect.setToolTip(tooltip(effect))
        self._pill.setVisible(bool(effect))

    def display(self, session: Session, summary: str) -> None:
        activity = session.any_activity
        self.text.setText(wording.status(session, summary))
        self.bar.setVisible(activity is not None)
        self.cancel.setVisible(activity is not None)
        if activity:
            # Or the bar would paint the whole window at once, with any figure that is due.
            self.bar.setUpdatesEnabled(False)
            self.bar.setRange(0, 1000 if activity.total else 0)
            self.bar.setValue(1000 * activity.done // max(activity.total, 1))
            self.bar.setUpdatesEnabled(True)
