"""The key to the signs that a graph uses."""

from shardwright.planning.ilp.description import Description
from shardwright_app.figures.toolkit.text import Line, TextRun
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.views.graph import cards
from shardwright_app.figures.views.graph.heat import Heat, heat_colour
from shardwright_app.figures.views.graph.kinds import KINDS, shown_kind
from shardwright_app.figures.views.graph.traffic import PlacedTraffic


def legend_entries(
    description: Description,
    theme: Theme,
    traffic: PlacedTraffic,
    heat: Heat,
    common: tuple[str, ...],
) -> list[Line]:
    """What matters most comes first, since a very narrow view drops the end."""
    entries: list[Line] = []
    if heat.costliest:
        solid = f" costliest: {heat.most} a step or more"
        entries.append((TextRun("██", theme.heat), TextRun(solid, theme.muted)))
    if heat.most:
        ramp = (TextRun("█", heat_colour(theme, step / 4)) for step in range(1, 5))
        entries.append(
            (*ramp, TextRun(" less" if heat.costliest else f" up to {heat.most}", theme.muted))
        )
    drawn, operators = [e for some in traffic.at.values() for e in some], description.operators
    phases = {entry.phase for entry in drawn}
    # Each sign, its meaning, and whether the picture has it.
    signs = [
        (cards.DEPARTURE, "changed", any(op.differs and op.kind.computes for op in operators)),
        (cards.PIN, "pinned", any(operator.pinned for operator in operators)),
        *((sign, phase, phase in phases) for phase, sign in cards.PHASES.items()),
        ("+", "partial sum", any("+" in operator.output for operator in operators)),
        *((word, f"on every {word.partition('/')[0]} dim", True) for word in common),
    ]
    entries += [
        (TextRun(sign, theme.text, True), TextRun(f" {meaning}", theme.muted))
        for sign, meaning, shown in signs
        if shown
    ]
    entries.append((TextRun("sizes are per device", theme.muted),))
    present = set(map(shown_kind, operators))
    hues = dict(entry for kind, entry in KINDS.items() if kind in present and not heat.of_operators)
    entries += [
        (TextRun("█", theme.tint(hue, 0.3)), TextRun(f" {name}", theme.muted))
        for name, hue in hues.items()
    ]
    return entries
