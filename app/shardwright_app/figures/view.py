"""The base classes of all views. A new view overrides `paint`, and what else it needs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from shardwright.core.errors import InputError, suggestion
from shardwright_app.figures.lazy_data import LazyField
from shardwright_app.figures.selection import Kind, Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.sheet import PIXELS_PER_INCH, Box, Point, Sheet
from shardwright_app.figures.toolkit.text import TextRun, wrapped
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.toolkit.viewport import Viewport

Shown = TypeVar("Shown")


@dataclass(frozen=True)
class Option:
    """A control: a check box if it has no choices, else a list."""

    name: str
    label: str
    default: str | bool
    choices: tuple[str, ...] = ()


class Picture(Generic[Shown]):
    """Fills one figure. After any call that changes it, the owner redraws the canvas.

    Pixels are Matplotlib's, as in a mouse event's `x` and `y`: physical, from the bottom left.
    A subclass sees only the sheet's coordinates.
    """

    title: ClassVar[str]
    options: ClassVar[tuple[Option, ...]] = ()
    # Those that `missing_fields` names are for the owner to supply, away from the event loop.
    lazy_fields: ClassVar[tuple[LazyField, ...]] = ()
    # A smaller figure shows the top left of this much, so that no area is ever negative.
    min_size: ClassVar[Point] = (480, 240)
    # If not, the wheel scrolls the pane that it is in.
    zooms: ClassVar[bool] = True
    export_size: ClassVar[Point] = (1100, 560)

    def __init__(self, figure: Figure, theme: Theme) -> None:
        self.figure, self.theme = figure, theme
        self.subject: Shown | None = None
        self.selection: Selection | None = None
        self.values = {option.name: option.default for option in self.options}
        self.viewport = Viewport(Box(0, 0, 1, 1), (1, 1))
        self._arranged_size: Point | None = None
        self._frame: Sheet | None = None
        figure.clear()
        figure.set_facecolor(theme.background)
        figure.add_artist(_Canvas(self))

    @property
    def size(self) -> Point:
        width, height = self.figure.get_size_inches() * PIXELS_PER_INCH
        return max(float(width), self.min_size[0]), max(float(height), self.min_size[1])

    def show(self, subject: Shown) -> None:
        self.subject = subject
        self._rebuild()

    def choices(self, name: str) -> tuple[str, ...]:
        """Those of an option's choices that apply to what is shown."""
        return next(option.choices for option in self.options if option.name == name)

    def set_option(self, name: str, value: str | bool) -> None:
        option = next((option for option in self.options if option.name == name), None)
        if option is None:
            hint = suggestion(name, self.values) if self.values else "it has none"
            raise InputError(f"{self.title} has no option {name}; {hint}")
        choices = self.choices(name)
        if choices and value not in (*choices, *option.choices):
            raise InputError(f"{name} cannot be {value}; {suggestion(str(value), choices)}")
        if not choices and isinstance(value, str):
            if value not in ("true", "false"):
                raise InputError(f"{name} cannot be {value}; choose from true, false")
            value = value == "true"
        self.values[name] = value
        self._rebuild()

    def select(self, selection: Selection | None) -> None:
        self.selection, self._frame = selection, None

    def reveal(self, selection: Selection) -> None:
        """Bring it into sight, as after Find."""

    def activate(self, selection: Selection) -> bool:
        """Act on a click, as a block does by folding. True if the view has used the click up."""
        return False

    def hit(self, x_px: float, y_px: float) -> Selection | None:
        self.resized()
        return self.pick(*self._on_sheet(x_px, y_px)) if self.subject else None

    def outline(self, selection: Selection) -> Box | None:
        """What to frame under the pointer, in logical pixels from the top left, as Qt counts.

        It draws nothing, so the owner can paint it over the last frame.
        """
        targets = reversed(self._targets())
        return next((box for box, target in targets if target == selection), None)

    def selected(self, kind: Kind) -> Hashable | None:
        """The selection's key, if it is of this kind."""
        return self.selection.key if self.selection and self.selection.kind == kind else None

    def describe(self, selection: Selection) -> str:
        """Plain text for a tooltip; empty if the view does not show this."""
        return ""

    def zoom(self, x_px: float, y_px: float, factor: float) -> None:
        self.viewport.zoom(*self._on_sheet(x_px, y_px), factor)
        self._frame = None

    def pan(self, dx_px: float, dy_px: float) -> None:
        ratio = PIXELS_PER_INCH / self.figure.dpi
        self.viewport.pan(dx_px * ratio, -dy_px * ratio)
        self._frame = None

    def fit(self) -> None:
        self.viewport.moved = False
        self._arranged_size = None
        self.resized()

    def resized(self) -> None:
        if self.subject and self._arranged_size != self.size:
            self._arranged_size, self._frame = self.size, None
            self.arrange(self.subject)

    def sheet(self) -> Sheet:
        """The current frame."""
        self.resized()
        sheet = Sheet()
        if self.subject:
            self.paint(sheet, self.subject)
        self._frame = sheet
        return sheet

    def prepare_export(self) -> Point:
        """Open everything for a still picture, and give the size at which all of it reads."""
        return self.export_size

    def prepare(self, subject: Shown) -> None:
        """Work that depends on the subject and the options."""

    def arrange(self, subject: Shown) -> None:
        """Work that depends on the size too."""

    def paint(self, sheet: Sheet, subject: Shown) -> None:
        raise NotImplementedError

    def pick(self, x: float, y: float) -> Selection | None:
        """By default, the last of the frame's targets that lies there."""
        targets = reversed(self._targets())
        return next((target for box, target in targets if box.contains(x, y)), None)

    def say(self, sheet: Sheet, sentence: str, top: float = 0) -> None:
        """In the middle, in place of a picture."""
        width, height = self.size
        lines = wrapped(sentence, 12, min(width - 32, 520))[: int((height - top) // 18)]
        for number, text in enumerate(lines):
            y = (top + height) / 2 + (number - (len(lines) - 1) / 2) * 18
            line = (TextRun(text, self.theme.muted),)
            sheet.text(width / 2, y, line, 12, align=0.5, room=width - 16)

    def set_viewport(self, viewport: Viewport) -> None:
        """Take a new viewport, but stay where the user has gone."""
        old, self.viewport = self.viewport, viewport
        if old.moved:
            viewport.scale = old.scale
            viewport.zoom(0, 0, 1)
            viewport.scroll_to(old.x, old.y)

    def _targets(self) -> list[tuple[Box, Selection]]:
        return (self._frame or self.sheet()).targets

    def _rebuild(self) -> None:
        if self.subject:
            self.prepare(self.subject)
        self._arranged_size = None
        self.resized()

    def _on_sheet(self, x_px: float, y_px: float) -> Point:
        ratio = PIXELS_PER_INCH / self.figure.dpi
        return x_px * ratio, (self.figure.bbox.height - y_px) * ratio


class View(Picture[Subject]):
    """A picture of a job and its plan."""

    @property
    def palette(self) -> Theme:
        """The theme, with a colour for each axis of the subject's mesh."""
        return self.theme.with_axes(self.subject.job.mesh) if self.subject else self.theme


class _Canvas(Artist):
    """Paints when the figure is drawn, so a burst of wheel events costs one frame."""

    def __init__(self, view: Picture[Shown]) -> None:
        super().__init__()
        self._view = view

    def draw(self, renderer: RendererBase) -> None:
        figure = self._view.figure
        ratio = figure.dpi / PIXELS_PER_INCH
        to_pixels = Affine2D().scale(ratio, -ratio).translate(0, figure.bbox.height)
        self._view.sheet().draw(renderer, to_pixels)
