"""The Mesh view: devices in their nodes or on a torus, shaded and numbered along one dimension."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from shardwright.core.arrays import Floats, Ints
from shardwright.parallel.torus_order import TorusOrder
from shardwright.spec.presets import device_title
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject, marked_stages
from shardwright_app.figures.toolkit.sheet import Box, Depth, Point, Sheet
from shardwright_app.figures.toolkit.text import TextRun, advance
from shardwright_app.figures.toolkit.theme import Theme, mix
from shardwright_app.figures.toolkit.viewport import Viewport
from shardwright_app.figures.view import Option, View
from shardwright_app.figures.views.mesh import node_grid, panel, tiers
from shardwright_app.figures.views.mesh.node_grid import NodeGrid
from shardwright_app.figures.views.mesh.torus_grid import TorusGrid
from shardwright_app.figures.wording import axes_line
from shardwright_app.phrases import counted, slices_text

_PANEL = 250.0
_TOP = 46.0
_STRIP = 50.0
_SHADES = 16
_SMALLEST_TEXT = 7.5
# More numbers than this are slow to draw, and nobody reads them.
_MAX_NUMBERS = 2600


class MeshView(View):
    title = "Mesh"
    options = (
        Option("colour", "Colour by", "auto", ("auto", *panel.NAMES)),
        Option("also", "Group also along", "none", ("none",)),
    )

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self.grid = NodeGrid(1, 1, 1, 1)
        self._dimensions: dict[str, panel.Dimension] = {}
        # Every rank in one bar, where the nodes do not all fit.
        self._strip: Box | None = None
        self._tiers: list[tiers.Tier] = []

    @property
    def along(self) -> panel.Dimension:
        """By default the nearest dimension that is split."""
        dimensions = list(self._dimensions.values())
        nearest = next((d for d in dimensions if d.link.degree > 1), dimensions[0])
        return self._dimensions.get(str(self.values["colour"]), nearest)

    def choices(self, name: str) -> tuple[str, ...]:
        if not self._dimensions:
            return super().choices(name)
        if name == "colour":
            return ("auto", *self._dimensions)
        along = self.along
        others = [n for n, d in self._dimensions.items() if d is not along and along.joins(d)]
        sets = (names for size in (1, 2, 3) for names in combinations(others, size))
        return tuple(dict.fromkeys(("none", *map(",".join, sets), str(self.values["also"]))))

    @property
    def grouped(self) -> tuple[str, ...]:
        """The dimensions along which the selected rank's group runs."""
        along, also = self.along, str(self.values["also"]).split(",")
        more = (n for n, d in self._dimensions.items() if n in also and along.joins(d))
        return tuple(dict.fromkeys((along.name, *more)))

    @property
    def _group_axes(self) -> tuple[str, ...]:
        return tuple(axis for name in self.grouped for axis in self._dimensions[name].axes)

    def prepare(self, subject: Subject) -> None:
        self._dimensions = panel.dimensions_of(subject)

    def arrange(self, subject: Subject) -> None:
        (width, height), cluster = self.size, subject.job.cluster
        rect = Box(8, _TOP, width - _PANEL - 20, height - _TOP - 6)
        before, self._strip, self._tiers = self.grid, None, tiers.tiers_of(cluster)
        self.grid, side = self._grid_in(subject, rect)
        overflows = self.grid.extent[1] * side > rect.height + 1
        if self._tiers or (overflows and not cluster.is_torus):
            tree = len(self._tiers) * tiers.ROW
            self._strip = Box(rect.x + 3, _TOP + 3 + tree, rect.width - 6, 18)
            rect = rect._replace(
                y=_TOP + _STRIP + tree, height=max(rect.height - _STRIP - tree, 20)
            )
            self.grid, side = self._grid_in(subject, rect) if tree else (self.grid, side)
        self.viewport.moved &= before == self.grid
        whole = rect.height / self.grid.extent[1]
        self.set_viewport(
            Viewport(rect, self.grid.extent, side, min_scale=min(side, max(whole, 8)), max_scale=96)
        )

    @staticmethod
    def _grid_in(subject: Subject, rect: Box) -> tuple[NodeGrid, float]:
        cluster, room = subject.job.cluster, (rect.width - 6, rect.height)
        if cluster.is_torus:
            return TorusGrid.of(TorusOrder.of(subject.job, subject.plan), cluster.wraps, *room)
        return NodeGrid.within(cluster.nodes, cluster.devices_per_node, *room)

    def prepare_export(self) -> Point:
        devices = self.subject.job.cluster.devices if self.subject else 1
        return (1000, 440) if devices <= 64 else (1300, 680) if devices <= 512 else (1900, 1250)

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        theme = self.theme
        nodes = self.grid.nodes_in(self.viewport.visible)
        self._paint_nodes(sheet, nodes)
        self._paint_devices(sheet, self.grid.ranks_of(nodes))
        sheet.cover(self.viewport.margins(self.size), theme.background)
        self.viewport.paint_scroll_bars(sheet, theme.line)
        self._paint_heading(sheet, subject)
        self._paint_panel(sheet)
        if self._strip:
            self._paint_strip(sheet, self._strip, nodes)
            rank = self._rank(self.selection)
            tiers.paint_tiers(sheet, theme, self._strip, self._tiers, self._size, rank)

    def pick(self, x: float, y: float) -> Selection | None:
        if x > self.viewport.rect.right:
            return super().pick(x, y)
        rank = None
        if self._strip and self._strip.contains(x, y):
            rank = min(int((x - self._strip.x) / self._strip.width * self._size), self._size - 1)
        elif self.viewport.rect.contains(x, y):
            rank = self.grid.rank_at(*self.viewport.to_scene(x, y))
        return None if rank is None else Selection("device", rank)

    def outline(self, selection: Selection) -> Box | None:
        if (rank := self._rank(selection)) is None:
            return super().outline(selection)
        box = Box(*self._on_screen(self.grid.device_boxes(np.array([rank])))[0].tolist())
        return box if self.viewport.rect.contains(*box.centre) else None

    def activate(self, selection: Selection) -> bool:
        if selection.kind == "dimension":
            self.set_option("colour", str(selection.key))
        elif selection.kind == "group":
            names = set(self.grouped[1:]) ^ {selection.key}
            self.values["also"] = ",".join(n for n in self._dimensions if n in names) or "none"
            self.select(self.selection)
        return selection.kind in ("dimension", "group")

    def select(self, selection: Selection | None) -> None:
        super().select(selection)
        if selection:
            self.reveal(selection)

    def reveal(self, selection: Selection) -> None:
        if (rank := self._rank(selection)) is not None:
            self.viewport.reveal(Box(*self.grid.device_boxes(np.array([rank]))[0]))

    def describe(self, selection: Selection) -> str:
        if selection.kind == "dimension":
            return f"Click to colour by {selection.key}"
        if selection.kind == "group":
            return f"Click to add {selection.key} to the rank's group, or to take it out"
        if (rank := self._rank(selection)) is None:
            return ""
        groups = (
            f"{name} {d.coordinate(rank)} of {d.link.degree}: ranks {d.members_text(rank)}"
            for name, d in self._dimensions.items()
            if d.link.degree > 1
        )
        return "\n".join([self._place(rank), *groups])

    @property
    def _size(self) -> int:
        return self.grid.nodes * self.grid.per_node

    def _rank(self, selection: Selection | None) -> int | None:
        return selection.index("device", self._size) if self.subject and selection else None

    def _place(self, rank: int) -> str:
        if isinstance(self.grid, TorusGrid):
            order = self.grid.order
            *chip, _, number = order.places(np.array([rank]))[0].tolist()
            place = ", ".join(map(str, chip[: len(self.grid.wraps)]))
            return f"Rank {rank}: slice {number}, chip ({place})"
        node, device = divmod(rank, self.grid.per_node)
        return f"Rank {rank}: node {node}, device {device}"

    def marked(self, ranks: Ints) -> Ints:
        """Those in the selected rank's group, or on the selected stage."""
        if (rank := self._rank(self.selection)) is not None:
            mesh, together = self.along.mesh, np.ones(len(ranks), dtype=bool)
            for name, size, stride in zip(mesh.names, mesh.sizes, mesh.strides, strict=True):
                if name not in self._group_axes:
                    together &= ranks // stride % size == rank // stride % size
            return ranks[together]
        stages = marked_stages(self.subject, self.selection) if self.subject else ()
        if stages and self.subject and self.subject.job.mesh:
            return ranks
        if stages:
            on_stage: Ints = ranks[np.isin(self._dimensions["pp"].coordinates(ranks), stages)]
            return on_stage
        return ranks[:0]

    def _shades(self) -> list[str]:
        """From faint to strong, so that they differ in lightness and not in hue."""
        theme, count = self.palette, min(self.along.link.degree, _SHADES)
        colour = theme.dimension(self.along.name)
        return [
            theme.tint(colour, share) if share <= 1 else mix(colour, theme.text, share - 1)
            for share in np.linspace(0.14, min(0.4 + 0.2 * count, 1.4), count)
        ]

    def _levels(self, coordinates: Ints) -> Ints:
        degree = self.along.link.degree
        return coordinates * min(degree, _SHADES) // degree

    def _on_screen(self, boxes: Floats) -> Floats:
        placed: Floats = boxes * self.viewport.scale + (*self.viewport.point(0, 0), 0, 0)
        return placed

    def _paint_nodes(self, sheet: Sheet, nodes: Ints) -> None:
        theme, side = self.theme, self.viewport.scale
        boxes = self._on_screen(self.grid.node_boxes(nodes))
        sheet.boxes(boxes, theme.panel, theme.border, radius=side / 6, depth=Depth.BACKDROP)
        if isinstance(self.grid, TorusGrid):
            sheet.boxes(self._on_screen(self.grid.wires(nodes)), theme.muted, depth=Depth.LINES)
        if (size := min(0.48 * side, 12)) >= _SMALLEST_TEXT:
            brief = self.grid.columns < 3 and side <= 50
            for node, (x, y, width, _) in zip(nodes.tolist(), boxes.tolist(), strict=True):
                x, y = x + node_grid.PADDING * side + 1, y + node_grid.HEADER * side * 0.55
                sheet.text(
                    x, y, (TextRun(self.grid.label(node, brief), theme.muted),), size, room=width
                )

    def _paint_devices(self, sheet: Sheet, ranks: Ints) -> None:
        theme, side, shades = self.theme, self.viewport.scale, self._shades()

        def tiles(of: Ints) -> Floats:
            gap = max(round(side / 16), 1)
            exact = self._on_screen(self.grid.device_boxes(of))
            corners = exact[:, :2].round()
            return np.hstack([corners, (exact[:, :2] + side).round() - corners - gap])

        boxes, coordinates = tiles(ranks), self.along.coordinates(ranks)
        levels = self._levels(coordinates)
        for level, shade in enumerate(shades):
            sheet.boxes(boxes[levels == level], shade, radius=side / 10 if side > 24 else 0)
        marked = tiles(self.marked(ranks))
        # The halo keeps the outline visible on a shade of like colour.
        sheet.boxes(marked, None, theme.background, weight=min(side / 4, 4), depth=Depth.DETAILS)
        sheet.boxes(marked, None, theme.selection, weight=min(side / 9, 2.2), depth=Depth.MARKS)
        if (rank := self._rank(self.selection)) is not None:
            sheet.boxes(tiles(np.array([rank])), theme.selection, depth=Depth.MARKS)

        size = min(0.52 * side, 15, 0.86 * side / advance(str(self.along.link.degree - 1)))
        if size < _SMALLEST_TEXT or len(ranks) > _MAX_NUMBERS:
            return
        inks = [theme.ink_on(shade) for shade in shades]
        centres = (boxes[:, :2] + boxes[:, 2:] / 2).tolist()
        cells = zip(ranks.tolist(), coordinates.tolist(), levels.tolist(), centres, strict=True)
        for number, coordinate, level, (x, y) in cells:
            ink = theme.ink_on(theme.selection) if number == rank else inks[level]
            if side >= 56:
                sheet.text(x, y - 7, (TextRun(f"{self.along.name} {coordinate}", ink, True),), 12,
                           align=0.5, room=side - 4)  # fmt: skip
                sheet.text(x, y + 9, (TextRun(f"rank {number}", ink),), 9, align=0.5, room=side - 4)
            else:
                sheet.text(x, y, (TextRun(str(coordinate), ink),), size, align=0.5)

    def _paint_heading(self, sheet: Sheet, subject: Subject) -> None:
        theme, cluster, room = self.palette, subject.job.cluster, self.viewport.rect.width
        nodes = f"  in {counted(cluster.nodes, 'node')}"
        nodes = f"  in {slices_text(cluster)}" if cluster.is_torus else nodes
        name = TextRun(
            f"{cluster.devices:,} × {device_title(cluster.device.name)}", theme.text, bold=True
        )
        x = 11 + sheet.text(11, 14, (name,), 13, room=0.6 * room)
        sheet.text(x, 14, (TextRun(nodes, theme.muted),), 12, room=room - x)
        along = self.along
        key: tuple[TextRun, ...] = (
            TextRun("Number and shade: place along ", theme.muted),
            TextRun(along.name, theme.dimension(along.name), bold=True),
            TextRun("    0 ", theme.muted),
            *(TextRun("█", shade) for shade in self._shades()),
            TextRun(f" {along.link.degree - 1}" if along.link.degree > 1 else "", theme.muted),
        )
        if cluster.is_torus:
            key = (*key, TextRun("    x runs down, y across", theme.muted))
        sheet.text(11, 33, key, 10.5, room=room)

    def _paint_panel(self, sheet: Sheet) -> None:
        theme, rank, (width, height) = self.palette, self._rank(self.selection), self.size
        area = Box(width - _PANEL - 3, 30, _PANEL - 6, height - 34)
        title = TextRun("Dimensions, and their effective rates", theme.text, bold=True)
        if rank is not None:
            title, area = TextRun(self._place(rank), theme.selection, True), area._replace(y=44)
            area = area._replace(height=height - 46)
            size = self.along.mesh.group(rank, self._group_axes).size
            group = TextRun(f"Outlined: its {size:,} along ", theme.muted)
            names = axes_line(self.grouped, theme)
            sheet.text(area.x + 3, 33, (group, *names), 10.5, room=area.width)
        sheet.text(area.x + 3, 16, (title,), 11.5, room=area.width)
        panel.paint_dimensions(sheet, theme, area, self._dimensions, self.along, self.grouped, rank)

    def _paint_strip(self, sheet: Sheet, strip: Box, nodes: Ints) -> None:
        theme, along, shades = self.theme, self.along, self._shades()
        per_rank = strip.width / self._size
        edges = np.linspace(0, self._size, int(strip.width) + 1).astype(np.int64)
        cycle = along.run * along.link.degree
        if repeats := along.run * per_rank < 1 and cycle * per_rank < 2 * _SHADES:
            # Too fine to draw along the bar, so each slice holds every shade, stacked.
            for level, shade in enumerate(shades):
                band = strip.height / len(shades)
                sheet.box(strip._replace(y=strip.y + level * band, height=band), shade)
        else:
            levels = self._levels(along.coordinates(edges[:-1]))
            pixels = np.add.outer(np.arange(len(levels)), np.zeros(4)) * (1, 0, 0, 0)
            for level, shade in enumerate(shades):
                sheet.boxes(pixels[levels == level] + (strip.x, strip.y, 1, strip.height), shade)
        if (rank := self._rank(self.selection)) is not None:
            members = along.mesh.group(rank, self._group_axes).ranks().ravel()
            for pixel in np.flatnonzero(np.bincount((members * per_rank).astype(np.int64))):
                sheet.box(Box(strip.x + pixel - 1, strip.bottom + 2, 2, 5), theme.selection)
        first, last = (int(nodes[0]), int(nodes[-1])) if len(nodes) else (0, 0)
        per_node = per_rank * self.grid.per_node
        seen = strip._replace(x=strip.x + first * per_node, width=(last + 1 - first) * per_node)
        sheet.box(seen.grown(1.5), None, theme.text, weight=1.5, depth=Depth.MARKS)
        note = f"Bar: all {self._size:,} ranks"
        if repeats:
            note += f", where {along.name} repeats every {cycle:,}"
        note += f". Below: nodes {first:,} to {last:,}."
        below = TextRun(note, theme.muted)
        sheet.text(strip.x, strip.bottom + 16, (below,), 10.5, room=strip.width)
