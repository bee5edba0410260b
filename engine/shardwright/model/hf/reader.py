"""The reader of a config: its family's table gives a model mapping, which its hooks amend."""

import re
from inspect import getmembers, isfunction

from shardwright.core.documents import Document
from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_LAYERS
from shardwright.model.hf import experts, mixers, towers, variants
from shardwright.model.hf.config import Config, UnmodelledError, shown, tidied
from shardwright.model.hf.families import family
from shardwright.model.hf.function import read_function
from shardwright.model.hf.refusal import refusal
from shardwright.spec.model import MIXER_NEEDS, Model, Router, Vision, shortest_repeat
from shardwright.spec.presets import model_types

# A hook is a function `(config, model)` of these modules, which a family's file names.
HOOKS = dict(pair for file in (experts, mixers, variants) for pair in getmembers(file, isfunction))

_PATTERNS = ("mixers", "mlps", "rope_layers")
_TIED = "tie_word_embeddings"
_EXPERT_KEYS = (
    "experts", "top_k", "expert_ffn", "shared_ffn", "shared_gate", "expert_bias", "dense_layers",
    "expert_groups", "group_top_k", "expert_dim", "router_bias_stored", *Router.model_fields,
)  # fmt: skip
# Sizes that a config may state as null, to have them derived or to go without.
_NULLABLE = ("num_key_value_heads", "head_dim", "q_lora_rank")


def read_config(config: Document, source: str) -> Document:
    """The mapping that `Model.read` takes. `source`, the file's path, is for labels and errors."""
    config = tidied(config, source)
    try:
        whole = _open(config, source)
        text = _text_config(whole) if whole.family.text else whole
        model = _shape(text)
    except UnmodelledError as error:
        raise refusal(source, f"{error}; that is not modelled") from None
    if text is not whole:
        model["vision"] = _tower(whole, model["hidden"])
        missed = {"vision tower": not model["vision"], "audio tower": whole.get("audio_config")}
        model["left_out"] = [*model.get("left_out", ()), *filter(missed.get, missed)] or None
    model = _compact({"name": _label(config, source), "family": text.get("model_type"), **model})
    _validate(model, text)
    return model


def _open(values: Document, source: str, prefix: str = "") -> Config:
    model_type = values.get("model_type")
    if model_type is None:
        raise refusal(source, f"{prefix}model_type is missing, so the layers are unknown")
    if model_type not in model_types():
        reason = f"{prefix}model_type {shown(model_type)} is not a decoder type that can be read"
        raise refusal(source, reason)
    return Config(values, family(model_type), source, prefix)


def _text_config(whole: Config) -> Config:
    values, prefix = whole.get("text_config"), "text_config."
    if values is None and whole.family.flat:
        values, prefix = whole.values, ""
    if not isinstance(values, dict):
        raise whole.fault("text_config", "must hold the sizes of the text model")
    if values.get("model_type") in (None, whole.get("model_type")):
        values = values | {"model_type": whole.family.text}
    if whole.family.outer_tie and values.get(_TIED) is None:
        values = values | {_TIED: whole.flag(_TIED)}
    text = _open(values, whole.source, prefix)
    if text.family.text:
        raise text.fault("model_type", "must be the type of a text model")
    # transformers obeys one level or the other, by the class that loads the file.
    if whole.values.get(_TIED) is not None and whole.flag(_TIED) != text.flag(_TIED):
        raise text.fault(_TIED, f"the outer {_TIED} is {shown(whole.get(_TIED))}; make them agree")
    return text


def _tower(whole: Config, width: int) -> Document | None:
    if not (whole.family.vision and whole.get("vision_config")):
        return None
    if (tower := getattr(towers, whole.family.vision)(whole, width)) is None:
        return None
    tower = {"family": whole.get("model_type"), **tower}
    return {k: v for k, v in tower.items() if v not in ([], Vision.model_fields[k].default)}


def _shape(config: Config) -> Document:
    for key, what in config.family.refused.items():
        if what and config.get(key):
            raise config.unmodelled(key, what)
    if config.get("is_causal") is False:
        raise config.unmodelled("is_causal", "attention in both directions")
    model: Document = {}
    for key, config_key in config.family.keys.items():
        section, _, name = key.rpartition(".")
        target = model.setdefault(section, {}) if section else model
        target[name] = _value(config, name, config_key)
    model |= config.family.fixed
    if not model.get("head_dim"):
        if model["hidden"] % model["heads"]:
            needs = f"must divide {config.path(config.family.keys['hidden'])} {model['hidden']}"
            raise config.fault(config.family.keys["heads"], needs)
        model["head_dim"] = model["hidden"] // model["heads"]
    for hook in config.family.hooks:
        HOOKS[hook](config, model)
    return model | read_function(config, model)


def _value(config: Config, key: str, config_key: str) -> bool | int | None:
    defaults = config.family.defaults
    if isinstance(defaults.get(config_key), bool):
        return config.flag(config_key)
    if key == "layers":
        return config.size(config_key, most=MAX_LAYERS)
    if key == "mtp_layers":
        return config.optional_size(config_key, 0)
    if config_key in _NULLABLE or (config_key in defaults and defaults[config_key] is None):
        return config.optional_size(config_key)
    return config.size(config_key)


def _compact(model: Document) -> Document:
    """The same model as a person would write it: short patterns, and no defaults."""
    mlps = model.get("mlps", ["experts"])
    if "experts" not in mlps or model.get("dense_layers") == model["layers"]:
        model = {key: value for key, value in model.items() if key not in _EXPERT_KEYS}
    needed = {key for mixer in model.get("mixers", ()) for key in MIXER_NEEDS.get(mixer, ())}
    for section in {"linear", "mamba", "conv", "indexer"} - needed:
        model.pop(section, None)
    implied = {
        "mixers": ["sliding" if model.get("window") else "attention"],
        "mlps": ["experts" if model.get("experts") else "dense"],
        "value_dim": model["head_dim"],
        "activation": "silu" if model.get("gated", True) else None,
        "attention_dropout": model["dropout"],
        "embedding_dropout": model["dropout"],
        "rope_layers": [True],
        "extras": [],
    }
    model |= {
        key: shortest_repeat(model[key])
        for key in ("mixers", "mlps", "rope_layers")
        if key in model
    }
    return {
        key: value
        for key, value in model.items()
        if value not in (None, implied.get(key), Model.model_fields[key].default)
    }


def _validate(model: Document, config: Config) -> None:
    try:
        Model.read(model, "model")
    except InputError as error:
        message = str(error)
        given_by = {**config.family.keys, **config.family.constants}
        if error.field and (key := given_by.get(error.field.removeprefix("model."))):
            absent = "" if config.stated(key) else ", when absent,"
            message = message.replace(error.field, config.path(key) + absent, 1)
        raise InputError(f"{config.source}: {message}", "model") from None


def names_a_model(folder: str) -> bool:
    """Not one in which any file may lie."""
    return folder.lower().strip(".") not in ("", "desktop", "documents", "downloads", "temp", "tmp")


def _label(config: Document, source: str) -> str:
    """The file's name, or that of its folder where the file is only called config.json."""
    *folders, file = re.split(r"[\\/]", source)
    stem = re.sub(r"(?i)\.json$", "", file)
    if stem and stem.lower() != "config":
        return stem
    # The hub's cache keeps it in models--owner--name/snapshots/hash.
    cached = [folder.split("--")[-1] for folder in folders if folder.startswith("models--")]
    names = [*cached, *filter(names_a_model, folders[-1:]), f"{config['model_type']} model"]
    return next(filter(None, names))
