"""Compiled HLO: the captured steps, forms that they lack, refusals, and damaged files."""

import gzip
import json
import random

import pytest

import shardwright
from programs import JAX, captured
from shardwright.formats.programs import files
from shardwright.formats.programs.hlo import text
from shardwright.formats.programs.hlo.groups import read_groups
from shardwright_app.cli.main import main

H100 = {"cluster.device": "h100"}
# As the GPU and TPU backends write theirs: starts and dones, wrapped collectives, tiled layouts.
ASYNC = r"""HloModule jit_step, num_partitions=8

%sum (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %add = f32[] add(f32[] %a, f32[] %b)
}

%wrapped (p: bf16[64,16]) -> bf16[16,16] {
  %p = bf16[64,16]{1,0} parameter(0)
  ROOT %scatter = bf16[16,16]{1,0:T(8,128)(2,1)} reduce-scatter(%p), channel_id=3, replica_groups=[2,4]<=[8], use_global_device_ids=true, dimensions={0}, to_apply=%sum
}

%inner (q: bf16[64,16]) -> bf16[64,16] {
  %q = bf16[64,16]{1,0} parameter(0)
  %start = ((bf16[64,16]{1,0}), bf16[16,16]{1,0}) async-start(%q), calls=%wrapped
  ROOT %done = bf16[16,16]{1,0} async-done(%start), calls=%wrapped
}

%never (n: bf16[64,16]) -> pred[] {
  ROOT %no = pred[] constant(false)
}

%outer (r: bf16[64,16]) -> bf16[64,16] {
  %r = bf16[64,16]{1,0} parameter(0)
  %gather = ((bf16[4,8]{1,0}, s8[2]{0}), (bf16[8,8]{1,0}, s8[4]{0})) all-gather-start(%r, %r), channel_id=1, replica_groups={{0,4},{1,5},{2,6},{3,7}}, dimensions={0}, use_global_device_ids=true, metadata={op_name="replica_groups={{0}} \"x\"" source_file="caf\303\251.py" source_line=7}
  %gathered = (bf16[8,8]{1,0}, s8[4]{0}) all-gather-done(%gather)
  ROOT %loop.1 = bf16[64,16]{1,0} while(%r), condition=%never, body=%inner, backend_config="{\"known_trip_count\":{\"n\":\"5\"}}"
}

ENTRY %main (x: bf16[64,16]) -> bf16[64,16] {
  %x = bf16[64,16]{1,0} parameter(0), sharding={devices=[8,1]<=[8]}
  %reduce = (f32[10]{0}, /*index=1*/f32[]) all-reduce-start(%x, %x), channel_id=2, replica_groups={}, use_global_device_ids=true, to_apply=%sum
  %permute = (bf16[6]{0}, bf16[6]{0}, u32[]{:S(2)}, u32[]{:S(2)}) collective-permute-start(%x), channel_id=4, source_target_pairs={{0,1},{1,0}}
  %exchange = ((f8e4m3fn[32]{0}), f8e4m3fn[32]{0}) all-to-all-start(%x), channel_id=5, replica_groups=mesh['a'=2,'b'=4] {'b'}, dimensions={0}
  ROOT %loop = bf16[64,16]{1,0} while(%x), condition=%never, body=%outer, backend_config={"known_trip_count":{"n":"3"}}
}
"""  # noqa: E501


def hlo_of(shared_data, name, stage="step.hlo"):
    case = captured(shared_data, name)[1]
    return shared_data / "cases" / "programs" / case["files"][stage], case


def listed(tmp_path, module, mesh="data=2,model=4", settings=H100):
    path = tmp_path / "step.hlo"
    path.write_bytes(module if isinstance(module, bytes) else module.encode())
    return shardwright.collectives(path, settings, mesh=mesh)


@pytest.mark.parametrize("name", JAX)
def test_every_collective_of_a_captured_step(shared_data, name):
    path, case = hlo_of(shared_data, name)
    found = shardwright.collectives(path, H100, mesh=case["mesh"])["collectives"]
    keys = ("name", "kind", "axes", "group_size", "elements", "times")
    assert sorted([c[key] for key in keys] for c in found) == sorted(
        [c[key] for key in keys] for c in case["collectives"]
    )


def test_a_loop_without_a_trip_count_is_counted_from_its_counter(shared_data):
    path, case = hlo_of(shared_data, "decoder_good", "partitioned.hlo")
    found = shardwright.collectives(path, H100, mesh=case["mesh"])
    assert {c["times"] for c in found["collectives"]} == {1, case["repeated_blocks"]["layers"]}
    assert found["notes"] == []


def test_asynchronous_forms_count_their_results_once(tmp_path):
    found = {c["name"]: c for c in listed(tmp_path, ASYNC)["collectives"]}
    keys = ("kind", "axes", "elements", "times", "bytes")
    assert {name: [c[key] for key in keys] for name, c in found.items()} == {
        "scatter": ["reduce-scatter", ["model"], 256, 15, 3 * 256 * 2],
        "gather": ["all-gather", ["data"], 68, 3, 32 * 2 + 2],
        "reduce": ["all-reduce", ["data", "model"], 11, 1, 2 * 7 / 8 * 44],
        "permute": ["collective-permute", ["model"], 6, 1, 12],
        "exchange": ["all-to-all", ["model"], 32, 1, 24],
    }
    assert found["gather"]["source"] == "café.py:7"


def test_only_groups_that_leave_a_node_pay_for_the_network(tmp_path):
    def times_s(**cluster):
        found = listed(tmp_path, ASYNC, settings={"cluster": {"device": "h100"} | cluster})
        return {c["name"]: c["time_s"] for c in found["collectives"]}

    fast, slow = (times_s(devices_per_node=4, network_gbit_per_s=rate) for rate in (3200, 1))
    assert {name for name in fast if slow[name] > fast[name]} == {"gather", "reduce"}


def test_an_unknown_trip_count_is_said(tmp_path):
    found = listed(tmp_path, ASYNC.replace('"known_trip_count":{"n":"3"}', ""))
    assert "The loop loop has no known trip count" in found["notes"][0]


def test_replicas_are_devices_too(tmp_path):
    module = """HloModule m, replica_count=2, num_partitions=4
    ENTRY e {
      a = f32[8] all-reduce(x), replica_groups={}, to_apply=sum
      b = f32[8] all-reduce(x), channel_id=1, replica_groups={{0},{1}}, to_apply=sum
      c = f32[8] all-to-all(x), channel_id=2, replica_groups={{0,1},{2,3}}
    }"""
    found = {
        c["name"]: (*c["axes"], c["group_size"]) for c in listed(tmp_path, module)["collectives"]
    }
    assert found == {"a": ("data", 2), "b": ("model", 4), "c": ("model", 2)}


@pytest.mark.parametrize(
    ("spelling", "groups"),
    [
        ("{{0,2}, {1,3}}", [[0, 2], [1, 3]]),
        ("[2,3]<=[6]", [[0, 1, 2], [3, 4, 5]]),
        ("[2,3]<=[3,2]T(1,0)", [[0, 2, 4], [1, 3, 5]]),
        ("mesh['x'=2,'y'=3] {'x'}", [[0, 3], [1, 4], [2, 5]]),
        ("mesh['x'=2,'y'=1,'z'=2] {'z','x'}", [[0, 2, 1, 3]]),
        ("mesh['x'=2,'y'=3], device_ids=([3,2]T(1,0)) {'y'}", [[0, 2, 4], [1, 3, 5]]),
        ("mesh['x'=2,'y'=2], device_ids=(3,0,1,2) {'y'}", [[3, 0], [1, 2]]),
        ("mesh['x'=8] {'x':(2)2}", [[0, 2], [1, 3], [4, 6], [5, 7]]),
    ],
)
def test_spellings_of_groups(spelling, groups):
    assert read_groups(spelling).tolist() == groups


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("", "not HLO text"),
        ("module @jit_loss {}", "it is StableHLO"),
        (ASYNC[:-200], "truncated"),
        (gzip.compress(ASYNC.encode())[:-30], "truncated"),
        (ASYNC.replace("[2,4]<=[8]", "rings(4)"), "no spelling that is known"),
        (ASYNC.replace("[2,4]<=[8]", "[2,4]<=[99999999,99999999]"), "1 to 4,194,304 devices"),
        (ASYNC.replace("{3,7}", "{3,8}"), "names id 8"),
        (ASYNC.replace("{3,7}", "{3,4}"), "overlap"),
        (ASYNC.replace("body=%inner", "body=%outer"), "in a circle"),
        (ASYNC.replace("body=%inner", "body=%gone"), "gone, which it does not have"),
        (ASYNC.replace("num_partitions=8", "num_partitions=16"), "16 devices, but the mesh"),
    ],
    ids=range(11),
)
def test_a_refusal_names_the_file_and_its_cause(tmp_path, module, cause):
    with pytest.raises(shardwright.Error, match=rf"step\.hlo.*{cause}"):
        listed(tmp_path, module)


def test_text_from_before_the_partitioner_is_refused(shared_data):
    path, case = hlo_of(shared_data, "qkv_good", "propagated.hlo")
    with pytest.raises(shardwright.Error, match="not partitioned yet"):
        shardwright.collectives(path, H100, mesh=case["mesh"])


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_HLO_INSTRUCTIONS", 5)
    with pytest.raises(shardwright.Error, match="over 5 instructions"):
        listed(tmp_path, ASYNC)
    monkeypatch.setattr(files, "MAX_PROGRAM_BYTES", 2**20)
    with pytest.raises(shardwright.Error, match="over 1 MiB unpacked"):
        listed(tmp_path, gzip.compress(b" " * 2**21))


def test_a_damaged_file_is_read_or_refused(tmp_path):
    generator, outcomes = random.Random(0), set()
    pieces = [*'{}()[],="\\%\n0', "9" * 30, "-1", "while(", "ENTRY ", "\x00", "<=", "-start"]
    for _ in range(400):
        module = ASYNC
        for _ in range(generator.randint(1, 3)):
            at, cut = generator.randrange(len(module)), generator.choice((0, 1, 1, 5, 60))
            module = module[:at] + generator.choice(pieces) + module[at + cut :]
        try:
            json.dumps(listed(tmp_path, module), allow_nan=False)
            outcomes.add("read")
        except shardwright.Error as error:
            outcomes.add("refused" if "step.hlo" in str(error) else str(error))
    assert outcomes == {"read", "refused"}


def test_the_command_sets_ours_beside_xlas(shared_data, capsys):
    path, program = (
        hlo_of(shared_data, "qkv_bad_reshape")[0],
        captured(shared_data, "qkv_bad_reshape")[0],
    )
    words = ["collectives", str(path), "--set", "cluster.device=h100"]
    assert main(words) == 2
    assert "--mesh data=2,model=4" in capsys.readouterr().err
    assert main([*words, "--with", program]) == 0
    assert "modelled" in capsys.readouterr().out
    assert main([*words, "--with", program, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    keys = ("kind", "axes", "elements", "source")
    theirs, ours = found["collectives"][0], found["modelled"]["collectives"][0]
    assert [theirs[key] for key in keys] == [ours[key] for key in keys]


def test_a_files_text_does_not_drive_the_terminal(tmp_path, capsys):
    path = tmp_path / "step.hlo"
    path.write_text(ASYNC.replace(r"caf\303\251", r"\033[2J[bold]x"))
    assert main(["collectives", str(path), "--mesh", "x=8", "--set", "cluster.device=h100"]) == 0
    printed = capsys.readouterr().out
    assert "[2J[bold]x.py:7" in printed and "\x1b" not in printed


@pytest.mark.parametrize("overlapped", [False, True])
def test_a_combined_collective_has_the_line_of_its_largest_part(tmp_path, overlapped):
    shape, at = (
        "(f32[], f32[64,64]{1,0})",
        'metadata={{source_file="net.py" source_line={}}}'.format,
    )
    opcode, whole = ("all-reduce-start", "done") if overlapped else ("all-reduce", "both")
    lines = [
        "%loss = f32[] parameter(0)",
        "%gradient = f32[64,64]{1,0} parameter(1)",
        f"%both = {shape} {opcode}(%loss, %gradient), channel_id=1, replica_groups={{}}, {at(15)}",
        *[f"%done = {shape} all-reduce-done(%both)"] * overlapped,
        f"%first = f32[] get-tuple-element(%{whole}), index=0, {at(15)}",
        f"ROOT %second = f32[64,64]{{1,0}} get-tuple-element(%{whole}), index=1, {at(7)}",
    ]
    head = "HloModule jit_step, num_partitions=8\n\nENTRY %main (a: f32[]) -> f32[64,64] {"
    (path := tmp_path / "step.hlo").write_text("\n  ".join([head, *lines]) + "\n}\n")
    (found,) = shardwright.collectives(path, H100 | {"mesh": {"data": 8}})["collectives"]
    assert found["source"] == "net.py:7"
