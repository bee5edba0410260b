"""Fit: what can be trained on these GPUs, and the file that trains it."""

from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSizePolicy, QStackedLayout, QWidget

from shardwright.core.units import format_duration
from shardwright.cost.memory.peak import of_capacity
from shardwright.formats.exporters.export import TARGETS
from shardwright.planning.check.fixes import Fix
from shardwright.planning.fit.fit import FitResult, MethodFit, batch_fix
from shardwright.planning.fit.point import FitPoint
from shardwright.planning.fit.setups import METHODS, Method, own_method
from shardwright.spec.custom_graph import GraphModel
from shardwright.spec.job import Job
from shardwright_app import fit_phrases
from shardwright_app.figures.selection import Selection
from shardwright_app.figures.views.fit import FitView, cell_of
from shardwright_app.names import in_words
from shardwright_app.phrases import clipped, counted
from shardwright_app.plan_words import DOT
from shardwright_app.window.state import opening
from shardwright_app.window.state.answers.fitting import Fitter
from shardwright_app.window.state.answers.offers import WayOut, mend
from shardwright_app.window.state.forms.fields import with_labels
from shardwright_app.window.state.session import Session
from shardwright_app.window.state.wording import sentence
from shardwright_app.window.widgets import common
from shardwright_app.window.widgets.answer_cards import (
    ChoiceCard,
    MemoryGauge,
    answer_height,
    listed,
)
from shardwright_app.window.widgets.canvas import Canvas
from shardwright_app.window.widgets.common import button, column, dim, label, panel, row
from shardwright_app.window.widgets.inspector import Inspector
from shardwright_app.window.widgets.views import LONGEST_BUTTON, Veil
from shardwright_app.window.workspaces.workspace import Workspace

_NO_DECODER = (
    "Fit needs a model that a trainer can load. For a program or a graph, Plan says what fits"
)
_NOTES_IN_SIGHT = 2
_HOST = "Give the host's memory, and only what fits in it is offered."
_TO_COME = "For a job that Fit can try, this shows the sequence lengths and micro-batches that fit."


class MethodCard(ChoiceCard):
    """Pressed, it shows the method's fastest way; or where that does not fit, makes its fix."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.fix: Fix | None = None
        name = label(fit_phrases.METHOD_NAMES[method], bold=True)
        self.verdict, self.detail = label(), label(tone="muted")
        self.detail.setWordWrap(True)
        self.setAccessibleName(name.text())
        column(self, row(name, None, self.verdict), self.detail, gap=0, margins=(12, 4, 12, 5))

    def display(self, found: MethodFit, chosen: bool) -> None:
        point, self.fix = found.fastest, next(iter(found.fixes), None)
        self.verdict.setText(f"{point.tokens_per_s:,.0f} tokens/s" if point else "does not fit")
        detail = f"Use {self.fix.text}" if self.fix else "Not on these devices."
        if point:
            host = fit_phrases.host_need(point) if point.host_gib else "no offload"
            size = f"micro-batch {point.micro_batch}", f"{point.device_gib:.1f} GiB a device"
            detail = listed([*size, host, *["alters the numerics"] * point.alters_numerics])
        self.detail.setText(detail)
        common.restyle(self.verdict, "tone", "done" if point else "error")
        common.restyle(self.detail, "tone", "accent" if self.fix else "muted")
        common.restyle(self, "look", "chosen" if chosen else "choice")


class FitWorkspace(Workspace):
    title = "Fit"
    question = "What can I train on these GPUs?"
    chooses_set_up = True

    plan_requested = Signal()

    def __init__(self, session: Session, inspector: Inspector) -> None:
        super().__init__(session, inspector)
        self.fitter = Fitter(session)
        self._remedy: WayOut | None = None
        self._entered_with: Job | None = None
        self.caption = label(tone="accent", scale="caption")
        self.plan = button("Open it in Plan", self._open_in_plan, look="link")
        self.headline, self.size_words = (
            label(wraps=True, scale="title"),
            label(wraps=True, bold=True),
        )
        self.settings, self.installs = label(wraps=True), label(wraps=True, tone="muted")
        self.primary, self.memory = button("", self._act, look="primary"), MemoryGauge()
        self.batch, self.shrink = label(wraps=True), button("", self._shrink_batch, look="link")
        self._figures, batch = QWidget(), row(self.batch, self.shrink, growing=self.batch)
        lines = self.headline, self.size_words, batch, self.settings, self.installs
        column(self._figures, *lines, gap=2)
        card = panel("chosen")
        self.host = button("Set your RAM", self._ask_for_host, _HOST, look="link")
        top = row(self.caption, None, self.host, self.plan)
        layout = column(card, top, self._figures, gap=2, margins=(16, 10, 16, 12))
        layout.addStretch(1)
        layout.addSpacing(4)
        layout.addLayout(bottom := row(self.primary, self.memory, growing=self.memory, gap=16))
        bottom.setAlignment(self.primary, Qt.AlignmentFlag.AlignLeft)
        self.methods = {method: MethodCard(method) for method in METHODS}
        self._beside = QWidget()
        column(self._beside, *self.methods.values(), gap=6)
        answer = QWidget()
        answer.setLayout(both := row(card, self._beside, gap=10))
        both.setContentsMargins(12, 10, 12, 10)
        for index, part in enumerate((card, self._beside)):
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            both.setStretch(index, 3 - index)
        answer.setMinimumHeight(answer_height(self))

        self.canvas: Canvas[FitResult] = Canvas(FitView, session.report)
        self.veil, stage = Veil(), panel("surface")
        stack = QStackedLayout(stage)
        stack.setStackingMode(QStackedLayout.StackingMode.StackAll)
        for layer in (self.veil, self.canvas):
            stack.addWidget(layer)
        self.machine, self.notes = label(wraps=True, tone="muted"), label(wraps=True, tone="muted")
        self.use_machine = button("Use this machine", self._use_machine)
        self.note_count = button("", self._toggle_notes, look="link")
        foot = QWidget()
        strip = row(self.machine, self.use_machine, self.note_count, growing=self.machine)
        column(foot, strip, self.notes, gap=4, margins=(14, 6, 12, 6))
        self.notes.hide()
        column(self, answer, stage, foot, gap=0).setStretch(1, 1)

        self.canvas.clicked.connect(session.select)
        for method, pressed in self.methods.items():
            pressed.pressed.connect(partial(self._choose, method))
        self.fitter.task.changed.connect(self.outdated.emit)
        self.fitter.machine.changed.connect(self._start_from_example)
        self.fitter.machine.changed.connect(self.outdated.emit)

    @property
    def figure(self) -> tuple[Canvas[Any] | None, str]:
        return self.canvas, "fit"

    @property
    def effect(self) -> str:
        return self.fitter.effect

    @property
    def summary(self) -> str:
        grid = self.fitter.found.grid if self.fitter.found and self.fitter.is_current else {}
        fitting = sum(point is not None for point in grid.values())
        return f"{counted(len(grid), 'set-up')} tried, of which {fitting:,} fit" if grid else ""

    @property
    def pick(self) -> FitPoint | None:
        return self.fitter.point if self.fitter.is_current else None

    def enter(self) -> None:
        self._start_from_example()
        self._entered_with = self.session.job

    def leave(self) -> None:
        session, found = self.session, self.fitter.found
        session.fit_pick = self.pick if found and found.job == session.job else None
        old, new = self._entered_with, session.job
        if old and new and (old.model, old.cluster.device) != (new.model, new.cluster.device):
            session.use_of_fit = "made over"
        elif old != new:
            session.use_of_fit = "edited"
        session.effect = ""  # It is of the job's own plan, which was not on show here.
        if self.fitter.task.activity:
            self.fitter.task.reset()

    def display(self) -> None:
        session, fitter = self.session, self.fitter
        fitter.follow()
        found, point = fitter.found, fitter.point
        problem = with_labels(str(session.error or fitter.task.error))
        if not session.error and session.job and isinstance(session.job.model, GraphModel):
            problem = _NO_DECODER
        self._remedy = self._way_out(problem)
        self._show_point(None if problem else point, problem)
        for method, card in self.methods.items():
            card.setVisible(found is not None)
            if found:
                card.display(found.methods[method], point is not None and point.method == method)
        self._beside.setEnabled(fitter.is_current)
        for part in (self._figures, self.memory, self._beside):
            dim(
                part,
                found is not None
                and not fitter.is_current
                and not (problem and part is self._figures),
            )
        if found:
            own = (
                Selection("fit", cell_of(point))
                if point and point is not found.recommended
                else None
            )
            self.canvas.display(found, own or session.selection, [found])
        else:
            self.canvas.blank()
        waiting = "" if found else "Trying full fine-tuning, LoRA and QLoRA…"
        shade = 0.0 if fitter.is_current and not problem else 0.7 if found else 1.0
        self.veil.display(_TO_COME if problem and not found else waiting, None, shade)

        section, words = fitter.machine.result or (None, "looking at this machine's GPUs")
        notes = [in_words(with_labels(note)) for note in found.notes] if found else []
        brief = "No GPU was found in this machine."
        if session.document.is_placeholder:
            brief += " Choose the cards on the left."
        elif notes and self.notes.isHidden():  # Once the cards are chosen, these matter more.
            brief = "\n".join(notes[:_NOTES_IN_SIGHT])
        self.machine.setText(brief if "no GPU" in words else sentence(words))
        self.machine.setToolTip(common.tooltip(sentence(words)))
        self.use_machine.setVisible(
            bool(section) and section != session.document.now.data.get("cluster")
        )
        offloads = point and found and (point.host_gib or found.methods[point.method].if_offloaded)
        self.host.setVisible(bool(offloads and point and not point.job.cluster.host_memory_gib))
        self.notes.setText("\n".join(notes))
        self.note_count.setText(counted(len(notes), "note"))
        self.note_count.setVisible(bool(notes))

    def stops(self) -> list[QWidget]:
        return [self.primary, self.canvas]

    def _show_point(self, point: FitPoint | None, problem: str) -> None:
        fitter = self.fitter
        for part in (self.size_words, self.batch, self.installs, self.memory, self.plan):
            part.setVisible(point is not None)
        fix = batch_fix(point.job) if point else None
        self.shrink.setVisible(fix is not None)
        common.restyle(self.caption, "tone", "error" if self._remedy else "accent")
        text = "Get the fine-tuning file" if point is None or point.trainers else "Open it in Plan"
        self.primary.setText(
            common.plain(clipped(self._remedy.text, LONGEST_BUTTON)) if self._remedy else text
        )
        self.primary.setEnabled(bool(self._remedy or fitter.is_current))
        self.plan.setEnabled(fitter.is_current)
        if point is None:
            answered = not problem and fitter.found
            self.caption.setText("NO ANSWER YET" if problem or answered else "SEARCHING")
            title = "This job cannot be tried" if problem else "Nothing fits as it is"
            if problem == _NO_DECODER:
                self.caption.setText("NOT FOR THIS MODEL")
                title = "Fit is for fine-tuning"
            self.headline.setText(title if problem or answered else "Finding what fits…")
            words = fit_phrases.answer(answered) if answered else problem and sentence(problem)
            self.settings.setText(clipped(words, 240))
            return
        recommended = fitter.found and point is fitter.found.recommended
        capacity_gib = point.job.cluster.memory_gib
        caption = "RECOMMENDED" if recommended else "YOUR PICK"
        if fitter.found and (asked := own_method(fitter.found.job)) not in ("full", point.method):
            caption += f", IN PLACE OF THE JOB'S {fit_phrases.METHOD_NAMES[asked].upper()}"
        self.caption.setText(caption)
        lora = point.job.training.lora
        method = fit_phrases.METHOD_NAMES[point.method] + (f", rank {lora.rank}" if lora else "")
        self.headline.setText(f"{method}{DOT}{point.tokens_per_s:,.0f} tokens/s")
        self.batch.setText(
            f"An update every {format_duration(point.step_s)}, from "
            f"{counted(point.global_batch, 'sequence')}"
        )
        common.restyle(self.batch, "tone", "warning" if fix else "")
        self.shrink.setText(f"Use {fix.text}" if fix else "")
        trainer = [f"under {TARGETS[point.trainers[0]].title}"] if point.trainers else []
        size = f"Sequences of {point.seq:,} tokens", f"micro-batch {point.micro_batch:,}"
        self.size_words.setText(DOT.join([*size, *trainer]))
        self.settings.setText(f"With {fit_phrases.point_settings(point)}")
        packages = fit_phrases.to_install(point) or "nothing more"
        self.installs.setText(f"To install: {packages}")
        fits = f"{of_capacity(point.device_gib, capacity_gib)}{DOT}fits"
        fits += f"{DOT}{fit_phrases.host_need(point)}" if point.host_gib else ""
        self.memory.show_size(fits, point.device_gib / capacity_gib, "fits")

    def _way_out(self, problem: str) -> WayOut | None:
        session, found = self.session, self.fitter.found
        if session.error:
            return mend(session.error.field) or WayOut("Undo the last edit", "undo")
        if session.job and isinstance(session.job.model, GraphModel):
            return WayOut("Start from a fine-tuning example", "example")
        if problem:
            return mend(self.fitter.task.field) or WayOut("Try again", "again")
        if found is None or self.fitter.point or not self.fitter.is_current:
            return None
        fixes = [fix for each in reversed(list(found.methods.values())) for fix in each.fixes]
        if fixes:
            return WayOut(f"Use {fixes[0].text}", fixes[0].changes)
        return WayOut("Choose a smaller model", "field", "model")

    def _start_from_example(self) -> None:
        """In place of a job that the user has not chosen; on this machine's cards, if any."""
        document, section = self.session.document, (self.fitter.machine.result or (None,))[0]
        if document.is_placeholder and self.isVisibleTo(self.window()):
            wanted = opening.fine_tuning_example(section)
            if wanted.now.data != document.now.data:
                self.session.open(wanted)

    def _choose(self, method: Method) -> None:
        if fix := self.methods[method].fix:
            self.session.apply(fix.changes)
        self.fitter.method = method
        self.session.select(None)

    def _shrink_batch(self) -> None:
        if self.session.job and (fix := batch_fix(self.session.job)):
            self.session.apply(fix.changes)

    def _toggle_notes(self) -> None:
        self.notes.setVisible(self.notes.isHidden())
        self.outdated.emit()

    def _ask_for_host(self) -> None:
        self.remedy_requested.emit(WayOut(self.host.text(), "field", "cluster.host_memory_gib"))

    def _use_machine(self) -> None:
        self.session.apply({"cluster": self.fitter.machine.result[0]})

    def _open_in_plan(self) -> None:
        if point := self.fitter.point:
            self.fitter.method = point.method
            self.session.use_fit(point)
            self.plan_requested.emit()

    def _act(self) -> None:
        point = self.fitter.point
        if self._remedy:
            self.remedy_requested.emit(self._remedy)
        elif point and point.trainers:
            self.export_requested.emit()
        else:
            self._open_in_plan()
