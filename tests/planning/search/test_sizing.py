"""`size`, against running `plan` on every cluster in turn."""

import json

import pytest

import shardwright
from jobs import LLAMA_8B, job_of
from shardwright.core.errors import InputError
from shardwright.planning.search.sizing import size
from shardwright_app.cli.main import main

JOB = LLAMA_8B | {
    "cluster": {"device": "h100", "devices_per_node": 2},
    "training": {"seq": 4096, "global_batch": 64, "tokens": 1e10, "goodput": 0.8},
    "search": {"cp": 1, "vpp": 1, "zero": 1, "micro_batch": 1, "pp": [1, 2]},
}
PRICES = {"h100": 3.0, "a100-40": 1.0, "b200": 5.0}
NODES = (1, 2, 4)


@pytest.fixture(scope="module")
def in_turn():
    """By cluster: rank 1, with days and cost worked out here."""
    found = {}
    for device, price in PRICES.items():
        for nodes in NODES:
            keys = {"cluster.device": device, "cluster.nodes": nodes}
            for best in shardwright.plan(JOB, keys, top=1)["plans"]:
                days = 1e10 / (64 * 4096) * best["step_s"] / 0.8 / 86_400
                found[device, nodes] = best["name"], days, days * 24 * 2 * nodes * price
    assert 5 < len(found) < 9
    return found


@pytest.mark.parametrize("limit", [None, "days", "budget"])
def test_size_equals_plan_on_every_cluster(in_turn, limit):
    column = 1 if limit == "days" else 2
    most = 1.0001 * sorted(row[column] for row in in_turn.values())[3]
    meets = [key for key, row in in_turn.items() if not limit or row[column] <= most]
    limits = {limit: most} if limit else {}
    found = shardwright.size(JOB, devices=list(PRICES), nodes=NODES, price=PRICES, **limits)
    options = {(each["device"], each["nodes"]): each for each in found["options"]}
    assert list(options) == sorted(meets, key=lambda key: in_turn[key][2])
    for key, each in options.items():
        assert (each["name"], each["days"], each["cost"]) == pytest.approx(in_turn[key])
    assert len(found["excluded"]) == 9 - len(meets)
    assert all(each["reason"] for each in found["excluded"])


def test_the_keys_of_an_option_give_its_estimate():
    """The job's own memory and price are not another device's."""
    own = {"cluster.memory_gib": 70, "training.price_per_device_hour": 2, "plan": {"tp": 2}}
    job = shardwright.load(JOB, own)
    first, second = shardwright.size(job, devices="B200,h100", nodes=2)["options"]
    assert (first["device"], first["capacity_gib"], second["cost"]) == ("h100", 70, None)
    assert second["capacity_gib"] > 170
    for option in (first, second):
        again = shardwright.estimate(job, option["set"])
        assert [again[key] for key in ("step_s", "cost")] == pytest.approx(
            [option[key] for key in ("step_s", "cost")]
        )


@pytest.mark.parametrize(
    ("nodes", "sizes"),
    [("4..64", (4, 6, 8, 12, 16, 24, 32, 48, 64)), ("5..9", (5, 6, 7, 8, 9)), ("3,37", (3, 37))],
)
def test_sizes(nodes, sizes):
    assert job_of({"size.nodes": nodes}).size.nodes == sizes


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"size.nodes": "64..4"}, "size.nodes"),
        ({"size.nodes": 0}, "size.nodes"),
        ({"size.devices": "h10"}, "size.devices"),
        ({"size.price": "h10=2"}, "size.price"),
        ({"size.price": "h100=-2"}, "size.price"),
        ({"size.price": 2}, "size.price"),
        ({"size.days": 3}, "training.tokens"),
        ({"size.budget": "1M", "training.tokens": "1T"}, "size.price"),
        ({"training.goodput": 90}, "training.goodput"),
    ],
)
def test_bad_input_names_its_key(keys, field):
    with pytest.raises(InputError) as error:
        size(job_of(keys))
    assert error.value.field == field


def test_the_command_says_no_and_names_the_nearest(tmp_path, capsys):
    (path := tmp_path / "job.json").write_text(json.dumps(JOB))
    assert main(["size", str(path), "--nodes", "2,4", "--days", "0.01"]) == 1
    assert "the nearest is 4 nodes of H100" in capsys.readouterr().out
