"""A model that is the user's own graph: named dims, and blocks of one-line operators."""

import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field

from shardwright.core.documents import Document
from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_LAYERS, MAX_OPERATORS
from shardwright.core.units import folded
from shardwright.spec.fields import Binary, Count, Section
from shardwright.spec.model import Model

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class GraphBlock(NamedTuple):
    name: str
    # None for a block that runs once, before or after the repeated ones.
    repeats: int | None
    lines: tuple[tuple[str, str], ...]


class _File(Section):
    name: str = Field("own graph", coerce_numbers_to_str=True)
    dims: Annotated[dict[str, Count], Field(min_length=1)]
    blocks: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]


class _Repeats(Section):
    repeats: Annotated[int, Field(ge=1, le=MAX_LAYERS), Binary] | None = None


class GraphModel(Model):
    """Of a decoder's keys, only those that the rules of a plan ask about mean anything."""

    dims: tuple[tuple[str, int], ...]
    blocks: tuple[GraphBlock, ...]

    @classmethod
    def from_mapping(cls, mapping: Document) -> Self:
        file = _File.read(mapping, "model")
        blocks = tuple(_block(name, lines) for name, lines in file.blocks.items())
        for name in (*file.dims, *file.blocks, *(n for block in blocks for n, _ in block.lines)):
            if not _NAME.fullmatch(name):
                raise InputError(
                    f"model: {name!r} is not a name; use letters, digits and _", "model"
                )
        if sum(len(block.lines) for block in blocks) > MAX_OPERATORS:
            raise InputError(f"model has over {MAX_OPERATORS:,} operators; use repeats", "model")
        if all(block.repeats is None for block in blocks):
            blocks = tuple(block._replace(repeats=1) for block in blocks)
        sizes = {
            key: file.dims.get(key, 1) for key in ("hidden", "heads", "ffn", "vocab", "head_dim")
        }
        if any("dispatch(" in line.replace(" ", "") for b in blocks for _, line in b.lines):
            sizes |= {key: file.dims.get(key, 1) for key in ("experts", "top_k", "expert_ffn")}
        shape = {"name": file.name, "layers": sum(block.repeats or 0 for block in blocks), **sizes}
        shape["kv_heads"] = file.dims.get("kv_heads", sizes["heads"])
        return cls.read(shape | {"dims": tuple(file.dims.items()), "blocks": blocks}, "model")


def is_graph(mapping: Any) -> bool:
    return isinstance(mapping, dict) and any(folded(str(k)) in ("dims", "blocks") for k in mapping)


def _block(name: str, lines: Document) -> GraphBlock:
    field = f"model.blocks.{name}"
    repeats = _Repeats.read({"repeats": lines.get("repeats")}, field).repeats
    operators = tuple((key, str(line)) for key, line in lines.items() if key != "repeats" and line)
    if not operators:
        raise InputError(f"{field} has no operators; add one, as in `y: gelu(x)`", field)
    return GraphBlock(name, repeats, operators)
