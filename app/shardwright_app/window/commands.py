"""Commands that need more than the session: the tool windows, Verify, presets and the look."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from PySide6.QtWidgets import QInputDialog

from shardwright.planning.verify.verify import Verification, verify
from shardwright.spec import presets
from shardwright_app.window.files import Files
from shardwright_app.window.frame import Frame, follow_appearance, settings
from shardwright_app.window.panels import Panels
from shardwright_app.window.state.answers import explanations
from shardwright_app.window.state.notices import Notice
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.user_presets import Savable, save_preset
from shardwright_app.window.tools.tool import Tool

if TYPE_CHECKING:
    from shardwright_app.window.tools.exporter import Exporter
    from shardwright_app.window.tools.solver import ProblemTool

SomeTool = TypeVar("SomeTool", bound=Tool)


class Commands:
    def __init__(self, frame: Frame, session: Session, files: Files, panels: Panels) -> None:
        self._frame, self._session, self._files, self._panels = frame, session, files, panels
        self.tools: dict[type[Tool], Tool] = {}
        self._verifying = session.new_task()
        self._verifying.changed.connect(self._verified)
        self._verdict: Notice | None = None
        session.changed.connect(self._withdraw)
        files.problem_requested.connect(lambda path: self.open_solver().open_file(path))

    def open_tool(self, kind: type[SomeTool]) -> SomeTool:
        if kind not in self.tools:
            self.tools[kind] = kind(self._frame, self._session, self._files)
        self.tools[kind].present()
        return cast(SomeTool, self.tools[kind])

    # These three are loaded on first use, since the first answer would wait for them.
    def open_solver(self) -> "ProblemTool":
        from shardwright_app.window.tools.solver import ProblemTool

        return self.open_tool(ProblemTool)

    def open_runs(self) -> None:
        from shardwright_app.window.tools.runs import Runs

        self.open_tool(Runs)

    def _open_exporter(self) -> "Exporter":
        from shardwright_app.window.tools.exporter import Exporter

        return self.open_tool(Exporter)

    def save_figure(self) -> None:
        """The inspector's if it has the focus, and else the one in front."""
        details = self._panels.inspector.views
        canvas, name = self._panels.front.figure
        if details.canvas and details.canvas.hasFocus():
            self._files.save_figure(details.canvas, details.name)
        elif canvas:
            self._files.save_figure(canvas, name)

    def export(self) -> None:
        """What the workspace in front shows."""
        point = self._panels.front.pick
        exporter = self._open_exporter()
        if point and point.trainers:
            exporter.choose(point.trainers[0], point.job)
        else:
            exporter.choose("")

    def compare_with_file(self) -> None:
        if name := self._files.ask_for("Compare with", "Jobs (*.yaml *.yml *.json)"):
            self._panels.plan.compared.load(name, Path(name).name)
            self._panels.show_view("compare")

    def verify(self) -> None:
        if subject := self._session.current:
            sharded = subject.sharded
            self._verifying.reset()
            work = partial(verify, subject.job, sharded.estimate.plan, sharded.sharding)
            self._verifying.run(subject.job, work)

    def save_preset(self, kind: Savable) -> None:
        session, noun = self._session, kind.removesuffix("s")
        name, accepted = QInputDialog.getText(self._frame, "Save as a preset", f"Name the {noun}:")
        if not accepted or session.job is None:
            return
        with session.reporting():
            path = presets.own_path(kind, name)
            if not self._files.may_replace(path):
                return
            word = save_preset(kind, name, session.job)
            self._panels.forms.list_presets()
            session.refresh()  # The job may name the preset that was replaced.
            saved = f"Saved as {path}. Any job can now name the {noun} {word}."
            session.notify(Notice(saved, "done"))

    def choose_appearance(self, name: str) -> None:
        settings().setValue("appearance", name)
        follow_appearance()

    def _verified(self) -> None:
        task = self._verifying
        if isinstance(result := task.result, Verification):
            text = explanations.verdict(result)
            self._verdict = Notice(text, "done" if result.passed else "error")
            self._session.notify(self._verdict)
        elif task.error and not task.failed:
            self._session.notify(Notice(f"Not verified: {task.error}", "warning"))

    def _withdraw(self) -> None:
        """A verdict must not stand over another sharding than its own."""
        if self._session.subject_stale:
            self._verifying.reset()
            if self._verdict and self._session.notice is self._verdict:
                self._session.notify(None)
