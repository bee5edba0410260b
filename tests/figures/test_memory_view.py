import re

import pytest

from figures.subjects import JOBS, pixels, shown, texts
from jobs import planned
from shardwright.planning.ilp.shard import as_is
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject


@pytest.mark.parametrize("job", ["dense", "one device", "deep"])
def test_bars_are_to_scale_and_can_be_hit(job):
    view = shown("memory", job)
    estimate, plot = view.subject.sharded.estimate, view.viewport.rect
    (capacity,) = view.height_of(estimate, estimate.capacity_gib)
    per_gib = (plot.bottom - capacity) / estimate.capacity_gib
    for index, stage in enumerate(estimate.stages):
        bar = view.bar(estimate, index)
        top = min(box.y for box in bar.values())
        assert plot.y < min(top, capacity)
        assert plot.bottom - top == pytest.approx(stage.device_gib * per_gib)
        assert bar["weights"].height == pytest.approx(stage.memory_gib["weights"] * per_gib)
        item = Selection("item", (index, "weights"))
        assert view.hit(*pixels(view, *bar["weights"].centre)) == item
        assert view.hit(*pixels(view, bar["weights"].centre[0], plot.bottom + 8)).key == index


@pytest.mark.parametrize(("job", "word"), [("dense", "Fits"), ("one device", "Out of memory")])
def test_the_verdict_and_the_limit_are_written(job, word):
    view = shown("memory", job)
    figure = f"{view.subject.sharded.estimate.device_gib:,.1f} of 79.1 GiB"
    assert any(text.startswith(word) and text.endswith(figure) for text in texts(view))
    assert {"capacity 79.1 GiB", "allocator reserve", "runtime overhead"} <= set(texts(view))


def test_the_pipeline_view_names_parts_that_add_up_to_the_same_figure():
    view = shown("pipeline", "dense")
    device_gib = view.subject.sharded.estimate.device_gib
    (line,) = (text for text in texts(view) if f"{device_gib:.1f} of 79.1 GiB" in text)
    parts_gib = [float(part.split()[-2]) for part in line.split("■")[1:]]
    assert sum(parts_gib) == pytest.approx(device_gib, abs=0.2)


def test_the_key_follows_the_selected_stage():
    view = shown("memory", "dense")
    view.select(Selection("stage", 3))
    stage = view.subject.sharded.estimate.stages[3]
    assert {"Stage 3", f"{stage.device_gib:.1f}"} <= set(texts(view))


def test_an_item_opens_into_its_terms():
    view = shown("memory", "dense")
    view.select(Selection("item", (1, "weights")))
    layers = view.subject.sharded.estimate.stages[1].layers
    assert "decoder, weight" in texts(view)
    assert any(text.startswith(f"{layers} × ") for text in texts(view))


def test_a_device_that_is_exactly_full_says_why():
    view = shown("memory", "dense")
    assert not any("Exactly full" in text for text in texts(view))
    keys, degrees = JOBS["dense"]
    job, plan = planned(
        keys | {"cluster.memory_gib": view.subject.estimate.device_gib - 1}, **degrees
    )
    view.show(Subject(job, as_is(job, plan)))
    left, usual = re.search(
        r"room there is: (.+) of its usual (.+) GiB", "\n".join(texts(view))
    ).groups()
    assert float(usual) - float(left) == pytest.approx(1, abs=0.11)
