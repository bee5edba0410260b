"""Operators are tinted by kind. Elementwise ones, which are most, stay plain."""

from shardwright.model.graph import Kind
from shardwright.planning.ilp.description import ShardedOperator
from shardwright_app.figures.toolkit.theme import Theme

_MATMUL, _MIXER, _NORM, _ENDS, _ROUTING = "#4f8fe0", "#a070e0", "#35b08a", "#d9b83a", "#3cc3d9"
# The legend's word, and the hue.
KINDS = {
    Kind.CONTRACTION: ("matmul", _MATMUL),
    Kind.ATTENTION: ("attention", _MIXER),
    Kind.SCAN: ("scan", _MIXER),
    Kind.NORM: ("norm", _NORM),
    Kind.LOOKUP: ("lookup, loss", _ENDS),
    Kind.LOSS: ("lookup, loss", _ENDS),
    Kind.DISPATCH: ("routing", _ROUTING),
    Kind.COMBINE: ("routing", _ROUTING),
}


def shown_kind(operator: ShardedOperator) -> Kind:
    """A program's norm that applies its own scale is priced as an elementwise operator."""
    return Kind.NORM if operator.function.endswith("norm") else operator.kind


def kind_fill(kind: Kind | None, theme: Theme) -> str:
    return theme.tint(KINDS[kind][1], 0.16) if kind in KINDS else theme.card
