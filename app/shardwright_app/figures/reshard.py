"""The Reshard tool's picture: tiles on any mesh, step by step."""

from shardwright_app.figures.lettering import Run
from shardwright_app.figures.sheet import Sheet
from shardwright_app.figures.subject import Reshard
from shardwright_app.figures.view import Picture


class ReshardView(Picture[Reshard]):
    title = "Reshard"

    def paint(self, sheet: Sheet, subject: Reshard) -> None:
        sheet.text(12, 14, (Run(self.title, self.theme.text),), 13)
