"""What XLA compiles today is read rightly, and a change from `shard` removes its traffic."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import shardwright

pytest.importorskip("jax")


def run_driver(name, folder):
    driver = Path(__file__).with_name(name)
    done = subprocess.run([sys.executable, driver, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_collectives_that_a_program_asks_for_are_found(tmp_path):
    def listed(name):
        found = shardwright.collectives(
            tmp_path / name, {"cluster.device": "h100"}, mesh="a=2,b=3,c=2"
        )
        assert all("compiled_driver.py:" in c["source"] for c in found["collectives"])
        return {
            (c["kind"], "".join(c["axes"]), c["elements"], c["times"]) for c in found["collectives"]
        }

    run_driver("compiled_driver.py", tmp_path)
    assert listed("manual.hlo") == {
        ("collective-permute", "b", 24, 35),
        ("all-gather", "ac", 96, 7),
        ("reduce-scatter", "ac", 24, 7),
        ("all-to-all", "b", 24, 1),
        ("all-reduce", "a", 24, 1),
    }
    assert listed("automatic.hlo") == {("all-reduce", "ab", 40, 1)}
    with pytest.raises(shardwright.Error, match="not partitioned yet"):
        listed("lowered.hlo")


def test_our_change_brings_the_bytes_down_to_the_correct_programs(tmp_path):
    faulty, mended, twin = json.loads(run_driver("mended_driver.py", tmp_path))
    assert faulty > 10 * twin > 0
    assert mended <= 1.1 * twin


def test_a_program_with_our_edits_has_the_step_that_was_promised(tmp_path):
    found = json.loads(run_driver("edited_driver.py", tmp_path))
    assert all(found.values())
    errors = [abs(got_s / promised_s - 1) for each in found.values() for promised_s, got_s in each]
    assert max(errors) < 0.03
    assert sum(error > 1e-3 for error in errors) <= 3 < len(errors)


def test_a_transposed_spec_is_blamed_on_its_own_weight_and_no_other(tmp_path):
    found = json.loads(run_driver("transposed_driver.py", tmp_path))
    assert len(found) == 14
    for transposed, blamed in found:
        assert blamed == ([transposed] if transposed else [])
