"""Fills the frame with its panels, and makes every connection between them and the session."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal, Slot
from PySide6.QtWidgets import QDockWidget, QSplitter, QVBoxLayout, QWidget

from shardwright_app.window.files import Files
from shardwright_app.window.frame import NAME, Frame
from shardwright_app.window.menus import Menus
from shardwright_app.window.state.document import JobDocument
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.bars import MistakeBar, NoticeBar, StatusBar
from shardwright_app.window.widgets.forms import Forms
from shardwright_app.window.widgets.inspector import Inspector
from shardwright_app.window.widgets.results import Results
from shardwright_app.window.widgets.summary import Summary
from shardwright_app.window.widgets.views import Views


class _Mailbox(QObject):
    """Runs on the window's thread what the worker posts from its own."""

    posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.posted.connect(self._run, Qt.ConnectionType.QueuedConnection)

    @Slot(object)
    def _run(self, call: Callable[[], None]) -> None:
        call()


class Workbench:
    def __init__(self, frame: Frame, document: JobDocument) -> None:
        self.frame = frame
        self.session = session = Session(document, _Mailbox(frame).posted.emit)
        self.forms = Forms(session.apply)
        self.notices, self.mistake = NoticeBar(), MistakeBar(session.remove)
        self.summary = Summary()
        self.views = Views(session.select, session.report)
        self.results = Results(session.apply)
        self.inspector = Inspector()
        self.status = StatusBar()
        self._arrange()
        self.files = Files(frame, session, self.views)
        self.menus = Menus(frame, session, self.files, self.views, self.results.plans.rows)
        self._connect()
        session.refresh()

    def _arrange(self) -> None:
        frame = self.frame
        split = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        for index, (part, share) in enumerate(((self.views, 3), (self.results, 1))):
            split.addWidget(part)
            split.setStretchFactor(index, share)
        split.setSizes([frame.height() * 70, frame.height() * 30])
        centre = QWidget()
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        for strip in (self.notices, self.mistake, self.summary):
            layout.addWidget(strip)
        layout.addWidget(split, 1)
        frame.setCentralWidget(centre)
        centre.show()  # Or the docks would share out its room.
        frame.setStatusBar(self.status)

        job = self._dock("Job", self.forms, Qt.DockWidgetArea.LeftDockWidgetArea)
        self._aside = self._dock("Inspector", self.inspector, Qt.DockWidgetArea.RightDockWidgetArea)
        digit_px = frame.fontMetrics().horizontalAdvance("0")
        widths = [max(38 * digit_px, frame.width() // 6), max(28 * digit_px, frame.width() // 7)]
        frame.resizeDocks([job, self._aside], widths, Qt.Orientation.Horizontal)
        frame.restore_docks()

    def _dock(self, title: str, content: QWidget, side: Qt.DockWidgetArea) -> QDockWidget:
        dock = QDockWidget(title, self.frame)
        dock.setObjectName(title)
        dock.setWidget(content)
        self.frame.addDockWidget(side, dock)
        dock.show()  # The frame is on screen already.
        return dock

    def _connect(self) -> None:
        session, frame = self.session, self.frame
        session.changed.connect(self._display)
        session.selected.connect(self._display_figure)
        session.progressed.connect(lambda: self.status.display(session))
        session.noticed.connect(self.notices.display)

        self.forms.typed.connect(session.type_in)
        self.forms.typing_ended.connect(lambda: session.document.end_run())
        self.forms.chosen.connect(self._choose)
        self.forms.config_wanted.connect(self.files.choose_config)
        self.summary.best_wanted.connect(lambda: session.remove("plan"))
        self.summary.caveats_wanted.connect(self._show_caveats)
        self.views.tabs.currentChanged.connect(lambda: self._display_figure())
        self.results.plans.picked.connect(session.pick)
        self.status.cancelled.connect(session.cancel)

        frame.may_close = self.files.may_discard
        frame.closed.connect(session.close)
        frame.recoloured.connect(self._display, Qt.ConnectionType.QueuedConnection)
        # Queued, so that the file manager is not held while the user answers a question.
        frame.dropped.connect(self.files.open, Qt.ConnectionType.QueuedConnection)

    def _display(self) -> None:
        session = self.session
        self.frame.setWindowTitle(f"{session.document.name}[*] – {NAME}")
        self.frame.setWindowModified(session.document.modified)
        for panel in (self.forms, self.mistake, self.summary, self.results, self.menus):
            panel.display(session)
        self._display_figure()

    def _display_figure(self) -> None:
        self.views.display(self.session)
        self.inspector.display(self.session, self.views.describe(self.session))

    def _choose(self, key: str, value: Any) -> None:
        if value is None:
            self.session.remove(key)
        else:
            self.session.apply({key: value})

    def _show_caveats(self) -> None:
        self.session.select(None)
        self._aside.show()
        self.inspector.scrollToAnchor("Caveats")
