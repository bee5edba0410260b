from itertools import product

import numpy as np
import pytest

from shardwright.mesh.layout import (
    Layout,
    LayoutError,
    RepeatedAxisError,
    UnevenShardError,
    UnknownAxisError,
)

MESH = {"dp": 2, "cp": 2, "tp": 4}
SIZES = {"batch": 4, "seq": 64, "hidden": 6}


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("batch seq hidden", (4, 64, 6)),
        ("batch/dp seq/cp/tp hidden", (2, 8, 6)),
        ("batch/dp seq hidden +cp +tp", (2, 64, 6)),
    ],
)
def test_text_round_trips_and_gives_the_shard(text, shape):
    layout = Layout.parse(text, MESH, SIZES)
    assert str(layout) == text
    assert layout.local_shape(MESH, SIZES) == shape


@pytest.mark.parametrize(
    ("text", "error", "offender"),
    [
        ("batch/pp seq hidden", UnknownAxisError, "pp"),
        ("batch seq hidden +pp", UnknownAxisError, "pp"),
        ("batch/dp seq/dp hidden", RepeatedAxisError, "dp"),
        ("batch seq/tp hidden +tp", RepeatedAxisError, "tp"),
        ("batch seq hidden/tp", UnevenShardError, "hidden"),
        ("batch seq/ hidden", LayoutError, "seq/hidden"),
    ],
)
def test_each_fault_is_its_own_error(text, error, offender):
    with pytest.raises(LayoutError) as caught:
        Layout.parse(text, MESH, SIZES)
    assert isinstance(caught.value, error)
    assert error is LayoutError or caught.value.offender == offender


def test_a_split_axis_goes_by_its_name_when_whole():
    mesh, sizes = {"tp.0": 2, "tp.1": 2}, {"a": 8, "b": 8}
    whole = Layout.parse("a/tp b", mesh, sizes)
    assert whole.splits == (("tp.0", "tp.1"), ())
    assert whole.text(mesh) == "a/tp b"
    assert Layout.parse("a/tp.1/tp.0 b", mesh, sizes).text(mesh) == "a/tp.1/tp.0 b"
    assert Layout.parse("a/tp.0 b +tp.1", mesh, sizes).text(mesh) == "a/tp.0 b +tp.1"


def test_the_outer_axis_takes_the_larger_blocks():
    layout = Layout.parse("batch seq/cp/tp hidden", MESH, SIZES)
    blocks = np.arange(64).reshape(2, 4, 8)
    for cp, tp in product(range(2), range(4)):
        held = layout.index_ranges(MESH, SIZES, {"dp": 0, "cp": cp, "tp": tp})[1]
        assert list(held) == blocks[cp, tp].tolist()
