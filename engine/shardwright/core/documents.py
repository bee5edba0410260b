"""YAML and JSON text as plain Python values."""

import codecs
import json
import re
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from shardwright.core.errors import InputError

Document: TypeAlias = dict[str, Any]

MAX_FILE_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_STRING = r'"(?:[^"\\]|\\.)*"'
_JSON_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*[\s\S]*?\*/")
_JSON_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_FENCED = re.compile(r"(\s*)```\w* *(\n.*\n)```\s*", re.DOTALL)
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({reason})") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: over {MAX_FILE_BYTES >> 20} MiB, so not a job or a config.json")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: not a text file; save it as UTF-8")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Text that is copied from a manual comes with its code fence.
    return fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(text)) else text


def read_document(path: Path) -> Document:
    document = parse(read_text(path), str(path), strict_json=path.suffix.lower() == ".json")
    if not isinstance(document, dict):
        found = "nothing" if document is None else "a list or a single value"
        raise InputError(f"{path}: holds {found}; expected `key: value` pairs")
    return document


def parse(text: str, source: str, strict_json: bool = False) -> Any:
    """The value of YAML or JSON text. `source` names it in errors."""
    try:
        value = _parse(text, source, strict_json)
    except RecursionError:
        raise InputError(f"{source}: nested too deeply; flatten it") from None
    _refuse_expansion(value, source)
    return value


def _parse(text: str, source: str, strict_json: bool) -> Any:
    bare = _JSON_COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text)
    if strict_json or bare.lstrip().startswith("{"):
        try:
            return json.loads(_JSON_TRAILING_COMMA.sub(lambda m: m[1] or "", bare))
        except ValueError as error:
            if strict_json:
                raise InputError(f"{source}: not valid JSON: {error}") from None
    try:
        return YAML(typ="safe", pure=True).load(untabbed(text))
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        tab = next((n for n, line in enumerate(text.split("\n"), 1) if line[:1] == "\t"), None)
        fix = f"; line {tab} is indented with a tab, so use spaces" if tab else ""
        raise InputError(f"{source}: not valid YAML{where}: {error.problem}{fix}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None


def untabbed(text: str) -> str:
    """YAML forbids tabs, which editors insert and readers cannot see."""
    spaced = text.replace("\xa0", " ")
    return _INDENT.sub(lambda m: m[0].expandtabs(4), spaced).replace("\t", " ")


def _refuse_expansion(value: Any, source: str) -> None:
    """Aliases can make a short file circular, or enormous once copied."""
    pending, seen = [(value, 0)], 0
    while pending:
        item, depth = pending.pop()
        seen += 1
        if seen > MAX_VALUES or depth > 50:
            raise InputError(f"{source}: too many or too deeply nested values; check its aliases")
        if isinstance(item, dict | list):
            children = item.values() if isinstance(item, dict) else item
            pending.extend((child, depth + 1) for child in children)
