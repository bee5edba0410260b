from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from figures.subjects import pixels, shown, subject_of, texts, with_description
from shardwright.core.progress import Progress
from shardwright.core.units import format_time
from shardwright.formats.job.reading import load_job
from shardwright.planning.ilp.shard import as_is, shard
from shardwright.planning.select import valid_plan
from shardwright_app.figures import lazy_data
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.sheet import Box
from shardwright_app.figures.toolkit.theme import LIGHT
from shardwright_app.figures.toolkit.viewport import Viewport
from shardwright_app.figures.views.graph import blocks
from shardwright_app.figures.views.graph.cards import PIN, CardFactory, common_splits
from shardwright_app.figures.views.graph.minimap import Minimap
from shardwright_app.figures.views.graph.traffic import PlacedTraffic, entry_selection, places_of

UP = Selection("operator", "decoder.up")


def words(lines):
    return ["".join(run.text for run in line) for line in lines]


PLAN, DEBUG = (1045, 470), (1005, 650)  # In a window of 1366 × 768.


def said(view):
    return " ".join(texts(view)).split()


def loaded(job, sharded):
    fields = ("collectives",)
    return lazy_data.with_fields(Subject(job, sharded), fields, None, Progress())


def colour_at(view, x, y):
    view.figure.canvas.draw()
    return np.asarray(view.figure.canvas.buffer_rgba()).astype(int)[round(y), round(x), :3]


@pytest.mark.parametrize(
    ("job", "size"), [("dense", PLAN), ("lora", PLAN), ("program", DEBUG), ("own", DEBUG)]
)
def test_the_first_picture_shows_a_whole_layer_with_its_weights_named(job, size):
    view = shown("graph", job, size)
    assert all(view.viewport.visible.contains(*box.centre) for _, box in view.scene.cards)
    assert Minimap.of(view.viewport, None) is None
    names = {
        operator.name.partition(".")[2]
        for operator in view.subject.sharded.description.operators
        if operator.block in ("decoder", "layers", "towers")
        and (operator.kind.computes or operator.name.endswith("_weight"))
    }
    assert names <= set(said(view))
    assert min(box.height for _, box in view.sheet().texts) >= 9.4


@pytest.mark.parametrize("job", ["dense", "experts", "hybrid", "lora", "program", "own"])
def test_the_costliest_collective_is_in_sight_and_solid(job):
    view = shown("graph", job, (685, 350))
    costliest = entry_selection(view.subject.collectives.entries[0])
    cards = [b for c, b in view.scene.cards if c.role == "collective" and costliest in c.selections]
    box = view.viewport.box(cards[0])
    assert view.viewport.rect.contains(*box.centre)
    view.figure.canvas.draw()
    image = np.asarray(view.figure.canvas.buffer_rgba())[..., :3]
    rows, _ = np.nonzero((image == tuple(bytes.fromhex(LIGHT.heat[1:]))).all(axis=2))
    # Those that tie with it are solid too.
    assert (abs(rows - box.centre[1]) < box.height / 2).sum() > box.width * box.height / 3


@pytest.mark.parametrize("job", ["dense", "experts", "hybrid", "lora", "program", "own"])
def test_cards_say_what_the_engine_says(job):
    view = shown("graph", job)
    view.prepare_export()
    cards = [card for card, _ in view.scene.cards]
    fullest = {c.selection: words(c.wordings[0]) for c in cards if c.role in ("operator", "weight")}
    for operator in view.subject.sharded.description.operators:
        if operator.kind.computes or operator.kind == "parameter":
            title, layout = fullest[Selection("operator", operator.name)]
            assert layout == operator.output
            assert "×".join(map(str, operator.local_shape)) in title
    entries, drawn = view.subject.collectives.entries, []
    for card in (card for card in cards if card.role == "collective"):
        own = [entry for entry in entries if entry_selection(entry) in card.selections]
        assert all(entry.kind in words(card.wordings[0])[0] for entry in own)
        assert words(card.wordings[-1]) == [format_time(sum(entry.time_s for entry in own))]
        drawn += own
    assert len(drawn) == len(entries)


def test_no_node_moves_under_another_sharding():
    view = shown("graph", "program", (700, 350))
    job, plan = view.subject.job, view.subject.plan

    def places(role):
        cards = view.scene.cards
        return [
            (c.selection, view.viewport.box(b))
            for c, b in cards
            if (c.role == "collective") == role
        ]

    nodes, collectives = places(False), places(True)
    pinned = load_job("jax-qkv-bug", {"sharding.pins": {"layers.gelu": "batch/data seq/model ffn"}})
    for other in (loaded(job, shard(job, plan)), loaded(pinned, as_is(pinned, plan))):
        view.show(other)
        assert places(False) == nodes
        assert places(True) != collectives


def test_a_click_on_the_minimap_goes_there():
    view = shown("graph", "experts")
    area = Minimap.of(view.viewport, None).area
    for y, end in ((area.y + 1, 0), (area.bottom - 1, view.scene.size[1])):
        assert view.activate(view.hit(*pixels(view, area.centre[0], y)))
        assert view.viewport.visible.grown(0.01).contains(view.scene.size[0] / 2, end)


def test_the_key_claims_no_split_that_few_operators_have():
    description = subject_of("dense").sharded.description
    assert "batch/dp" in common_splits(description)
    operators = [
        replace(operator, output="batch/dp" if number < 4 else "rows")
        for number, operator in enumerate(o for o in description.operators if o.kind.computes)
    ]
    assert common_splits(replace(description, operators=tuple(operators))) == ()


@pytest.mark.parametrize("dpi", [100, 200])
def test_hits_follow_zoom_and_pan(dpi):
    view = shown("graph", "dense", PLAN, dpi=dpi)
    assert view.scene.cards
    for card, box in (each for each in view.scene.cards if each[0].role != "dot"):
        assert view.hit(*pixels(view, *view.viewport.box(box).centre)) == card.selection
    x, y = pixels(view, *view.viewport.box(view.scene.locate(UP)).centre)
    view.zoom(x, y, 3)
    assert view.hit(x, y) == UP
    assert "batch/dp seq/cp gate ffn/tp" in texts(view)
    view.pan(-dpi, 0.2 * dpi)
    moved = pixels(view, *view.viewport.box(view.scene.locate(UP)).centre)
    assert moved == pytest.approx((x - dpi, y + 0.2 * dpi))


def test_a_wire_can_be_hit():
    view = shown("graph", "dense", PLAN)
    bypass = Selection("edge", ("decoder.input", "decoder.attention_sum", 0))
    points = next(wire.points for wire in view.scene.wires if wire.selection == bypass)
    middle = points[2][0], (points[2][1] + points[3][1]) / 2
    assert view.hit(*pixels(view, *view.viewport.point(*middle))) == bypass
    assert "nothing moves" in view.describe(bypass)


def test_blocks_fold_on_a_click_and_open_to_reveal():
    view = shown("graph", "dense", PLAN)
    title = next(box for text, box in view.sheet().texts if text == "decoder × 80")
    assert view.activate(view.hit(*pixels(view, *title.centre)))
    assert "up_weight" not in said(view)
    view.reveal(Selection("operator", "head.loss"))
    assert any(text.startswith("loss") for text in texts(view))


def test_options_hide_backward_and_weights():
    view = shown("graph", "dense", PLAN)
    for option, mark in (("backward", "↑"), ("parameters", "up_weight")):
        assert mark in "".join(texts(view))
        view.set_option(option, False)
        assert mark not in "".join(texts(view))


def test_departures_are_marked():
    subject = subject_of("dense")
    operators = [
        replace(o, differs=o.name == UP.key) for o in subject.sharded.description.operators
    ]
    drawn = texts(shown("graph", with_description(subject, operators=tuple(operators)), PLAN))
    assert {text.split()[1] for text in drawn if text.startswith("◆")} == {"up", "changed"}


@pytest.mark.parametrize(("heat", "hottest"), [("time", "up"), ("memory", "up_weight")])
def test_heat_tints_the_costliest_card(heat, hottest):
    view = shown("graph", "dense", PLAN)
    box = view.viewport.box(view.scene.locate(Selection("operator", f"decoder.{hottest}")))

    def redness():
        red, _, blue = colour_at(view, box.x + 3, box.centre[1])
        return red - blue

    assert redness() <= 0
    view.set_option("heat", heat)
    assert redness() > 10


def test_pins_and_inputs_are_told_apart():
    job = load_job("own-graph", {"sharding.pins": {"towers.key": "candidates/x/y embed"}})
    view = shown("graph", Subject(job, as_is(*valid_plan(job, None, Progress()))), DEBUG)
    assert {text.split()[1] for text in texts(view) if text.startswith(PIN)} == {"key", "pinned"}
    assert "input" in said(view)
    key = Selection("operator", "towers.key")
    assert view.hit(*pixels(view, *view.outline(key).centre)) == key


def test_a_long_graph_is_laid_out_by_the_worker(monkeypatch):
    monkeypatch.setattr(lazy_data, "_LONG_GRAPH", 5)
    view = shown("graph", subject_of("own"))
    count = len(view.subject.sharded.description.operators)
    assert texts(view) == [f"Laying out {count} operators…"]
    subject = lazy_data.with_fields(view.subject, view.lazy_fields, None, Progress())
    monkeypatch.delattr(blocks, "_router")
    view.show(subject)
    view.set_option("backward", False)
    view.set_option("parameters", False)
    assert "scores" in said(view)


def test_a_split_that_a_change_adds_is_on_its_node_and_not_in_the_key():
    description = subject_of("dense").sharded.description
    first = next(o for o in description.operators if o.kind.computes and "batch/dp" in o.output)
    changed = replace(first, differs=True, recipe_output=first.output.replace("batch/dp", "batch"))
    operators = tuple(changed if o is first else o for o in description.operators)
    common = common_splits(replace(description, operators=operators))
    factory = CardFactory(common, LIGHT, backward=True)
    assert "batch/dp" not in common
    assert all("dp" in " ".join(words(lines)) for lines in factory.operator(changed).wordings[:-1])


def test_no_two_collectives_touch():
    boxes = [b for c, b in shown("graph", "dense", PLAN).scene.cards if c.role == "collective"]
    assert not [pair for pair in combinations(boxes, 2) if pair[0].grown(2.5).overlaps(pair[1])]


@pytest.mark.parametrize("job", ["dense", "experts", "hybrid", "lora", "program", "own"])
def test_no_tinted_label_has_more_time_than_a_solid_one(job):
    subject = shown("graph", job).subject
    traffic = PlacedTraffic(places_of(subject.sharded.description), subject.collectives.entries)
    times_s = {place: sum(entry.time_s for entry in some) for place, some in traffic.at.items()}
    least_s = min(times_s[place] for place in traffic.solid)
    assert all(time_s < least_s for place, time_s in times_s.items() if place not in traffic.solid)


@pytest.mark.parametrize("height", range(380, 480, 12))
def test_the_minimap_covers_no_blocks_time(height):
    view = shown("graph", "lora", (685, height))
    minimap = Minimap.of(view.viewport, None)
    totals = [box for text, box in view.sheet().texts if text.startswith("collectives")]
    assert totals and not any(map(minimap.area.overlaps, totals))


def test_the_minimap_leaves_the_selection_in_sight():
    viewport = Viewport(Box(0, 0, 800, 400), (800, 2000), 1.0)
    usual = Minimap.of(viewport, None).area
    assert Minimap.of(viewport, Box(100, 20, 200, 18)).area == usual
    covered = Box(600, 360, 190, 18)
    assert usual.overlaps(covered) and not Minimap.of(viewport, covered).area.overlaps(covered)
