"""Which keys of a job the forms offer, and where. The engine's sections describe each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from shardwright.spec import presets
from shardwright.spec.cluster import Cluster
from shardwright.spec.fields import Section
from shardwright.spec.model import Elementwise, Model, Rope, Router
from shardwright.spec.plan import PlanSection
from shardwright.spec.search import SearchSection, SizeSection
from shardwright.spec.sharding import ShardingSection
from shardwright.spec.software import SETTINGS
from shardwright.spec.training import OPTIMIZER_BYTES, Training
from shardwright_app.window.state.forms import glossary
from shardwright_app.window.state.forms.labels import label_of


@dataclass(frozen=True)
class Field:
    key: str
    label: str
    help: str
    # With choices it is a list to pick from; without, it is typed.
    choices: tuple[str, ...] = ()
    # Several values may be typed.
    listed: bool = False
    # A mapping whose names the user chooses.
    open_ended: bool = False
    unit: str = ""


@dataclass(frozen=True)
class FieldGroup:
    """Rows of a form. One with a title is folded until it is wanted."""

    rows: tuple[tuple[Field, ...], ...]
    title: str = ""
    headings: tuple[str, ...] = ()
    # Its fold shows without the section's More.
    prominent: bool = False

    @property
    def keys(self) -> list[str]:
        return [field.key for row in self.rows for field in row]


def _kinds(annotation: Any) -> Iterator[Any]:
    """The types that a key may take, without unions and annotations."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _kinds(inner[0])
    elif origin in (None, Literal, tuple):
        yield from () if annotation is NoneType else (annotation,)
    else:
        for each in inner:
            yield from _kinds(each)


def _with_nested(sections: dict[str, type[Section]]) -> dict[str, type[Section]]:
    """Also those within them, such as `training.lora`."""
    return sections | {
        f"{name}.{key}": kind
        for name in ("model", "cluster", "training")
        for key, info in sections[name].model_fields.items()
        for kind in _kinds(info.annotation)
        if isinstance(kind, type) and issubclass(kind, Section) and kind is not Model
    }


_SECTIONS = _with_nested(
    {
        "model": Model,
        "cluster": Cluster,
        "training": Training,
        "search": SearchSection,
        "plan": PlanSection,
        "sharding": ShardingSection,
        "size": SizeSection,
    }
)
_LISTED = (
    "targets",
    "mixers",
    "mlps",
    "rope_layers",
    "order",
    "stage_layers",
    "stage_recompute",
    "offload_activations",
    "recompute_modules",
    "recompute_keep",
    "devices",
)
ENTRIES = ("sharding.rules", "sharding.pins")
_KEY = re.compile(r"(?<![\w/.])[a-z]+(?:\.[a-z_0-9]+)+(?![\w/])")
_SEARCH_HELP = "Empty searches it. Or give a value, a list (2, 4) or bounds (..8, 2..8)."


def _words(annotation: Any) -> Iterator[str]:
    if annotation is bool:
        yield from ("true", "false")
    elif get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for inner in get_args(annotation):
            yield from _words(inner)


def _field(section: str, name: str) -> Field:
    key, info = f"{section}.{name}", _SECTIONS[section].model_fields[name]
    about = [info.description, glossary.KEYS.get(key)]
    words = tuple(_words(info.annotation))
    if section in ("search", "plan"):
        described = PlanSection.model_fields.get(name) or Training.model_fields[name]
        about = [described.description, glossary.DIMENSIONS.get(name)]
        if section == "search" and name not in _LISTED:
            about.append("Empty searches it. Or give a value or a list." if words else _SEARCH_HELP)
    if key == "training.framework":
        words = presets.names("frameworks")
    if key == "training.optimizer":
        about.append(f"Names: {', '.join(OPTIMIZER_BYTES)}.")
    listed = section == "search" or name in _LISTED
    kinds = list(_kinds(info.annotation))
    closed = all(kind is bool or get_origin(kind) is Literal for kind in kinds)
    typed = listed or section == "plan" or not (closed or key == "training.framework")
    if words and typed:
        about.append(f"Values: {', '.join(words)}.")
    text = "\n".join(filter(None, [key, *about]))
    label, unit = label_of(key)
    return Field(key, label, text, () if typed else words, listed, key in ENTRIES, unit)


def _group(section: str, names: str, title: str = "") -> FieldGroup:
    return FieldGroup(tuple((_field(section, name),) for name in names.split()), title)


def _rest(section: str, title: str, *placed: FieldGroup, skip: str = "") -> FieldGroup:
    """Every other key, so that one added to the engine appears by itself."""
    taken = {row[0].key.rpartition(".")[2] for group in placed for row in group.rows}
    taken.update(skip.split())
    names = (name for name in _SECTIONS[section].model_fields if name not in taken)
    plain = (name for name in names if f"{section}.{name}" not in _SECTIONS)
    return _group(section, " ".join(plain), title)


def _nested(section: str, skip: str = "") -> list[FieldGroup]:
    names = (name for name in _SECTIONS if name.startswith(f"{section}.") and name != skip)
    titles = {"model.linear": "Linear attention"}
    return [_rest(name, titles.get(name) or label_of(name)[0]) for name in names]


def _dimensions(names: str, title: str, prominent: bool = False) -> FieldGroup:
    rows = tuple(
        tuple(_field(s, name) for s in ("search", "plan") if name in _SECTIONS[s].model_fields)
        for name in names.split()
    )
    return FieldGroup(rows, title, ("Search", "Chosen"), prominent)


def _by_number(name: str) -> str:
    """So that 8b comes before 70b."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(6), name)


def preset_names(key: str) -> tuple[str, ...]:
    """For `model` or `cluster.device`; the user's own come first."""
    if key == "model":
        return (
            *presets.own_names("models"),
            *sorted(presets.unshadowed("models"), key=_by_number),
            *presets.names("graphs"),
        )
    return ("local", *presets.own_names("devices"), *presets.unshadowed("devices"))


def _lone(key: str) -> tuple[Field]:
    return (Field(key, label_of(key)[0], f"{key}\n{glossary.KEYS[key]}"),)


HARDWARE = _rest("size", "Hardware to compare")


def _model() -> tuple[FieldGroup, ...]:
    about = "model\nA preset, a Hugging Face config.json or a graph. Its keys are under More."
    preset = Field("model", "", about, preset_names("model"))
    shape = _group(
        "model",
        "layers hidden heads kv_heads head_dim ffn vocab gated tied dropout window mtp_layers",
        "Shape",
    )
    experts = _group(
        "model",
        "experts top_k expert_ffn shared_ffn dense_layers expert_groups group_top_k "
        "kv_rank q_rank rope_dim value_dim",
        "Experts and latent attention",
    )
    parts: dict[str, type[Section]] = {
        "Norms, activation and scales": Elementwise,
        "RoPE": Rope,
        "Router": Router,
    }
    function = [
        _group("model", " ".join(part.model_fields), title) for title, part in parts.items()
    ]
    placed = (shape, experts, *function)
    rest = _rest("model", "Layer details", *placed, skip="name left_out")
    return FieldGroup(((preset,),)), shape, experts, rest, *function, *_nested("model")


def _cluster() -> tuple[FieldGroup, ...]:
    about = "cluster.device\nThe accelerator. Its preset also gives the usual wiring."
    device = Field("cluster.device", "", about, preset_names("cluster.device"))
    main = FieldGroup(
        ((device,), *_group("cluster", "nodes devices_per_node host_memory_gib").rows)
    )
    rates = _rest("cluster.device", "Device rates", skip="name caveat network_caveat")
    return (
        main,
        _rest("cluster", "Memory and links", main),
        rates,
        *_nested("cluster", "cluster.device"),
        HARDWARE,
    )


def _training() -> tuple[FieldGroup, ...]:
    main = _group("training", "framework seq global_batch tokens precision")
    price = _group("training", "price_per_device_hour goodput")
    software = _group("training", " ".join(SETTINGS), "Software")
    rest = _rest("training", "Optimizer, overlap, offload", main, price, software)
    budget = FieldGroup((*price.rows, _lone("calibration")), "Price and calibration")
    rank = _group("training.lora", "rank")
    return (
        main,
        rank,
        _rest("training.lora", "LoRA", rank),
        budget,
        rest,
        software,
        *_nested("training", "training.lora"),
    )


def _parallelism() -> tuple[FieldGroup, ...]:
    main = "tp pp cp dp ep vpp micro_batch zero recompute"
    names = dict.fromkeys((*SearchSection.model_fields, *PlanSection.model_fields))
    rest = " ".join(name for name in names if name not in main.split())
    return (
        FieldGroup((_lone("mesh"), *_group("sharding", "rules pins").rows)),
        _dimensions(main, "Degrees and batches", prominent=True),
        _dimensions(rest, "Schedule, order and stages"),
        _rest("sharding", "The sharding solver", skip="rules pins"),
    )


FORMS = {
    "Model": _model(),
    "Cluster": _cluster(),
    "Training": _training(),
    "Parallelism": _parallelism(),
}
FIELDS = {
    field.key: field
    for groups in FORMS.values()
    for group in groups
    for row in group.rows
    for field in row
}
_OWNERS = {
    "mesh": "mesh",
    "model.blocks": "model",
    "size.price": "size.price",
    "training.reference": "training.reference",
    "model.dims": "model",
    "model.linear": "model.linear.key_heads",
    "model.mamba": "model.mamba.heads",
} | {key: key for key in ENTRIES}


def field_for(key: str | None) -> str | None:
    """The field on which a mistake in this key can be mended."""
    if key is None or key in FIELDS:
        return key
    for section, owner in _OWNERS.items():
        if key == section or (key.startswith(f"{section}.") and section not in _SECTIONS):
            return owner
    return None


def with_labels(message: str) -> str:
    """With each key of the job as the forms name it."""
    return _KEY.sub(lambda key: f"“{label_of(key[0])[0]}”" if key[0] in FIELDS else key[0], message)
