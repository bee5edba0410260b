"""XLA's collectives at their places in the graph."""

from dataclasses import replace
from math import prod

import pytest

from shardwright.core.progress import Progress
from shardwright.formats.job.reading import load_job
from shardwright.planning.collectives.placement import placed, repeats_joined
from shardwright.planning.collectives.report import collectives_of
from shardwright.planning.ilp.shard import as_is
from shardwright.planning.select import valid_plan


@pytest.fixture(scope="module")
def modelled():
    job, plan = valid_plan(load_job("jax-qkv-bug"), None, Progress())
    sharded = as_is(job, plan)
    return collectives_of(job, sharded).entries, sharded.description


def emitted(entry, **changes):
    return replace(entry, operator="jit(loss)/mul", edge=None, **changes)


def test_one_at_the_other_end_of_an_edge_is_put_on_that_edge(modelled):
    entries, description = modelled
    gather = next(e for e in entries if (e.kind, e.phase) == ("all-gather", "forward"))
    maker = next(op for op in description.operators if op.name == gather.edge.source)
    assert maker.source != gather.source
    (at,) = placed([emitted(gather, source=maker.source)], entries, description).values()
    assert at.edge == gather.edge


def test_one_that_the_model_lacks_is_not_put_on_a_weight(modelled):
    entries, description = modelled
    weight = next(op for op in description.operators if op.name.endswith("qkv_weight"))
    unknown = emitted(entries[0], kind="all-to-all", source=weight.source)
    elsewhere = replace(unknown, source="other.py:1")
    (at,) = placed([unknown, elsewhere], entries, description).values()
    assert next(op for op in description.operators if op.name == at.operator).kind.computes


def test_copies_in_unrolled_layers_rank_by_their_sum(modelled):
    one = emitted(modelled[0][0], times=1, time_s=1.0)
    copies = [replace(one, instruction=f"gather.{n}") for n in range(3)]
    large = replace(one, kind="all-reduce", time_s=2.0)
    joined = repeats_joined([large, *copies], {})
    assert [(entry.times, entry.time_s) for entry in joined] == [(3, 3.0), (1, 2.0)]


def test_a_gather_of_a_weights_size_is_put_on_that_weight(modelled):
    entries, description = modelled
    weight = next(op for op in description.operators if op.name.endswith("down_weight"))
    gather = emitted(entries[0], source=weight.source, elements=prod(weight.shape))
    (at,) = placed([gather], entries, description).values()
    assert "weight" in at.operator


def test_combined_gradients_are_put_on_a_weight(modelled):
    entries, description = modelled
    weight = next(op for op in description.operators if op.name.endswith("down_weight"))
    like = {"kind": "all-reduce", "axes": ("data", "model"), "phase": "backward", "combined": 9}
    bucket = emitted(entries[0], source=weight.source, elements=8 * prod(weight.shape) + 1, **like)
    (at,) = placed([bucket], entries, description).values()
    assert "weight" in at.operator
