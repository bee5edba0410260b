"""The Time view: the step's parts, and how much communication is hidden."""

from shardwright_app.figures.lettering import Run
from shardwright_app.figures.sheet import Sheet
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.view import View


class TimeView(View):
    title = "Time"
    needs = ("breakdown",)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        sheet.text(12, 14, (Run(self.title, self.theme.text),), 13)
