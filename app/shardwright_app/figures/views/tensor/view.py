"""The Tensor view and the Reshard tool's picture: a tensor's tiles on devices, step by step."""

from matplotlib.figure import Figure

from shardwright.planning.reports import tiles
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Reshard, Subject, marked_stages, selected_edge
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.view import View
from shardwright_app.figures.views.graph.cards import shape_text
from shardwright_app.figures.views.tensor.stepper import Stepper
from shardwright_app.phrases import counted


class TensorView(Stepper[Subject], View):
    """It keeps its tensor while a device or a stage is selected, and follows that device."""

    title = "Tensor"

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self._about: Selection | None = None

    def select(self, selection: Selection | None) -> None:
        super().select(selection)
        names_tensor = selection is None or selection.kind in ("operator", "edge")
        if names_tensor and selection != self._about:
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
        stages = tiles.stages_of(job, sharded, (edge or operator).block)
        stage = next((s for s in marked_stages(subject, self.selection) if s in stages), stages[0])
        tiling = tiles.operator_tiling(job, sharded, operator, stage)
        where = f", on stage {stage}" if sharded.estimate.plan.pp > 1 else ""
        if edge:
            target = edge.target.removeprefix(f"{operator.block}.")
            title, remark = f"{edge.source} → {target}", "Nothing moves on this edge"
        else:
            title, remark = operator.name, f"Its output, of shape {shape_text(operator.shape)}"
        moves = tiles.edge_moves(tiling, edge) if edge else ()
        self.follow(title, remark + where, tiling, moves, self.palette)


class ReshardView(Stepper[Reshard]):
    title = "Reshard"

    def prepare(self, subject: Reshard) -> None:
        mesh, resharding = subject.mesh, subject.resharding
        source = tiles.Tiling(resharding.source, mesh, subject.sizes)
        moves = tiles.resharding_moves(source, resharding)
        received = f"{resharding.received_elements:,.0f} elements received"
        name = f"{counted(len(moves), 'step')}, {received}"
        colours = self.theme.with_axes(list(mesh.shape.items()))
        self.follow(name, "The two layouts are the same", source, moves, colours)
