"""Which pipeline stages a selection points at, so that views of stages can mark it."""

from shardwright.parallel.ranks import plan_mesh
from shardwright.planning.tiles import stages_of
from shardwright_app.figures.needs import selected_edge
from shardwright_app.figures.subject import Selection, Subject


def marked_stages(subject: Subject, selection: Selection | None) -> tuple[int, ...]:
    """For a part of the model, those that run it, unless all do."""
    plan, block = subject.sharded.estimate.plan, None
    match selection:
        case Selection("stage", int(stage)) | Selection("item", (int(stage), _)):
            return (stage,) * (0 <= stage < plan.pp)
        case Selection("device", int(rank)) if rank in (mesh := plan_mesh(plan)):
            return (0 if plan.mesh else mesh.coordinates(rank)["pp"],)
        case Selection("block", str(name)):
            block = name
        case Selection("operator", name):
            operators = subject.sharded.description.operators
            block = next((operator.block for operator in operators if operator.name == name), None)
        case Selection("edge", _) if edge := selected_edge(subject, selection):
            block = edge.block
    stages = stages_of(subject.job, subject.sharded, block) if block else ()
    return stages if len(stages) < plan.pp else ()
