"""The layered layout, on random graphs and on models."""

import random
from itertools import combinations, pairwise

import pytest

from figures.subjects import shown
from shardwright_app.figures.toolkit.sheet import Box
from shardwright_app.figures.views.graph.layered_layout import Extent, layered, rows_of
from shardwright_app.figures.views.graph.routing import WireRouter


def assert_clear(boxes, lines):
    inner = [box.grown(-0.01) for box in boxes]
    assert not [pair for pair in combinations(inner, 2) if pair[0].overlaps(pair[1])]
    for (x0, y0), (x1, y1) in (pair for line in lines for pair in pairwise(line)):
        piece = Box(min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0))
        assert min(piece.width, piece.height) < 1e-6, "a wire is slanted"
        assert y1 >= y0, "a wire runs back"
        assert not any(map(piece.overlaps, inner))


def routed(nodes, edges):
    layers = layered(nodes, edges, rows_of(len(nodes), edges))
    router = WireRouter(layers)
    routes = router.routes(20, router.left, 0)
    boxes = [
        Box(router.left + x - node.left, routes.tops[row], node.left + node.right, node.height)
        for node, x, row in zip(nodes, layers.x, layers.row, strict=False)
    ]
    return boxes, routes.lines, Box(0, 0, router.left + router.right, routes.height)


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_have_no_overlaps_and_wires_miss_nodes(seed):
    draw = random.Random(seed)
    nodes = [Extent(*(draw.uniform(5, most) for most in (25, 120, 60))) for _ in range(30)]
    edges = [(draw.randrange(max(n - 6, 0), n), n) for n in draw.choices(range(1, 30), k=45)]
    boxes, lines, page = routed(nodes, edges)
    assert_clear(boxes, lines)
    assert all(page.grown(1e-6).contains(*point) for line in lines for point in line)
    for (source, target), line in zip(edges, lines, strict=True):
        assert boxes[source].grown(1e-6).contains(*line[0])
        assert boxes[target].grown(1e-6).contains(*line[-1])


def test_a_chain_is_straight_and_its_bypass_enters_from_the_side():
    edges = [(0, 1), (1, 2), (2, 3), (3, 4), (0, 4)]
    boxes, lines, _ = routed([Extent(18, 50, 50)] * 5, edges)
    assert [len(line) - 2 for line in lines] == [0, 0, 0, 0, 3]
    assert lines[-1][-1] == (boxes[-1].right, boxes[-1].centre[1])


@pytest.mark.parametrize("job", ["dense", "experts", "hybrid", "lora", "program"])
def test_models_are_laid_out_clear(job):
    view = shown("graph", job)
    view.prepare_export()
    cards, wires = view.scene.cards, [wire.points for wire in view.scene.wires]
    assert len(cards) > 30
    # Dots and collectives lie on wires.
    assert_clear([box for card, box in cards if card.role not in ("dot", "collective")], wires)
    assert_clear([box for card, box in cards if card.role != "dot"], [])
