import json
import subprocess
import sys

import pytest

from shardwright_app.cli.main import main

JOB = """\
model: llama-3.1-8b
cluster: {device: h100}
training: {seq: 2048, global_batch: 32}
search: {cp: 1, micro_batch: 1, vpp: 1}
"""
ESTIMATE_KEYS = """name plan step_s step_s_range time_s tokens_per_s mfu verdict allocated_gib
reserved_gib stages caveats"""


@pytest.fixture
def job(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(JOB)
    return path


def test_model_counts_parameters(run):
    result = run("model", "mixtral-8x7b", "--set", "model.top_k=8")
    assert result["parameters"] == result["active_parameters"] == 46_702_792_704


def test_model_does_not_ignore_a_key_without_its_section(capsys):
    assert main(["model", "llama-3.1-8b", "--set", "layers=2"]) == 2
    assert "did you mean model.layers?" in capsys.readouterr().err


def test_the_command_line_says_which_flag_mends_an_error(capsys, job, tmp_path):
    (script := tmp_path / "odd.sh").write_text("#!/bin/bash\necho $NOTHING\n")
    for words, hint in (
        (["plan", str(job), "--set", "training.seq=null"], "--set training.seq=..."),
        (["import", str(script)], "--env"),
    ):
        assert main(words) == 2
        assert hint in capsys.readouterr().err


def test_plans_that_run_differently_have_different_names(run, job):
    def name(*settings):
        words = (f"--set={s}" for s in ("plan={tp: 2, pp: 2, recompute: full}", *settings))
        return run("estimate", job, *words)["name"]

    changes = (
        "plan.stage_layers=[15, 17]",
        "plan.stage_layers=[17, 15]",
        "plan.stage_recompute=[8, 8]",
        "plan.order=[tp, pp]",
        "training.global_batch=64",
    )
    assert len({name(), *map(name, changes)}) == len(changes) + 1
    assert name("plan.order=[cp, tp]", "plan.stage_recompute=[16, 16]") == name()


def test_plan_ranks_estimates_that_estimate_repeats(run, job):
    ranking = run("plan", job, "--top", "3")
    assert [plan["rank"] for plan in ranking["plans"]] == [1, 2, 3]
    assert ranking.keys() >= {"space", "priced", "refused", "search_s"}
    third = ranking["plans"][2]
    assert third.keys() >= set(ESTIMATE_KEYS.split())
    for words in (["--rank", "3"], ["--set", f"plan={json.dumps(third['plan'])}"]):
        again = run("estimate", job, *words)
        assert (again["name"], again["step_s"]) == (third["name"], pytest.approx(third["step_s"]))


def test_plan_saves_its_best(run, job, tmp_path):
    best = run("plan", job, "--set", "search.global_batch=[16, 64]", "-o", tmp_path / "best.yaml")
    saved = run("estimate", tmp_path / "best.yaml")
    assert saved["plan"] == best["plans"][0]["plan"]
    assert saved["global_batch"] == 64


def test_plans_saved_as_a_table_estimate_the_same(run, job, tmp_path):
    plans = run("plan", job, "--top", "3", "--csv", tmp_path / "plans.csv")["plans"]
    rows = run("estimate", "--table", tmp_path / "plans.csv")["rows"]
    assert [row["step_s"] for row in rows] == pytest.approx([plan["step_s"] for plan in plans])


@pytest.mark.parametrize("command", ["check", "estimate", "shard", "mesh"])
def test_an_invalid_plan_is_exit_1_with_a_fix_that_works(run, job, command):
    result = run(command, job, "--set", "plan.pp=3", status=1)
    fix = result["findings"][0]["fixes"][0]
    settings = [word for key, value in fix.items() for word in ("--set", f"{key}={value}")]
    assert not result["valid"]
    assert run("check", job, "--set", "plan.pp=3", *settings)["valid"]


def test_a_plan_that_does_not_fit_is_still_estimated(run, job):
    assert run("estimate", job, "--set", "plan.zero=0")["verdict"] == "fails"


def test_nothing_fitting_is_exit_1(run, job):
    result = run("plan", job, "--set", "cluster.memory_gib=16", status=1)
    assert result["plans"] == []
    assert result["closest_miss"]["verdict"] == "fails"
    assert result["smallest_cluster"]["nodes"] == 2


def test_mesh_locates_a_rank(run):
    result = run("mesh", "x=2,y=3", "--rank", "1", "--group", "x")
    assert (result["coordinates"], result["members"]) == ({"x": 0, "y": 1}, [1, 4])
    assert run("mesh", "x=2,y=3", "--slice", "x=1:2")["members"] == [3, 4, 5]
    changed = run("mesh", "x=6", "--split", "x:a=2,b", "--rename", "b=c", "--group", "a")
    assert (changed["mesh"], changed["groups"]) == ({"a": 2, "c": 3}, [[0, 3], [1, 4], [2, 5]])


def test_mesh_lists_a_plans_groups(run, job):
    groups = run("mesh", job, "--set", "plan={tp: 2, pp: 2}")["groups"]
    assert groups.keys() == {"tp", "cp", "dp", "pp", "ep"}
    assert groups["dp"] == [[0, 2], [1, 3], [4, 6], [5, 7]]


def test_shard_lists_operators_and_edges(run, job):
    result = run("shard", job, "--set", "plan.tp=8", "--as-is")
    down = next(op for op in result["operators"] if op["name"] == "decoder.down")
    assert (down["inputs"][0], down["output"]) == ("batch seq ffn/tp", "batch seq hidden +tp")
    (step,) = next(edge for edge in result["edges"] if edge["from"] == "decoder.down")["forward"]
    assert step.pop("time_s") > 0
    assert step == {
        "collective": "all_reduce",
        "axes": ["tp"],
        "layout": "batch seq hidden",
        "local_shape": [1, 2048, 4096],
        "bytes": 2 * 7 / 8 * 2048 * 4096 * 2,
        "when": "micro_batch",
    }


def test_the_main_job_from_a_published_config(run, shared_data, tmp_path):
    config = shared_data / "outside" / "configs" / "llama-3.1-70b.json"
    cluster, training = "cluster={device: h100, nodes: 32}", "training={seq: 8192, gbs: 1024}"
    saved = tmp_path / "job.yaml"
    best = run("plan", config, "--set", cluster, "--set", training, "-o", saved)["plans"][0]
    sharded = run("shard", saved)
    assert sharded["step_s"] <= sharded["recipe_step_s"] == pytest.approx(best["step_s"])
    for view, name, start in (("graph", "a.png", b"\x89PNG"), ("mesh", "b.pdf", b"%PDF")):
        run("draw", saved, "--view", view, "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("command", ["model", "check", "estimate", "plan", "mesh", "shard"])
def test_tables_for_people_keep_a_name_as_text(capsys, job, command):
    assert main([command, str(job), "--set", "model.name='[red]:x: $y$'"]) == 0
    assert "[red]:x: $y$" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("plan missing.yaml", "missing.yaml: no such file"),
        ("plna job.yaml", "did you mean plan?"),
        ("plan", "required: JOB"),
        ("plan llama-70b --top 0", "--top"),
        ("plan llama-70b --set cluster.nodes=0", "cluster.nodes is 0"),
        ("model lama-3.1-8b", "did you mean llama-3.1-8b?"),
        ("mesh x=2,x=3", "two axes named x"),
        ("mesh x=2 --rank 2", "rank 2 is not in the mesh"),
        ("draw llama-70b -o a.gif", "must end in .png"),
    ],
)
def test_bad_input_is_exit_2_and_one_message(capsys, words, cause):
    assert main(words.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_a_command_imports_no_qt(job):
    code = (
        "import sys; from shardwright_app.cli.main import main;"
        f"status = main(['estimate', {str(job)!r}, '--json']);"
        "sys.exit(status or 'PySide6' in sys.modules or 'matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
