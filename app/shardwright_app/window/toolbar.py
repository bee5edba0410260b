"""The toolbar: the workspaces, and the commands that are used most."""

from collections.abc import Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QToolBar, QToolButton, QWidget

from shardwright_app.window.look.icons import icon
from shardwright_app.window.panels import WORKSPACES, Panels
from shardwright_app.window.widgets.common import digits_px

# By the name of each action in the menus, its icon.
_EDITING = {
    "Job panel": "panel",
    "Plan's cards": "cards",
    "Open…": "open",
    "Save": "save",
    "Undo": "undo",
    "Redo": "redo",
}
_LEAVING = {"Export…": "export", "Manual": "help"}


class Toolbar(QToolBar):
    def __init__(self, actions: Mapping[str, QAction], panels: Panels) -> None:
        super().__init__(movable=False, iconSize=QSize(18, 18))
        self._icons = {actions[name]: drawn for name, drawn in (_EDITING | _LEAVING).items()}
        for kind in WORKSPACES:
            self._icons[action := actions[kind.title]] = kind.title.lower()
            self.addAction(action)
            press = self.widgetForAction(action)
            assert isinstance(press, QToolButton)
            press.setProperty("look", "workspace")
            press.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.addSeparator()
        self.addActions([actions[name] for name in _EDITING])
        self.addWidget(spare := QWidget())
        spare.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        panels.finder.setFixedWidth(digits_px(self, 36))
        self.addWidget(panels.finder)
        self.addSeparator()
        self.addActions([actions[name] for name in _LEAVING])
        for action in self._icons:
            action.setIconVisibleInMenu(False)
            key = action.shortcut().toString()
            action.setToolTip(f"{action.toolTip()} ({key})" if key else action.toolTip())
        self.recolour()

    def recolour(self) -> None:
        for action, name in self._icons.items():
            action.setIcon(icon(name))
