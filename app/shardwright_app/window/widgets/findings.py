"""What the framework would say of the chosen plan, with its fixes; and the estimate's caveats."""

from collections.abc import Callable, Mapping
from functools import partial
from textwrap import fill
from typing import Any

from PySide6.QtWidgets import QBoxLayout, QFrame

from shardwright.planning.check.check import Finding
from shardwright_app.names import in_words
from shardwright_app.window.state.forms.fields import with_labels
from shardwright_app.window.state.forms.labels import value_words
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.wording import sentence
from shardwright_app.window.widgets.cards import CardList
from shardwright_app.window.widgets.common import button, column, label, tooltip


class FindingCard(QFrame):
    def __init__(
        self, finding: Finding, apply: Callable[[Mapping[str, Any]], None], narrow: bool = False
    ) -> None:
        super().__init__()
        words = finding.message if narrow else in_words(with_labels(finding.message))
        self.message = label(sentence(words), wraps=True, tone=finding.severity)
        self.message.setToolTip(tooltip(finding.rule))
        self.setProperty("look", "" if narrow else "card")
        margins = (0, 0, 0, 4) if narrow else (12, 8, 12, 8)
        layout = column(self, self.message, gap=4, margins=margins)
        way = QBoxLayout.Direction.TopToBottom if narrow else QBoxLayout.Direction.LeftToRight
        fixes = QBoxLayout(way)
        for fix in finding.fixes:
            # A button cannot wrap its own text.
            text = fill(f"Use {fix.text}", 30 if narrow else 36, max_lines=3, placeholder=" …")
            tip = "\n".join(f"{key}: {value}" for key, value in fix.changes.items())
            fixes.addWidget(button(text, partial(apply, fix.changes), tip))
        if not narrow:
            fixes.addStretch()
        if finding.fixes:
            layout.addLayout(fixes)


class Findings(CardList[Finding, FindingCard]):
    count = 0

    def __init__(self, fix: Callable[[Mapping[str, Any]], None]) -> None:
        super().__init__("Notes", partial(FindingCard, apply=fix))

    def display(self, session: Session) -> None:
        mine, checked = session.mine, session.checked
        caveats = mine.estimate.caveats if mine else ()
        notes = (*session.findings, *(Finding("", "warning", text, (), ()) for text in caveats))
        lead = ""
        if session.job and checked and checked.valid:
            name = value_words("training.framework", session.job.framework.name)
            rest = "" if notes else ", and the estimate has no caveat"
            whose = "" if session.job.framework.name == "generic" else f" of {name}"
            lead = f"No rule{whose} refuses this plan{rest}."
        self.count = len(notes)
        self.fill(lead, notes)
