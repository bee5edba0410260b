"""Operators and edges as plain text."""

from collections import Counter

from shardwright.core.units import format_bytes, format_time
from shardwright.model.graph import Kind
from shardwright.planning.ilp.description import ShardedEdge, ShardedOperator
from shardwright_app.figures.views.graph.cards import long_name, shape_text


def operator_text(operator: ShardedOperator, edges: list[ShardedEdge]) -> str:
    """`edges` are those that leave it; a weight's traffic lies on them."""
    in_use = " while in use" if operator.kind is Kind.PARAMETER else ""
    lines = [
        f"{operator.name} ({' '.join(filter(None, (operator.mask, operator.function)))})",
        f"layout: {operator.output}",
        f"{shape_text(operator.local_shape)} elements per device{in_use}, "
        f"of {shape_text(operator.shape)}",
    ]
    if operator.kind.computes:
        forward, backward = format_time(operator.forward_s), format_time(operator.backward_s)
        lines.append(f"computes {forward} forward and {backward} backward")
        if operator.differs:
            lines.append(
                f"changed: the framework or your rules would give {operator.recipe_output}"
            )
    if operator.pinned:
        lines.append("pinned")
    if operator.kept_bytes:
        lines.append(f"keeps {format_bytes(operator.kept_bytes)} besides its inputs")
    if operator.state_bytes:
        lines.append(
            f"a device stores {format_bytes(operator.state_bytes)} for it, "
            "with any gradient and optimizer state"
        )
    owners = edges if operator.kind is Kind.PARAMETER else [operator]
    return "\n".join(lines + [line for owner in owners for line in _transfers(owner)])


def edge_text(edge: ShardedEdge) -> str:
    same = edge.made == edge.wanted
    layouts = [edge.made] if same else [f"made as {edge.made}", f"needed as {edge.wanted}"]
    return "\n".join([f"{edge.source} → {edge.target}", *layouts, *transfer_lines(edge)])


def transfer_lines(edge: ShardedEdge) -> list[str]:
    moves = _transfers(edge) or ["nothing moves"]
    if edge.kept_bytes:
        moves.append(f"{format_bytes(edge.kept_bytes)} kept for the backward pass")
    return moves


def _transfers(owner: ShardedOperator | ShardedEdge) -> list[str]:
    lines = []
    for direction, transfers in (("forward", owner.forward), ("backward", owner.backward)):
        for transfer in transfers:
            cost = f"{format_bytes(transfer.size_bytes)} in {format_time(transfer.time_s)}"
            cost += f" a call, each {transfer.when.replace('_', '-')}"
            name = f"{long_name(transfer.collective)} over {', '.join(transfer.axes)}"
            lines.append(f"{direction}: {name}, {'free' if transfer.collective.is_local else cost}")
    return [f"{line}, {n} times" if n > 1 else line for line, n in Counter(lines).items()]
