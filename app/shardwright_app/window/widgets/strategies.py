"""An operator's strategies, each with what pinning it would do, and the buttons that pin one."""

from functools import partial
from math import inf

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from shardwright.planning.ilp.explain import Alternative
from shardwright_app.figures.toolkit.text import Line, TextRun
from shardwright_app.figures.toolkit.theme import Theme
from shardwright_app.figures.wording import layout_line
from shardwright_app.window.look.appearance import theme
from shardwright_app.window.state.effect import signed_gib, signed_time
from shardwright_app.window.state.lazy_results import PricedStrategies
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.tasks.background_task import BackgroundTask
from shardwright_app.window.widgets.common import button, column, digits_px, label, row
from shardwright_app.window.widgets.rich_table import RichCell, RichColumn, RichTable

_LAYOUT = "The output's split dims, and under them the inputs'. +axis marks a partial sum."
_STEP = "What a pin would add to your step, with the other operators as they are."
_LEAST_GIB, _WIDE_DIGITS = 0.05, 80


class Strategies(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.priced: PricedStrategies | None = None
        self._by_pin: dict[str, Alternative] = {}
        self._state, self._narrow = "", True
        # Its items are the strategies' pins.
        self.table: RichTable[str] = RichTable("Strategies")
        self.table.activated.connect(lambda: self._pin(self.table.current))
        self.table.picked.connect(lambda _: self._enable())
        self.remark = label(wraps=True, tone="muted")
        keep = "Use the selected strategy in your sharding."
        self.pin = button("Pin", lambda: self._pin(self.table.current), keep)
        self.unpin = button("Unpin", partial(self._pin, None))
        strip = row(self.remark, self.unpin, self.pin, growing=self.remark)
        strip.setContentsMargins(8, 6, 8, 6)
        column(self, self.table, strip, gap=0)
        self.setFocusProxy(self.table)

    def display(self, task: BackgroundTask) -> None:
        self.priced = found = task.result if isinstance(task.result, PricedStrategies) else None
        self._by_pin = {a.pin: a for a in found.explained.alternatives} if found else {}
        self._state = task.error or ("Pricing…" if task.activity else "")
        job = self._session.job
        palette = theme().with_axes(job.mesh if job else ())
        columns: list[RichColumn[str]] = [
            RichColumn("Layout", partial(self._layout, palette), str, help=_LAYOUT),
            RichColumn("If pinned", self._step, lambda pin: self.added(pin)[0], 8, _STEP),
        ]
        if any(_LEAST_GIB <= abs(self.added(pin)[1]) < inf for pin in self._by_pin):
            columns.append(
                RichColumn("Memory", self._memory, lambda p: self.added(p)[1], 8, "Of a device.")
            )
        self._fit_rows()
        priced = all(pin in found.pinned for pin in self._by_pin) if found else False
        self.table.fill(
            columns, sorted(self._by_pin, key=self._order) if priced else [*self._by_pin]
        )
        self._enable()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_rows()

    def _fit_rows(self) -> None:
        """A narrow table has room for one input on a line."""
        self._narrow = self.width() < digits_px(self, _WIDE_DIGITS)
        inputs = (len(_inputs(each).split("; ")) for each in self._by_pin.values())
        self.table.set_lines(1 + (min(max(inputs, default=1), 3) if self._narrow else 1))

    def _order(self, pin: str) -> tuple[bool, float]:
        return not self._by_pin[pin].chosen, self.added(pin)[0]

    def added(self, pin: str) -> tuple[float, float]:
        """Seconds and GiB; infinite where they are not known."""
        if not (self.priced and (priced := self.priced.pinned.get(pin))):
            return inf, inf
        return (
            priced.step_s - self.priced.now.step_s,
            priced.device_gib - self.priced.now.device_gib,
        )

    def _layout(self, palette: Theme, pin: str) -> RichCell:
        strategy = self._by_pin[pin]
        mark = (TextRun("✓ ", palette.text, True),) if strategy.chosen else ()
        text, below = f"from {_inputs(strategy)}" * bool(strategy.inputs), list[Line]()
        for part in text.replace("; ", "\nand ").splitlines() if self._narrow else [text]:
            runs = layout_line(part, palette)
            below.append(tuple(r if r.bold else r._replace(colour=palette.muted) for r in runs))
        variant = (TextRun(f"  {strategy.variant}", palette.muted),) if strategy.variant else ()
        return RichCell(
            [(*mark, *layout_line(_split_dims(strategy.output), palette), *variant), *below]
        )

    def _step(self, pin: str) -> RichCell:
        time_s, muted = self.added(pin)[0], theme().muted
        if time_s == inf:
            known = self.priced and pin in self.priced.pinned
            return RichCell([(TextRun("cannot run" if known else "…", muted),)])
        ink = theme().verdicts["fits"] if time_s < -1e-9 else theme().text
        return RichCell([(TextRun(signed_time(time_s), ink),)])

    def _memory(self, pin: str) -> RichCell:
        priced = self.priced and self.priced.pinned.get(pin)
        if not priced:
            return RichCell([])
        verdict = {"fits": "", "tight": "tight", "fails": "too large"}[priced.verdict]
        size = TextRun(signed_gib(self.added(pin)[1]), theme().text)
        return RichCell([(size,), (TextRun(verdict, theme().verdicts[priced.verdict]),)])

    def _enable(self) -> None:
        current = self.table.current
        self.pin.setEnabled(current is not None and self.added(current)[0] < inf)
        self.remark.setText(self._in_full(current) if current else self._state)
        self.unpin.setVisible(bool(self.priced and self.priced.explained.operator.pinned))

    def _in_full(self, pin: str) -> str:
        """A narrow table may cut a layout."""
        strategy = self._by_pin[pin]
        text = _split_dims(strategy.output)
        if strategy.inputs:
            text += f", from {_inputs(strategy)}"
        if strategy.solved_s is None:
            return text
        solved = signed_time(strategy.solved_s)
        return f"{text}\nAbout {solved} a step if the solver chooses the rest anew."

    def _pin(self, text: str | None) -> None:
        if self.priced and (text is None or self.added(text)[0] < inf):
            self._session.pin({self.priced.explained.operator.name: text})


def _inputs(strategy: Alternative) -> str:
    inputs = list(map(_split_dims, strategy.inputs))
    if set(inputs) == {_split_dims(strategy.output)}:
        return "whole inputs" if inputs[0] == "whole" else "inputs split alike"
    while len(inputs) > 1 and inputs[-1] == "whole":  # As a scale and a bias are.
        inputs.pop()
    return "; ".join(inputs)


def _split_dims(layout: str) -> str:
    split = " ".join(word for word in layout.split() if {"/", "+"} & set(word))
    return f"partial sum {split}" if split.startswith("+") else split or "whole"
