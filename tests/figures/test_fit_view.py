"""The Fit view: a cell is a job that fits, and nothing overlaps."""

from itertools import combinations

import pytest
from matplotlib.figure import Figure

import shardwright as sw
from shardwright.formats.job.reading import load_job
from shardwright.planning.fit.fit import fit
from shardwright.planning.fit.grid import with_grid
from shardwright_app import fit_phrases
from shardwright_app.figures.toolkit.theme import LIGHT
from shardwright_app.figures.views.fit import FitView

KEYS = {"cluster.devices_per_node": 1, "cluster.host_memory_gib": 12, "model": "llama-2-7b"}


@pytest.fixture(scope="module")
def found():
    return with_grid(fit(load_job("lora-8b", KEYS)))


def shown(found, size):
    view = FitView(Figure(figsize=(size[0] / 100, size[1] / 100), dpi=100), LIGHT)
    view.show(found)
    return view


def test_a_click_gives_the_job_at_that_point(found):
    view = shown(found, FitView.export_size)
    targets = view.sheet().targets
    assert {selection.key[0] for _, selection in targets} == {"lora", "qlora"}
    for box, selection in targets[::5]:
        x, y = box.centre
        assert view.hit(x, view.size[1] - y) == selection
        point, (_, seq, micro_batch) = found.point(selection.key), selection.key
        estimate = sw.estimate(sw.load("lora-8b", KEYS), point.changes)
        assert (estimate["verdict"], estimate["plan"]["micro_batch"]) == ("fits", micro_batch)
        assert point.changes["training.seq"] == seq
        assert f"{estimate['tokens_per_s']:,.0f} tokens/s" in view.describe(selection)


def test_the_region_ends_where_the_limits_say(found):
    for (method, seq, size), point in found.grid.items():
        limits = found.methods[method]
        if size == 1:
            assert bool(point) == bool(limits.longest and seq <= limits.longest.seq)
        if seq == found.job.training.seq:
            assert bool(point) == bool(limits.widest and size <= limits.widest.micro_batch)


@pytest.mark.parametrize("size", [FitView.min_size, FitView.export_size])
def test_no_text_overlaps_and_a_method_that_fails_says_what_helps(found, size):
    texts = shown(found, size).sheet().texts
    assert not [(a, b) for (a, one), (b, other) in combinations(texts, 2) if one.overlaps(other)]
    assert "GiB of host memory" in " ".join(text for text, _ in texts)


def test_a_long_caption_wraps_and_keeps_its_unit(found):
    words = " ".join(text for text, _ in shown(found, FitView.min_size).sheet().texts)
    captions = (fit_phrases.reach(limits) for limits in found.methods.values())
    assert all(caption.replace("; ", " ") in words for caption in captions)
