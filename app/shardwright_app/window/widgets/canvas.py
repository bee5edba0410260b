"""One picture on a Matplotlib canvas, under the mouse and the keyboard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Generic, TypeVar

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from PySide6 import QtGui
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QApplication, QToolTip

from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.sheet import Box
from shardwright_app.figures.view import Picture
from shardwright_app.window.look.appearance import theme
from shardwright_app.window.widgets.common import tooltip

Shown = TypeVar("Shown")

_ZOOM_PER_NOTCH = 1.2
_NOTCH = 120
_SAVED_DPI = 192
_Key = Qt.Key
_PANS_PX: dict[int, tuple[int, int]] = {
    _Key.Key_Left: (60, 0), _Key.Key_Right: (-60, 0), _Key.Key_Up: (0, -60), _Key.Key_Down: (0, 60),
}  # fmt: skip
_ZOOMS: dict[int, int] = {_Key.Key_Plus: 1, _Key.Key_Equal: 1, _Key.Key_Minus: -1}
_STEPS: dict[int, int] = {_Key.Key_N: 1, _Key.Key_P: -1}


class Canvas(FigureCanvasQTAgg, Generic[Shown]):
    # With what was hit, or None.
    clicked = Signal(object)
    # The view has acted on a click itself, which may have set an option.
    used = Signal()

    # Qt sends events while the base class is still being built.
    subject: Shown | None = None
    hovered: Box | None = None

    def __init__(self, kind: type[Picture[Shown]], report: Callable[[BaseException], None]) -> None:
        super().__init__(Figure(facecolor=theme().background))  # type: ignore[no-untyped-call]
        self.view = kind(self.figure, theme())
        self._report = report
        self._parts: list[object] = []
        self._held: QPointF | None = None
        self._dragged = False
        self._cursor: Selection | None = None
        self.setAccessibleName(kind.title)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(200, 120)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault in a figure is shown, and costs nothing else."""
        try:
            yield
        except Exception as error:
            self._report(error)

    @contextmanager
    def changing(self) -> Iterator[Picture[Shown]]:
        self.hovered = None
        with self.guarded():
            yield self.view
        self.draw_idle()  # type: ignore[no-untyped-call]

    def display(self, subject: Shown, selection: Selection | None, parts: Sequence[object]) -> None:
        """It is laid out again only when one of the `parts` that it uses is another."""
        if self.view.theme is not theme():
            self._recolour()
        if list(map(id, parts)) != list(map(id, self._parts)):
            self._parts, self.subject = list(parts), None
            with self.changing() as view:
                view.show(subject)
                self.subject = subject
        if self.subject and selection != self.view.selection:
            with self.changing() as view:
                view.select(selection)

    def blank(self) -> None:
        if self.subject or self.view.theme is not theme():
            self.subject = None
            self._recolour()
            self.draw_idle()  # type: ignore[no-untyped-call]

    def fit(self) -> None:
        if self.subject:
            with self.changing() as view:
                view.fit()

    def reveal(self, selection: Selection) -> None:
        if self.subject:
            with self.changing() as view:
                view.reveal(selection)

    def picture(self, suffix: str) -> bytes:
        """As it is zoomed and folded."""
        file = BytesIO()
        self.figure.savefig(file, format=suffix.removeprefix("."), dpi=_SAVED_DPI)
        return file.getvalue()

    def draw(self) -> None:
        with self.guarded():
            super().draw()  # type: ignore[no-untyped-call]

    def _recolour(self) -> None:
        values = self.view.values
        self.view = type(self.view)(self.figure, theme())
        self.view.values.update(values)
        self._parts = []

    def _pixels(self, point: QPointF) -> tuple[float, float]:
        ratio = self.devicePixelRatioF()
        return point.x() * ratio, (self.height() - point.y()) * ratio

    def _hover(self, hit: Selection | None) -> None:
        old, self.hovered = self.hovered, self.view.outline(hit) if hit else None
        for box in filter(None, (old, self.hovered) if old != self.hovered else ()):
            self.update(QRectF(*box.grown(4)).toAlignedRect())

    def _press(self, hit: Selection | None) -> None:
        used = False
        with self.changing() as view:
            used = hit is not None and view.activate(hit)
        if used:
            self.used.emit()
        else:
            self.clicked.emit(hit)

    def _step(self, by: int) -> None:
        """Move the frame that the pointer would draw, through all that can be clicked."""
        if targets := list(dict.fromkeys(target for _, target in self.view.sheet().targets)):
            at = targets.index(self._cursor) + by if self._cursor in targets else min(by, 0)
            self._cursor = targets[at % len(targets)]
            self._hover(self._cursor)

    def paintEvent(self, event: QtGui.QPaintEvent) -> None:
        super().paintEvent(event)  # type: ignore[no-untyped-call]
        if self.hovered:  # Over the last frame, which is not drawn again.
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(QColor(theme().text), 1.5))
                painter.drawRoundedRect(QRectF(*self.hovered.grown(1)), 3, 3)

    def resizeEvent(self, event: QtGui.QResizeEvent) -> None:
        super().resizeEvent(event)  # type: ignore[no-untyped-call]
        if self.subject:
            with self.changing() as view:
                view.resized()

    def keyPressEvent(self, event: QtGui.QKeyEvent) -> None:
        key, ratio = event.key(), self.devicePixelRatioF()
        if self.subject is None:
            event.ignore()
        elif key in _PANS_PX:
            with self.changing() as view:
                view.pan(*(ratio * px for px in _PANS_PX[key]))
        elif key in _ZOOMS:
            with self.changing() as view:
                centre = self._pixels(QPointF(self.rect().center()))
                view.zoom(*centre, _ZOOM_PER_NOTCH ** _ZOOMS[key])
        elif key in _STEPS:
            with self.guarded():
                self._step(_STEPS[key])
        elif key in (_Key.Key_Return, _Key.Key_Enter, _Key.Key_Space) and self._cursor:
            self._press(self._cursor)
        elif key == _Key.Key_F:
            self.fit()
        else:
            event.ignore()

    def wheelEvent(self, event: QtGui.QWheelEvent) -> None:
        if not self.view.zooms:
            event.ignore()
        elif self.subject:
            with self.changing() as view:
                factor = _ZOOM_PER_NOTCH ** (event.angleDelta().y() / _NOTCH)
                view.zoom(*self._pixels(event.position()), factor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._held, self._dragged = event.position(), False

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.subject is None:
            return
        if self._held is None:
            with self.guarded():
                self._hover(self.view.hit(*self._pixels(event.position())))
            return
        moved, ratio = event.position() - self._held, self.devicePixelRatioF()
        if self._dragged or moved.manhattanLength() >= QApplication.startDragDistance():
            self._held, self._dragged = event.position(), True
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            with self.changing() as view:
                view.pan(moved.x() * ratio, -moved.y() * ratio)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        clicked = self._held is not None and not self._dragged
        self._held = None
        self.unsetCursor()
        if clicked and self.subject:
            with self.guarded():
                self._press(self.view.hit(*self._pixels(event.position())))

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def enterEvent(self, event: QEvent) -> None:
        """Matplotlib's own would search the figure's axes, of which there are none."""

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip or not isinstance(event, QtGui.QHelpEvent):
            return bool(super().event(event))
        if self.subject:
            with self.guarded():
                hit = self.view.hit(*self._pixels(QPointF(event.pos())))
                text = self.view.describe(hit) if hit else ""
                QToolTip.showText(event.globalPos(), tooltip(text), self)
        return True
