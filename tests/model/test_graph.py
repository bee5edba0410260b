"""The graphs of the presets, and of mappings that no config type gives."""

import pytest

from shardwright.core.errors import InputError
from shardwright.model import counts
from shardwright.model.decoder import build_graph
from shardwright.model.graph import Kind
from shardwright.spec import presets
from shardwright.spec.model import Model


def preset(name, **changes):
    return Model.read(presets.load("models", name, "model") | changes, "model")


@pytest.mark.parametrize("name", presets.names("models"))
def test_every_result_but_the_loss_is_used(name):
    graph = build_graph(preset(name))
    unused = {op.kind for op in graph.order if not graph.consumers(op.name)}
    assert unused == {Kind.LOSS}


@pytest.mark.parametrize(
    ("name", "billions"),
    [("gpt3-175b", 175), ("mixtral-8x7b", 13), ("qwen3-235b-a22b", 22), ("llama-4-scout", 17)],
)
def test_active_parameters_are_those_published(name, billions):
    assert round(counts.parameters(build_graph(preset(name))).active / 1e9) == billions


def test_multi_token_prediction_costs_flops_and_is_not_counted():
    with_mtp, without = (build_graph(preset("deepseek-v3", mtp_layers=n)) for n in (1, 0))
    assert counts.parameters(with_mtp) == counts.parameters(without)
    assert counts.sequence_flops(with_mtp, 4096) > counts.sequence_flops(without, 4096)


def test_a_tie_names_the_parameter_that_owns_the_matrix():
    graph = build_graph(preset("llama-3.2-1b", mtp_layers=1))
    assert {op.tied_to for op in graph.order if op.tied_to} == {"embedding.lookup_weight"}


def test_parallel_branches_have_no_norm_after_each_sum():
    with pytest.raises(InputError, match=r"model\.norms is residual"):
        preset("llama-3.2-1b", parallel=True, norms="residual")
