"""Exported DTensor code runs on 4 gloo processes, and matches the unsharded result."""

import pytest

from oracles.exported import DENSE, broken, cases, code, error_in, run_all, run_script

pytest.importorskip("torch")

LORA = {"rank": 4, "targets": ["q", "gate", "up", "down"]}
# Here the operators' own code meets shards, so the less common ones are run too.
CASES = cases(4) | {
    "latent attention, next token, zero 3": (
        DENSE | {"kv_heads": 8, "kv_rank": 64, "rope_dim": 16, "mtp_layers": 1},
        4,
        {"plan": {"tp": 2, "cp": 2, "sp": True, "zero": 3}},
    ),
    "biases, layer norms, lora, one stage": (
        DENSE | {"norm": "layer", "qkv_bias": True, "out_bias": True, "qk_norm": "full"},
        8,
        {"plan": {"tp": 2, "pp": 2}, "training.lora": LORA},
    ),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    texts = {name: code("dtensor", *case) for name, case in CASES.items()}
    texts["wrong order"] = broken(texts["awkward names"], 'Inside(1, ["def"])', "Shard(1)")
    texts["sum never taken"] = broken(
        texts["attention"], '+tp", [Shard(0), Partial()]', '", [Shard(0), Replicate()]'
    )
    return run_all("dtensor", texts, tmp_path_factory.mktemp("dtensor"))


@pytest.mark.parametrize("name", CASES)
def test_matches_the_unsharded_result(verdicts, name):
    assert verdicts[name]["matches"]
    assert error_in(verdicts[name]["printed"]) < 1e-9


def test_two_axes_in_the_wrong_order_fail_the_check(verdicts):
    assert not verdicts["wrong order"]["matches"]
    assert "the spec of class.if_weight" in verdicts["wrong order"]["printed"]


def test_a_sum_that_is_never_taken_fails_the_check(verdicts):
    assert not verdicts["sum never taken"]["matches"]
    assert error_in(verdicts["sum never taken"]["printed"]) > 1e-3


def test_the_script_exits_with_its_verdict(tmp_path):
    text = code("dtensor", *CASES["awkward names"])
    done = run_script(text, tmp_path)
    assert (done.returncode, done.stdout.split()[-1]) == (0, "ok"), done.stderr
    done = run_script(broken(text, 'Inside(1, ["def"])', "Shard(1)"), tmp_path)
    assert (done.returncode, done.stdout.split()[0]) == (1, "MISMATCH:")
