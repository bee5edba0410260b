"""The colours of a unified diff, and of any other file's comments."""

from PySide6.QtGui import QColor, QSyntaxHighlighter

from shardwright_app.window.look.appearance import theme


class DiffColours(QSyntaxHighlighter):
    is_diff = False

    def highlightBlock(self, text: str) -> None:
        inks = {"+": theme().verdicts["fits"], "-": theme().verdicts["fails"], "@": theme().muted}
        is_heading = self.currentBlock().blockNumber() < 2
        if self.is_diff and text[:1] in inks:
            ink = inks["@" if is_heading else text[0]]
        elif not self.is_diff and text.lstrip().startswith("#"):
            ink = theme().muted
        else:
            return
        self.setFormat(0, self.currentBlock().length(), QColor(ink))
