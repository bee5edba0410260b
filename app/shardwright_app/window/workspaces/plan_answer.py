"""The top of Plan: the chosen plan with one button, its rivals, and the settings that gain."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from shardwright.core.units import format_count
from shardwright.cost.estimate import Estimate
from shardwright.formats.exporters.export import TARGETS, own_target
from shardwright.formats.exporters.target import Launcher
from shardwright.spec.custom_graph import ProgramModel
from shardwright_app.figures.toolkit.text import TextRun
from shardwright_app.fit_phrases import METHOD_NAMES, point_settings
from shardwright_app.phrases import clipped, host_memory
from shardwright_app.plan_words import pace, plan_settings, rates, speed_beside
from shardwright_app.window.look.appearance import theme
from shardwright_app.window.state import wording
from shardwright_app.window.state.answers import plan_cards
from shardwright_app.window.state.answers.offers import (
    Offer,
    OfferFinder,
    WayOut,
    has_no_plan,
    remedy,
    unbuildable,
)
from shardwright_app.window.state.importing import own_file
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets import common
from shardwright_app.window.widgets.answer_cards import (
    MemoryGauge,
    OfferRow,
    RivalCard,
    answer_height,
    degrees_line,
    listed,
)
from shardwright_app.window.widgets.common import button, column, digits_px, dim, label, panel, row
from shardwright_app.window.widgets.views import LONGEST_BUTTON

_OFFERS_UNDER_RIVALS, _OFFERS_ALONE = 2, 4
# In widths of a digit. In less, only one rival has room.
_WIDE_DIGITS = 118
_REFUSAL_CHARACTERS = 150


def _brief(refusal: str) -> str:
    """The card has room for two lines."""
    return (
        refusal
        if len(refusal) <= _REFUSAL_CHARACTERS
        else f"{refusal.partition(':')[0]}; Notes says why"
    )


class PlanAnswer(QFrame):
    remedy_requested = Signal(object)
    export_requested = Signal()
    difference_requested = Signal()
    debug_requested = Signal()
    reason_requested = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.finder = session, OfferFinder(session)
        self._remedy: WayOut | None = None
        self.caption = label(tone="accent", scale="caption")
        self.use_best = button("Use the recommended", lambda: session.remove("plan"), look="link")
        self.why = button("Why this plan?", self.reason_requested.emit, look="link")
        self.pace, self.degrees = label(wraps=True, scale="title"), label(wraps=True, scale="large")
        self.settings, self.rates = label(wraps=True), label(wraps=True, tone="muted")
        self.primary = button("", self._act, look="primary")
        self.memory = MemoryGauge()
        self._figures = QWidget()
        column(self._figures, self.pace, self.degrees, self.settings, self.rates, gap=2)
        self.card = panel("chosen")
        self.card.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        top = row(self.caption, None, self.why, self.use_best)
        layout = column(self.card, top, self._figures, gap=2, margins=(16, 10, 16, 12))
        layout.addStretch(1)
        layout.addSpacing(4)
        layout.addLayout(bottom := row(self.primary, self.memory, growing=self.memory, gap=16))
        bottom.setAlignment(self.primary, Qt.AlignmentFlag.AlignLeft)

        self.rivals = [RivalCard(), RivalCard()]
        for card in self.rivals:
            card.pressed.connect(lambda card=card: self._take_rival(card))
        self.offers = [OfferRow(self._take_offer) for _ in range(_OFFERS_ALONE)]
        self.remark = label(wraps=True, tone="muted")
        self.remark.setIndent(4)
        self._beside = QWidget()
        self._beside.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        column(
            self._beside, row(*self.rivals, gap=10), *self.offers, self.remark, gap=6
        ).addStretch(1)
        self.setLayout(both := row(self.card, self._beside, gap=10))
        self._row = both
        both.setStretch(1, 1)
        both.setContentsMargins(12, 10, 12, 6)
        self.setMinimumHeight(answer_height(self))
        self.setFocusProxy(self.primary)

    @property
    def _is_program(self) -> bool:
        return self._session.job is not None and isinstance(self._session.job.model, ProgramModel)

    def display(self) -> None:
        session = self._session
        self.finder.follow(True)
        offers, obstacle, mine = self.finder.offers, wording.obstacle(session), session.mine
        self._remedy = remedy(session, offers)
        if self._remedy and self._remedy.action == "plan":  # This is where it would lead.
            self._remedy = self._last_resort()
        estimate = wording.headline(mine.sharded) if mine and not obstacle else None
        self._show_plan(estimate, obstacle)
        self._show_button(estimate)
        taken = self._remedy.action if self._remedy else None
        if estimate and has_no_plan(session) and not (session.job and session.job.plan):
            self._show_miss(estimate, next((o for o in offers if o.changes is taken), None))
        own = (*self._solvers_offer(), *self._fits_offer(estimate))
        offers = (*own, *(o for o in offers if o.changes is not taken))
        rivals = [] if session.ranking_stale and obstacle else plan_cards.rivals(session)
        wide = self.width() > digits_px(self, _WIDE_DIGITS)
        for number, card in enumerate(self.rivals):
            card.display(rivals[number] if number < min(len(rivals), 1 + wide) else None)
        offers = offers[: _OFFERS_UNDER_RIVALS if rivals else _OFFERS_ALONE]
        for number, line in enumerate(self.offers):
            line.display(offers[number] if number < len(offers) else None)
        self.remark.setText("" if offers else self._remark(estimate))
        self.remark.setVisible(bool(self.remark.text()))
        self._beside.setVisible(session.error is None)
        self._row.setStretch(0, 1 if wide else 2)
        self._beside.setEnabled(not (session.subject_stale and not obstacle))
        for part in (self._figures, self.memory, self._beside):
            dim(part, session.subject_stale and not obstacle)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.isVisible() and event.oldSize().width() != self.width():
            self.display()

    def _show_plan(self, estimate: Estimate | None, obstacle: str) -> None:
        session = self._session
        has_plan = session.document.now.data.get("plan") is not None and not session.has_mesh
        is_best = estimate is not None and plan_cards.chosen_caption(session) == "Recommended"
        self.why.setVisible(is_best and session.ranking is not None and not session.ranking_stale)
        # Without a plan, a program has its own sharding and not the search's.
        self.use_best.setText(
            "Use the program's own" if self._is_program else "Use the recommended"
        )
        is_best &= not self._is_program
        self.use_best.setVisible(has_plan and session.error is None and not is_best)
        for part in (self.degrees, self.rates, self.memory):
            part.setVisible(estimate is not None)
        blocked = bool(obstacle) or (estimate is not None and estimate.verdict == "fails")
        common.restyle(self.caption, "tone", "error" if blocked else "accent")
        if estimate is None:
            self.caption.setText("NO ANSWER YET" if obstacle else "SEARCHING")
            self.pace.setText(
                plan_cards.obstacle_title(session) if obstacle else "Finding the best plan…"
            )
            self.settings.setText(clipped(wording.sentence(obstacle), 240) if obstacle else "")
            return
        host = [f"offloads {host_memory(estimate)} to each host"] if estimate.host_gib else []
        fsdp = session.mine and estimate.plan.zero > 1 and session.mine.job.framework.fsdp_name
        engine = [f"through {fsdp}"] if fsdp else []
        pins = ["without your pins"] if session.mine and session.mine.sharded.cannot_run else []
        if not session.subject_stale:
            self.caption.setText(plan_cards.chosen_caption(session).upper())
        self.pace.setText(pace(estimate))
        common.set_line(self.degrees, degrees_line(estimate.plan))
        self.settings.setText(listed([*plan_settings(estimate.plan), *engine, *host, *pins]))
        refusal = unbuildable(session)
        self.rates.setText(
            wording.sentence(_brief(refusal)) if refusal else listed(rates(estimate))
        )
        common.restyle(self.rates, "tone", "warning" if refusal else "muted")
        self.rates.setToolTip(
            common.tooltip("First, the range in which the real step is likely to be.")
        )
        self.memory.display(estimate)

    def _show_miss(self, closest: Estimate, way_out: Offer | None) -> None:
        """Its time is no answer, since it would not run."""
        self.pace.setText("No plan fits in memory")
        common.set_line(
            self.degrees, (TextRun("The closest: ", theme().text), *degrees_line(closest.plan))
        )
        outcome = way_out and f"{way_out.title}: {way_out.outcome}. {way_out.needs}"
        self.rates.setText(outcome or "")

    def _show_button(self, estimate: Estimate | None) -> None:
        session, job = self._session, self._session.job
        text = "Get the sharding code"
        if has_no_plan(session) and not self._remedy:
            text = "Looking for a way out…"
        elif self._remedy:
            text = clipped(self._remedy.text, LONGEST_BUTTON)
        elif own_file(session.document):
            text = "Update my script"
        elif self._is_program:
            text = "See its collectives"
        elif job is None:
            text = "Get the launch script"
        elif isinstance(to := TARGETS.get(own_target(job) or ""), Launcher):
            text = f"Get the launch {'script' if to.forms[to.default_form] == '.sh' else 'file'}"
        self.primary.setText(common.plain(text))
        looking = has_no_plan(session)
        self.primary.setEnabled(bool(self._remedy or (estimate and not looking)))

    def _last_resort(self) -> WayOut | None:
        if self.finder.task.activity or not self._session.search_ended:
            return None
        if self._session.document.can_undo:
            return WayOut("Undo the last edit", "undo")
        return WayOut("Choose another device", "field", "cluster.device")

    def _solvers_offer(self) -> list[Offer]:
        mine, solvers = self._session.mine, self._session.solvers
        if not (mine and solvers and solvers.estimate.step_s < mine.estimate.step_s):
            return []
        return [Offer("The solver's sharding", speed_beside(solvers.estimate, mine.estimate), {})]

    def _fits_offer(self, estimate: Estimate | None) -> list[Offer]:
        """Fit tries settings that the search takes as given, so its answer may be better."""
        if (pick := self._session.fit_pick) is None or pick.job == self._session.job:
            return []
        if estimate and estimate.verdict != "fails" and pick.tokens_per_s <= estimate.tokens_per_s:
            return []
        title = f"Fit's set-up: {METHOD_NAMES[pick.method]}"
        rate = f"{format_count(pick.tokens_per_s)} tokens/s"
        return [Offer(title, rate, {}, f"With {point_settings(pick)}.", fit_point=pick)]

    def _remark(self, estimate: Estimate | None) -> str:
        task = self.finder.task
        if task.activity:
            return "" if has_no_plan(self._session) else "Looking for faster settings…"
        if task.result is not None and not task.result:
            fits = estimate is not None and estimate.verdict != "fails"
            return (
                "No setting was found that makes it faster." if fits else "No small change helps."
            )
        return ""

    def _act(self) -> None:
        if self._remedy:
            self.remedy_requested.emit(self._remedy)
        elif self._is_program:
            self.debug_requested.emit()
        else:
            self.export_requested.emit()

    def _take_rival(self, card: RivalCard) -> None:
        unplanned = self.use_best.isVisible() and not self._is_program
        if card.rival and card.rival.recommended and unplanned:
            self._session.remove("plan")
        elif card.rival:
            self._session.use_plan(card.rival.estimate.plan)

    def _take_offer(self, offer: Offer) -> None:
        if offer.fit_point:
            self._session.use_fit(offer.fit_point)
        elif offer.changes:
            self._session.apply(offer.changes)
        else:
            self.difference_requested.emit()
