"""What every view answers to."""

from dataclasses import dataclass
from typing import ClassVar

from matplotlib.figure import Figure

from shardwright_app.figures.subject import Selection, Subject
from shardwright_app.figures.theme import Theme


@dataclass(frozen=True)
class Option:
    """A control: a check box if it has no choices, else a list."""

    name: str
    label: str
    default: str | bool
    choices: tuple[str, ...] = ()


class View:
    """Fills one figure. After any call that changes it, the owner redraws the canvas.

    Pixels are Matplotlib's, as in a mouse event's `x` and `y`: physical, from the bottom left.
    """

    title: ClassVar[str]
    options: ClassVar[tuple[Option, ...]] = ()

    def __init__(self, figure: Figure, theme: Theme) -> None:
        self.figure, self.theme = figure, theme
        self.selection: Selection | None = None
        self.values = {option.name: option.default for option in self.options}

    def show(self, subject: Subject) -> None: ...

    def choices(self, name: str) -> tuple[str, ...]:
        """Those of an option's choices that apply to what is shown."""
        return next(option.choices for option in self.options if option.name == name)

    def set_option(self, name: str, value: str | bool) -> None: ...

    def select(self, selection: Selection | None) -> None: ...

    def reveal(self, selection: Selection) -> None:
        """Bring it into sight, as after Find."""

    def activate(self, selection: Selection) -> bool:
        """Act on a click, as a block does by folding. True if the view has used the click up."""
        return False

    def hit(self, x_px: float, y_px: float) -> Selection | None:
        return None

    def describe(self, selection: Selection) -> str:
        """Plain text for a tooltip; empty if the view does not show this."""
        return ""

    def zoom(self, x_px: float, y_px: float, factor: float) -> None: ...

    def pan(self, dx_px: float, dy_px: float) -> None: ...

    def fit(self) -> None: ...

    def resized(self) -> None: ...
