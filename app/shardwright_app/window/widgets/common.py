"""Small parts that every panel uses. Qt reads markup in any text, so each keeps text plain."""

from collections.abc import Callable, Sequence
from html import escape

from PySide6 import QtWidgets
from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QBoxLayout, QFrame, QLabel, QLayout, QPushButton, QSplitter, QWidget

from shardwright_app.figures.toolkit.text import Line


def label(
    text: str = "", *, wraps: bool = False, bold: bool = False, tone: str = "", scale: str = ""
) -> QLabel:
    """`tone` and `scale` are those of the style sheet, such as `muted` and `title`."""
    made = QLabel()
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setText(text)
    made.setProperty("tone", tone)
    made.setProperty("scale", scale)
    if wraps:
        made.setWordWrap(True)
        made.setMinimumWidth(1)  # Or a long path would widen its panel.
        made.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    if bold:
        font = made.font()
        font.setBold(True)
        made.setFont(font)
    return made


def set_line(shown: QLabel, line: Line) -> None:
    """Runs of text, each in its colour."""
    shown.setTextFormat(Qt.TextFormat.RichText)
    shown.setText(
        "".join(f"<span style='color:{run.colour}'>{escape(run.text)}</span>" for run in line)
    )


def button(
    text: str, pressed: Callable[[], object], tip: str = "", *, keyed: bool = False, look: str = ""
) -> QPushButton:
    """If it is `keyed`, & marks its Alt key. A `look` is `primary`, `link` or `fold`."""
    made = QPushButton(text if keyed else plain(text))
    made.setAutoDefault(False)  # Enter in a dialog's field must not press it.
    made.setToolTip(tooltip(tip))
    made.setProperty("look", look)
    made.setCursor(Qt.CursorShape.PointingHandCursor)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: pressed())
    return made


def digits_px(widget: QWidget, digits: int) -> int:
    """A width that follows the user's font."""
    return digits * widget.fontMetrics().horizontalAdvance("0")


def plain(text: str) -> str:
    """For a button or a tab, where & would mark a key."""
    return text.replace("&", "&&")


def show_tabs(tabs: QtWidgets.QTabBar, shown: Sequence[bool]) -> None:
    for index, visible in enumerate(shown):
        if tabs.isTabVisible(index) != visible:
            tabs.setTabVisible(index, visible)
            tabs.updateGeometry()  # Qt leaves it at its old width, with arrows.


def say_when_empty(view: QtWidgets.QAbstractItemView, text: str) -> None:
    """In the middle of a table or a tree, while it has no rows."""
    hint, model = label(text, tone="muted"), view.model()
    hint.setWordWrap(True)
    hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
    column(view.viewport(), hint, margins=(48, 8, 48, 8))
    for changed in (model.modelReset, model.rowsInserted):
        changed.connect(lambda: hint.setVisible(not model.rowCount()))


def menu_button(text: str) -> QPushButton:
    made = button(text, lambda: None, look="link")
    made.setMenu(QtWidgets.QMenu(made))
    return made


def panel(look: str) -> QFrame:
    made = QFrame()
    made.setProperty("look", look)
    return made


def splitter(way: Qt.Orientation, *parts: QWidget) -> QSplitter:
    made = QSplitter(way, childrenCollapsible=False, handleWidth=1)
    for part in parts:
        made.addWidget(part)
    return made


def scrolling(page: QWidget) -> QtWidgets.QScrollArea:
    made = QtWidgets.QScrollArea(widgetResizable=True)
    made.setFrameShape(QFrame.Shape.NoFrame)
    made.setWidget(page)
    return made


def code_box(name: str, read_only: bool = False) -> QtWidgets.QPlainTextEdit:
    box = QtWidgets.QPlainTextEdit(readOnly=read_only, tabChangesFocus=True)
    box.setAccessibleName(name)
    box.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    box.setLineWrapMode(QtWidgets.QPlainTextEdit.LineWrapMode.NoWrap)
    return box


def column(
    owner: QWidget, *parts: QWidget | QLayout, gap: int = -1, margins: Sequence[int] = (0, 0, 0, 0)
) -> QBoxLayout:
    """Lays the owner out from top to bottom. A gap of -1 is the style's own."""
    layout = QtWidgets.QVBoxLayout(owner)
    layout.setContentsMargins(*margins)
    layout.setSpacing(gap)
    for part in parts:
        if isinstance(part, QWidget):
            layout.addWidget(part)
        else:
            layout.addLayout(part)
    return layout


def row(*parts: QWidget | None, growing: QWidget | None = None, gap: int = 6) -> QBoxLayout:
    """None is room to spare."""
    layout = QtWidgets.QHBoxLayout()
    layout.setSpacing(gap)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        else:
            layout.addWidget(part, int(part is growing))
    return layout


def tooltip(text: str) -> str:
    return f"<p style='white-space:pre-wrap'>{escape(text)}</p>" if text else ""


def restyle(widget: QWidget, name: str, value: str) -> None:
    """Change a property that the style sheet selects by."""
    if (widget.property(name) or "") != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.update()


def dim(widget: QWidget, stale: bool) -> None:
    effect = widget.graphicsEffect()
    if not isinstance(effect, QtWidgets.QGraphicsOpacityEffect):
        effect = QtWidgets.QGraphicsOpacityEffect(widget)
        effect.setOpacity(0.4)
        widget.setGraphicsEffect(effect)
    effect.setEnabled(stale)


def discard(widget: QWidget) -> None:
    """Later, since its own button may be what asked for this."""
    widget.hide()
    widget.deleteLater()
