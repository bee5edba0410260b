"""The Improve tab: why the plan does not fit, and small changes with a button for each."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QFrame, QHBoxLayout, QVBoxLayout

from shardwright.planning.improve.change import Change
from shardwright_app.phrases import clipped
from shardwright_app.window.state import wording
from shardwright_app.window.state.answers.advice import (
    Adviser,
    Suggestion,
    Suggestions,
    with_offers,
)
from shardwright_app.window.state.answers.offers import Offer
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.cards import CardList
from shardwright_app.window.widgets.common import button, label, tooltip

# A pipeline's layout can run to hundreds of characters, with nowhere to wrap.
_LONGEST_LINE = 56


class SuggestionCard(QFrame):
    def __init__(self, suggestion: Suggestion, session: Session) -> None:
        super().__init__()
        self.apply = button("Apply", partial(_apply, session, suggestion))
        self.apply.setAccessibleName(f"Apply {suggestion.title}")
        self.title = label(suggestion.title, wraps=True, bold=True)
        self.marks = label(suggestion.marks, wraps=True, tone="warning")
        cut = (clipped(line, _LONGEST_LINE) for line in suggestion.diff)
        self.diff = label("\n".join(cut), wraps=True, tone="muted")
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(self.font().pointSizeF() * 0.9)
        self.diff.setFont(font)
        self.diff.setToolTip(tooltip("\n".join(suggestion.diff)))
        self.diff.setAlignment(Qt.AlignmentFlag.AlignTop)
        words = QVBoxLayout()
        words.setSpacing(2)
        words.addWidget(self.title)
        words.addWidget(label(suggestion.figures, wraps=True))
        if suggestion.marks:
            words.addWidget(self.marks)
        words.addStretch()
        self.setProperty("look", "card")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(12, 8, 12, 8)
        layout.setSpacing(16)
        layout.addLayout(words, 6)
        layout.addWidget(self.diff, 5)
        layout.addWidget(self.apply, alignment=Qt.AlignmentFlag.AlignTop)


class Improvements(CardList[Suggestion, SuggestionCard]):
    def __init__(self, session: Session) -> None:
        super().__init__("Improve", partial(SuggestionCard, session=session))
        self.adviser = Adviser(session)

    def display(self, session: Session, in_front: bool, offers: Sequence[Offer]) -> None:
        """`offers` are those of the cards above, which have room for only a few."""
        self.adviser.follow(in_front)
        task = self.adviser.task
        found: Suggestions | None = task.result and with_offers(task.result, offers, session.plan)
        obstacle = task.error or ("" if task.activity else wording.obstacle(session))
        lead = found.lead if found else obstacle or "Looking for small changes…"
        if found and session.job and session.job.sharding.pins:
            lead = f"These figures are without your pins. {lead}"
        self.fill(lead, found.listed if found else ())


def _apply(session: Session, suggestion: Suggestion) -> None:
    if isinstance(suggestion.change, Change):
        session.use_change(suggestion.change)
    else:
        session.apply(suggestion.change)
