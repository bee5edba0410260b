import json

import pytest

from shardwright_app.cli.main import main

JOB = """\
model: mlp
cluster: {device: h100}
training: {framework: jax}
mesh: {x: 8}
sharding: {rules: {batch: x}}
"""


@pytest.fixture
def run(tmp_path, capsys):
    path = tmp_path / "job.yaml"
    path.write_text(JOB)

    def run(*words, status=0):
        assert main(["shard", str(path), *words]) == status
        captured = capsys.readouterr()
        return json.loads(captured.out) if "--json" in words else captured.out + captured.err

    return run


def test_an_operator_is_explained_with_its_edges_and_the_curve(run):
    result = run("--explain", "mlp.up", "--curve", "--json")
    assert [a["chosen"] for a in result["explain"]["alternatives"]] == [True, False, False, False]
    assert [edge["to"] for edge in result["explain"]["edges"]].count("mlp.up") == 2
    assert result["curve"][0]["departures"] == 0


def test_an_edge_is_explained_and_a_wrong_name_is_bad_input(run):
    assert "mlp.up makes `" in run("--explain", "mlp.up->mlp.act")
    assert "did you mean mlp.up?" in run("--explain", "mlp.upp", status=2)


def test_a_conflict_is_named(run):
    result = run("--set", "sharding.memory_gib=0.01", "--json", status=1)
    assert result["conflict"]["fields"] == ["sharding.memory_gib"]


def test_a_sharding_is_verified(run):
    assert run("--verify", "--json")["max_relative_error"] < 1e-9
