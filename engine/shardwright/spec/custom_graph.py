"""A model that is the user's own graph: named dims, and blocks of one-line operators."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, InstanceOf

from shardwright.core.documents import Document
from shardwright.core.errors import InputError, suggestion
from shardwright.core.limits import MAX_LAYERS, MAX_OPERATORS
from shardwright.core.units import folded
from shardwright.program.passes import Program
from shardwright.spec.dim_roles import DimRole
from shardwright.spec.fields import AnyCase, Binary, Count, Section
from shardwright.spec.model import Model

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# Every other role follows from an operator alone.
_Statable = Literal["batch", "seq", "heads", "ffn", "expert_ffn", "vocab", "other"]


class GraphBlock(NamedTuple):
    name: str
    # None for a block that runs once, before or after the repeated ones.
    repeats: int | None
    lines: tuple[tuple[str, str], ...]


class _File(Section):
    name: str = Field("own graph", coerce_numbers_to_str=True)
    dims: Annotated[dict[str, Count], Field(min_length=1)]
    roles: dict[str, Annotated[_Statable, AnyCase]] = Field(default_factory=dict)
    blocks: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]


class _Repeats(Section):
    repeats: Annotated[int, Field(ge=1, le=MAX_LAYERS), Binary] | None = None


class GraphModel(Model):
    """A user's graph. Of a decoder's keys, only those that rules ask about mean anything."""

    dims: tuple[tuple[str, int], ...]
    blocks: tuple[GraphBlock, ...]
    # Only those that the file states.
    roles: tuple[tuple[str, DimRole], ...] = ()

    @classmethod
    def from_mapping(cls, mapping: Document) -> Self:
        """The model, with a decoder's sizes all 1: `read_graph` fills them in by role."""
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
        for dim in (dim for dim in file.roles if dim not in file.dims):
            field = f"model.roles.{dim}"
            raise InputError(f"{field} is not in dims; {suggestion(dim, file.dims)}", field)
        shape = {
            "name": file.name,
            "layers": sum(block.repeats or 0 for block in blocks),
            "dims": tuple(file.dims.items()),
            "blocks": blocks,
            "roles": tuple(file.roles.items()),
        }
        return cls.read(shape | dict.fromkeys(("hidden", "heads", "ffn", "vocab"), 1), "model")


class ProgramModel(GraphModel):
    """A model that is the user's PyTorch or JAX program, as read from the file `path`."""

    dims: tuple[tuple[str, int], ...] = ()
    blocks: tuple[GraphBlock, ...] = ()
    path: str
    # The user's corrections of which arguments are weights.
    weights: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    program: InstanceOf[Program] = Field(exclude=True, repr=False)
    # Whether the job's baseline is the program's own shardings.
    states_shardings: bool = Field(False, exclude=True)
    # Whether the job's mesh is the program's, and nothing that the user wrote names its axes.
    gives_mesh: bool = Field(False, exclude=True)


def is_jax_program(model: object) -> bool:
    return isinstance(model, ProgramModel) and model.program.trace.framework == "jax"


def is_graph(mapping: Any) -> bool:
    return isinstance(mapping, dict) and any(folded(str(k)) in ("dims", "blocks") for k in mapping)


def _block(name: str, lines: Document) -> GraphBlock:
    field = f"model.blocks.{name}"
    repeats = _Repeats.read({"repeats": lines.get("repeats")}, field).repeats
    operators = tuple((key, str(line)) for key, line in lines.items() if key != "repeats" and line)
    if not operators:
        raise InputError(f"{field} has no operators; add one, as in `y: gelu(x)`", field)
    return GraphBlock(name, repeats, operators)
