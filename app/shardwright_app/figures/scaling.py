"""The Scaling view: the best plan as the cluster grows."""

from shardwright_app.figures.lettering import Run
from shardwright_app.figures.sheet import Sheet
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.view import View


class ScalingView(View):
    title = "Scaling"
    needs = ("scaling",)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        sheet.text(12, 14, (Run(self.title, self.theme.text),), 13)
