"""Reading a config.json: refusals, bad input, and what needs no oracle."""

import pytest

from shardwright.core.errors import InputError
from shardwright.model.decoder import build_graph
from shardwright.model.hf import read_config
from shardwright.model.hf.families import family
from shardwright.spec.model import Model
from shardwright.spec.presets import model_types

SOURCE = "runs/tiny/config.json"
SIZES = {
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "num_attention_heads": 32,
    "intermediate_size": 96,
    "vocab_size": 100,
}
# What some types cannot do without.
EXTRAS = {"ffn_dim": 96, "num_experts_per_tok": 2, "hybrid_override_pattern": "M*-E"}
TEXT_TYPES = [name for name in model_types() if not family(name).text]


def config(model_type, **changes):
    own = {"num_experts": 4} if model_type == "hunyuan_v1_moe" else {}
    return {"model_type": model_type, **SIZES, **EXTRAS, **own, **changes}


def read(model_type, **changes):
    return read_config(config(model_type, **changes), SOURCE)


def error_of(values):
    with pytest.raises(InputError) as caught:
        read_config(values, SOURCE)
    assert str(caught.value).startswith(f"{SOURCE}: ")
    return str(caught.value)


def test_an_unknown_type_is_sent_to_programs_and_offered_no_mapping():
    message = error_of(config("novel"))
    assert 'model_type "novel"' in message
    assert "torch.export.save" in message
    assert "layers" not in message


@pytest.mark.parametrize("model_type", [None, 3, ["llama"], {}, "", "_common", "../models/gpt3"])
def test_bad_type(model_type):
    assert "model_type" in error_of(config(model_type))


@pytest.mark.parametrize("key", SIZES)
def test_missing_size(key):
    values = config("llama")
    del values[key]
    assert f"{key} is missing" in error_of(values)


@pytest.mark.parametrize("key", SIZES)
@pytest.mark.parametrize("value", [0, -4, None, "many", 2.5, True, [4], 10**30])
def test_bad_size(key, value):
    assert f": {key} is " in error_of(config("llama", **{key: value}))


@pytest.mark.parametrize(
    ("model_type", "changes", "expected"),
    [
        ("llama", {"num_key_value_heads": 5}, "num_key_value_heads is 5, but must divide the 32"),
        ("llama", {"num_attention_heads": 7}, "num_attention_heads is 7, but must divide hidden_s"),
        ("llama", {"tie_word_embeddings": "maybe"}, 'tie_word_embeddings is "maybe"'),
        ("llama", {"attention_dropout": 2}, "attention_dropout is 2"),
        ("llama", {"is_causal": False}, "is_causal is false"),
        ("llama", {"per_layer_config": {"0": {"intermediate_size": 8}}}, "per_layer_config is"),
        ("qwen2", {"num_attention_heads": 8}, "num_key_value_heads, when absent, is 32"),
        ("qwen2", {"layer_types": ["full_attention"]}, "must list 4 layers, not 1"),
        ("qwen2", {"layer_types": ["sliding_attention"] * 4}, "use_sliding_window is missing"),
        ("qwen3", {"layer_types": ["indexed_attention"] * 4}, 'names "indexed_attention" layers'),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention is true"),
        ("gpt2", {"n_embd": 64}, "n_embd is 64 and hidden_size is 256"),
        ("gemma2", {"use_bidirectional_attention": True}, "use_bidirectional_attention is true"),
        ("opt", {"layer_norm_elementwise_affine": False}, "layer_norm_elementwise_affine is"),
        ("mixtral", {"num_experts": 0}, ": num_experts is 0"),
        ("mixtral", {"num_experts_per_tok": 9}, "num_experts_per_tok is 9, more than the 8"),
        ("deepseek_v3", {"moe_layer_freq": 2}, "moe_layer_freq is 2"),
        ("deepseek_v3", {"n_group": 7}, "n_group is 7"),
        ("deepseek_v3", {"n_group": 2}, "topk_group is missing, which means 4"),
        ("deepseek_v3", {"qk_nope_head_dim": None}, "qk_nope_head_dim is null"),
        ("falcon", {"new_decoder_architecture": True, "parallel_attn": False}, "parallel_attn is"),
        ("qwen3_next", {"linear_num_key_heads": 5}, "linear_num_key_heads is 5, but must divide"),
        ("nemotron_h", {"n_groups": 3}, "n_groups is 3, but must divide"),
        ("nemotron_h", {"hybrid_override_pattern": "MX"}, 'names "X" layers'),
        ("nemotron_h", {"attention_head_dim": 64}, "attention_head_dim is 64"),
        ("mimo_v2_flash", {"hybrid_layer_pattern": [0, 0, 0, 0]}, "hybrid_layer_pattern is"),
        ("deepseek_v4", {"compress_ratios": [0, 4, 8, 4]}, "ratios other than"),
        ("gemma4_text", {"per_layer_config": {"1": {"head_dim": 8}}}, "per_layer_config is"),
        ("hunyuan_v1_dense", {"use_cla": True}, "use_cla is true"),
        ("gemma3", {}, "text_config is missing"),
        ("mistral3", {"text_config": config("novel")}, 'text_config.model_type "novel"'),
        ("llama4", {"text_config": SIZES | {"hidden_size": 0}}, "text_config.hidden_size is 0"),
        ("gemma3", {"text_config": SIZES, "tie_word_embeddings": False}, "make them agree"),
    ],
)
def test_fault_is_named_in_the_files_own_words(model_type, changes, expected):
    assert expected in error_of(config(model_type, **changes))


@pytest.mark.parametrize("model_type", TEXT_TYPES)
def test_no_value_of_any_key_gives_a_traceback(model_type):
    row = family(model_type)
    keys = {*row.keys.values(), *row.defaults, *row.constants.values(), "rope_scaling", *EXTRAS}
    keys |= {"layer_types", "mlp_only_layers", "moe_layers", "no_rope_layers", "n_group"}
    keys |= {"sliding_window", "use_sliding_window", "num_kv_heads", "attention_head_dim"}
    build_graph(Model.read(read(model_type), "model"))
    for key in keys:
        for value in (None, 0, 3, "x", [[]], {"a": 1}, float("nan"), 2**30):
            try:
                mapping = read(model_type, **{key: value})
            except InputError as error:
                assert str(error).startswith(SOURCE)
            else:
                Model.read(mapping, "model")


@pytest.mark.parametrize("model_type", ["qwen2_5_vl", "gemma3", "mistral3", "llama4", "kimi_k25"])
def test_no_value_in_a_vision_config_gives_a_traceback(model_type):
    tower = {"out_hidden_size": 256, "vision_use_head": False, "vision_output_dim": 4096}
    tower |= {"image_size": 896}
    tower |= {"hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 4}
    values = {"model_type": model_type, "text_config": SIZES}
    assert read_config(values | {"vision_config": tower}, SOURCE)["vision"]["hidden"] == 64
    others = "patch_size window_size spatial_merge_size merge_kernel_size"
    for key in (*tower, *others.split(), "pixel_shuffle_ratio", "fullatt_block_indexes"):
        for value in (None, 0, 3, "x", [[]], [0], 2**30):
            try:
                mapping = read_config(values | {"vision_config": tower | {key: value}}, SOURCE)
            except InputError as error:
                assert str(error).startswith(SOURCE)
            else:
                Model.read(mapping, "model")


def test_patterns_are_as_short_as_they_can_be():
    assert read("olmo3", num_hidden_layers=30)["mixers"] == ["sliding"] * 3 + ["attention"]
    assert "mixers" not in read("mistral")


def test_a_model_without_an_expert_layer_is_dense():
    assert "experts" not in read("deepseek_v3", first_k_dense_replace=4)
    assert "experts" not in read("qwen3_moe", mlp_only_layers=[0, 1, 2, 3])


def test_greedy_routing_ignores_groups():
    groups = {"n_group": 8, "topk_group": 3}
    assert "expert_groups" not in read("deepseek_v2", **groups)
    assert read("deepseek_v2", topk_method="group_limited_greedy", **groups)["group_top_k"] == 3


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("configs/my-7b.json", "my-7b"),
        (r"C:\models\my-7b\config.json", "my-7b"),
        ("hub/models--org--my-7b/snapshots/0a1b/config.json", "my-7b"),
        ("./config.json", "llama model"),
        ("home/Downloads/config.json", "llama model"),
    ],
)
def test_name(source, name):
    assert read_config(config("llama"), source)["name"] == name
