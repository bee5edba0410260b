"""Exported JAX code runs on 8 CPU devices, and XLA compiles it to the collectives that we price."""

from math import prod

import pytest

from oracles.exported import broken, cases, code, error_in, run_all, run_script, sharded

pytest.importorskip("jax")

CASES = cases(8)
COMPILED = {
    f"{graph} dp {devices // tp} tp {tp}": (graph, devices, {"plan": {"tp": tp}})
    for graph in ("mlp", "attention")
    for devices, tp in ((8, 1), (8, 8), (8, 4))
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    texts = {name: code("jax", *case) for name, case in CASES.items()}
    texts["wrong operator"] = broken(
        texts["attention"], "[function(x, *w) for", "[function(x[:, ::-1], *w) for"
    )
    return run_all("jax", texts, tmp_path_factory.mktemp("jax"))


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    texts = {name: code("jax", *case) for name, case in COMPILED.items()}
    return run_all("hlo", texts, tmp_path_factory.mktemp("hlo"))


@pytest.mark.parametrize("name", CASES)
def test_matches_the_unsharded_result(verdicts, name):
    assert verdicts[name]["matches"]
    assert error_in(verdicts[name]["printed"]) < 1e-9


def test_a_wrong_operator_fails_the_check(verdicts):
    assert not verdicts["wrong operator"]["matches"]
    assert error_in(verdicts["wrong operator"]["printed"]) > 1e-3


def test_the_script_exits_with_its_verdict(tmp_path):
    text = code("jax", *CASES["awkward names"])
    done = run_script(text, tmp_path)
    assert (done.returncode, done.stdout.split()[-1]) == (0, "ok"), done.stderr
    done = run_script(broken(text, '("def", "for")', '("for", "def")'), tmp_path)
    assert done.returncode == 1
    assert "MISMATCH: the spec of class.if_weight" in done.stdout


def ours(description, *directions):
    return sorted(
        [step.collective.replace("_", "-"), prod(step.local_shape)]
        for owner in (*description.edges, *description.operators)
        for direction in directions
        for step in getattr(owner, direction)
        if not step.collective.is_local
    )


@pytest.mark.parametrize("name", COMPILED)
def test_xla_compiles_the_collectives_that_we_price(compiled, name):
    description = sharded(*COMPILED[name])[1].description
    assert compiled[name]["forward"] == ours(description, "forward")
    assert compiled[name]["both"] == ours(description, "forward", "backward") != []
