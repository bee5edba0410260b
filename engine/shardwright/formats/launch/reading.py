"""Picks the reader for a text. A new format is one reader, and one sign in `kinds`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shardwright.core.documents import parse
from shardwright.core.errors import InputError
from shardwright.formats.launch import torchtitan
from shardwright.formats.launch.deepspeed import read_deepspeed
from shardwright.formats.launch.draft import Draft
from shardwright.formats.launch.dump import read_dump
from shardwright.formats.launch.imported import Imported
from shardwright.formats.launch.kinds import kind_of
from shardwright.formats.launch.mindformers import read_mindformers
from shardwright.formats.launch.nemo import read_nemo
from shardwright.formats.launch.options import UnknownError, in_lower_case
from shardwright.formats.launch.script import read_script
from shardwright.spec.overrides import parse_overrides

_TEXTS = {"dump": read_dump, "torchtitan": torchtitan.read_toml, "steps": torchtitan.read_log}
_DOCUMENTS = {"nemo": read_nemo, "mindformers": read_mindformers, "deepspeed": read_deepspeed}
# In JSON, which has no comments, it is a string.
_NOTE = re.compile(r'(?m)^[ \t]*(?:#|//)[ \t]*shardwright:(.*)|("shardwright:(?:[^"\\\n]|\\.)*")')


def import_text(
    text: str,
    path: Path,
    overrides: Mapping[str, Any],
    env: Mapping[str, str],
    args: Sequence[str],
) -> Imported:
    try:
        noted = {key: value for key, value in _noted(text).items() if key not in overrides}
        draft = Draft(noted | dict(overrides), path.parent)
        return draft.finish(_read(text, path, env, args, draft))
    except (InputError, UnknownError) as error:
        message = str(error).removeprefix(f"{path}: ") or "a setting has no usable value"
        field, flags = getattr(error, "field", None), getattr(error, "flags", "")
        raise InputError(f"{path}: {message}", field, flags) from None


def _read(text: str, path: Path, env: Mapping[str, str], args: Sequence[str], draft: Draft) -> str:
    kind = kind_of(text)
    if kind == "script":
        return read_script(text, path, env, args, draft)
    if kind is None:
        raise InputError(
            "not a Megatron script or log, a NeMo or MindFormers YAML, a torchtitan TOML or log, "
            "or a DeepSpeed JSON"
        )
    if env or args:
        raise InputError(
            "not a shell script, so it takes no variables or arguments", flags="; use --set"
        )
    if kind in _TEXTS:
        return _TEXTS[kind](text, draft)
    document = parse(text, str(path))
    if not isinstance(document, dict):
        raise InputError("holds no `key: value` pairs")
    return _DOCUMENTS[kind](in_lower_case(document), draft)


def _noted(text: str) -> dict[str, Any]:
    """What an export had no key for, as `shardwright: KEY=VALUE ...` in a comment."""
    words: list[str] = []
    for comment, string in _NOTE.findall(text) if "shardwright:" in text else ():
        line = (
            str(parse(f'{{"": {string}}}', "a note")[""]).partition(":")[2] if string else comment
        )
        try:
            words += shlex.split(line)
        except ValueError:
            raise InputError(f"the note `shardwright:{line[:40]}` leaves a quote open") from None
    return parse_overrides(words)
