"""Each fault is named at its line, and correct programs are left alone."""

import gzip

import pytest

import shardwright
from programs import JAX, TORCH, captured
from shardwright.program.propagation import BrokenSplit
from shardwright_app.cli.main import main

H100 = {"cluster.device": "h100"}
FAULTY = {
    "qkv_bad_reshape": "program.reshape",
    "fsdp_moves_activations": "program.activations",
    "decoder_no_constraints": "program.activations",
}


def one_matmul(weight, constraint, hidden=4096):
    """x, with its batch split over data, times a weight; then a constraint and a second weight."""

    def sharded(spec):
        return f"{{sdy.sharding = #sdy.sharding<@mesh, [{spec}]>}}"

    x, w, y = (f"tensor<{a}x{b}xbf16>" for a, b in ((8192, hidden), (hidden, 16384), (8192, 16384)))
    down = f"tensor<16384x{hidden}xbf16>"
    return f"""#loc1 = loc("params['up']")
#loc2 = loc("params['down']")
#loc3 = loc("x")
module @jit_loss {{
  sdy.mesh @mesh = <["data"=2, "model"=4]>
  func.func public @main(%arg0: {w} {sharded(weight)} loc(#loc1), %arg1: {down} \
{sharded('{"model"}, {}')} loc(#loc2), %arg2: {x} {sharded('{"data"}, {}')} loc(#loc3)) -> ({x}) {{
    %0 = stablehlo.dot_general %arg2, %arg0, contracting_dims = [1] x [0] : ({x}, {w}) -> {y} loc(#loc4)
    %1 = sdy.sharding_constraint %0 <@mesh, [{constraint}]> : {y} loc(#loc5)
    %2 = stablehlo.dot_general %1, %arg1, contracting_dims = [1] x [0] : ({y}, {down}) -> {x} loc(#loc6)
    %3 = sdy.sharding_constraint %2 <@mesh, [{{"data"}}, {{}}]> : {x} loc(#loc6)
    return %3 : {x}
  }}
}}
#loc4 = loc("mlp.py":4:0)
#loc5 = loc("mlp.py":5:0)
#loc6 = loc("mlp.py":6:0)
"""  # noqa: E501


def diagnoses(tmp_path, *program):
    path = tmp_path / "loss.mlir"
    path.write_text(one_matmul(*program))
    return shardwright.collectives(path, H100)["diagnoses"]


@pytest.mark.parametrize("name", FAULTY)
def test_the_first_diagnosis_is_at_the_line_where_xla_sends_most(shared_data, name):
    path, case = captured(shared_data, name)
    hlo = shared_data / "cases" / "programs" / case["files"]["step.hlo"]
    found = shardwright.collectives(hlo, H100, with_job=path)
    first = found["diagnoses"][0]
    assert first["rule"] == FAULTY[name]
    assert first["source"] in [entry["source"] for entry in found["collectives"][:2]]
    findings = shardwright.check(path, H100)["findings"]
    assert (first["rule"], first["source"]) in [(f["rule"], f.get("source")) for f in findings]


@pytest.mark.parametrize("name", [*(name for name in JAX if name not in FAULTY), TORCH[0]])
def test_a_correct_program_gets_none(shared_data, name):
    assert shardwright.collectives(captured(shared_data, name)[0], H100)["diagnoses"] == []


def test_tensor_parallelism_is_no_fault(tmp_path):
    assert diagnoses(tmp_path, '{}, {"model"}', '{"data"}, {"model"}') == []


@pytest.mark.parametrize("constraint", ['{"data"}, {}', '{"data", "model"}, {}'])
def test_a_constraint_that_its_consumer_undoes(tmp_path, constraint):
    first = diagnoses(tmp_path, '{}, {"model"}', constraint)[0]
    assert (first["rule"], first["source"]) == ("program.spec", "mlp.py:5")
    assert "mlp.py:6" in first["message"]


def test_a_needless_gather_is_counted_whole_and_mended_first(tmp_path):
    path, mended = tmp_path / "loss.mlir", tmp_path / "mended.mlir"
    path.write_text(one_matmul('{}, {"model"}', '{"data"}, {}'))
    mended.write_text(one_matmul('{}, {"model"}', '{"data"}, {"model"}'))
    found = shardwright.collectives(path, H100)
    gathers = [entry for entry in found["collectives"] if entry["kind"] == "all-gather"]
    first = found["diagnoses"][0]
    assert "backward" in {entry["phase"] for entry in gathers}
    assert first["time_s"] == pytest.approx(sum(entry["time_s"] for entry in gathers))
    assert first["message"].endswith("state P('data', 'model') there")
    change = shardwright.shard(path, H100)["difference"]["changes"][0]
    assert [edit["after"] for edit in change["edits"]] == ["P('data', 'model')"]
    assert change["step_s"] == pytest.approx(shardwright.estimate(mended, H100)["step_s"])


def test_a_gather_before_an_activation_is_blamed_on_the_constraint_after_it(tmp_path):
    text = one_matmul('{}, {"model"}', '{"data"}, {}').replace("constraint %0", "constraint %9")
    tanh = "%9 = stablehlo.tanh %0 : tensor<8192x16384xbf16> loc(#loc4)\n    %1 ="
    (path := tmp_path / "loss.mlir").write_text(text.replace("%1 =", tanh))
    found = shardwright.collectives(path, H100)["collectives"]
    (gather,) = (e for e in found if (e["kind"], e["phase"]) == ("all-gather", "forward"))
    assert gather["source"] == "mlp.py:5"
    assert gather["cause"].startswith("a constraint on")


def test_a_weight_that_is_stored_across_its_use(tmp_path):
    first = diagnoses(tmp_path, '{"model"}, {}', '{"data"}, {"model"}')[0]
    assert (first["rule"], first["source"]) == ("program.spec", "mlp.py:4")
    assert "params['up']" in first["message"]


def test_a_transposed_spec_on_the_hidden_dim_is_named_and_mended_first(tmp_path):
    text = one_matmul('{"model"}, {}', "").replace(" <@mesh, []>", "")
    # The input is split on its hidden dim too, so the matmul follows the weight.
    text = text.replace('[{"data"}, {}]>} loc(#loc3)', '[{"data"}, {"model"}]>} loc(#loc3)')
    path = tmp_path / "loss.mlir"
    path.write_text(text.replace("sdy.sharding_constraint %0", "stablehlo.tanh %0"))
    (found,) = shardwright.collectives(path, H100)["diagnoses"]
    assert found["message"].endswith("put model on the weight's ffn instead")
    edit = shardwright.shard(path, H100)["difference"]["changes"][0]["edits"][0]
    assert edit["target"] in found["message"]
    assert edit["after"] == "P(None, 'model')"


def test_two_axes_change_places_where_both_would_not_divide_one_dim(tmp_path):
    text = one_matmul('{"a"}, {"b"}', '{"data"}, {"a"}').replace("16384", "16382")
    text = text.replace('"model"=4', '"a"=2, "b"=2').replace('{"model"}, {}', '{"a"}, {"b"}')
    path = tmp_path / "loss.mlir"
    path.write_text(text.replace('[{"data"}, {}]', '[{"data"}, {"a"}]'))
    edit = shardwright.shard(path, H100)["difference"]["changes"][0]["edits"][0]
    assert (edit["target"], edit["after"]) == ("params['up']", "P('b', 'a')")


@pytest.mark.parametrize(("helper", "line"), [("pin", "mlp.py:20"), ("block", "mlp.py:5")])
def test_a_constraint_in_a_helper_is_mended_where_the_helper_is_called(tmp_path, helper, line):
    frames = f"""#loc5 = loc(callsite(#loc10 at #loc11))
#loc10 = loc("{helper}"(#loc12))
#loc11 = loc("loss"(#loc13))
#loc12 = loc("mlp.py":5:0)
#loc13 = loc("mlp.py":20:0)
#loc14 = loc("block"(#loc4))"""
    text = one_matmul('{}, {"model"}', '{"data"}, {}')
    (path := tmp_path / "loss.mlir").write_text(text.replace('#loc5 = loc("mlp.py":5:0)', frames))
    (found,) = shardwright.collectives(path, H100)["diagnoses"]
    assert f"constraint at {line} " in found["message"]
    edit = shardwright.shard(path, H100)["difference"]["changes"][0]["edits"][0]
    assert edit["source"] == line


def test_a_weight_that_its_matmul_follows_against_its_input(shared_data, tmp_path):
    with gzip.open(captured(shared_data, "decoder_good")[0], "rt") as file:
        start, down, rest = file.read().partition("%arg2: tensor<4x8192x2048xbf16>")
    path = tmp_path / "loss.mlir"
    path.write_text(start + down + rest.replace('{"model"}, {"fsdp"}', '{"fsdp"}, {"model"}', 1))
    (found,) = shardwright.collectives(path, H100)["diagnoses"]
    assert found["rule"] == "program.spec" and "['down']" in found["message"]
    assert found["message"].endswith("put model on the weight's ffn instead")


@pytest.mark.parametrize(
    ("before", "after", "axis", "orders"),
    [
        ((8, 64, 6144), (8, 64, 3, 16, 128), 2, ((3, 16, 128), (16, 3, 128))),
        ((8, 1, 512, 6), (8, 2, 1, 256, 6), 2, ((2, 256), (256, 2))),
        ((8, 64, 32), (512, 32), 1, ((8, 64), (64, 8))),
        ((8, 12), (8, 2, 6), 1, None),
        ((6, 8), (4, 12), 1, None),
    ],
)
def test_the_order_that_keeps_a_split(before, after, axis, orders):
    assert BrokenSplit(None, before, after, axis, ("model",)).reordered(4) == orders


@pytest.mark.parametrize("name", ["qkv_bad_reshape", "fsdp_moves_activations"])
def test_no_listed_change_beats_the_solvers_answer(shared_data, name):
    cluster = {"cluster.device": "rtx-3090", "cluster.devices_per_node": 8}
    found = shardwright.shard(captured(shared_data, name)[0], cluster)
    assert found["step_s"] <= found["difference"]["changes"][-1]["step_s"] * (1 + 1e-9)


def test_a_broken_split_comes_with_the_order_that_mends_it(shared_data):
    path = captured(shared_data, "qkv_bad_reshape")[0]
    changes = shardwright.shard(path, H100)["difference"]["changes"]
    diagnosis = shardwright.collectives(path, H100)["diagnoses"][0]
    for text in (changes[0]["edits"][0]["text"], diagnosis["message"]):
        assert "(3, 16, 128) → (16, 3, 128)" in text


def test_a_large_weight_that_was_left_out(tmp_path):
    assert diagnoses(tmp_path, "{}, {}", '{"data"}, {"model"}', 512) == []
    (found,) = diagnoses(tmp_path, "{}, {}", '{"data"}, {"model"}', 16384)
    assert found["rule"] == "program.replicated" and "params['up']" in found["message"]


def test_a_programs_names_stay_text(tmp_path, capsys):
    path, page = tmp_path / "loss.mlir", tmp_path / "report.html"
    program = one_matmul('{"model"}, {}', '{"data"}, {"model"}')
    path.write_text(program.replace("'up'", "'<script>$^$[red]\x1b'"))
    job = [str(path), "--set", "cluster.device=h100"]
    for command in ("collectives", "check", "shard"):
        assert main([command, *job]) == 0
        printed = capsys.readouterr().out
        assert "<script>$^$[red]" in printed and "\x1b" not in printed
    assert main(["report", *job, "-o", str(page)]) == 0
    assert "&lt;script&gt;" in page.read_text() and "<script>" not in page.read_text()
    for view in ("collectives", "difference"):
        assert main(["draw", *job, "--view", view, "-o", str(tmp_path / f"{view}.svg")]) == 0
        assert "<script>" not in (tmp_path / f"{view}.svg").read_text()
