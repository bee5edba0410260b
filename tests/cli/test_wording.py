"""The words that the commands, the report and the window share."""

import json
from types import SimpleNamespace

import pytest

from shardwright.spec import presets
from shardwright_app.cli.main import main
from shardwright_app.phrases import changed_step, speed_words


def printed(capsys, *arguments):
    assert main(list(arguments)) == 0
    return capsys.readouterr().out


def test_a_plan_and_a_device_are_spelt_out(capsys):
    first, second, *_ = printed(capsys, "estimate", "llama-70b").splitlines()
    assert "256 × H100 SXM 80 GB" in first
    assert second.startswith("TP ") and "micro-batch" in second


def test_every_title_is_of_a_built_in_device():
    names = {presets.load("devices", name, "device")["name"] for name in presets.names("devices")}
    assert set(presets._device_titles()) <= names


def test_an_own_graph_has_no_context_traffic_but_in_json(capsys):
    assert json.loads(printed(capsys, "estimate", "own-graph", "--json"))["time_s"][
        "context_traffic"
    ]
    text = printed(capsys, "estimate", "own-graph")
    assert "activation exchanges" in text and "context traffic" not in text


def test_a_pins_preview_is_its_result(capsys):
    job, pin = ("shard", "jax-qkv-bug", "--as-is"), "batch/data seq/model ffn"
    lines = printed(capsys, *job, "--explain", "layers.gelu", "--all").splitlines()
    amount, unit = next(line for line in lines if f" {pin}  " in line).split()[-2:]
    pins = json.dumps({"layers.gelu": pin})
    before, after = (
        json.loads(printed(capsys, *job, "--json", *more))["step_s"]
        for more in ((), ("--set", f"sharding.pins={pins}"))
    )
    assert unit == "ms"
    assert float(amount) == float(f"{(after - before) * 1e3:.3g}")


@pytest.mark.parametrize(
    ("ratio", "words"),
    [(1.25, "25% faster"), (0.8, "25% slower"), (5, "5.0 times as fast"), (1.0001, "as fast")],
)
def test_a_speed_is_a_ratio_of_rates(ratio, words):
    assert speed_words(ratio) == words


def test_another_batch_is_compared_by_its_tokens():
    step = SimpleNamespace(step_s=58.1)
    change = SimpleNamespace(estimate=step, time_change=-0.2, alters_batch=True)
    assert changed_step(change) == "58.1 s a step (25.0% more tokens a second)"


@pytest.mark.parametrize("recompute", ["none", "full"])
def test_a_script_says_that_an_older_megatron_refuses_it(capsys, recompute):
    keys = {
        "training.expert_overlap": "true",
        "plan": f"{{pp: 8, vpp: 2, ep: 8, zero: 1, micro_batch: 1, recompute: {recompute}}}",
    }
    flags = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
    text = printed(capsys, "export", "qwen3-235b", "--to", "megatron", "--force", *flags)
    assert "--overlap-moe-expert-parallel-comm" in text
    assert ("0.20 refuses" in text) == (recompute == "full")


@pytest.mark.parametrize("zero", [1, 2])
def test_a_megatron_script_says_when_zero_changes_its_checkpoints(capsys, zero):
    plan = f"plan={{tp: 4, sp: true, zero: {zero}}}"
    text = printed(capsys, "export", "llama-70b", "--to", "megatron", "--force", "--set", plan)
    assert ("is Megatron-FSDP" in text) == ("--ckpt-format fsdp_dtensor" in text) == (zero == 2)


def test_the_json_of_plan_has_the_reasons_and_the_roomier_plan(capsys):
    found = json.loads(printed(capsys, "plan", "llama-70b", "--top", "1", "--why", "--json"))
    best, why = found["plans"][0], {each["key"]: each for each in found["why"]}
    assert best["plan"]["tp"] > 1 and why["tp"]["used"]
    assert why["tp"]["opposite"]["plan"]["tp"] == 1
    assert found["roomier"]["device_gib"] <= 0.9 * best["device_gib"]


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_guessed_network_is_mentioned_only_where_it_is_used(capsys, nodes):
    flags = ["--set", "cluster.device=rtx-4090", "--set", f"cluster.nodes={nodes}"]
    found = json.loads(printed(capsys, "estimate", "lora-8b", *flags, "--json"))
    assert any("network is assumed" in each for each in found["caveats"]) == (nodes > 1)


@pytest.mark.parametrize("trainer", ["axolotl", "trl"])
def test_a_trainers_file_accounts_for_expandable_segments(capsys, trainer):
    flags = ["--to", trainer, "--set", "training.expandable_segments=true"]
    text = printed(capsys, "export", "lora-8b", *flags)
    assert ("expandable segments by itself" in text) == (trainer == "axolotl")
    assert ("expandable_segments:True" in text) == (trainer == "trl")


def test_an_offload_that_is_not_needed_is_suggested_away(capsys):
    keys = ["cluster.device=h100", "training.framework=deepspeed", "cluster.nodes=4"]
    keys += ["training.seq=4096", "training.global_batch=64", "training.offload=true"]
    flags = [word for key in keys for word in ("--set", key)]
    found = json.loads(printed(capsys, "plan", "llama-3.1-8b", *flags, "--json"))
    (without,) = (each for each in found["suggestions"] if "training.offload" in each["set"])
    assert not without["set"]["training.offload"]
    assert without["step_s"] < found["plans"][0]["step_s"]


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        (["--to", "megatron"], "--train-iters 119210 "),
        (["--to", "torchtitan", "--set", "training.framework=torchtitan"], " steps=119210,"),
        (
            ["--to", "maxtext", "--set", "training.framework=jax", "--set", "plan.zero=3"],
            "\nsteps: 119210\n",
        ),
    ],
)
def test_a_launch_file_has_the_length_of_the_run(capsys, flags, line):
    assert 119_209 < 10**12 / (1024 * 8192) <= 119_210
    assert line in printed(capsys, "export", "llama-70b", "--set", "model=llama-3.1-8b", *flags)


def test_a_plan_put_onto_an_export_renews_its_notes_and_keeps_its_length(capsys, tmp_path):
    job = ["export", "llama-70b", "--set", "model=llama-3.1-8b", "--set", "cluster.nodes=1"]
    for name, file in (("deepspeed", tmp_path / "ds.json"), ("torchtitan", tmp_path / "plan.py")):
        own = [*job, "--set", f"training.framework={name}"]
        printed(capsys, *own, "--to", name, "-o", str(file))
        file.write_text(file.read_text().replace("119210", "777"))
        out = tmp_path / f"new{file.suffix}"
        printed(capsys, *own, "--set", "cluster.nodes=2", "--onto", str(file), "-o", str(out))
    assert "--num_nodes 2" in json.loads((tmp_path / "new.json").read_text())["_notes"][0]
    assert "steps=777," in (tmp_path / "new.py").read_text()


def test_an_offload_that_doubles_the_speed_is_named_and_with_a_host_recommended(capsys):
    job = ["fit", "lora-8b", "--set", "model=phi-4", "--json"]
    guessed = json.loads(printed(capsys, *job))
    given = json.loads(printed(capsys, *job, "--set", "cluster.host_memory_gib=64"))
    plain, offloaded = (each["methods"]["lora"]["fastest"] for each in (guessed, given))
    assert not plain["host_gib"] and 0 < offloaded["host_gib"] < 64
    assert offloaded["tokens_per_s"] > 1.25 * plain["tokens_per_s"]
    assert f"would make {offloaded['tokens_per_s']:,.0f} tokens/s" in guessed["notes"][0]


@pytest.mark.parametrize(
    ("job", "target", "name", "heading"),
    [
        (["lora-8b"], "trl", "train.yaml", '" on 4 x "RTX 4090 24 GB": LoRA\n'),
        (
            ["llama-70b", "--set", "model=llama-3.1-8b", "--set", "training.framework=torchtitan"],
            "torchtitan",
            "plan.py",
            "torchrun --nnodes 2 ",
        ),
    ],
)
def test_a_plan_put_onto_an_export_renews_its_heading(capsys, tmp_path, job, target, name, heading):
    old, new = tmp_path / name, tmp_path / f"new-{name}"
    printed(capsys, "export", *job, "--set", "cluster.nodes=1", "--to", target, "-o", str(old))
    printed(capsys, "export", *job, "--set", "cluster.nodes=2", "--onto", str(old), "-o", str(new))
    assert heading in new.read_text()


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_list_of_presets_that_fit_mentions_a_guessed_network(capsys, nodes):
    flags = ["--set", "cluster.device=rtx-4090", "--set", f"cluster.nodes={nodes}"]
    found = json.loads(printed(capsys, "fit", *flags, "--json"))
    assert any("network is assumed" in each for each in found["notes"]) == (nodes > 1)
