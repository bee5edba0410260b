"""The manual's jobs are valid, and what it says to add to the product works."""

import json
from pathlib import Path

import pytest

import shardwright as sw
from manual import example
from shardwright.parallel import rules
from shardwright.spec import presets
from shardwright_app.cli.main import main
from shardwright_app.figures import catalog

GUIDE = "docs/architecture.md"
JOB = """
model: llama-3.1-8b
cluster: {device: h100, nodes: 4}
training: {framework: generic, seq: 2048, global_batch: 32}
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(presets, "own_folder", lambda kind: tmp_path / kind)


def saved(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


@pytest.mark.parametrize(
    ("page", "heading", "rest"),
    [
        ("docs/job-file.md", "The job file", ""),
        ("docs/fine-tuning.md", "Fine-tuning", ""),
        ("docs/sharding.md", "A mesh by hand", JOB),
    ],
)
def test_a_job_is_valid(page, heading, rest):
    assert sw.check(saved("job.yaml", rest + example(page, heading, "yaml")))["valid"]


def test_the_graph_is_the_shipped_one(capsys):
    graph = saved("graph.yaml", example("docs/own-graphs.md", "Your own graph", "yaml"))
    for name in (graph, "mlp"):
        assert main(["model", name, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["parameters"] == 4 * 2 * 4096 * 16384


def test_a_new_device_and_a_new_model():
    saved("devices/x1.yaml", example(GUIDE, "A device", "yaml"))
    saved("models/acme-3b.yaml", example(GUIDE, "A model", "yaml"))
    new = {"cluster.device": "x1", "model": "acme-3b", "plan.tp": 2}
    result = sw.estimate(saved("job.yaml", JOB), new)
    assert (result["capacity_gib"], result["stages"][0]["layers"]) == (96, 28)
    assert any("X1" in caveat for caveat in result["caveats"])


def test_a_new_rule(monkeypatch):
    rule, others = eval(example(GUIDE, "A rule", "python"), {"Rule": rules.Rule}), rules.rules_of
    monkeypatch.setattr(rules, "rules_of", lambda framework: (*others(framework), rule))
    [finding] = sw.check(saved("job.yaml", JOB), {"plan.tp": 16})["findings"]
    assert finding["message"] == "tp 16 spans more than a node's 8 devices"
    assert finding["fixes"][0]["plan.tp"] == 8


def test_a_new_view(monkeypatch):
    exec(example(GUIDE, "A view", "python"), module := {})
    monkeypatch.setitem(catalog.VIEWS, "parameters", module["ParametersView"])
    job = saved("job.yaml", JOB + "plan: {tp: 2, pp: 4}")
    assert main(["draw", job, "--view", "parameters", "-o", "view.svg"]) == 0
    assert Path("view.svg").stat().st_size > 3000  # A blank one is smaller.
