"""The menu bar, with every command's key."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QDockWidget, QMenu, QMessageBox

from shardwright import __version__
from shardwright_app.window.files import Files
from shardwright_app.window.frame import NAME, Frame
from shardwright_app.window.state import opening
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.plan_table import PlanTable
from shardwright_app.window.widgets.views import Views

_ABOUT = (
    f"{NAME} {__version__}\n\nPlans how to split a training job over many accelerators.\n\n"
    "In a figure, the wheel zooms, a drag pans, F fits and Esc clears the selection."
)


class Menus:
    def __init__(
        self, frame: Frame, session: Session, files: Files, views: Views, plans: PlanTable
    ) -> None:
        self.actions: dict[str, QAction] = {}
        bar, add = frame.menuBar(), self._add

        menu = bar.addMenu("&File")
        add(menu, "&New", files.new, "Ctrl+N")
        add(menu, "&Open…", files.choose_job, "Ctrl+O")
        add(menu, "Open &config.json…", files.choose_config, "Ctrl+Shift+O")
        examples = menu.addMenu("&Examples")
        for name, title in opening.examples().items():
            add(examples, title, partial(files.open_example, name))
        menu.addSeparator()
        add(menu, "&Save", files.save, "Ctrl+S")
        add(menu, "Save &as…", files.save_as, "Ctrl+Shift+S")
        add(menu, "Save &figure…", files.save_figure, "Ctrl+E")
        menu.addSeparator()
        add(menu, "&Quit", frame.close, "Ctrl+Q")

        menu = bar.addMenu("&Edit")
        add(menu, "&Undo", session.undo).setShortcuts(QKeySequence.StandardKey.Undo)
        add(menu, "&Redo", session.redo).setShortcuts(QKeySequence.StandardKey.Redo)
        menu.addSeparator()
        clipboard = QApplication.clipboard()
        add(menu, "&Copy the plans", lambda: clipboard.setText(plans.as_text()), "Ctrl+Shift+C")

        menu = bar.addMenu("&View")
        for index, canvas in enumerate(views.canvases.values()):
            show = partial(views.tabs.setCurrentIndex, index)
            add(menu, canvas.view.title, show, f"Ctrl+{index + 1}" if index < 9 else "")
        menu.addSeparator()
        # In the forms, F is a letter.
        fit = add(menu, "&Fit", lambda: views.canvas.fit(), "F")
        fit.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        if centre := frame.centralWidget():
            centre.addAction(fit)
        add(menu, "&Clear the selection", partial(session.select, None), "Esc")
        menu.addSeparator()
        for dock in frame.findChildren(QDockWidget):
            menu.addAction(dock.toggleViewAction())

        menu = bar.addMenu("&Plan")
        add(menu, "&Search again", session.refresh, "F5")
        add(menu, "&Cancel", session.cancel, "Ctrl+.")
        add(menu, "Use the &best", partial(session.remove, "plan"), "Ctrl+B")

        add(bar.addMenu("&Help"), "&About", partial(QMessageBox.about, frame, NAME, _ABOUT))

    def display(self, session: Session) -> None:
        enabled = {
            "Undo": session.document.can_undo,
            "Redo": session.document.can_redo,
            "Cancel": session.activity is not None,
            "Use the best": session.has_own_plan,
            "Save figure…": not session.subject_stale,
            "Copy the plans": not session.ranking_stale,
        }
        for name, possible in enabled.items():
            self.actions[name].setEnabled(possible)

    def _add(self, menu: QMenu, text: str, command: Callable[[], object], key: str = "") -> QAction:
        action = self.actions[text.replace("&", "")] = menu.addAction(text)
        action.setShortcut(QKeySequence(key))
        action.triggered.connect(lambda: command())
        return action
