"""A sortable table whose cells are lines of coloured text, with a bar where a size matters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from PySide6.QtCore import QAbstractTableModel, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from shardwright_app.figures.toolkit.text import Line
from shardwright_app.window.look.appearance import chosen_fill, hairline, theme
from shardwright_app.window.widgets.common import tooltip
from shardwright_app.window.widgets.tables import ROOT, Index, style_table

Item = TypeVar("Item")

# The tint of a bar beyond its solid part.
PALE = 0.3
_PADDING_PX = 10


class ShareBar(NamedTuple):
    """Of the cell's width: all of it, and the part that is drawn solid."""

    whole: float
    solid: float
    colour: str


class RichCell(NamedTuple):
    lines: Sequence[Line]
    # Under the first line.
    bar: ShareBar | None = None


@dataclass(frozen=True)
class RichColumn(Generic[Item]):
    title: str
    cell: Callable[[Item], RichCell]
    order: Callable[[Item], Any]
    # In widths of a digit, for figures, which stand to the right. With none it shares the rest.
    digits: int = 0
    help: str = ""


class _Rows(QAbstractTableModel):
    columns: Sequence[RichColumn[Any]] = ()
    items: Sequence[Any] = ()
    lines = 2

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.items)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column, roles = self.columns[section], Qt.ItemDataRole
        answers: dict[int, Any] = {
            roles.DisplayRole: column.title,
            roles.ToolTipRole: tooltip(column.help),
            roles.TextAlignmentRole: _side(column) | Qt.AlignmentFlag.AlignVCenter,
        }
        return answers.get(role)

    def data(self, index: Index, role: int = 0) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        lines = self.cell(index).lines
        text = [words for line in lines if (words := "".join(run.text for run in line))]
        return "; ".join(text) if role == Qt.ItemDataRole.DisplayRole else tooltip("\n".join(text))

    def cell(self, index: Index) -> RichCell:
        return self.columns[index.column()].cell(self.items[index.row()])


def _side(column: RichColumn[Any]) -> Qt.AlignmentFlag:
    return Qt.AlignmentFlag.AlignRight if column.digits else Qt.AlignmentFlag.AlignLeft


class _Painter(QStyledItemDelegate):
    def __init__(self, rows: _Rows) -> None:
        super().__init__(rows)
        self._rows = rows

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        cell, box = self._rows.cell(index), QRectF(option.rect)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(box, QColor(chosen_fill(theme())))
        painter.fillRect(
            QRectF(box.x(), box.bottom() - 1, box.width(), 1), QColor(hairline(theme()))
        )
        box.adjust(_PADDING_PX, 4, -_PADDING_PX, -5)
        box.setHeight(box.height() / self._rows.lines)
        for line in cell.lines[: self._rows.lines]:
            _paint_line(
                painter, option.font, line, box, self._rows.columns[index.column()].digits > 0
            )
            box.translate(0, box.height())
        if bar := cell.bar:
            left = box.right() - box.width() * bar.whole
            for share, ink in (
                (bar.whole, theme().tint(bar.colour, PALE)),
                (bar.solid, bar.colour),
            ):
                width = max(box.width() * share, 1 if share else 0)
                painter.fillRect(QRectF(left, box.y() + 5, width, 6), QColor(ink))


def _paint_line(painter: QPainter, font: QFont, line: Line, box: QRectF, right: bool) -> None:
    fonts = {False: font, True: QFont(font)}
    fonts[True].setBold(True)
    widths = [QFontMetrics(fonts[run.bold]).horizontalAdvance(run.text) for run in line]
    x = max(box.right() - sum(widths), box.x()) if right else box.x()
    for run, width in zip(line, widths, strict=True):
        room = box.right() - x + 1
        text = QFontMetrics(fonts[run.bold]).elidedText(
            run.text, Qt.TextElideMode.ElideRight, int(room)
        )
        painter.setFont(fonts[run.bold])
        painter.setPen(QColor(run.colour))
        flags = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip
        painter.drawText(
            QRectF(x, box.y(), room, box.height()), flags, text if width > room else run.text
        )
        if (x := x + width) >= box.right():
            break


class RichTable(QTableView, Generic[Item]):
    # The user has gone to a row, by a click or a key.
    picked = Signal(object)

    def __init__(self, name: str) -> None:
        super().__init__()
        self._rows = _Rows(self)
        self._given: Sequence[Item] = ()
        self._following = False
        self.setModel(self._rows)
        style_table(self, name)
        self.setAlternatingRowColors(False)
        self.setItemDelegate(_Painter(self._rows))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.set_lines(self._rows.lines)
        header = self.horizontalHeader()
        header.setStretchLastSection(False)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.sortIndicatorChanged.connect(lambda: self._arrange())
        self.selectionModel().selectionChanged.connect(self._pick)

    @property
    def items(self) -> Sequence[Item]:
        """In the order shown."""
        return self._rows.items

    @property
    def current(self) -> Item | None:
        rows = self.selectionModel().selectedRows()
        return self.items[rows[0].row()] if rows else None

    def set_lines(self, lines: int) -> None:
        """How many lines of text each row has room for."""
        self._rows.lines = lines
        self.verticalHeader().setDefaultSectionSize(lines * self.fontMetrics().height() + 13)

    def fill(self, columns: Sequence[RichColumn[Item]], items: Sequence[Item]) -> None:
        """The selected item stays so, if it is still there."""
        same = [c.title for c in columns] == [c.title for c in self._rows.columns]
        if same and items == self._given:
            self._rows.columns = columns
            self.viewport().update()
            return
        self._given = items
        self._arrange(columns)
        header, digit_px = self.horizontalHeader(), self.fontMetrics().horizontalAdvance("0")
        for number, column in enumerate(columns):
            mode = QHeaderView.ResizeMode
            header.setSectionResizeMode(number, mode.Fixed if column.digits else mode.Stretch)
            if column.digits:
                header.resizeSection(number, column.digits * digit_px + 2 * _PADDING_PX)

    def mark(self, item: object) -> None:
        """Select a row on the program's own account."""
        self._following = True
        if item not in self.items:
            self.clearSelection()
        elif item != self.current:
            self.selectRow(self.items.index(item))
        self._following = False

    def _arrange(self, columns: Sequence[RichColumn[Item]] | None = None) -> None:
        held, header, columns = self.current, self.horizontalHeader(), columns or self._rows.columns
        items, by = list(self._given), header.sortIndicatorSection()
        if 0 <= by < len(columns):
            falling = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
            items.sort(key=columns[by].order, reverse=falling)
        self._rows.beginResetModel()
        self._rows.columns, self._rows.items = columns, items
        self._rows.endResetModel()
        self.mark(held)

    def _pick(self) -> None:
        if not self._following and self.current is not None:
            self.picked.emit(self.current)
