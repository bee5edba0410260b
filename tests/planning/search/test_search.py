from itertools import product

import pytest

from jobs import job_of
from shardwright.core.errors import InputError
from shardwright.core.progress import CancelledError, Progress
from shardwright.cost.estimate import estimate
from shardwright.planning.balance.balance import balance
from shardwright.planning.check.check import check
from shardwright.planning.reports.reasons import reasons
from shardwright.planning.search.cluster_size import smallest_cluster
from shardwright.planning.search.search import search, with_headroom
from shardwright.spec.plan import PlanSection

SMALL = {"model.layers": 6, "cluster.nodes": 2, "cluster.memory_gib": 24}
EXPERTS = SMALL | {"model.experts": 8, "model.top_k": 2, "model.expert_ffn": 2048}


def one_by_one(job, options):
    """Every combination that `check` accepts, balanced and estimated alone."""
    found = {}
    for values in product(*options.values()):
        checked = check(job, PlanSection.read(dict(zip(options, values, strict=True)), "plan"))
        if checked.valid:
            found.setdefault(checked.plan.name, estimate(job, balance(job, checked.plan)))
    return list(found.values())


@pytest.mark.parametrize(
    ("overrides", "options"),
    [
        (
            SMALL,
            {"tp": [1, 4], "pp": [1, 4], "cp": [1, 2], "cp_algo": ["ring", "ulysses"], "vpp": [1]},
        ),
        (SMALL, {"tp": [2], "pp": [2], "cp": [1], "vpp": [1, 2, 3], "micro_batch": [1, 2, 4]}),
        (EXPERTS, {"tp": [1, 2], "pp": [2], "cp": [1], "vpp": [1], "ep": [1, 4], "etp": [1, 2]}),
    ],
)
def test_the_search_equals_estimating_each_candidate_alone(overrides, options):
    options = {
        "micro_batch": [1],
        "sp": [True],
        "zero": [1],
        "recompute": ["none", "full"],
    } | options
    job = job_of(overrides | {"search": options})
    ranking = search(job, 1000, every=True)
    whole = [e for e in ranking.plans if e.plan.op == e.plan.dp * e.plan.cp]
    expected = [e for e in one_by_one(job, options) if e.verdict != "fails"]
    assert {e.plan.name for e in whole} == {e.plan.name for e in expected}
    for got, alone in zip(whole, sorted(expected, key=lambda e: e.step_s), strict=True):
        assert got.step_s == pytest.approx(alone.step_s, rel=1e-9)
    assert {e.plan.name: round(e.allocated_gib, 6) for e in whole} == {
        e.plan.name: round(e.allocated_gib, 6) for e in expected
    }


def test_every_candidate_is_accounted_for():
    options = {"tp": [1, 2, 4], "pp": 1, "cp": 1, "zero": [0, 1], "micro_batch": [1, 3, 4]}
    ranking = search(job_of({"search": options}), 1000, every=True)
    assert ranking.candidates == 3 * 2 * 3 * 3  # Each recomputes nothing, its MLPs or all.
    assert {r.rule: r.count for r in ranking.refused} == {"batch": 3 * 2 * 3}
    assert ranking.priced == len(ranking.plans) + sum(ranking.over_memory.values())


def test_bounds_lists_and_values_narrow_the_space():
    options = {"tp": [4, 8], "cp": {"max": 2}, "zero": 1, "pp": {"min": 2}, "micro_batches": 32}
    ranking = search(job_of({"cluster.nodes": 4, "search": options}), 50, every=True)
    plans = [estimate.plan for estimate in ranking.plans]
    assert {plan.tp for plan in plans} == {4, 8}
    assert all(p.cp <= 2 <= p.pp and p.zero == 1 and p.micro_batches == 32 for p in plans)


def test_a_search_can_go_beyond_the_default_bounds():
    assert search(job_of({"cluster.nodes": 2})).space["tp"] == [1, 2, 4, 8]
    assert search(job_of({"cluster.nodes": 2, "search.tp": 16})).plans[0].plan.tp == 16


def test_an_impossible_value_is_refused_by_name():
    ranking = search(job_of({"search.tp": 3}))
    assert not ranking.plans
    assert ranking.refused[0].rule == "devices"


def test_bounds_that_allow_nothing_are_bad_input():
    with pytest.raises(InputError, match=r"search\.tp"):
        search(job_of({"search.tp": {"min": 100}}))


def test_varied_batches_rank_by_throughput():
    ranking = search(
        job_of({"search": {"global_batch": {"min": 32, "max": 128}, "cp": 1}}), 40, every=True
    )
    rates = [round(estimate.tokens_per_s, 2) for estimate in ranking.plans]
    assert rates == sorted(rates, reverse=True)
    assert len({estimate.plan.global_batch for estimate in ranking.plans}) > 1


def test_where_nothing_fits_the_nearest_plan_and_the_smallest_cluster_are_given():
    base = {"model": "llama-3.1-70b", "search": {"cp": 1, "micro_batch": 1, "vpp": 1}}
    ranking = search(job_of(base))
    assert not ranking.plans
    assert ranking.closest_miss.allocated_gib > 70.5e9 * 18 / 8 / 2**30
    smallest = smallest_cluster(job_of(base))
    fitting = [n for n in range(1, 5) if search(job_of(base | {"cluster.nodes": n})).plans]
    assert smallest.nodes == fitting[0]


def test_a_lone_device_is_told_how_many_more_it_needs():
    job = job_of({"cluster.devices_per_node": 1, "search": {"zero": 2, "tp": 1, "pp": 1}})
    assert not search(job).plans
    smallest = smallest_cluster(job)
    assert (smallest.nodes, smallest.best.plan.zero) == (1, 2)
    assert smallest.devices_per_node > 1


def test_a_graphs_rows_go_thousands_to_a_pass():
    job = job_of({"model": "mlp", "training": {"framework": "jax"}})
    assert search(job).plans[0].plan.micro_batch >= 1024


def test_a_search_stops_when_cancelled():
    progress = Progress(lambda task, done, total: task == "Pricing" and progress.cancel())
    with pytest.raises(CancelledError):
        search(job_of(), progress=progress)


def test_the_roomier_plan_is_the_lightest_that_is_nearly_as_fast():
    job = job_of(SMALL | {"cluster.memory_gib": 80, "search.cp": 1, "search.vpp": 1})
    ranking = with_headroom(search(job, 3), Progress())
    every = search(job, 100_000, every=True).plans
    near = [each for each in every if each.step_s <= 1.02 * ranking.best.step_s]
    least_gib = min(each.device_gib for each in near)
    assert least_gib < 0.9 * ranking.best.device_gib
    assert ranking.roomier.device_gib == pytest.approx(least_gib, abs=0.1)
    assert ranking.roomier.plan in [each.plan for each in near]


def test_each_reason_is_the_best_plan_that_does_the_opposite():
    job = job_of(SMALL | {"search.cp": 1, "search.vpp": 1})
    every = search(job, 100_000, every=True)
    found = reasons(job, every.best, Progress())[:2]
    assert [reason.key for reason in found] == ["tp", "pp"]
    for reason in found:
        opposite = [e for e in every.plans if (getattr(e.plan, reason.key) > 1) != reason.is_used]
        least_s = min(each.step_s for each in opposite if each.verdict == reason.other.verdict)
        assert least_s <= reason.other.step_s <= 1.0101 * least_s
        grown_s = reason.other.time_s[reason.part] - every.best.time_s.get(reason.part, 0)
        assert reason.added_s == pytest.approx(grown_s)


def test_a_plan_that_shards_its_weights_says_what_happens_without():
    job = job_of(SMALL | {"search.zero": 3, "search.recompute": "none"})
    last = reasons(job, search(job, 1).best, Progress())[-1]
    assert last.key == "zero"
    assert last.other.plan.zero <= 1


def test_a_plan_that_recomputes_says_what_happens_without():
    job = job_of(SMALL | {"search.recompute": "full"})
    last = reasons(job, search(job, 1).best, Progress())[-1]
    assert (last.key, last.is_used, last.other.plan.recompute) == ("recompute", True, "none")
