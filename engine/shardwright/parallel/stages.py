"""The default split of layers over a pipeline's chunks. Chunk i runs on stage i mod pp."""

from functools import lru_cache

from shardwright.model.counts import block_flops
from shardwright.model.decoder import graph_of
from shardwright.model.graph import Graph
from shardwright.spec.job import Job

# The embedding does no matmul, but it holds memory on the stage that has least to spare.
_EMBEDDING_LAYERS = 0.01


def default_stage_layers(job: Job, pp: int, vpp: int) -> tuple[int, ...]:
    layers, chunks = job.model.layers, pp * vpp
    if chunks == 1 or (job.framework.even_stages and layers % chunks == 0):
        return (layers // chunks,) * chunks
    return _balanced(graph_of(job), job.training.seq, pp, vpp)


@lru_cache(maxsize=4096)
def _balanced(graph: Graph, seq: int, pp: int, vpp: int) -> tuple[int, ...]:
    """Deal layers out one at a time: to the stage with the least work, then its lightest chunk."""
    chunks = pp * vpp
    work = [0.0] * chunks
    work[0] += _EMBEDDING_LAYERS
    work[-1] += _head_in_layers(graph, seq)
    stage_work = [sum(work[stage::pp]) for stage in range(pp)]
    layers = [0] * chunks
    empty = list(range(1, chunks - 1))  # Only the two ends have work without a layer.
    for _ in graph.layers:
        if empty:
            chunk = empty.pop()
        else:
            # Among equals, later stages first: they keep fewer micro-batches in flight.
            stage = min(reversed(range(pp)), key=stage_work.__getitem__)
            chunk = min(reversed(range(stage, chunks, pp)), key=work.__getitem__)
        layers[chunk] += 1
        work[chunk] += 1
        stage_work[chunk % pp] += 1
    return tuple(layers)


@lru_cache(maxsize=64)
def _head_in_layers(graph: Graph, seq: int) -> float:
    flops = dict.fromkeys(("first", "layers", "last"), 0.0)
    for block in graph.blocks:
        flops[block.place] += block.repeats * block_flops(graph, block.name, seq)
    return flops["last"] / flops["layers"] * len(graph.layers)
