"""How much each card costs, as a share of the one that costs most."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from shardwright.core.units import format_bytes, format_time
from shardwright.planning.ilp.description import Description
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.views.graph.cards import Card
from shardwright_app.figures.views.graph.traffic import PlacedTraffic, total_s

HEATS = ("collectives", "time", "memory", "none")
_LEVELS = 8


def heat_colour(theme: Theme, share: float) -> str:
    return theme.tint(theme.heat, 0.5 * round(share * _LEVELS) / _LEVELS)


@dataclass(frozen=True)
class Heat:
    shares: Mapping[Selection, float]
    # What a share of 1 is, with its unit.
    most: str
    of_collectives: bool = False
    # The places of the costliest collectives, which are drawn solid.
    costliest: frozenset[Selection] = frozenset()

    @property
    def of_operators(self) -> bool:
        return bool(self.shares) and not self.of_collectives

    def share(self, card: Card) -> float:
        if card.role == "dot" or (card.role == "collective") != self.of_collectives:
            return 0.0
        return self.shares.get(card.place or card.selection, 0.0)

    def fill(self, card: Card, theme: Theme) -> str | None:
        if card.place in self.costliest:
            return theme.heat
        share = self.share(card)
        return heat_colour(theme, share) if share * _LEVELS > 0.5 else None


def heat_of(choice: str, description: Description, traffic: PlacedTraffic) -> Heat:
    if choice == "collectives" and (solid_s := traffic.solid_s):
        shares = {place: min(total_s(some) / solid_s, 1) for place, some in traffic.at.items()}
        least_s = min(total_s(traffic.at[place]) for place in traffic.solid)
        return Heat(shares, format_time(least_s), True, traffic.solid)
    amounts: defaultdict[str, float] = defaultdict(float)
    if choice == "time":
        amounts.update((op.name, op.forward_s + op.backward_s) for op in description.operators)
    elif choice == "memory":
        amounts.update((op.name, op.kept_bytes + op.state_bytes) for op in description.operators)
        computing = {op.name for op in description.operators if op.kind.computes}
        for edge in description.edges:  # A wire has no face, so a kept input counts at an end.
            amounts[edge.target if edge.target in computing else edge.source] += edge.kept_bytes
    if not (most := max(amounts.values(), default=0.0)):
        return Heat({}, "")
    shares = {Selection("operator", name): amount / most for name, amount in amounts.items()}
    words = f"{format_time(most)} of compute" if choice == "time" else format_bytes(most)
    return Heat(shares, f"{words} in one layer")
