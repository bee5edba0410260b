"""What becomes of the selection when the result changes under it."""

from shardwright_app.figures.subject import Selection, Subject


def still_there(selection: Selection, old: Subject | None, new: Subject) -> bool:
    """A name stands while it exists; an index, while the list that it counts in does."""
    description, key = new.sharded.description, selection.key
    if old is None:
        return False
    match selection.kind:
        case "operator":
            return any(operator.name == key for operator in description.operators)
        case "edge":
            return any((e.source, e.target, e.input) == key for e in description.edges)
        case "plan" | "candidate":
            return old.ranking is new.ranking
        case "size":
            return old.scaling is new.scaling
        case "departures":
            return old.curve is new.curve
    return old.sharded.estimate.plan == new.sharded.estimate.plan
