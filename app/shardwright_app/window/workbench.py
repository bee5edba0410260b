"""The main window: builds its parts, and makes every connection between them and the session."""

from collections.abc import Callable
from importlib import import_module
from threading import Thread
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal, Slot

from shardwright_app.window.commands import Commands
from shardwright_app.window.files import Files
from shardwright_app.window.frame import NAME, Frame
from shardwright_app.window.menus import Menus
from shardwright_app.window.panels import Panels
from shardwright_app.window.recovery import Recovery
from shardwright_app.window.state.document import JobDocument
from shardwright_app.window.state.opening import FINE_TUNING_EXAMPLE
from shardwright_app.window.state.session import Session
from shardwright_app.window.toolbar import Toolbar
from shardwright_app.window.tools.importer import Importer
from shardwright_app.window.workspaces.debug import DebugWorkspace
from shardwright_app.window.workspaces.fit import FitWorkspace
from shardwright_app.window.workspaces.plan import PlanWorkspace
from shardwright_app.window.workspaces.workspace import Workspace

_BUILD_DEBUG_AFTER_MS, _LOAD_SOLVER_AFTER_MS = 2500, 1500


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
        self.panels, self.recovery = Panels(frame, session), Recovery()
        self.files = Files(frame, session)
        self.commands = Commands(frame, session, self.files, self.panels)
        self.menus = Menus(frame, session, self.files, self.panels, self.commands)
        self.toolbar = Toolbar(self.menus.actions, self.panels)
        frame.addToolBar(self.toolbar)
        self._connect()
        self._connect_plan()
        if document.path:
            self.files.remember(document.path)
        self._offer_draft()
        self.panels.follow_next_job()
        session.open(document)
        # Building it and drawing its graph together would be too long for one frame.
        QTimer.singleShot(_BUILD_DEBUG_AFTER_MS, frame, lambda: self.panels.debug)
        # An import cannot be cancelled, so the first solve should not be the one to make it.
        self._loading = Thread(target=import_module, args=["ortools.sat.python.cp_model"])
        QTimer.singleShot(_LOAD_SOLVER_AFTER_MS, frame, self._loading.start)

    def _connect(self) -> None:
        session, frame, panels = self.session, self.frame, self.panels
        session.changed.connect(lambda: self.recovery.keep(session.document))
        session.changed.connect(self._display)
        session.selected.connect(panels.display_workspace)
        session.progressed.connect(panels.display_status)
        session.progressed.connect(lambda: self.menus.display(session))
        panels.rearranged.connect(lambda: self.menus.display(session))
        session.noticed.connect(panels.notices.display)
        panels.inspector.explainer.task.changed.connect(panels.display_workspace)

        panels.forms.typed.connect(session.type_in)
        panels.forms.typing_ended.connect(lambda: session.document.end_run())
        panels.forms.chosen.connect(self._choose)
        panels.forms.custom_mesh_requested.connect(session.use_mesh)
        panels.forms.trained_chosen.connect(session.use_trained)
        panels.inspector.views.tabs.currentChanged.connect(lambda: panels.display_workspace())
        panels.inspector.views.veil.remedy_requested.connect(panels.act)
        panels.example_requested.connect(self._open_fine_tuning_example)
        panels.built.connect(self._connect_workspace)
        self.files.replacing.connect(self._follow_file)
        self.files.compiled_requested.connect(
            lambda compiled: panels.go_to(DebugWorkspace).open_compiled(compiled)
        )
        panels.notices.import_requested.connect(lambda: self.commands.open_tool(Importer))
        panels.finder.found.connect(panels.reveal)
        panels.recovered.answered.connect(self._resolve_draft)
        panels.status.cancelled.connect(session.cancel)
        panels.status.undone.connect(session.undo)

        frame.may_close = self.files.may_discard
        frame.closed.connect(self._close)
        frame.recoloured.connect(self._recolour, Qt.ConnectionType.QueuedConnection)
        # Queued, so that the file manager is not held while the user answers a question.
        frame.dropped.connect(self.files.open, Qt.ConnectionType.QueuedConnection)

    def _connect_plan(self) -> None:
        panels, plan = self.panels, self.panels.plan
        self._connect_workspace(plan)
        plan.compare_picker.file_requested.connect(self.commands.compare_with_file)
        plan.answer.debug_requested.connect(lambda: panels.go_to(DebugWorkspace))
        plan.answer.difference_requested.connect(
            lambda: panels.go_to(DebugWorkspace).show_side("difference")
        )
        for editor in plan.hardware.values():
            panels.forms.connect_editor(editor)

    def _connect_workspace(self, workspace: Workspace) -> None:
        workspace.export_requested.connect(self.commands.export)
        if isinstance(workspace, FitWorkspace):
            workspace.plan_requested.connect(lambda: self.panels.go_to(PlanWorkspace))
        if isinstance(workspace, DebugWorkspace):
            workspace.job_requested.connect(self.menus.actions["Job panel"].trigger)
            workspace.open_requested.connect(self.files.choose_program)
            workspace.example_requested.connect(self.files.open_example)

    def _follow_file(self, only_model: bool) -> None:
        self.panels.follow_next_job(*[FitWorkspace] * only_model)

    def _open_fine_tuning_example(self) -> None:
        self.files.open_example(FINE_TUNING_EXAMPLE)
        self.panels.go_to(FitWorkspace)

    def _display(self) -> None:
        session = self.session
        self.frame.setWindowTitle(f"{session.document.name}[*] – {NAME}")
        self.frame.setWindowModified(session.document.modified)
        self.menus.display(session)
        self.panels.display()

    def _recolour(self) -> None:
        self.toolbar.recolour()
        self.session.changed.emit()

    def _choose(self, key: str, value: Any) -> None:
        if value is None:
            self.session.remove(key)
        elif key == "model":
            self.files.use_model(value)
        else:
            self.session.apply({key: value})

    def _offer_draft(self) -> None:
        self._draft = self.recovery.orphan()
        self.panels.recovered.offer(self._draft.document.name if self._draft else None)

    def _resolve_draft(self, restore: bool) -> None:
        if self._draft is None or (restore and not self.files.may_discard()):
            return
        if restore:
            self.panels.follow_next_job()
            self.session.open(self._draft.document)
        self._draft.delete()
        self._offer_draft()

    def _close(self) -> None:
        self.panels.save_layout()
        for tool in self.commands.tools.values():
            tool.close()
        self.session.close()
        self.recovery.close()
        if self._loading.is_alive():
            self._loading.join()
        if self._draft:  # Not answered, so it is offered again.
            self._draft.lock.unlock()
