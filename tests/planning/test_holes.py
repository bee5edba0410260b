"""The solver finds every hole in a cost model. These are the ones that it has found before."""

import random

import numpy as np
import pytest

from jobs import job_of, planned
from shardwright.cost.blocks import block_parts
from shardwright.cost.edges import crossing, edge_parts
from shardwright.cost.estimate import estimate, plan_pipeline
from shardwright.cost.memory import workspace_bytes
from shardwright.cost.operators import price_operator
from shardwright.cost.parts import Part
from shardwright.cost.recipe import recipe
from shardwright.cost.strategies import Strategy
from shardwright.cost.weights import time_weights
from shardwright.model.graph import Kind
from shardwright.planning.complete import complete
from shardwright.planning.explain import explain_edge
from shardwright.planning.shard import Sharder, as_is, shard
from shardwright.solver.evaluation import evaluate

GENERIC = {"training.framework": "generic"}


def by_name(result):
    return {operator.name: operator for operator in result.description.operators}


def test_a_consumers_own_copy_is_charged():
    pin = {"sharding.pins.decoder.out": "batch seq hidden"}  # It gathers attention's output.
    result = as_is(*planned(pin, tp=8))
    edge = next(e for e in result.description.edges if e.source == "decoder.attention")
    assert edge.kept_bytes == 4096 * 4096 * 2


@pytest.mark.parametrize("share", [0.95, 0.9])
def test_an_answer_keeps_to_its_limit_when_estimated_again(share):
    limit_gib = share * estimate(*planned(tp=8)).allocated_gib
    result = shard(*planned({"sharding.memory_gib": limit_gib}, tp=8))
    assert result.status != "infeasible"
    assert result.estimate.allocated_gib <= limit_gib * (1 + 1e-6)


def test_a_tight_limit_does_not_smuggle_in_fsdp():
    limit_gib = 0.9 * estimate(*planned(GENERIC, tp=2)).allocated_gib
    result = shard(*planned(GENERIC | {"sharding.memory_gib": limit_gib}, tp=2))
    weights = {name for name, op in by_name(result).items() if op.kind is Kind.PARAMETER}
    assert result.departures
    assert all(e.made == e.wanted for e in result.description.edges if e.source in weights)


def test_splitting_attentions_sequence_over_tp_pays_for_a_ring():
    pin = {"sharding.pins.decoder.attention": "batch seq/tp heads value_dim"}
    attention = by_name(as_is(*planned(pin, tp=8)))["decoder.attention"]
    ring_bytes = sum(step.size_bytes for step in attention.forward + attention.backward)
    assert ring_bytes == 6 * 2 * 4096 * 8 * 128 * 7 / 8


def test_ties_go_to_the_recipe():
    # Under plain dp, splitting a norm's tokens by batch or by sequence costs the same.
    sharder = Sharder(*planned(GENERIC | {"sharding.gamma": 0.0, "cluster.memory_gib": 400}, dp=8))
    assert not any(name.startswith("decoder") for name in sharder.solve().departures)


def test_a_replicated_embedding_output_counts_against_the_limit():
    pins = {f"sharding.pins.{name}": "batch seq hidden" for name in ("residual.stream",)}
    whole, split = (as_is(*planned(GENERIC | p, zero=3, recompute="full")) for p in (pins, {}))
    extra_gib = whole.estimate.allocated_gib - split.estimate.allocated_gib
    assert extra_gib >= 32 * 7 * 4096 * 4096 * 2 / 2**30


def test_a_graphs_result_cannot_be_left_a_partial_sum():
    job = job_of(
        {"model.blocks.mlp.repeats": 1, "mesh": {"x": 8}},
        {"model": "mlp", "cluster": {"device": "h100"}},
    )
    assert "+" not in by_name(shard(job, complete(job, job.plan)))["mlp.output"].output


@pytest.mark.parametrize("model", ["llama-3.2-1b", "mixtral-8x7b"])
def test_any_sharding_costs_in_the_ilp_what_it_costs_in_the_estimate(model):
    experts = {"ep": 2, "etp": 2} if model == "mixtral-8x7b" else {}
    job, plan = planned(GENERIC | {"model": model}, tp=2, cp=2, zero=1, **experts)
    sharder, rng = Sharder(job, plan), random.Random(0)
    posed, graph = sharder.posed, sharder.setting.graph
    weights = time_weights(sharder.setting, plan_pipeline(job, plan))
    # An operator with a weight would need that to move with it.
    free = [
        name
        for name, operator in graph.operators.items()
        if operator.kind in (Kind.FORK, Kind.ELEMENTWISE, Kind.ATTENTION, Kind.STREAM, Kind.LOSS)
    ]
    for _ in range(8):
        sharding = dict(sharder.steering.recipe) | {n: rng.choice(posed.choices[n]) for n in free}
        scored = evaluate(posed.problem(), posed.choice(sharding))
        parts = block_parts(sharder.setting, sharding)[:, :, 0]
        assert scored.objective == pytest.approx((weights * parts).sum(), rel=1e-3)
        peak_gib = (np.max(scored.row_memory) + workspace_bytes(job)) / 2**30
        assert peak_gib == pytest.approx(estimate(job, plan, sharding).allocated_gib)


def test_a_lookup_of_everybodys_tokens_gathers_their_ids_and_reads_whole_cache_lines():
    keys = GENERIC | {"cluster.nodes": 32, "training.global_batch": 256}
    sharder = Sharder(*planned(keys, zero=1))
    lookup = sharder.setting.graph["embedding.lookup"]
    strategies = [Strategy.of({"batch": ("dp",)}), Strategy.of({"hidden": ("dp",)})]
    parts = price_operator(sharder.setting, lookup, strategies).parts
    (own_ids_s, all_ids_s), (wide_s, narrow_s) = (
        parts[Part.CONTEXT_FORWARD_S],
        parts[Part.COMPUTE_FORWARD_S],
    )
    assert own_ids_s == 0 < all_ids_s
    assert narrow_s > 2 * wide_s  # The same bytes, in rows of 32.


def test_an_all_to_all_does_not_hide_behind_a_matmul_as_a_gather_does():
    def exposed_s(overlap):
        keys = {"sharding.pins.decoder.act": "batch seq/tp ffn", "training.overlap": overlap}
        sharder = Sharder(*planned(keys, tp=8, sp=True))
        sharded = sharder.as_is()
        ends = (("decoder.up", "decoder.act", 0), ("decoder.down", "decoder.mlp_sum", 1))
        return [explain_edge(sharder, sharded, *edge).time_s["forward"] for edge in ends]

    (exchange_s, scatter_s), (plain_exchange_s, plain_scatter_s) = map(exposed_s, (True, False))
    assert exchange_s == plain_exchange_s > 0
    assert scatter_s < plain_scatter_s


def test_a_weight_copied_over_tp_pays_to_sum_its_partial_gradient():
    result = as_is(*planned({"sharding.pins.decoder.up": "batch seq/tp gate ffn"}, tp=8))
    edge = next(e for e in result.description.edges if e.source == "decoder.up_weight")
    (step,) = edge.backward
    assert (step.collective, step.axes) == ("all_reduce", ("tp",))
    assert step.size_bytes >= 2 * 7 / 8 * 2 * 14336 * 4096 * 2


def test_a_collective_in_the_backward_pass_alone_is_launched_too():
    setting = Sharder(*planned(tp=8)).setting
    sharding = recipe(setting)
    launched = {
        edge.target: edge_parts(setting, edge, crossing(setting, edge, sharding))[Part.LAUNCHES]
        for edge in setting.graph.edges
        if edge.source in ("decoder.mlp_norm", "decoder.down")
    }
    assert launched["decoder.mlp_in"] == launched["decoder.mlp_sum"] > 0


def test_a_ring_of_tiny_blocks_is_slower_than_splitting_heads():
    def attention_s(pin):
        keys = {"training.seq": 512, "sharding.pins.decoder.attention": pin}
        attention = by_name(as_is(*planned(keys, tp=8)))["decoder.attention"]
        return attention.forward_s + attention.backward_s

    assert attention_s("batch seq/tp heads value_dim") > 2 * attention_s(
        "batch seq heads/tp value_dim"
    )


def test_a_mesh_without_an_expert_rule_is_told_that_experts_are_copied():
    base = {"model": "expert-layer", "cluster": {"device": "h100"}, "mesh": {"x": 8}}
    for rules, copied in (({"batch": "x"}, True), ({"batch": "x", "experts": "x"}, False)):
        job = job_of({"sharding.rules": rules, "sharding.memory_gib": 500}, base)
        result = shard(job, complete(job, job.plan))
        edge = next(e for e in result.description.edges if e.source == "moe.up_weight")
        assert any(step.size_bytes for step in edge.backward) == copied
        assert any("sharding.rules.experts" in note for note in result.notes) == copied
