"""Any table or list as text."""

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QAbstractItemView, QApplication, QListView


def as_text(view: QAbstractItemView) -> str:
    """With tabs between the columns, which a spreadsheet reads."""
    model, listed = view.model(), isinstance(view, QListView)
    columns = range(1 if listed else model.columnCount(QModelIndex()))
    rows = [] if listed else [[model.headerData(c, Qt.Orientation.Horizontal) for c in columns]]
    for row in range(model.rowCount(QModelIndex())):
        rows.append([model.index(row, column).data() for column in columns])
    cells = ((str(cell or "").strip().replace("\n", "\t") for cell in row) for row in rows)
    return "\n".join(map("\t".join, cells))


def copies(view: QAbstractItemView) -> None:
    """Ctrl+C and the context menu copy the whole of it."""
    action = QAction("Copy the table", view)
    action.setShortcut(QKeySequence.StandardKey.Copy)
    action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
    action.triggered.connect(lambda: QApplication.clipboard().setText(as_text(view)))
    view.addAction(action)
    view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
