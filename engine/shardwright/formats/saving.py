"""Saving a job, with the user's comments kept."""

import io
import json
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from shardwright.core.documents import Document, read_document, read_text
from shardwright.core.errors import InputError
from shardwright.core.units import loses_digits
from shardwright.core.yaml_text import untabbed
from shardwright.formats.job_file import SECTIONS, is_config
from shardwright.formats.writing import is_stream, write_file
from shardwright.spec import presets
from shardwright.spec.graph_model import is_graph
from shardwright.spec.overrides import canonical_key, value_at, with_overrides
from shardwright.spec.versions import FORMAT


def save_job(document: Document, path: Path, origin: Path) -> Document:
    """Save a document that was read from `origin`, and return it as saved.

    Its paths are made relative to the new place, and `origin`'s comments carry over.
    """
    folder = Path() if is_stream(path) else path.parent
    saved = _moved(document, origin.parent, folder) | {"format": FORMAT}
    ordered = {key: saved[key] for key in (*SECTIONS, *saved) if saved.get(key) is not None}
    if _holds_config(path):
        raise InputError(f"{path} is a model's config or graph; save the job under another name")
    as_json = path.suffix.lower() == ".json"
    text = json.dumps(ordered, indent=2) + "\n" if as_json else job_text(ordered, origin)
    write_file(path, text.encode())
    return ordered


def _is_model(document: Document) -> bool:
    return is_config(document) or is_graph(document)


def _holds_config(path: Path) -> bool:
    try:
        return path.is_file() and not is_stream(path) and _is_model(read_document(path))
    except (InputError, OSError):
        return False


def job_text(document: Document, origin: Path | None = None) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.allow_duplicate_keys = True  # To YAML, `{a: 1,024, b: 2,024}` has the key 24 twice.
    tree = _commented(yaml, origin)
    _merge(tree, document, ())
    yaml.dump(tree, text)
    return text.getvalue()


def _commented(yaml: YAML, origin: Path | None) -> CommentedMap:
    if origin is None or origin.suffix.lower() == ".json":
        return CommentedMap()
    try:
        text = untabbed(read_text(origin), str(origin))
        # An edit to a value that has an alias would change every place that uses it.
        aliased = any(getattr(event, "anchor", None) for event in yaml.parse(text))
        tree = None if aliased else yaml.load(text)
    except (InputError, YAMLError, ValueError, TypeError):  # It has gone, or changed since.
        return CommentedMap()
    return tree if isinstance(tree, CommentedMap) and not _is_model(tree) else CommentedMap()


def _merge(tree: CommentedMap, wanted: Document, parents: tuple[str, ...]) -> None:
    spelling = {canonical_key(parents, key): key for key in tree}
    for key in spelling.keys() - wanted.keys():
        del tree[spelling[key]]
    for key, value in wanted.items():
        spelt = spelling.get(key, key)
        if isinstance(value, dict):
            if not isinstance(tree.get(spelt), CommentedMap):
                tree[spelt] = CommentedMap()
            _merge(tree[spelt], value, (*parents, key))
        elif key == "format" and spelt not in tree:
            tree.insert(0, key, value)
        elif spelt not in tree or not _same(tree[spelt], value):
            tree[spelt] = _inline(value) if isinstance(value, list | tuple) else value
    ordered = parents[:1] == ("mesh",) or parents[:2] == ("model", "blocks")
    if ordered and list(tree) != list(wanted):  # Of axes and of operators, the order has meaning.
        for key in wanted:
            tree.move_to_end(spelling.get(key, key))


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, str) and loses_digits(second):
        return f"{first:.3f}" == second
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _inline(values: list[Any] | tuple[Any, ...]) -> CommentedSeq:
    sequence = CommentedSeq(values)
    sequence.fa.set_flow_style()
    return sequence


def _moved(document: Document, old: Path, new: Path) -> Document:
    for key in ("model", "model.from", "calibration"):
        value = value_at(document, key)
        if (
            not isinstance(value, str)
            or presets.find("models", value)
            or presets.find("graphs", value)
        ):
            continue
        typed = Path(value.replace("\\", "/")).expanduser()
        place = next((path for path in (old / typed, typed) if os.path.lexists(path)), None)
        if place is not None:
            place, folder = Path(os.path.abspath(place)), Path(os.path.abspath(new))  # noqa: PTH100
            # A path that was relative stays so; one inside the job's own folder becomes so.
            relative = not typed.is_absolute() or place.is_relative_to(folder)
            if relative and place.anchor == folder.anchor:
                place = Path(os.path.relpath(place.parent.resolve() / place.name, folder.resolve()))
            document = with_overrides(document, {key: place.as_posix()})
    return document
