"""The Reshard tool's picture: tiles on any mesh, step by step."""

from shardwright.planning.tiles import Tiling, resharding_moves
from shardwright_app.figures.stepper import Stepper
from shardwright_app.figures.subject import Reshard
from shardwright_app.phrases import counted


class ReshardView(Stepper[Reshard]):
    title = "Reshard"

    def prepare(self, subject: Reshard) -> None:
        mesh, resharding = subject.mesh, subject.resharding
        source = Tiling(resharding.source, mesh, subject.sizes)
        moves = resharding_moves(source, resharding)
        name = (
            f"{counted(len(moves), 'step')}, {resharding.received_elements:,.0f} elements received"
        )
        colours = self.theme.with_axes(list(mesh.shape.items()))
        self.follow(name, "The two layouts are the same", source, moves, colours)
