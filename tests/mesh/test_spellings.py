import pytest

from shardwright.mesh.layout import LayoutError
from shardwright.mesh.spellings import read_layout

MESH = {"dp": 2, "cp": 2, "tp": 2}
SIZES = {"batch": 4, "seq": 8, "hidden": 8}


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("P('dp', ('cp', 'tp'), None)", "batch/dp seq/cp/tp hidden"),
        ('jax.sharding.PartitionSpec(None, ["tp", "cp"])', "batch seq/tp/cp hidden"),
        ("[R, S(1), R]", "batch seq/cp hidden"),
        ("P()", "batch seq hidden"),
        ("P('dp', unreduced={'tp'})", "batch/dp seq hidden +tp"),
        ("[Shard(0), Shard(1), Shard(dim=1)]", "batch/dp seq/cp/tp hidden"),
        ("(Replicate(), Shard(-1), Partial(sum),)", "batch seq hidden/cp +tp"),
    ],
)
def test_other_spellings_read_as_ours(typed, ours):
    assert str(read_layout(typed, MESH, SIZES)) == ours


def test_an_axis_of_size_1_may_be_named_or_left_out():
    mesh = MESH | {"cp": 1}
    typed = ("batch/dp seq/cp hidden/tp", "[Shard(0), Shard(1), Shard(2)]", "[Shard(0), Shard(2)]")
    assert {str(read_layout(text, mesh, SIZES)) for text in typed} == {"batch/dp seq hidden/tp"}


@pytest.mark.parametrize(
    "typed",
    [
        "P('dp', None, None, None)",
        "P(dp)",
        "P('dp'",
        "P(__import__('os'))",
        "P('dp', 'dp')",
        "[Shard(0)]",
        "[Shard(3), Replicate(), Replicate()]",
        "[Shard(0), Replicate(), Partial('max')]",
    ],
)
def test_what_is_not_a_layout_is_refused(typed):
    with pytest.raises(LayoutError):
        read_layout(typed, MESH, SIZES)
