"""Finds an operator, a collective, a stage or a device by name."""

import re

from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtWidgets import QCompleter, QLineEdit

from shardwright.planning.ilp.shard import Sharded
from shardwright_app.figures.selection import Selection
from shardwright_app.window.state.session import Session
from shardwright_app.window.widgets.common import tooltip

_ABOUT = "Part of an operator's name, a collective such as all-gather, `stage 2` or `device 17`."


class Finder(QLineEdit):
    found = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(placeholderText="Find an operator (Ctrl+F)", clearButtonEnabled=True)
        self._session = session
        self._sharded: Sharded | None = None
        self._known: dict[str, Selection] = {}
        self._names = QStringListModel(self)
        self.setAccessibleName("Find")
        self.setToolTip(tooltip(_ABOUT))
        self.setAcceptDrops(False)
        # Or it would take the focus, and Ctrl+Z with it, from a part that is hidden.
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        completer = QCompleter(self._names, self)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        completer.activated.connect(self._find)
        self.setCompleter(completer)
        self.textEdited.connect(lambda: self._list())
        self.returnPressed.connect(lambda: self._find(self.text()))

    def begin(self) -> None:
        self.setFocus()
        self.selectAll()

    def _list(self) -> None:
        subject = self._session.subject
        if subject and subject.sharded is not self._sharded:
            self._sharded, self._known = subject.sharded, _named(subject.sharded)
            self._names.setStringList(list(self._known))

    def _find(self, text: str) -> None:
        self._list()
        word, job = text.strip().lower(), self._session.job
        rank = re.fullmatch(r"(?:device|rank)?\s*([0-9]{1,9})", word)
        if rank and job and int(rank[1]) < job.cluster.devices:
            self.found.emit(Selection("device", int(rank[1])))
        elif names := [name for name in self._known if word and word in name.lower()]:
            # `up` means decoder.up, sooner than decoder.up_weight.
            best = min(names, key=lambda name: not f".{name.lower()}".endswith(f".{word}"))
            self.found.emit(self._known[best])


def _named(sharded: Sharded) -> dict[str, Selection]:
    description = sharded.description
    known = {op.name: Selection("operator", op.name) for op in description.operators}
    for edge in sorted(description.edges, key=lambda edge: not edge.forward_s):
        moves = dict.fromkeys(t.collective.replace("_", "-") for t in edge.forward + edge.backward)
        name = f"{edge.source} → {edge.target}  {', '.join(moves)}".strip()
        known[name] = Selection("edge", (edge.source, edge.target, edge.input))
    return known | {f"stage {n}": Selection("stage", n) for n in range(sharded.estimate.plan.pp)}
