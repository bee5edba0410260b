"""The Tensor view: the selected operator's output, or an edge's steps, as tiles on the devices."""

from matplotlib.figure import Figure

from shardwright.planning.tiles import edge_moves, operator_tiling, stages_of
from shardwright_app.figures.diagram.cards import shape_text
from shardwright_app.figures.needs import selected_edge
from shardwright_app.figures.stages import marked_stages
from shardwright_app.figures.stepper import Stepper
from shardwright_app.figures.subject import Selection, Subject
from shardwright_app.figures.theme import Theme
from shardwright_app.figures.view import View


class TensorView(Stepper[Subject], View):
    """It keeps its tensor while a device or a stage is selected, and follows that device."""

    title = "Tensor"

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self._about: Selection | None = None

    def select(self, selection: Selection | None) -> None:
        super().select(selection)
        if (
            selection is None or selection.kind in ("operator", "edge")
        ) and selection != self._about:
            self._about, self.values["step"] = selection, "1"
        if self.subject:
            self.prepare(self.subject)

    def prepare(self, subject: Subject) -> None:
        job, sharded, about = subject.job, subject.sharded, self._about
        edge = selected_edge(subject, about)
        name = edge.source if edge else about and about.key
        operator = next((op for op in sharded.description.operators if op.name == name), None)
        if operator is None:
            self.tiling, self.moves = None, ()
            return
        stages = stages_of(job, sharded, (edge or operator).block)
        stage = next((s for s in marked_stages(subject, self.selection) if s in stages), stages[0])
        tiling = operator_tiling(job, sharded, operator, stage)
        where = f", on stage {stage}" * (sharded.estimate.plan.pp > 1)
        if edge:
            target = edge.target.removeprefix(f"{operator.block}.")
            title, remark = f"{edge.source} → {target}", "Nothing moves on this edge"
        else:
            title, remark = operator.name, f"Its output, {shape_text(operator.shape)} in all"
        moves = edge_moves(tiling, edge) if edge else ()
        self.follow(title, remark + where, tiling, moves, self.palette)
