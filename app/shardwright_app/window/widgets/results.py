"""The search's result in full: the ranked plans, and the candidates that each rule refused."""

from textwrap import wrap
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QMouseEvent

from shardwright.core.units import format_count
from shardwright.cost.estimate import Estimate
from shardwright.planning.search.search import Ranking
from shardwright_app.figures.toolkit.text import TextRun
from shardwright_app.names import in_words
from shardwright_app.phrases import device_memory
from shardwright_app.plan_words import DOT, plan_settings, plan_title, speed_beside
from shardwright_app.window.look.appearance import theme
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.answer_cards import degrees_line
from shardwright_app.window.widgets.common import dim, say_when_empty
from shardwright_app.window.widgets.rich_table import RichCell, RichColumn, RichTable, ShareBar

_RANK = (
    "By the time for a sequence. ≈ marks plans that the model cannot tell apart from the first: "
    "try a few of them. – marks faster ones that may run out of memory."
)
_RATE = "MFU is the model's FLOPs over the devices' peak."
_MEMORY = "All that the fullest device holds."


class PlansTab(RichTable[int]):
    """Its items are the indices of the session's listed plans."""

    compare_requested = Signal(int)

    def __init__(self) -> None:
        super().__init__("All plans")
        self.plans: tuple[Estimate, ...] = ()
        self._ranking: Ranking | None = None
        self._pointed_row = 0
        # The best plan is highlighted before it is picked.
        self.clicked.connect(lambda index: self.picked.emit(self.items[index.row()]))
        self.compare = QAction("Compare with this plan", self)
        self.compare.triggered.connect(self._compare)
        self.addAction(self.compare)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """The right button names a row without picking it."""
        self._pointed_row = self.rowAt(int(event.position().y()))
        if event.button() == Qt.MouseButton.LeftButton:
            super().mousePressEvent(event)

    def display(self, session: Session) -> None:
        self.plans, self._ranking = session.listed, session.ranking
        columns: list[RichColumn[int]] = [
            RichColumn("Rank", self._rank, int, 5, _RANK),
            RichColumn("Plan", self._plan, lambda n: plan_title(self.plans[n].plan)),
            RichColumn("Step", self._step, lambda n: self.plans[n].step_s, 14),
            RichColumn("Rate", self._rate, lambda n: -self.plans[n].tokens_per_s, 14, _RATE),
            RichColumn("Memory", self._memory, lambda n: self.plans[n].device_gib, 25, _MEMORY),
        ]
        self.fill(columns, range(len(self.plans)))
        # The row just picked stays while its plan is priced.
        if not session.ranking_stale and (session.checked or not session.subject_stale):
            plan = session.checked.plan if session.checked else session.plan
            self.mark(next((n for n, each in enumerate(self.plans) if each.plan == plan), None))
        self.setEnabled(not session.ranking_stale)
        dim(self.viewport(), session.ranking_stale)

    def _compare(self) -> None:
        if 0 <= self._pointed_row < len(self.items):
            self.compare_requested.emit(self.items[self._pointed_row])

    def _rank(self, index: int) -> RichCell:
        ranking, text = self._ranking, "–"
        if ranking and index < len(ranking.plans):
            tied = ranking.indistinct
            text = f"≈ {index + 1}" if tied > 1 and index < tied else str(index + 1)
        return RichCell([(TextRun(text, theme().muted),)])

    def _plan(self, index: int) -> RichCell:
        plan = self.plans[index].plan
        words = plan_settings(plan)
        if len({each.plan.global_batch for each in self.plans}) > 1:
            words.insert(0, f"global batch {plan.global_batch:,}")
        degrees = tuple(run._replace(bold=True) for run in degrees_line(plan))
        first, rest = (
            TextRun(DOT.join(part), theme().muted) for part in (["", *words[:2]], words[2:])
        )
        return RichCell([(*degrees, first), (rest,)])

    def _step(self, index: int) -> RichCell:
        """Finer than elsewhere, since neighbours differ in the fourth digit."""
        estimate = self.plans[index]
        step = (
            f"{estimate.step_s:,.2f} s"
            if estimate.step_s >= 1
            else f"{estimate.step_s * 1e3:.1f} ms"
        )
        return _pair(step, speed_beside(estimate, self.plans[0]) if index else "")

    def _rate(self, index: int) -> RichCell:
        estimate = self.plans[index]
        return _pair(f"{estimate.mfu:.1%} MFU", f"{format_count(estimate.tokens_per_s)} tokens/s")

    def _memory(self, index: int) -> RichCell:
        estimate = self.plans[index]
        ink, share = (
            theme().verdicts[estimate.verdict],
            min(estimate.device_gib / estimate.capacity_gib, 1),
        )
        warning = TextRun("" if estimate.verdict == "fits" else "may run out  ", ink)
        return RichCell(
            [(warning, TextRun(device_memory(estimate), theme().text))], ShareBar(1, share, ink)
        )


def _pair(first: str, second: str) -> RichCell:
    return RichCell([(TextRun(first, theme().text),), (TextRun(second, theme().muted),)])


class _Reason(NamedTuple):
    kind: str
    example: str
    plans: int


class Refused(RichTable[_Reason]):
    def __init__(self) -> None:
        super().__init__("Refused")
        say_when_empty(self, "No candidate was refused.")

    def display(self, session: Session) -> None:
        dim(self.viewport(), session.ranking_stale)
        reasons = _reasons(session.ranking) if session.ranking else []
        most = max((reason.plans for reason in reasons), default=1)

        def count(reason: _Reason) -> RichCell:
            share, text = reason.plans / most, TextRun(f"{reason.plans:,}", theme().text)
            return RichCell([(text,)], ShareBar(share, share, theme().accent))

        columns: list[RichColumn[_Reason]] = [
            RichColumn("Why", self._why, lambda r: r.kind),
            RichColumn("Candidates", count, lambda r: -r.plans, 16),
        ]
        self.fill(columns, reasons)

    def _why(self, reason: _Reason) -> RichCell:
        """The example starts beside the kind, and goes on below it."""
        room = int(self.columnWidth(0) / self.fontMetrics().horizontalAdvance("0"))
        lead = f"{reason.kind}.  "
        first, *rest = wrap(
            reason.example, max(room, 2 * len(lead)), initial_indent=" " * len(lead)
        )
        kind, ink = TextRun(lead, theme().text, True), theme().text
        return RichCell([(kind, TextRun(first.lstrip(), ink)), (TextRun(" ".join(rest), ink),)])


def _reasons(ranking: Ranking) -> list[_Reason]:
    ruled_out = [
        _Reason(
            "Not known to run" if each.rule.startswith("unverified") else "Cannot run",
            f"For example, {in_words(each.example)}",
            each.count,
        )
        for each in ranking.refused
    ]
    return ruled_out + [
        _Reason("Does not fit", f"Needs {band} more memory than there is", count)
        for band, count in ranking.over_memory.items()
    ]
