"""What the workspaces share."""

from typing import Any, ClassVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from shardwright.planning.fit.point import FitPoint
from shardwright_app.figures.selection import Selection
from shardwright_app.window.state import wording
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.canvas import Canvas
from shardwright_app.window.widgets.inspector import Inspector


class Workspace(QWidget):
    """Answers one question about the job. It asks the engine nothing while it is out of sight."""

    title: ClassVar[str]
    question: ClassVar[str]
    # Whether the job panel is open beside it, until the user says otherwise.
    shows_job: ClassVar[bool] = True
    # Whether it finds the framework, the method and the plan itself, so that their fields go.
    chooses_set_up: ClassVar[bool] = False

    # With a `WayOut`.
    remedy_requested = Signal(object)
    export_requested = Signal()
    # Something that it shows has changed, though the session has not.
    outdated = Signal()

    def __init__(self, session: Session, inspector: Inspector) -> None:
        super().__init__()
        self.session, self.inspector = session, inspector

    @property
    def figure(self) -> tuple[Canvas[Any] | None, str]:
        """The one in front, and its name."""
        raise NotImplementedError

    @property
    def effect(self) -> str:
        """What the last edit did to its answer."""
        return self.session.effect

    @property
    def summary(self) -> str:
        """What the engine did for its answer."""
        return wording.search_summary(self.session)

    @property
    def pick(self) -> FitPoint | None:
        """What it shows in place of the job's own plan."""
        return None

    def enter(self) -> None:
        """It has come to the front, and takes the inspector if it has a use for it."""

    def leave(self) -> None:
        """Stop what only it wanted."""

    def display(self) -> None:
        raise NotImplementedError

    def reveal(self, selection: Selection) -> None:
        """Bring it into sight."""

    def stops(self) -> list[QWidget]:
        """Where F6 goes, in turn."""
        raise NotImplementedError
