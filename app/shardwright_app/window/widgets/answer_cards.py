"""The parts of an answer: a card for a plan, its memory against the device's, and an offer."""

from collections.abc import Callable, Iterable

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from shardwright.cost.estimate import Estimate
from shardwright.spec.plan import Plan
from shardwright_app.figures.toolkit.text import Line, TextRun
from shardwright_app.phrases import clipped, device_memory, memory_needs
from shardwright_app.plan_words import DOT, VERDICTS, degrees, plan_settings, plan_title
from shardwright_app.window.look.appearance import hairline, theme
from shardwright_app.window.state.answers.offers import Offer
from shardwright_app.window.state.answers.plan_cards import Rival
from shardwright_app.window.widgets.common import (
    button,
    column,
    label,
    restyle,
    row,
    set_line,
    tooltip,
)

_TONES = {"fits": "muted", "tight": "warning", "fails": "error"}


def degrees_line(plan: Plan) -> Line:
    """Each axis in the colour that it has in every figure."""
    palette, runs = theme().with_axes(plan.mesh), []
    for axis, words in degrees(plan).items():
        runs += [
            TextRun(DOT, palette.line),
            TextRun(words.replace(" ", "\xa0"), palette.dimension(axis)),
        ]
    return tuple(runs[1:])


def listed(phrases: Iterable[str]) -> str:
    """A line may break between them, and not within one."""
    return DOT.join(phrase.replace(" ", "\xa0") for phrase in phrases)


def answer_height(of: QWidget) -> int:
    """The least, so that the figure keeps its size while answers come and go."""
    return of.fontMetrics().height() * 8 + 66


class _Gauge(QWidget):
    share, verdict = 0.0, "fits"

    def paintEvent(self, event: QPaintEvent) -> None:
        inks = (hairline(theme()), theme().verdicts[self.verdict])
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for share, ink in zip((1, min(self.share, 1)), inks, strict=True):
                painter.setBrush(QColor(ink))
                painter.drawRoundedRect(QRectF(0, 0, self.width() * share, self.height()), 3, 3)


class MemoryGauge(QWidget):
    """The one memory figure, against the one limit."""

    def __init__(self) -> None:
        super().__init__()
        self.text, self._gauge = label(), _Gauge()
        self._gauge.setFixedHeight(6)
        self.text.setWordWrap(True)
        self.text.setMinimumWidth(1)
        column(self, self.text, self._gauge, gap=3)

    def show_size(self, text: str, share: float, verdict: str) -> None:
        self.text.setText(text)
        restyle(self.text, "tone", _TONES[verdict])
        self._gauge.share, self._gauge.verdict = share, verdict
        self._gauge.update()

    def display(self, estimate: Estimate, brief: bool = False) -> None:
        words = VERDICTS[estimate.verdict]
        text = f"{device_memory(estimate)}{DOT}{words}"
        if brief and estimate.verdict == "tight":
            text = f"{device_memory(estimate)}{DOT}may run out"
        self.show_size(text, estimate.device_gib / estimate.capacity_gib, estimate.verdict)
        self.setToolTip(tooltip(f"All that the fullest device holds: {memory_needs(estimate)}."))


class ChoiceCard(QFrame):
    """A card that is pressed, by the mouse or by Enter."""

    pressed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("look", "choice")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.rect().contains(
            event.position().toPoint()
        ):
            self.pressed.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.pressed.emit()
        else:
            event.ignore()


class RivalCard(ChoiceCard):
    def __init__(self) -> None:
        super().__init__()
        self.rival: Rival | None = None
        self.caption, self.speed = label(tone="muted", scale="caption"), label()
        self.degrees, self.memory = label(bold=True), MemoryGauge()
        self.degrees.setWordWrap(True)
        self.degrees.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        top = row(self.caption, None, self.speed)
        layout = column(self, top, self.degrees, self.memory, gap=4, margins=(12, 9, 12, 11))
        layout.insertStretch(2, 1)  # Its neighbour may have a line more.

    def display(self, rival: Rival | None) -> None:
        self.rival = rival
        self.setVisible(rival is not None)
        if rival:
            plan = rival.estimate.plan
            self.caption.setText(rival.caption.upper())
            self.speed.setText(rival.speed)
            instead = TextRun(clipped(rival.instead, 60), theme().text)
            mark = TextRun(
                rival.mark and DOT + listed([rival.mark]).replace("-", "\u2011"), theme().text
            )
            set_line(self.degrees, (instead,) if rival.instead else (*degrees_line(plan), mark))
            self.memory.display(rival.estimate, brief=True)
            self.setAccessibleName(f"{rival.caption}: {plan_title(plan)}, {rival.speed}")
            self.setToolTip(tooltip(f"{DOT.join(plan_settings(plan))}\nClick to use this plan."))


class OfferRow(QWidget):
    def __init__(self, take: Callable[[Offer], None]) -> None:
        super().__init__()
        self.offer: Offer | None = None
        self.words = label(wraps=True)
        self.apply = button("Apply", lambda: take(self.offer) if self.offer else None)
        column(self, row(self.words, self.apply, growing=self.words), margins=(4, 0, 0, 0))

    def display(self, offer: Offer | None) -> None:
        self.offer = offer
        self.setVisible(offer is not None)
        if offer:
            colours = theme()
            outcome = TextRun(
                f"{DOT}{offer.outcome}" if offer.outcome else "", colours.verdicts["fits"]
            )
            needs = TextRun(f"{DOT}{offer.needs}" if offer.needs else "", colours.muted)
            set_line(self.words, (TextRun(offer.title, colours.text), outcome, needs))
            self.apply.setText("Apply" if offer.changes or offer.fit_point else "Show")
            self.apply.setAccessibleName(f"{self.apply.text()} {offer.title}")
            changes = offer.fit_point.changes if offer.fit_point else offer.changes
            self.setToolTip(tooltip("\n".join(f"{k}: {v}" for k, v in changes.items())))
