"""The Edge costs view: the selected edge's cost for every pair of layouts."""

from shardwright_app.figures.lettering import Run
from shardwright_app.figures.sheet import Sheet
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.view import View


class EdgeCostsView(View):
    title = "Edge costs"
    needs = ("edge_costs",)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        sheet.text(12, 14, (Run(self.title, self.theme.text),), 13)
