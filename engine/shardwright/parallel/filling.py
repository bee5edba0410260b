"""The split of a framework that fills each stage until it has passed its share of the weights."""

from shardwright.spec.model import Model


def filled_stage_layers(model: Model, stages: int) -> tuple[int, ...]:
    """A layer weighs as if every head had its own keys and values; the head counts too."""
    layer = 4 * model.heads * model.head_dim + 3 * model.ffn
    total = model.layers * layer + model.vocab
    layers, stage = [0] * stages, 0
    for done in range(1, model.layers + 1):
        layers[stage] += 1
        if done * layer * stages > total * (stage + 1):
            stage += 1
    return tuple(layers)
