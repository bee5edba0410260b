"""The Graph view: blocks that fold, their operators from the top down, and the collectives."""

from matplotlib.figure import Figure

from shardwright.planning.ilp.description import Description, ShardedOperator
from shardwright_app.figures.lazy_data import missing_fields
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.subject import Subject
from shardwright_app.figures.toolkit.sheet import Box, Point, Sheet
from shardwright_app.figures.toolkit.text import Line, width_of
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.toolkit.viewport import Viewport
from shardwright_app.figures.view import Option, View
from shardwright_app.figures.views.graph import tooltips
from shardwright_app.figures.views.graph.blocks import Diagram
from shardwright_app.figures.views.graph.cards import CardFactory
from shardwright_app.figures.views.graph.diagram_cache import DiagramCache
from shardwright_app.figures.views.graph.heat import HEATS, Heat, heat_of
from shardwright_app.figures.views.graph.legend import legend_entries
from shardwright_app.figures.views.graph.minimap import Minimap
from shardwright_app.figures.views.graph.painter import Painter
from shardwright_app.figures.views.graph.scene import HEADER, Page, Scene
from shardwright_app.figures.views.graph.traffic import PlacedTraffic
from shardwright_app.figures.wording import SMALL, TOP, heading, plan_line
from shardwright_app.phrases import costliest, job_title

_LEGEND_ROW, _LEGEND_GAP = 14.5, 13.0
# From these widths, one row holds the key, and two.
_WIDE_PX, _NARROW_PX = 1030, 600
# Between rows: as a rule, where that would cut a layer, and where there is height to spare.
_GAP, _TIGHT_GAP, _WIDEST_GAP = 28.0, 20.0, 38.0
_READABLE_ZOOM, _LARGEST_FIRST_ZOOM, _EXPORT_ZOOM = 0.82, 1.45, 1.9
# Smaller text is better than a page that is cut at its sides, down to this zoom.
_WHOLE_WIDTH_ZOOM = 0.72
_NOTHING = Description({}, (), (), ())


class GraphView(View):
    title = "Graph"
    lazy_fields = ("collectives", "diagram_cache")
    options = (
        Option("backward", "Backward", True),
        Option("parameters", "Weights", True),
        Option("heat", "Heat", HEATS[0], HEATS),
    )

    def __init__(self, figure: Figure, theme: Theme) -> None:
        super().__init__(figure, theme)
        self._cache = DiagramCache(_NOTHING)
        self._diagrams: list[Diagram] = []
        self._factory = CardFactory((), theme, True)
        self._traffic, self._heat = PlacedTraffic({}, ()), Heat({}, "")
        self.scene = Scene(Page((), (), _GAP), (1, 1), self._factory, self._traffic)
        self._opened: set[str] = set()
        self._stressed: set[Selection] = set()
        self._key: list[Line] = []
        # The first picture is of this operator's block. It is chosen once for a plan, so that
        # neither a pin nor the solver's sharding moves the picture.
        self._focus: ShardedOperator | None = None
        self._focused_plan = ""
        self._gap, self._least = _GAP, (1.0, 1.0)
        self._exporting = False

    def prepare(self, subject: Subject) -> None:
        description, values = subject.sharded.description, self.values
        if self._cache.description is not description:
            old, new = (
                {op.name for op in d.operators} for d in (self._cache.description, description)
            )
            if old != new:
                self._diagrams, self._focused_plan, self.viewport.moved = [], "", False
            self._cache = DiagramCache(description)
        if subject.diagram_cache and subject.diagram_cache.description is description:
            self._cache = subject.diagram_cache
        missing = missing_fields(self.lazy_fields, subject)
        if missing and (self._diagrams or "diagram_cache" in missing):
            return  # The last picture stays until this one is whole.
        operators, common = self._cache.operators, self._cache.common
        self._diagrams = self._cache.diagrams[bool(values["parameters"])]
        entries = subject.collectives.entries if subject.collectives else ()
        shown = [entry for entry in entries if values["backward"] or entry.phase == "forward"]
        self._traffic = PlacedTraffic(self._cache.places, shown)
        self._heat = heat_of(str(values["heat"]), description, self._traffic)
        self._factory = CardFactory(common, self.palette, bool(values["backward"]))
        self._stressed = {
            key for key, op in operators.items() if (op.differs if op.kind.computes else op.pinned)
        }
        self._key = legend_entries(description, self.theme, self._traffic, self._heat, common)
        if self._focused_plan != subject.plan.name and not self.viewport.moved:
            self._focused_plan = "" if missing else subject.plan.name
            self._choose_focus()

    def arrange(self, subject: Subject) -> None:
        width, height = self.size
        top = TOP if self._exporting else 0
        rect = Box(0, top, width, height - top - _LEGEND_ROW * len(self._legend_rows(width)))
        gap, scale = (_GAP, _EXPORT_ZOOM) if self._exporting else self._first_picture(rect)
        if not self.viewport.moved:
            self._gap, self._least = gap, (rect.width / scale, rect.height / scale)
        page = Page(self._diagrams, self._opened, self._gap)
        self.scene = Scene(page, self._least, self._factory, self._traffic)
        viewport = Viewport(rect, self.scene.size, scale, max_scale=4)
        viewport.min_scale = min(scale, viewport.fit_scale, 1)
        if self._focus and not self.viewport.moved:
            self._show_focus(viewport, self._focus)
        self.set_viewport(viewport)

    def fit(self) -> None:
        """Back to the first picture; from there, if it scrolls, out to the whole."""
        viewport = self.viewport
        if viewport.moved or viewport.scale <= viewport.fit_scale:
            super().fit()
        else:
            viewport.zoom(0, 0, 0)

    def prepare_export(self) -> Point:
        self._exporting, self._opened = True, {diagram.block.name for diagram in self._diagrams}
        super().fit()
        width, height = (_EXPORT_ZOOM * s for s in Page(self._diagrams, self._opened, _GAP).size)
        return width, height + TOP + _LEGEND_ROW * len(self._legend_rows(width))

    def paint(self, sheet: Sheet, subject: Subject) -> None:
        if not self._diagrams:
            self.say(sheet, f"Laying out {len(self._cache.description.operators):,} operators…")
            return
        theme, viewport, width = self.palette, self.viewport, self.size[0]
        rect, selected, block_s = viewport.rect, self.selection, self._traffic.block_s
        if (block := self._block_of(selected)) and block not in self._opened:
            selected = Selection("block", block)
        minimap = self._minimap
        marks = selected, self._stressed, self._heat, block_s
        Painter(sheet, viewport, theme, *marks, minimap.area if minimap else None).scene(self.scene)
        if minimap:
            minimap.paint(sheet, theme, self.scene, self._heat)
        sheet.cover(viewport.margins(self.size), theme.background)
        if self._exporting:
            entries = subject.collectives.entries if subject.collectives else ()
            below = plan_line(subject.plan, theme)
            heading(sheet, theme, width, job_title(subject.job), costliest(entries), below)
        for number, row in enumerate(self._legend_rows(width)):
            x, y = 10.0, rect.bottom + (number + 0.5) * _LEGEND_ROW
            for entry in row:
                x += sheet.text(x, y, entry, SMALL, room=width - x) + _LEGEND_GAP

    def pick(self, x: float, y: float) -> Selection | None:
        if not self.viewport.rect.contains(x, y):
            return None
        if (minimap := self._minimap) and minimap.area.contains(x, y):
            return Selection("place", minimap.to_scene(x, y))
        return self.scene.at(*self.viewport.to_scene(x, y), reach=5 / self.viewport.scale)

    def outline(self, selection: Selection) -> Box | None:
        frame = self._frame_of(str(selection.key)) if selection.kind == "block" else None
        box = frame._replace(height=HEADER) if frame else self.scene.locate(selection)
        return box and self.viewport.box(box).grown(0 if box.width else 5)

    def activate(self, selection: Selection) -> bool:
        match selection:
            case Selection("place", (float(x), float(y))):
                seen, self.viewport.moved = self.viewport.visible, True
                self.viewport.scroll_to(x - seen.width / 2, y - seen.height / 2)
            case Selection("block", str(name)) if self.subject:
                self._opened ^= {name}
                self.viewport.moved = True
                self.arrange(self.subject)
                frame, seen = self._frame_of(name), self.viewport.visible
                if frame and frame.bottom > seen.bottom:
                    self.viewport.scroll_to(
                        seen.x, min(frame.y, frame.bottom - seen.height + 8) - 4
                    )
            case _:
                return False
        return True

    def reveal(self, selection: Selection) -> None:
        block = self._block_of(selection)
        if block and block not in self._opened:
            self.activate(Selection("block", block))
        if box := self.scene.locate(selection):
            if self.viewport.scale < _WHOLE_WIDTH_ZOOM:
                self.viewport.zoom(0, 0, 1 / self.viewport.scale)
            self.viewport.reveal(box)

    def describe(self, selection: Selection) -> str:
        if operator := self._cache.operators.get(selection):
            leaving = [edge for edge in self._cache.edges.values() if edge.source == operator.name]
            return tooltips.operator_text(operator, leaving)
        if edge := self._cache.edges.get(selection):
            return tooltips.edge_text(edge)
        for diagram in self._diagrams:
            if selection == Selection("block", name := diagram.block.name):
                return f"{diagram.title}\nClick to {'fold' if name in self._opened else 'open'}"
        return ""

    @property
    def _minimap(self) -> Minimap | None:
        box = self.selection and self.scene.locate(self.selection)
        return Minimap.of(self.viewport, self.viewport.box(box) if box else None)

    def _choose_focus(self) -> None:
        """The costliest collective's block is open, and so are the layers."""
        main = max(self._diagrams, key=lambda d: d.block.repeats * len(d.members))
        self._opened, self._focus = {main.block.name}, next(iter(main.members), None)
        if self._traffic.costliest:
            place, block = self._traffic.costliest
            edge = self._cache.edges.get(place)
            names = (edge.target, edge.source) if edge else (place.key,)
            ends = [self._cache.operators[Selection("operator", name)] for name in names]
            self._focus = next((end for end in ends if end.block == block), self._focus)
            is_layers = any(d.block.name == block and d.block.repeats > 1 for d in self._diagrams)
            self._opened = {block} if is_layers else {block, main.block.name}

    def _first_picture(self, rect: Box) -> tuple[float, float]:
        """The gap and the zoom: of the whole page if that reads, or else of one whole block."""
        roomy, tight = (Page(self._diagrams, self._opened, gap) for gap in (_GAP, _TIGHT_GAP))
        widest = min(rect.width / roomy.size[0], _LARGEST_FIRST_ZOOM)
        if widest < _WHOLE_WIDTH_ZOOM:
            widest = _READABLE_ZOOM
        focused = [d for d in self._diagrams if self._focus and d.block.name == self._focus.block]
        for page, height, least in (
            (roomy, roomy.size[1], min(widest, 1)),
            (tight, tight.size[1], _READABLE_ZOOM),
            *((roomy, roomy.height_of(d) + 4, min(widest, 1)) for d in focused),
            *((tight, tight.height_of(d) + 4, _READABLE_ZOOM) for d in focused),
        ):
            if rect.height / height >= least:
                scale = min(rect.height / height, widest)
                return self._spread(page.gap, rect.height / scale), scale
        return _GAP, min(widest, 1.1)

    def _spread(self, gap: float, height: float) -> float:
        """The gap at which the page fills a height, so that collectives stand clear of the rows."""
        now, wider = (Page(self._diagrams, self._opened, each).size[1] for each in (gap, gap + 1))
        spare = max(height - now - 1, 0) / max(wider - now, 1)
        return min(gap + spare, _WIDEST_GAP)

    def _show_focus(self, viewport: Viewport, focus: ShardedOperator) -> None:
        frame, seen = self._frame_of(focus.block), viewport.visible
        box = self.scene.locate(Selection("operator", focus.name))
        if frame and box:
            y = frame.centre[1] - seen.height / 2
            if frame.height > seen.height:
                y = min(max(box.y - seen.height / 2, frame.y - 4), frame.bottom + 4 - seen.height)
            # Weights, and their collectives, stand to the left of their operator.
            viewport.scroll_to(box.centre[0] - 0.6 * seen.width, y)

    def _frame_of(self, block: str) -> Box | None:
        return next((frame for d, frame in self.scene.frames if d.block.name == block), None)

    def _block_of(self, selection: Selection | None) -> str | None:
        owner = selection and (
            self._cache.operators.get(selection) or self._cache.edges.get(selection)
        )
        blocks = {diagram.block.name for diagram in self._diagrams}
        return owner.block if owner and owner.block in blocks else None

    def _legend_rows(self, width: float) -> list[list[Line]]:
        """In the window their number is fixed, so that no sharding's key moves the graph."""
        rows: list[list[Line]] = [[]]
        used = 0.0
        for entry in self._key:
            needed = width_of(entry, SMALL) + _LEGEND_GAP
            if rows[-1] and used + needed > width - 4:
                rows.append([])
                used = 0.0
            rows[-1].append(entry)
            used += needed
        return (
            rows
            if self._exporting
            else [*rows, [], []][: 1 + (width < _WIDE_PX) + (width < _NARROW_PX)]
        )
