"""The menu bar, with every command's key."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QMessageBox

from shardwright import __version__
from shardwright_app.window.commands import Commands
from shardwright_app.window.files import Files
from shardwright_app.window.frame import NAME, Frame, settings
from shardwright_app.window.look.appearance import APPEARANCES
from shardwright_app.window.panels import WORKSPACES, Panels
from shardwright_app.window.save_results import ResultSaver
from shardwright_app.window.state import opening
from shardwright_app.window.state.session import Session
from shardwright_app.window.tools.graph_editor import GraphEditor
from shardwright_app.window.tools.importer import Importer
from shardwright_app.window.tools.manual import Manual
from shardwright_app.window.tools.resharder import Resharder
from shardwright_app.window.widgets.tables import as_text
from shardwright_app.window.workspaces.debug import DebugWorkspace
from shardwright_app.window.workspaces.plan import MAIN_VIEWS

_ABOUT = f"{NAME} {__version__}\n\nPlans how to split a training job over many accelerators."
_KEYS = (
    "In a figure:\n"
    "The wheel, + and − zoom. A drag and the arrows pan. F fits.\n"
    "N and P step through what can be clicked, and Enter clicks it.\n"
    "Esc clears the selection.\n\n"
    "F6 goes to the next panel. Ctrl+C copies the table that has the focus.\n"
    "The menus show the other keys."
)


class Menus:
    def __init__(
        self, frame: Frame, session: Session, files: Files, panels: Panels, commands: Commands
    ) -> None:
        self.actions: dict[str, QAction] = {}
        self._views: dict[str, QAction] = {}
        self._frame, self._session, self._files = frame, session, files
        self._panels, self._commands, self._saver = panels, commands, ResultSaver(session, files)
        bar = frame.menuBar()
        self._file(bar.addMenu("&File"))
        self._edit(bar.addMenu("&Edit"))
        self._view(bar.addMenu("&View"))
        self._plan(bar.addMenu("&Plan"))
        self._tools(bar.addMenu("&Tools"))
        menu = bar.addMenu("&Help")
        self._add(menu, "&Manual", partial(commands.open_tool, Manual), "F1")
        self._add(
            menu, "&Capture a program", lambda: panels.go_to(DebugWorkspace).show_welcome(True)
        )
        self._add(menu, "&Keys", partial(QMessageBox.about, frame, "Keys", _KEYS))
        self._add(menu, "&About", partial(QMessageBox.about, frame, NAME, _ABOUT))
        beside_forms = {
            "Model": (
                "Open config.json…",
                "Use a Hugging Face name…",
                "Open a program…",
                "Open a graph…",
                "Edit a graph…",
                "Save the model…",
            ),
            "Cluster": ("Save the device…",),
        }
        for title, names in beside_forms.items():
            panels.forms.own[title].menu().addActions([self.actions[name] for name in names])

    def display(self, session: Session) -> None:
        panels = self._panels
        drawn, valid = not session.subject_stale, session.error is None
        enabled = {
            "Undo": session.document.can_undo,
            "Redo": session.document.can_redo,
            "Cancel": session.any_activity is not None,
            "Use the recommended": session.has_own_plan and not session.has_mesh,
            "Copy the plans": not session.ranking_stale,
            "Save the plans as CSV…": bool(session.listed) and not session.ranking_stale,
            "Save the model…": valid,
            "Save the device…": valid,
        } | dict.fromkeys(
            ("Save figure…", "Save a report…", "Verify", "Keep for comparison"), drawn
        )
        for name, possible in enabled.items():
            self.actions[name].setEnabled(possible)
        for name, action in self._views.items():
            action.setEnabled(panels.plan.applies(name))
        self.actions[panels.front.title].setChecked(True)
        self.actions["Plan's cards"].setChecked(not panels.plan.answer.isHidden())
        self.actions["Plan's cards"].setEnabled(panels.front is panels.plan)
        self.actions["List every plan"].setChecked(session.lists_every_plan)
        self.actions["Job panel"].setChecked(not panels.forms.isHidden())

    def _file(self, menu: QMenu) -> None:
        commands, files, add = self._commands, self._files, self._add
        add(menu, "&New", files.new, "Ctrl+N")
        add(menu, "&Open…", files.choose_job, "Ctrl+O")
        add(menu, "Open &config.json…", files.choose_config, "Ctrl+Shift+O")
        add(menu, "Use a &Hugging Face name…", files.choose_hub_name)
        add(menu, "Open a progra&m…", files.choose_program)
        add(menu, "Open a &graph…", files.choose_graph)
        add(menu, "&Import a launch script…", partial(commands.open_tool, Importer), "Ctrl+I")
        self.recent = menu.addMenu("&Recent")
        self.recent.aboutToShow.connect(self._list_recent)
        examples = menu.addMenu("&Examples")
        for name, title in opening.examples().items():
            add(examples, title, partial(files.open_example, name))
        add(examples, "A problem file", lambda: commands.open_solver().open_example())
        menu.addSeparator()
        add(menu, "&Save", files.save, "Ctrl+S")
        add(menu, "Save &as…", files.save_as, "Ctrl+Shift+S")
        add(menu, "Save &figure…", commands.save_figure, "Ctrl+Shift+E")
        add(menu, "Save a re&port…", self._saver.save_report)
        add(menu, "Save the p&lans as CSV…", self._saver.save_plans)
        add(menu, "E&xport…", commands.export, "Ctrl+E")
        menu.addSeparator()
        add(menu, "&Quit", self._frame.close, "Ctrl+Q")

    def _edit(self, menu: QMenu) -> None:
        session, panels, add = self._session, self._panels, self._add
        add(menu, "&Undo", session.undo).setShortcuts(QKeySequence.StandardKey.Undo)
        add(menu, "&Redo", session.redo).setShortcuts(QKeySequence.StandardKey.Redo)
        menu.addSeparator()
        add(menu, "&Find", panels.finder.begin, "Ctrl+F")
        clipboard, table = QApplication.clipboard(), panels.plan.table
        add(menu, "&Copy the plans", lambda: clipboard.setText(as_text(table)), "Ctrl+Shift+C")

    def _view(self, menu: QMenu) -> None:
        panels, plan, add = self._panels, self._panels.plan, self._add
        workspaces = QActionGroup(menu)
        for number, kind in enumerate(WORKSPACES, 1):
            action = add(menu, f"&{kind.title}", partial(panels.go_to, kind), f"Alt+{number}")
            workspaces.addAction(action).setCheckable(True)
            action.setToolTip(kind.question)
        menu.addSeparator()
        for number, name in enumerate((*MAIN_VIEWS, *plan.other_views), 1):
            home, key = (menu, f"Ctrl+{number}") if name in MAIN_VIEWS else (plan.more.menu(), "")
            self._views[name] = add(
                home, plan.views.title(name), partial(panels.show_view, name), key
            )
        plan.more.menu().setTitle("&More")
        menu.addMenu(plan.more.menu())
        menu.addSeparator()
        add(menu, "F&it the figure", self._fit_figure, "Ctrl+0")
        add(menu, "&Clear the selection", partial(self._session.select, None), "Esc")
        add(menu, "&Next panel", panels.focus_next, "F6")
        self._toggle(menu, "&Job panel", panels.show_job, "F9")
        self._toggle(menu, "Plan's c&ards", plan.show_answer, "Shift+F9")
        themes, group = menu.addMenu("&Theme"), QActionGroup(menu)
        for name in APPEARANCES:
            choose = partial(self._commands.choose_appearance, name)
            action = group.addAction(add(themes, f"&{name.capitalize()}", choose))
            action.setCheckable(True)
            action.setChecked(name == settings().value("appearance", "system"))

    def _plan(self, menu: QMenu) -> None:
        session, panels, add = self._session, self._panels, self._add
        add(menu, "&Search again", session.resume, "F5")
        add(menu, "&Cancel", session.cancel, "Ctrl+.")
        add(menu, "Find &improvements", partial(panels.show_view, "improve"), "F8")
        add(menu, "Use the &recommended", partial(session.remove, "plan"), "Ctrl+B")
        self._toggle(menu, "List &every plan", session.list_every_plan)
        menu.addSeparator()
        add(menu, "&Keep for comparison", panels.plan.compared.keep, "Ctrl+K")
        add(menu, "Compare with another &job…", self._commands.compare_with_file)
        about = "Run the sharding on simulated devices, against the unsharded result."
        add(menu, "&Verify", self._commands.verify, "F7").setToolTip(about)

    def _tools(self, menu: QMenu) -> None:
        commands, add = self._commands, self._add
        add(menu, "&Reshard…", partial(commands.open_tool, Resharder), "Ctrl+R")
        add(menu, "Edit a &graph…", partial(commands.open_tool, GraphEditor), "Ctrl+G")
        add(menu, "R&uns and calibration…", commands.open_runs)
        add(menu, "Solve a &problem…", commands.open_solver)
        menu.addSeparator()
        solves = self._session.solve_for_any_framework
        self._toggle(menu, "Offer the &solver's sharding in any framework", solves)
        self._toggle(menu, "Offer an edge's &costs in the inspector", self._offer_edge_costs)
        menu.addSeparator()
        add(menu, "Save the &model…", partial(commands.save_preset, "models"))
        add(menu, "Save the &device…", partial(commands.save_preset, "devices"))

    def _fit_figure(self) -> None:
        if canvas := self._panels.front.figure[0]:
            canvas.fit()

    def _offer_edge_costs(self, wanted: bool) -> None:
        self._panels.inspector.offers_edge_costs = wanted
        self._panels.display_workspace()

    def _toggle(
        self, menu: QMenu, text: str, change: Callable[[bool], None], key: str = ""
    ) -> None:
        action: QAction = self._add(menu, text, lambda: change(action.isChecked()), key)
        action.setCheckable(True)

    def _list_recent(self) -> None:
        files = self._files
        self.recent.clear()
        for number, name in enumerate(files.recent(), 1):
            text = f"{Path(name).name}    {Path(name).parent}".replace("&", "&&")
            action = self.recent.addAction(f"&{number}  {text}")
            action.triggered.connect(lambda _=False, name=name: files.open(name))
        if self.recent.isEmpty():
            self.recent.addAction("None yet").setEnabled(False)

    def _add(self, menu: QMenu, text: str, command: Callable[[], object], key: str = "") -> QAction:
        action = self.actions[text.replace("&", "")] = menu.addAction(text)
        action.setShortcut(QKeySequence(key))
        action.triggered.connect(lambda: command())
        return action
