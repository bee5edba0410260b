"""The key to the signs that a graph uses."""

from collections.abc import Mapping

from shardwright.core.units import format_bytes, format_time
from shardwright.planning.description import Description, ShardedEdge, ShardedOperator
from shardwright_app.figures.diagram import cards
from shardwright_app.figures.diagram.painter import heat_colour
from shardwright_app.figures.lettering import Line, Run
from shardwright_app.figures.theme import Theme


def legend_entries(
    description: Description,
    theme: Theme,
    values: Mapping[str, str | bool],
    departs: bool,
    hottest: float,
    still: bool,
) -> list[Line]:
    owners: list[ShardedOperator | ShardedEdge] = [*description.operators, *description.edges]
    used = {t.collective for owner in owners for t in owner.forward + owner.backward}
    terms = [(cards.FORWARD, "forward")]
    terms += [(cards.BACKWARD, "backward")] * bool(values["backward"])
    terms += [(s, cards.long_name(c)) for c, s in cards.SHORT_NAMES.items() if c in used]
    terms += [(cards.DEPARTURE, "departs from the recipe")] * departs
    terms += [(cards.PIN, "pinned")] * any(op.pinned for op in description.operators)
    if any("+" in operator.output for operator in description.operators):
        terms.append(("+", "partial sum"))
    if not still:
        terms += [("W", "weight")] * bool(values["parameters"])
        terms += [(word, "throughout") for word in cards.common_splits(description)]
    entries: list[Line] = [
        (Run(sign, theme.text, True), Run(f" {meaning}", theme.muted)) for sign, meaning in terms
    ]
    if hottest:
        timed = values["heat"] == "time"
        most = format_time(hottest) if timed else format_bytes(hottest)
        ramp = (Run("█", heat_colour(theme, step / 4)) for step in range(1, 5))
        entries.append((Run("0 ", theme.muted), *ramp, Run(f" {most}", theme.muted)))
    note = "Shapes and bytes received are per device, for one layer and one micro-batch"
    return [*entries, (Run(note if still else "sizes are per device", theme.muted),)]
