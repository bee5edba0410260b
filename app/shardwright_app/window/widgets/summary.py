"""The chosen plan at a glance."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QSizePolicy, QVBoxLayout, QWidget

from shardwright_app.window.state import wording
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.common import button, colour, dim, label, theme, tooltip

_FIGURES = 5
_MEMORY = 2


class Summary(QWidget):
    best_wanted = Signal()
    caveats_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.figures = [label(bold=True) for _ in range(_FIGURES)]
        self._captions = [label() for _ in range(_FIGURES)]
        self.plan, self.gain = label(wraps=True), label(wraps=True)
        self.use_best = button("Use the best", self.best_wanted.emit)
        self.use_best.setToolTip("Remove the job's plan, and show whichever ranks first.")
        self.caveats = button("", self.caveats_wanted.emit)

        self._numbers = QWidget()
        self._numbers.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        grid = QGridLayout(self._numbers)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(22)
        grid.setVerticalSpacing(0)
        for column, (figure, caption) in enumerate(zip(self.figures, self._captions, strict=True)):
            font = figure.font()
            font.setPointSizeF(font.pointSizeF() * 1.35)
            figure.setFont(font)
            grid.addWidget(figure, 0, column)
            grid.addWidget(caption, 1, column)
        grid.setColumnStretch(_FIGURES, 1)

        self._words = QWidget()
        lines = QVBoxLayout(self._words)
        lines.setContentsMargins(0, 0, 0, 0)
        lines.setSpacing(1)
        lines.addWidget(self.plan)
        lines.addWidget(self.gain)
        below = QHBoxLayout()
        below.addWidget(self._words, 1)
        below.addWidget(self.caveats)
        below.addWidget(self.use_best)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 4, 8, 4)
        layout.setSpacing(5)
        layout.addWidget(self._numbers)
        layout.addLayout(below)

    def display(self, session: Session) -> None:
        sharded = session.subject.sharded if session.subject else None
        shown = wording.figures(sharded.estimate) if sharded else []
        shown += [("", "")] * (_FIGURES - len(shown))
        for figure, caption, texts in zip(self.figures, self._captions, shown, strict=True):
            figure.setText(texts[0])
            caption.setText(texts[1])
            colour(caption, theme().muted)
        for part in (self._numbers, self._words):
            dim(part, session.subject_stale)
        self.use_best.setVisible(session.has_own_plan)
        self.caveats.setVisible(bool(sharded and sharded.estimate.caveats))
        if sharded is None:
            self.plan.clear()
            self.gain.clear()
            return
        estimate = sharded.estimate
        colour(self.figures[_MEMORY], theme().verdicts[estimate.verdict])
        colour(self.gain, theme().muted)
        lead = "Before the edit" if session.subject_stale else wording.standing(session)
        self.plan.setText(f"{lead}:  {', '.join(estimate.plan.words())}")
        self.gain.setText(wording.gain(sharded, working=session.activity is not None))
        self.gain.setToolTip(tooltip("\n".join(sharded.notes)))
        self.caveats.setText(wording.counted(len(estimate.caveats), "caveat"))
        self.caveats.setToolTip(tooltip("\n".join(estimate.caveats)))
