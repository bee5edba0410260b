"""One view on a Matplotlib canvas, under the mouse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QMouseEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip

from shardwright_app.figures.subject import Selection, Subject
from shardwright_app.figures.view import View
from shardwright_app.window.widgets.common import theme, tooltip

_ZOOM_PER_NOTCH = 1.2
_NOTCH = 120


class Canvas(FigureCanvasQTAgg):
    # Qt sends events while the base class is still being built.
    subject: Subject | None = None

    def __init__(
        self,
        kind: type[View],
        select: Callable[[Selection | None], None],
        report: Callable[[BaseException], None],
    ) -> None:
        super().__init__(Figure(facecolor=theme().background))  # type: ignore[no-untyped-call]
        self.view = kind(self.figure, theme())
        self._select, self._report = select, report
        self._offered: Subject | None = None
        self._held: QPointF | None = None
        self._dragged = False
        self.setAccessibleName(kind.title)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(240, 120)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault in a figure is shown, and costs nothing else."""
        try:
            yield
        except Exception as error:
            self._report(error)

    @contextmanager
    def changing(self) -> Iterator[View]:
        with self.guarded():
            yield self.view
        self.draw_idle()  # type: ignore[no-untyped-call]

    def display(self, subject: Subject, selection: Selection | None) -> None:
        if self.view.theme is not theme():
            self._recolour()
        if subject is not self._offered:
            self._offered, self.subject = subject, None
            with self.changing() as view:
                view.show(subject)
                self.subject = subject
        if self.subject and selection != self.view.selection:
            with self.changing() as view:
                view.select(selection)

    def fit(self) -> None:
        if self.subject:
            with self.changing() as view:
                view.fit()

    def draw(self) -> None:
        with self.guarded():
            super().draw()  # type: ignore[no-untyped-call]

    def _recolour(self) -> None:
        values = self.view.values
        self.view = type(self.view)(self.figure, theme())
        self.view.values.update(values)
        self._offered = None

    def _pixels(self, point: QPointF) -> tuple[float, float]:
        ratio = self.devicePixelRatioF()
        return point.x() * ratio, (self.height() - point.y()) * ratio

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)  # type: ignore[no-untyped-call]
        if self.subject:
            with self.changing() as view:
                view.resized()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.subject:
            with self.changing() as view:
                factor = _ZOOM_PER_NOTCH ** (event.angleDelta().y() / _NOTCH)
                view.zoom(*self._pixels(event.position()), factor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._held, self._dragged = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held is None or self.subject is None:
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
            with self.changing() as view:
                hit = view.hit(*self._pixels(event.position()))
                used = hit is not None and view.activate(hit)
                # A used click may have set an option, which the window must show too.
                self._select(view.selection if used else hit)

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip or not isinstance(event, QHelpEvent):
            return bool(super().event(event))
        if self.subject:
            with self.guarded():
                hit = self.view.hit(*self._pixels(QPointF(event.pos())))
                text = self.view.describe(hit) if hit else ""
                QToolTip.showText(event.globalPos(), tooltip(text), self)
        return True
