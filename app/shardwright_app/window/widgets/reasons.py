"""The Why tab: what the best plan loses without each of its degrees, or with another."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame, QWidget

from shardwright.cost.estimate import Estimate
from shardwright.planning.reports.reasons import Reason, reasons
from shardwright.spec.plan import Plan
from shardwright_app.plan_words import reason_words, why_recommended
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.cards import CardList
from shardwright_app.window.widgets.common import button, column, label, row

# A reason, and the plan that it is for.
_Item = tuple[Reason, Estimate]


class ReasonCard(QFrame):
    def __init__(self, item: _Item, compare: Callable[[Plan], None]) -> None:
        super().__init__()
        (title, detail), other = reason_words(*item), item[0].other
        self.title, words = label(title, wraps=True, bold=True), QWidget()
        column(words, self.title, *[label(detail, wraps=True)] if detail else [], gap=2)
        self.compare = button("Compare", lambda: compare(other.plan) if other else None)
        column(self, row(words, self.compare, growing=words, gap=16), margins=(12, 8, 12, 8))
        self.compare.setVisible(other is not None)
        self.setProperty("look", "card")


class Reasons(CardList[_Item, ReasonCard]):
    def __init__(self, session: Session, compare: Callable[[Plan], None]) -> None:
        super().__init__("Why", partial(ReasonCard, compare=compare))
        self.task = session.new_task()

    def display(self, session: Session, in_front: bool) -> None:
        ranking = None if session.ranking_stale else session.ranking
        if not (in_front and session.job and ranking and (best := ranking.best)):
            self.task.reset()
            self.fill("The reasons come once the search has a plan to recommend.", ())
            return
        self.task.run((session.job, best.plan), partial(reasons, session.job, best))
        whose = "" if session.plan == best.plan else "This is of the recommended plan. "
        found = tuple((reason, best) for reason in self.task.result or ())
        self.fill(f"{whose}{why_recommended(ranking)} {self.task.error}", found)
