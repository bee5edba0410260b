"""Names for a program's blocks and operators, from its own modules and weights."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from itertools import count

from shardwright.program.folding import Stretch, common_path
from shardwright.program.fusion import Group
from shardwright.program.passes import Program
from shardwright.program.trace import NodeKind

# A weight of one of these names goes by its module's.
_GENERIC = ("weight", "kernel", "bias", "scale", "embedding", "w", "b", "value")
_ROOTS = ("p", "params", "weights")
_MAX_WORD = 40


def words(path: str) -> list[str]:
    """Of `a.b.0` or `p['a'][0]`, with nothing in them but letters, digits and `_`."""
    return [word[:_MAX_WORD] for word in re.findall(r"\w+", path, re.ASCII)]


def suffix(path: Sequence[str], length: int) -> str:
    """The last words of a path, and further back if those would start with a digit."""
    start = max(len(path) - length, 0)
    while start and path[start][0].isdigit():
        start -= 1
    name = "_".join(path[start:])
    return f"w{name}" if name[:1].isdigit() else name


def owner(weight: str) -> list[str]:
    path = words(weight)
    while len(path) > 1 and path[-1] in _GENERIC:
        path.pop()
    return path


def weight_label(weight: str) -> str:
    return suffix(owner(weight), 1) or "weight"


def unused(name: str, taken: Container[str]) -> str:
    names = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(name for name in names if name not in taken)


def shortest(paths: Sequence[Sequence[str]], longest: int) -> list[str]:
    """For each path, the shortest suffix that sets it apart from the others."""
    distinct = set(map(tuple, paths))
    uses = {n: Counter(suffix(path, n) for path in distinct) for n in range(1, longest + 1)}
    lengths = (next((n for n in uses if uses[n][suffix(path, n)] == 1), 1) for path in paths)
    return [suffix(path, length) for path, length in zip(paths, lengths, strict=True)]


def block_names(program: Program) -> dict[Stretch, str]:
    sections = program.folding.sections
    paths = [_block_path(program, section) for section in sections]
    names: dict[Stretch, str] = {}
    for section, path, name in zip(sections, paths, shortest(paths, 5), strict=True):
        kin = [other for other, its in zip(sections, paths, strict=True) if its == path]
        if section.folded and len(kin) > 1:
            kinds = [_layer_kind(other) for other in kin]
            own = zip(_layer_kind(section), zip(*kinds, strict=True), strict=True)
            telling = [word for word, all_of_them in own if len(set(all_of_them)) > 1]
            name = "_".join([name, *(telling or [f"run_{kin.index(section) + 1}"])])
        names[section] = unused(name, {"residual", "inputs", *names.values()})
    return names


def _layer_kind(section: Stretch) -> tuple[str, str]:
    masks = [node.attributes["mask"] for node in section.nodes if node.kind is NodeKind.ATTENTION]
    reach = "sliding" if any(mask.window for mask in masks) else "full"
    routes = any(node.kind is NodeKind.DISPATCH for node in section.nodes)
    return "chunked" if any(mask.chunk for mask in masks) else reach, "moe" if routes else "dense"


def _block_path(program: Program, section: Stretch) -> list[str]:
    bases = (program.flow.base(x) for node in section.nodes for x in node.inputs)
    path = common_path([owner(x.name) for x in bases if x.kind == "weight"])
    numbers = [at for at, word in enumerate(path) if re.fullmatch(r"(.*_)?\d+", word)]
    if section.folded:
        if not numbers:
            return path if len(path) > 1 else ["layers"]
        stem = path[numbers[-1]].rstrip("0123456789").rstrip("_")
        path = [*path[: numbers[-1]], *filter(None, [stem])]
        return path if path and path[-1] not in _ROOTS else ["layers"]
    sections = program.folding.sections
    if len(sections) == 1:
        return ["model"]
    is_layer = bool(numbers) and sum(node.flops > 0 for node in section.nodes) > 1
    if section is sections[-1] and not is_layer:
        return ["head"]
    if section is sections[0] and not is_layer:
        return ["embedding" if any(n.kind is NodeKind.LOOKUP for n in section.nodes) else "stem"]
    return path if len(path) > 1 else ["between"]


def _is_gelu(group: Group, function: str) -> bool:
    """JAX writes it out, as a tanh amid at least five products."""
    return function == "tanh" and sum(node.function == "mul" for node in group.nodes) >= 5


def operator_labels(groups: Sequence[Group], functions: Sequence[str]) -> list[str]:
    """An operator goes by its weight's module, and without a weight by what it computes."""
    paths = []
    # The slices of a fused projection.
    attention = (g.operands for g in groups if g.root.kind is NodeKind.ATTENTION)
    parts = {x: name for operands in attention for x, name in zip(operands, "qkv", strict=False)}
    for group, function in zip(groups, functions, strict=True):
        weights = [x.name for x in group.operands if x.kind == "weight"]
        module, function = group.root.module, "gelu" if _is_gelu(group, function) else function
        if function == "slice":
            function = parts.get(group.root.output, function)
        # A tied weight is listed under one of its names only.
        if weights and group.root.kind is NodeKind.LOOKUP and module and "[" not in weights[0]:
            weights = weights if weights[0].startswith(module) else [module]
        paths.append((owner(weights[0]) if weights else words(function)[-2:]) or ["operator"])
    labels: dict[str, None] = {}
    for label in shortest(paths, 3):
        labels[unused(label, labels)] = None
    return list(labels)
