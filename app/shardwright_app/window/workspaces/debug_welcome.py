"""Debug before there is anything to debug: what to drop, how to write it, and examples."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QApplication, QPushButton, QTabBar, QWidget

from shardwright.formats.programs.capture import capture_recipes
from shardwright_app.window.look.appearance import theme
from shardwright_app.window.look.icons import pixmap
from shardwright_app.window.state.opening import program_examples
from shardwright_app.window.widgets.common import (
    button,
    code_box,
    column,
    digits_px,
    label,
    panel,
    plain,
    row,
    scrolling,
)

_ABOUT = (
    "Its loss or forward pass, as a torch.export archive (.pt2) or StableHLO text (.mlir): the "
    "backward pass is derived here. Only compiled HLO (.hlo) may be a whole training step. You see "
    "every collective with its cost and source line. Nothing is run, and no accelerator is needed."
)
_WIDTH_DIGITS = 108
_ICON_PX = 44


class DebugWelcome(QWidget):
    open_requested = Signal()
    example_requested = Signal(str)
    dismissed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._recipes = list(capture_recipes().values())
        self._icon = label()
        title, about = (
            label("Drop a program here", scale="title"),
            label(_ABOUT, wraps=True, tone="muted"),
        )
        for part in (self._icon, title, about):
            part.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.open = button("Open a file…", self.open_requested.emit, look="primary")
        self.stay = button("", self.dismissed.emit)
        target = panel("target")
        column(
            target,
            self._icon,
            title,
            about,
            row(None, self.open, self.stay, None),
            gap=10,
            margins=(40, 22, 40, 24),
        )

        self.kinds = QTabBar(expanding=False, drawBase=False)
        for recipe in self._recipes:
            self.kinds.addTab(recipe.title)
        self.code, self._remark = (
            code_box("Capture lines", read_only=True),
            label(wraps=True, tone="muted"),
        )
        self.code.setAcceptDrops(False)
        self.code.setFixedHeight(self.code.fontMetrics().lineSpacing() * 4 + 14)
        self.copy = button(
            "Copy", lambda: QApplication.clipboard().setText(self.code.toPlainText())
        )
        self.kinds.currentChanged.connect(self._show_recipe)
        self._show_recipe(0)

        self.examples: dict[str, QPushButton] = {
            name: button(words, partial(self.example_requested.emit, name), look="link")
            for name, words in program_examples().items()
        }
        sheet = QWidget()
        sheet.setMaximumWidth(digits_px(self, _WIDTH_DIGITS))
        layout = column(sheet, gap=6, margins=(0, 12, 0, 12))
        layout.addStretch(2)
        layout.addWidget(target)
        layout.addSpacing(16)
        layout.addWidget(label("WRITE THE FILE IN THREE LINES", tone="muted", scale="caption"))
        layout.addLayout(row(self.kinds, None, self.copy))
        layout.addWidget(self.code)
        layout.addWidget(self._remark)
        layout.addSpacing(16)
        layout.addWidget(label("OR TRY AN EXAMPLE", tone="muted", scale="caption"))
        for example in self.examples.values():
            layout.addLayout(row(example, None))
        layout.addStretch(3)
        page = panel("surface")
        page.setLayout(centred := row(None, sheet, None))
        centred.setStretch(1, 20)
        column(self, scrolling(page))
        self.setFocusProxy(self.open)

    def display(self, model: str) -> None:
        self.stay.setText(plain(f"Debug {model}"))
        drawn = pixmap("drop", theme().accent, 2 * _ICON_PX)
        drawn.setDevicePixelRatio(2)
        self._icon.setPixmap(drawn)

    def choose(self, recipe: str) -> None:
        self.kinds.setCurrentIndex(list(capture_recipes()).index(recipe))

    def _show_recipe(self, index: int) -> None:
        self.code.setPlainText(self._recipes[index].code.rstrip())
        self._remark.setText(self._recipes[index].remark)
