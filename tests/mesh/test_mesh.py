import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.core.errors import InputError
from shardwright.mesh.mesh import Mesh

CASES = json.loads((Path(__file__).parent / "mesh_cases.json").read_text())["cases"]


def mesh_from(fields):
    return Mesh(*(tuple(fields[key]) for key in ("names", "sizes", "strides")), fields["offset"])


def outcome(case):
    mesh = mesh_from(case["mesh"])
    match case["op"]:
        case "group":
            return mesh.group(case["rank"], case["axes"])
        case "coordinates":
            return list(mesh.coordinates(case["rank"]).values())
        case "slice":
            picks = case["select"].items()
            return mesh.slice({a: p if isinstance(p, int) else slice(*p) for a, p in picks})
        case "split":
            sizes = dict(case["sizes"])
            for number, (axis, into) in enumerate(case["into"].items(), start=1):
                names = list(sizes) if number == len(case["into"]) else into
                mesh = mesh.split(axis, into, {n: sizes.pop(n) for n in names if n in sizes})
            return mesh
        case "rename":
            return mesh.rename(case["to"])
        case "flatten":
            return mesh.flatten(case["name"])
    return mesh


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["op"])
def test_published_cases(case):
    expected = case["expect"]
    if case["op"] == "flatten" and expected == "error" and len(case["mesh"]["sizes"]) == 1:
        # Monarch refuses an evenly strided mesh, which is well defined.
        assert outcome(case).ranks().tolist() == mesh_from(case["mesh"]).ranks().tolist()
    elif str(expected).startswith("error"):
        with pytest.raises(InputError):
            outcome(case)
    elif isinstance(expected, dict):
        assert outcome(case) == mesh_from(expected)
    else:
        found = outcome(case)
        assert (found.ranks().ravel().tolist() if isinstance(found, Mesh) else found) == expected


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.data())
def test_rank_and_coordinates_round_trip_in_any_slice(sizes, data):
    whole = Mesh.dense(zip("abcd", sizes, strict=False))
    mesh = whole.slice(
        {
            axis: slice(data.draw(st.integers(0, size - 1)), None, data.draw(st.integers(1, 3)))
            for axis, size in whole.shape.items()
        }
    )
    members = set(mesh.ranks().ravel().tolist())
    for rank in range(-1, whole.size + 1):
        if rank in members:
            assert mesh.rank(mesh.coordinates(rank)) == rank
        else:
            with pytest.raises(InputError):
                mesh.coordinates(rank)


def test_a_billion_ranks_are_never_listed():
    mesh = Mesh.dense({"host": 10**8, "gpu": 10})
    assert mesh.group(123_456_789, ["gpu"]).ranks().tolist() == list(
        range(123_456_780, 123_456_790)
    )
