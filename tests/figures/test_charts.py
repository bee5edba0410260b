"""The views that plot: what is clicked is what was drawn there."""

from dataclasses import replace

import numpy as np
import pytest

from figures.subjects import pixels, shown, subject_for, subject_of, texts
from figures.test_tensor_view import click
from shardwright_app.figures.catalog import VIEWS
from shardwright_app.figures.lazy_data import missing_fields
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.views import compare
from shardwright_app.figures.views.pipeline.lanes import Lanes


def test_a_part_opens_into_its_operators_and_stays_open():
    view = shown("time", "dense")
    click(view, Selection("part", "forward"))
    click(view, Selection("operator", "decoder.up"))
    assert "Behind forward" in texts(view)
    view.select(Selection("edge", ("decoder.down", "decoder.mlp_sum", 1)))
    assert "Behind tensor traffic" in texts(view)


def test_each_pass_gives_its_micro_batch_at_any_zoom():
    view = shown("pipeline", "small")
    timeline = view.subject.timeline
    for factor in (1, 3):
        view.zoom(*pixels(view, 400, 100), factor)
        rect = view.viewport.rect
        for at, middle_s in enumerate((timeline.start_s + timeline.end_s) / 2):
            x = view.viewport.point(middle_s, 0)[0]
            y = rect.y + rect.height * (timeline.stage[at] + 0.5) / 2
            if rect.contains(x, y):
                hit = view.hit(*pixels(view, x, y))
                assert hit == Selection("micro_batch", timeline.micro_batch[at])
                assert view.outline(hit).contains(x, y)


@pytest.mark.parametrize("job", ["dense", "experts"])
def test_the_timeline_opens_where_passes_can_be_told_apart(job):
    view = shown("pipeline", job, (1045, 470))
    timeline, viewport = view.subject.timeline, view.viewport
    assert (timeline.end_s - timeline.start_s).mean() * viewport.scale >= 13
    assert {"0", "1", "2"} <= set(texts(view))
    assert view.activate(view.hit(*pixels(view, viewport.rect.right - 1, viewport.rect.y - 34)))
    assert viewport.visible.right == pytest.approx(timeline.step_s)


def test_each_micro_batch_is_sent_across_each_boundary_once_each_way():
    subject = subject_for("pipeline", "dense")
    sends = np.bincount(subject.timeline.stage[subject.timeline.sends])
    assert sends.tolist() == [subject.plan.micro_batches * ways for ways in (1, 2, 2, 1)]


@pytest.mark.parametrize("slices", [1, 7, 5000])
def test_slices_of_a_timeline_lose_no_work_and_no_peak(slices):
    timeline = subject_for("pipeline", "dense").timeline
    lanes, edges_s = Lanes(timeline), np.linspace(0, timeline.step_s, slices + 1)
    for stage, peak_gib in enumerate(timeline.peak_gib):
        work_s = (timeline.end_s - timeline.start_s)[timeline.stage == stage].sum()
        assert lanes.shares(stage, edges_s)[1] @ np.diff(edges_s) == pytest.approx(work_s)
        assert lanes.memory_gib(stage, edges_s).max() == pytest.approx(peak_gib)


def test_a_click_among_the_plans_gives_one_that_lies_there():
    view = shown("plans", "small")
    view.set_option("whole", True)
    found = view.subject.trade_offs
    click(view, Selection("plan", len(found.ranking.plans) - 1))
    for index in range(len(found.fails)):
        place = view.outline(Selection("candidate", index)).centre
        hit = view.hit(*pixels(view, *place))
        assert view.outline(hit).grown(2).contains(*place)
    for index, plan in found.front.items():
        assert found.ranking.valid_candidates.plan(index) == plan.plan


def test_a_new_ranking_needs_its_own_front():
    subject, lazy_fields = subject_for("plans", "small"), VIEWS["plans"].lazy_fields
    assert missing_fields(lazy_fields, subject) == ()
    assert missing_fields(lazy_fields, replace(subject, ranking=replace(subject.ranking))) == (
        "trade_offs",
    )


def test_a_point_of_the_curve_lists_its_departures():
    view = shown("departures", "own")
    click(view, Selection("departures", 1))
    first, last = view.subject.curve[1], view.subject.curve[-1]
    assert set(texts(view)) & {*first.operators, *last.operators} == set(first.operators)


def test_a_size_without_a_plan_says_why():
    view = shown("scaling", "small")
    subject = view.subject
    lost = replace(subject.scaling[0], best=None, obstacle="nothing fits")
    view.show(replace(subject, scaling=(lost, *subject.scaling[1:])))
    click(view, Selection("size", 0))
    assert "nothing fits" in texts(view)


def test_a_plan_is_the_same_as_itself():
    subject = subject_of("small")
    assert "The two plans are the same" in texts(shown("compare", replace(subject, other=subject)))


def test_a_plan_without_counts_recomputes_all_of_its_layers_or_none():
    subject = subject_of("small")
    found = shown("compare", replace(subject, other=subject))._comparison
    for mode, word in (("full", "all"), ("none", "none")):
        differing = {"recompute": (mode, "full"), "stage_recompute": (None, [2, 1])}
        row = compare._settings(replace(found, differing=differing))[-1]
        assert row[:3] == ("recomputed a chunk", word, "2, 1")
