"""YAML as people type it: with tabs, and with numbers whose marks YAML would misread."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_CONFIG_CHARACTERS, MAX_NESTING, MAX_VALUES, MAX_YAML_ITEMS
from shardwright.core.units import loses_digits

_TAG = "tag:yaml.org,2002:"
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_TAB_INDENTED = re.compile(r"^ *\t[ \t]*[^\s#]", re.MULTILINE)
_SPACE_INDENTED = re.compile(r"^ +[^\s#]", re.MULTILINE)
# Between two words, a no-break space is part of the text.
_HARD_SPACE = re.compile(r"(?<!\w)\xa0|\xa0(?!\w)")
_TAB_WIDTHS = (4, 2, 8)


def load_yaml(text: str, source: str) -> Any:
    if len(text) > MAX_CONFIG_CHARACTERS or text.count("\n") + text.count(",") > MAX_YAML_ITEMS:
        most = f"{MAX_CONFIG_CHARACTERS:,} characters, or {MAX_YAML_ITEMS:,} lines and commas"
        raise InputError(f"{source}: YAML may have {most}; shorten it, or save it as JSON")
    return _load(untabbed(text, source), source)


def untabbed(text: str, source: str) -> str:
    """YAML forbids tabs. Among lines indented by spaces, a tab has the width that makes sense."""
    text = _HARD_SPACE.sub(" ", text)
    tab = _TAB_INDENTED.search(text)
    if not (tab and _SPACE_INDENTED.search(text)):
        return _spaced(text, _TAB_WIDTHS[0])
    line = text.count("\n", 0, tab.start()) + 1
    readings, faults = {}, []
    for spaced in (_spaced(text, width) for width in _TAB_WIDTHS):
        try:
            readings[spaced] = _load(spaced, source)
        except InputError as error:
            faults.append(error)
    if not readings:
        raise InputError(f"{faults[0]}; line {line} is indented with a tab, so use spaces")
    # Too narrow a tab leaves a key with nothing under it.
    fewest = min(map(_nulls, readings.values()))
    best, *rivals = (spaced for spaced, value in readings.items() if _nulls(value) == fewest)
    if any(repr(readings[rival]) != repr(readings[best]) for rival in rivals):
        raise InputError(
            f"{source}: its tabs, from line {line} on, fit several levels; indent with spaces"
        )
    return best


def _spaced(text: str, width: int) -> str:
    return _INDENT.sub(lambda indent: indent[0].expandtabs(width), text).replace("\t", " ")


def _nulls(value: Any) -> int:
    return sum(map(_nulls, value.values())) if isinstance(value, dict) else int(value is None)


def _load(text: str, source: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _prepare(root, source)
        constructor: SafeConstructor = yaml.constructor
        return constructor.construct_document(root)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = " ".join(str(error.problem).split())[:200]
        raise InputError(f"{source}: not valid YAML{where}: {problem}") from None
    # The library lets these through for a wrong tag or directive.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        problem = str(error).partition("\n")[0][:200]
        raise InputError(f"{source}: not valid YAML: {problem}") from None


def _prepare(root: Node, source: str) -> None:
    """Before anything is built, since aliases can make a short file circular or enormous."""
    pending, count = [(root, 0)], 1
    while pending:
        node, depth = pending.pop()
        if isinstance(node, ScalarNode):
            if node.tag == f"{_TAG}timestamp" or (
                node.tag == f"{_TAG}float" and loses_digits(node.value)
            ):
                node.tag = f"{_TAG}str"
            continue
        _rejoin(node)
        is_mapping = isinstance(node, MappingNode)
        children = [part for pair in node.value for part in pair] if is_mapping else node.value
        count += len(node.value)
        if count > MAX_VALUES:
            raise too_many_values(source, ", counting what its aliases repeat")
        if depth >= MAX_NESTING:
            raise too_deep(source, ", counting what its aliases repeat")
        pending += ((child, depth + 1) for child in children)


def too_many_values(source: str, counted: str = "") -> InputError:
    return InputError(f"{source}: holds over {MAX_VALUES:,} values{counted}; remove some")


def too_deep(source: str, counted: str = "") -> InputError:
    return InputError(f"{source}: nested over {MAX_NESTING} levels deep{counted}; flatten it")


def _rejoin(node: Node) -> None:
    """To YAML, `{seq: 8,192}` is 8 and a stray key, and `[1,024]` is 1 and 24."""
    listed = isinstance(node, SequenceNode)
    kept: list[Any] = []
    for entry in node.value:
        tail = entry if listed else entry[0]
        stray = _is(tail, r"0\d\d") if listed else _is(tail, r"[\d.]+") and _is(entry[1], "")
        if kept and stray:
            head = kept[-1] if listed else kept[-1][1]
            if _is(head, r"[\d,]{1,20}") and head.end_mark.index + 1 == tail.start_mark.index:
                head.value, head.tag = f"{head.value},{tail.value}", f"{_TAG}str"
                head.end_mark = tail.end_mark
                continue
        kept.append(entry)
    node.value = kept


def _is(node: Node, form: str) -> bool:
    return isinstance(node, ScalarNode) and not node.style and bool(re.fullmatch(form, node.value))
