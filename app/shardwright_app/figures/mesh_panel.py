"""The Mesh view's list of dimensions: degree, links, and the selected rank's place along each."""

from collections.abc import Collection, Mapping

from shardwright_app.figures.dimensions import NAMES, Dimension
from shardwright_app.figures.lettering import Run
from shardwright_app.figures.sheet import Box, Depth, Sheet
from shardwright_app.figures.subject import Selection
from shardwright_app.figures.theme import Theme


def paint_dimensions(
    sheet: Sheet,
    theme: Theme,
    area: Box,
    dimensions: Mapping[str, Dimension],
    along: Dimension,
    grouped: Collection[str],
    rank: int | None,
) -> None:
    """With a rank, each dimension that can join its group has a box to tick."""
    pitch = min(area.height // len(dimensions), 60)
    for number, (name, dimension) in enumerate(dimensions.items()):
        box = Box(area.x + 0.5, area.y + 0.5 + number * pitch, area.width, pitch - 4)
        colour, degree, chosen = theme.dimension(name), dimension.link.degree, dimension is along
        fill = theme.tint(colour, 0.1) if chosen else theme.panel
        sheet.box(box, fill, colour if chosen else None, radius=4, weight=1.5)
        sheet.targets.append((box, Selection("dimension", name)))
        title = (
            Run(f"{name} {degree:,}", colour, True),
            Run(f"  {NAMES.get(name, 'axis')}", theme.muted),
        )
        detail = dimension.groups_text()
        if rank is not None and degree > 1:
            detail = f"at {dimension.coordinate(rank)}; ranks {dimension.members_text(rank)}"
        link = Run(dimension.link_text, theme.text if degree > 1 else theme.muted)
        lines = [title, (link,), *[(Run(detail, theme.muted),)] * bool(detail)]
        if cramped := box.height < 38:
            lines = [(title[0], Run("  ", theme.text), link), *lines[2:]]
        ticks = rank is not None and not chosen and along.joins(dimension)
        leading = min(14.5, (box.height - 2) / len(lines))
        for row, line in enumerate(lines):
            y = box.centre[1] + (row - (len(lines) - 1) / 2) * leading
            room = box.width - 16 - 16 * (ticks and not row)
            sheet.text(box.x + 8, y, line, 10.5 if row or cramped else 11.5, room=room)
        if ticks:
            tick = Box(box.right - 17, box.y + 4, 12, 12)
            sheet.box(tick, theme.card, theme.line, radius=2, depth=Depth.DETAILS)
            sheet.targets.append((tick.grown(3), Selection("group", name)))
            if name in grouped:
                sheet.text(*tick.centre, (Run("✓", theme.text, True),), 11, align=0.5)
