"""Which of torchtitan's own models a job's model is. It builds them by name, not by shape."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shardwright.core.documents import Document, parse
from shardwright.formats.export.settings import resource
from shardwright.formats.job_file import resolve_model
from shardwright.spec.model import Model

_TABLE = "torchtitan-flavors.yaml"


@dataclass(frozen=True)
class Flavor:
    family: str
    name: str
    model: Model
    max_seq: int
    in_toml: bool


@cache
def flavors() -> tuple[Flavor, ...]:
    return tuple(
        Flavor(
            family,
            name,
            resolve_model(row["model"], Path()),
            rows["max_seq"],
            row.get("toml", True),
        )
        for family, rows in parse(resource(_TABLE), _TABLE).items()
        for name, row in rows["flavors"].items()
    )


def flavor_of(model: Model) -> Flavor | None:
    shape = _shape(model)
    return next((flavor for flavor in flavors() if _shape(flavor.model) == shape), None)


def _shape(model: Model) -> Document:
    """Without what differs between two spellings of one model."""
    kinds = model.layer_kinds
    apart = {"name", "left_out", "mixers", "mlps", "dense_layers"}
    apart |= {"mtp_layers"} if model.kv_rank else set()  # An argument of that family.
    apart |= set() if any(kind.mlp == "dense" for kind in kinds) else {"ffn", "mlp_bias"}
    value_dim = model.value_dim or model.head_dim
    return model.model_dump(exclude=apart) | {"kinds": kinds, "value_dim": value_dim}
