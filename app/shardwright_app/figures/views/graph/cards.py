"""What the graph says of each operator, weight and collective, in as many words as have room."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal, TypeAlias

from shardwright.core.collectives import Collective
from shardwright.core.units import format_bytes, format_time
from shardwright.model.graph import Kind
from shardwright.planning.collectives.entry import ListedCollective, step_bytes
from shardwright.planning.ilp.description import Description, ShardedEdge, ShardedOperator
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.text import Line, TextRun
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.views.graph.kinds import shown_kind
from shardwright_app.figures.views.graph.traffic import edge_selection, entry_selection, total_s
from shardwright_app.figures.wording import AXIS, axes_line, layout_line

PHASES = {"forward": "↓", "backward": "↑", "recompute": "↻"}
DEPARTURE, PIN = "◆", "⚑"
# The parts of a step that bring replicas' gradients and weights into line.
_SYNC = ("gradient_sync", "weight_sync")
_DIM = re.compile(r"(\w)\w*")
# At a zoom of 1: of text, of a card, and beside a card's text.
SIZE, HEIGHT, PADDING = 11.5, 18.0, 5.0

# Ways to say one thing, the fullest first. Each is one line or several.
Wordings: TypeAlias = list[tuple[Line, ...]]


@dataclass(frozen=True, eq=False)
class Card:
    role: Literal["operator", "given", "weight", "collective", "dot"]
    # What a click on it selects, and then whatever else it stands for.
    selections: tuple[Selection, ...]
    # Called only once the card is in sight.
    write: Callable[[], Wordings] = list
    # Of a collective: the key of its heat, and the first axis that it runs over.
    place: Selection | None = None
    axis: str = ""
    # Of an operator.
    kind: Kind | None = None

    @property
    def selection(self) -> Selection:
        return self.selections[0]

    @cached_property
    def wordings(self) -> Wordings:
        return self.write()


def label(name: str) -> str:
    return name.partition(".")[2] or name


def weight_names(edge: ShardedEdge) -> tuple[str, str, str]:
    """As in "q_lora_a", "lora_a" and "a"."""
    name = label(edge.source)
    own = name.removeprefix(f"{label(edge.target)}_")
    return name, own, own.rpartition("_")[2]


def long_name(collective: Collective) -> str:
    return collective.value.replace("_", "-")


def shape_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def common_splits(description: Description) -> tuple[str, ...]:
    """Such as `batch/dp`: a dim that most activations have, and that all of those split alike.

    Never one that a change adds, which has to show on its operator.
    """
    outputs = [op.output for op in description.operators if op.kind is not Kind.PARAMETER]
    words = Counter(word for output in outputs for word in output.split())
    dims = Counter(word.partition("/")[0] for word in words)
    added = {
        word
        for op in description.operators
        if op.differs and op.kind.computes
        for word in set(op.output.split()) - set(op.recipe_output.split())
    }
    return tuple(
        word
        for word, count in words.items()
        if "/" in word
        and word not in added
        and dims[word.partition("/")[0]] == 1
        and count > len(outputs) / 2
    )


class CardFactory:
    def __init__(self, common: tuple[str, ...], theme: Theme, backward: bool) -> None:
        """The `common` splits are in the legend, and are left out where room is short."""
        self._common, self._theme, self._backward = common, theme, backward
        self._collectives: dict[Selection, Card] = {}
        # A long graph has few layouts, many times over.
        self._layout = cache(partial(layout_line, theme=theme))

    def operator(self, operator: ShardedOperator) -> Card:
        own, write = (Selection("operator", operator.name),), partial(self._operator, operator)
        role: Literal["operator", "given"] = "operator" if operator.kind.computes else "given"
        return Card(role, own, write, kind=shown_kind(operator))

    def weight(self, weight: ShardedOperator, edge: ShardedEdge) -> Card:
        own = Selection("operator", weight.name), edge_selection(edge)
        return Card("weight", own, partial(self._weight, weight, edge))

    def collective(self, place: Selection, entries: Sequence[ListedCollective]) -> Card:
        """Kept, since its words are measured whenever a block opens or the view is resized."""
        if place not in self._collectives:
            own = tuple(dict.fromkeys(map(entry_selection, entries)))
            write, axis = partial(self._collective, entries), next(iter(entries[0].axes), "")
            self._collectives[place] = Card("collective", own, write, place, axis)
        return self._collectives[place]

    def _operator(self, operator: ShardedOperator) -> Wordings:
        theme = self._theme
        name = "input" if operator.kind is Kind.STREAM else label(operator.name)
        marks = f"{PIN} " * operator.pinned
        marks += f"{DEPARTURE} " * (operator.differs and operator.kind.computes)
        title = (TextRun(marks + name, theme.text, bold=True),)
        named = (*title, self._quiet(operator.mask_suffix))
        own = self._splits(operator.output)
        splits = (self._quiet("  "), *own) if own else ()
        shape = self._quiet(f"  {shape_text(operator.local_shape)}")
        cost = f"  {operator.kind}"
        if operator.kind.computes:
            cost = f"  {PHASES['forward']} {format_time(operator.forward_s)}"
            cost += f"  {PHASES['backward']} {format_time(operator.backward_s)}" * self._backward
        layout = self._layout(operator.output)
        initials = (
            run._replace(text=_DIM.sub(r"\1", run.text)) if not run.bold else run for run in own
        )
        return [
            ((*named, shape, self._quiet(cost)), layout),
            ((*named, shape), layout),
            *([((*named, shape), own)] if own else []),
            ((*named, *splits, shape),),
            ((*named, *splits),),
            ((*title, *splits),),
            ((*title, self._quiet("  "), *initials),),
            (title,),
        ]

    def _weight(self, weight: ShardedOperator, edge: ShardedEdge) -> Wordings:
        pin = f"{PIN} " * weight.pinned
        names = [(TextRun(pin + name, self._theme.text),) for name in weight_names(edge)]
        shape, splits = (
            self._quiet(f"  {shape_text(weight.local_shape)}"),
            self._splits(weight.output),
        )
        return [
            ((*names[0], shape), self._layout(weight.output)),
            *([(names[0], splits), ((*names[0], self._quiet("  "), *splits),)] if splits else []),
            ((*names[0], shape),),
            *((name,) for name in names),
        ]

    def _collective(self, entries: Sequence[ListedCollective]) -> Wordings:
        theme, gap = self._theme, self._quiet("    ")
        passes: dict[tuple[str, str, tuple[str, ...]], list[ListedCollective]] = {}
        for entry in sorted(entries, key=lambda entry: list(PHASES).index(entry.phase)):
            passes.setdefault((entry.phase, entry.kind, entry.axes), []).append(entry)

        # The passes in which one collective runs alike are written once.
        alike: dict[tuple[str, tuple[str, ...], str], list[list[ListedCollective]]] = {}
        for (_, kind, axes), some in passes.items():
            alike.setdefault((kind, axes, _received([some])), []).append(some)

        def each(sized: bool) -> list[Line]:
            return [
                (
                    TextRun(
                        f"{''.join(PHASES[some[0].phase] for some in runs)} {kind} ", theme.text
                    ),
                    *axes_line(axes, theme),
                    TextRun(f" {_received(runs)}  " if sized else " ", theme.text),
                    TextRun(format_time(sum(map(total_s, runs))), theme.text, bold=True),
                )
                for (kind, axes, _), runs in alike.items()
            ]

        def joined(parts: list[Line]) -> Line:
            return tuple(run for part in parts for run in (gap, *part))[1:]

        kinds = list(dict.fromkeys(entry.kind for entry in entries))
        over = axes_line(tuple(dict.fromkeys(a for entry in entries for a in entry.axes)), theme)
        total = (self._quiet(" "), TextRun(format_time(total_s(entries)), theme.text, bold=True))
        long = TextRun(f"{', '.join(kinds)} ", theme.text)
        # The entries come costliest first.
        names = [f"{kinds[0]} and others", f"{kinds[0]} etc."]
        if len(kinds) == 1:
            names = kinds * 2
        if all(entry.part in _SYNC for entry in entries):
            names = ["replica sync", "sync"]
        brief, briefest = (TextRun(f"{name} ", theme.text) for name in names)
        return [
            (joined(each(sized=True)),),
            (joined(each(sized=False)),),
            ((long, *over, *total),),
            ((brief, *over, *total),),
            ((briefest, *over, *total),),
            ((briefest, total[1]),),
            ((TextRun("traffic", theme.text), *total),),
            (total[1:],),
        ]

    def _splits(self, layout: str) -> Line:
        split = [word for word in layout.split() if AXIS.search(word)]
        own = [word for word in split if word not in self._common]
        return self._layout(" ".join(own)) if own else ()

    def _quiet(self, text: str) -> TextRun:
        return TextRun(text, self._theme.muted)


def _received(passes: Sequence[Sequence[ListedCollective]]) -> str:
    """In a whole step, like the time beside it: as in "64 × 60 MiB"."""
    # An operator's weights go together, but each of XLA's instructions is a call of its own.
    count = sum if passes[0][0].instruction else max
    calls = sum(count([entry.times for entry in some]) for some in passes)
    size = format_bytes(sum(map(step_bytes, passes)) / (calls or 1))
    return size if calls == 1 else f"{calls:,.0f} × {size}"
