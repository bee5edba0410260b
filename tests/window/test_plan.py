"""Plan: from a config.json to a launch script, the cards, their offers, and the figures."""

import os

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QMessageBox

from shardwright.core.units import format_time
from shardwright.formats.importers.launch_file import import_launch
from shardwright.planning.search import search
from shardwright.planning.select import without_programs_mesh
from shardwright.spec import presets
from shardwright_app.figures.catalog import VIEWS
from shardwright_app.figures.selection import Selection
from shardwright_app.window.state.answers import advice, offers
from shardwright_app.window.state.tasks import analysis
from shardwright_app.window.tools.exporter import Exporter

CTRL = Qt.KeyboardModifier.ControlModifier
TOO_LARGE = {"training.seq": 32768, "plan": {"tp": 1, "micro_batch": 2, "zero": 1}}


def pixels(canvas):
    canvas.draw()
    return np.array(canvas.buffer_rgba())[:, :, :3]


def test_from_a_config_to_a_launch_script_in_four_actions(start, quick, shared_data, tmp_path):
    user = start()
    user.drop(shared_data / "outside/configs/llama-3.2-1b.json")
    user.type("cluster.nodes", "1")
    user.settle()
    user.click(user.card.primary)
    user.settle()
    user.names(tmp_path / "train.sh")
    user.click(user.commands.tools[Exporter].save)

    written, best = import_launch(tmp_path / "train.sh").job, user.session.ranking.best
    assert (written["model"]["layers"], written["training"]["seq"]) == (16, 8192)
    assert written["plan"].get("tp", 1) == best.plan.tp
    assert user.card.pace.text().startswith(f"{format_time(best.step_s)} a step · ")
    assert user.forms.count.text() == "llama · 1.24B parameters"
    assert user.session.solvers is None  # Megatron could not run its sharding.
    assert user.views.canvas.width() * user.views.canvas.height() >= 0.45 * 1366 * 768


def test_a_card_or_a_row_picks_a_plan_and_says_what_that_did(user, tmp_path):
    best, rival = user.session.current.estimate, user.card.rivals[0].rival.estimate
    user.click(user.card.rivals[0])
    user.settle()
    assert (user.session.plan, user.card.caption.text()) == (rival.plan, "YOUR PICK")
    assert format_time(abs(rival.step_s - best.step_s)) in user.status.effect.text()
    user.click(user.status.undo)
    user.settle()
    assert (user.session.plan, user.status.undo.isVisible()) == (best.plan, False)

    user.pick(2)
    user.settle()
    sharded = user.session.subject.sharded
    assert sharded.estimate.plan == user.session.listed[2].plan
    assert user.text("plan.tp") == str(sharded.estimate.plan.tp)
    for name in ("graph", "mesh", "memory"):
        user.show_view(name)
        assert user.views.canvas.subject.sharded is sharded
        assert len(np.unique(pixels(user.views.canvas))) > 50
        user.command("Save figure…", tmp_path / name)
        assert QImage(str(tmp_path / f"{name}.png")).width() >= user.views.canvas.width()
    user.command("Save figure…", tmp_path / "memory.svg")
    assert "<svg" in (tmp_path / "memory.svg").read_text()


def test_a_click_is_explained_and_escape_clears_it(user):
    for view, kind in [("graph", "operator"), ("mesh", "device"), ("memory", "stage")]:
        user.show_view(view)
        canvas = user.views.canvas
        canvas.draw()
        point, hit = user.point_on(canvas, lambda hit, kind=kind: hit.kind == kind)
        user.click(canvas, pos=point)
        assert canvas.view.selection == hit
        assert user.inspector.title.text() == canvas.view.describe(hit).splitlines()[0]
        user.key(Qt.Key.Key_Escape)
        assert canvas.view.selection is None
        assert not user.inspector.isVisible()


def test_wheel_zooms_drag_pans_and_f_fits(user):
    canvas, left = user.views.canvas, Qt.MouseButton.LeftButton
    canvas.setFocus()
    user.key(Qt.Key.Key_F)
    fitted, at = pixels(canvas), canvas.rect().center()
    user.wheel(canvas, 600)
    zoomed = pixels(canvas)
    assert not np.array_equal(zoomed, fitted)

    user.qtbot.mousePress(canvas, left, pos=at)
    user.qtbot.mouseMove(canvas, at + QPoint(40, 30))
    user.qtbot.mouseRelease(canvas, left, pos=at + QPoint(40, 30))
    assert not np.array_equal(pixels(canvas), zoomed)
    assert user.session.selection is None

    user.key(Qt.Key.Key_F)
    assert np.array_equal(pixels(canvas), fitted)


def test_a_failing_figure_is_reported_and_the_others_still_draw(user, monkeypatch):
    monkeypatch.setattr(VIEWS["mesh"], "show", lambda *_: 1 / 0)
    user.show_view("mesh")
    assert "ZeroDivisionError" in user.notices.message.text()
    user.notices.display(None)
    user.show_view("memory")
    assert user.views.canvas.subject is user.session.subject


def test_a_suggestion_gives_what_it_promised(start, job_file):
    user = start(job_file, {"search": {"tp": 1, "pp": 1, "cp": 1, "zero": 1, "micro_batch": 4}})
    user.settle()
    before, line = user.session.current.estimate, user.card.offers[0]
    promised = float(line.offer.outcome.removesuffix("% faster"))
    user.click(line.apply)
    user.until(lambda: user.session.current)
    gain = user.session.current.estimate.tokens_per_s / before.tokens_per_s - 1
    assert 100 * gain == pytest.approx(promised, abs=0.5)
    assert promised > 1


def test_when_nothing_fits_the_button_makes_it_fit(start, job_file, quick):
    larger = {"model": "qwen3-32b", "search.tp": 8, "cluster.memory_gib": 40}
    user = start(job_file, larger)
    user.settle()
    assert user.card.pace.text() == "No plan fits in memory"
    assert user.card.memory.text.text().endswith("out of memory")
    titles = [user.card.primary.text(), *(o.offer.title for o in user.card.offers if o.offer)]
    assert any("nodes" in title for title in titles)
    user.click(user.card.primary)
    user.until(lambda: user.session.current)
    assert user.session.current.estimate.verdict != "fails"


def test_a_plan_that_fits_can_be_launched_though_the_search_has_none(start, job_file, quick):
    user = start(job_file, {"plan.tp": 2, "search.tp": 3})
    user.settle()
    assert (user.session.listed, user.card.primary.text()) == ((), "Get the launch script")
    assert user.card.primary.isEnabled()


def test_a_framework_that_refuses_the_job_is_no_dead_end(user):
    user.choose_in(user.forms.trained, "QLoRA")
    user.settle()
    assert user.card.primary.text() == "Plan for Transformers"
    user.click(user.card.primary)
    user.settle()
    assert user.card.primary.text() == "Get the launch file"


def test_a_plan_that_fails_gets_its_cause_and_a_button_for_each_remedy(start, job_file, quick):
    user = start(job_file, TOO_LARGE)
    user.settle()
    panel = user.plan.improvements
    assert panel.adviser.task.key is None  # Nobody has looked yet.
    assert user.card.primary.text() == "Make it fit"
    user.click(user.card.primary)
    user.settle()
    assert "Stage 0 needs" in panel.lead.text()
    listed = panel.adviser.task.result.listed
    assert len(listed) >= 3
    for card, suggestion in zip(panel.cards, listed, strict=True):
        assert "+ --" in card.diff.text()
        assert ("checkpoint" in card.marks.text()) == suggestion.change.alters_checkpoint

    user.click(panel.cards[1].apply)
    user.until(lambda: user.session.current)
    applied, promised = user.session.current.estimate, listed[1].change.estimate
    assert (applied.plan, applied.verdict) == (promised.plan, "fits")
    assert applied.step_s == pytest.approx(promised.step_s)
    user.type("cluster.nodes", "0")
    assert not panel.cards


def test_a_tight_fastest_plan_gives_way_to_one_that_safely_fits(user, monkeypatch):
    monkeypatch.setattr(analysis, "FIRST_PLANS", 1)
    monkeypatch.setattr(analysis, "LISTED_FAMILIES", 1)
    monkeypatch.setattr(analysis, "LISTED_PLANS", 1)
    user.session.apply({"cluster.memory_gib": user.session.listed[0].device_gib + 0.5})
    user.settle()
    rows, shown = user.plan.table, user.session.plan
    assert [listed.verdict for listed in rows.plans] == ["fits", "tight"]
    assert user.card.memory.text.text().endswith("fits")
    fastest = user.card.rivals[0]
    assert (fastest.caption.text(), fastest.rival.estimate) == ("FASTEST", rows.plans[1])
    assert "may run out" in fastest.memory.text.text()
    assert (user.plan.table.currentIndex().row(), rows.model().index(1, 0).data()) == (0, "–")
    user.command("List every plan")
    user.settle()
    assert [listed.verdict for listed in rows.plans] == ["tight"]
    assert user.session.plan == shown


def test_plans_too_close_to_tell_apart_are_marked(user, monkeypatch):
    monkeypatch.setattr(search, "RESOLUTION", 0.2)
    user.type("training.seq", "1024")
    user.settle()
    rows, tied = user.plan.table, user.session.ranking.indistinct
    assert 1 < tied < 20
    assert [rows.model().index(row, 0).data() for row in (tied - 1, tied)] == [
        f"≈ {tied}",
        str(tied + 1),
    ]


def test_two_plans_are_compared_and_a_kept_one_outlives_edits(user):
    user.show_view("compare")
    user.settle()
    listed = user.session.listed
    assert user.views.canvas.subject.other.sharded.estimate.plan == listed[1].plan
    user.choose_in(user.plan.compare_picker.plans, user.plan.compare_picker.plans.itemText(6))
    user.settle()
    written = " ".join(text for text, _ in user.views.canvas.view.sheet().texts)
    assert all(format_time(listed[row].step_s) in written for row in (0, 5))

    user.click(user.plan.compare_picker.keep)
    user.type("cluster.nodes", "2")
    user.settle()
    subject = user.views.canvas.subject
    assert (subject.job.cluster.nodes, subject.other.job.cluster.nodes) == (2, 1)


def test_the_charts_lead_to_a_plan_and_to_a_cluster(user):
    user.show_view("plans")
    user.settle()
    point, hit = user.point_on(user.views.canvas, lambda hit: hit.kind == "plan" and hit.key)
    user.click(user.views.canvas, pos=point)
    user.settle()
    assert user.plan.table.currentIndex().row() == hit.key

    user.show_view("hardware")
    user.qtbot.keyClicks(user.plan.hardware["size.nodes"], "2, 4")
    user.settle()
    nodes = user.views.canvas.view.subject.hardware.every[1].nodes
    point, _ = user.point_on(user.views.canvas, lambda hit: hit == Selection("hardware", 1))
    user.click(user.views.canvas, pos=point)
    user.click(user.inspector.take)
    assert user.text("cluster.nodes") == str(nodes) in ("2", "4")


def test_the_keyboard_reaches_a_figure_and_copies_a_table(user):
    user.find("device 5")
    assert (user.views.name, user.views.canvas.view.selection.key) == ("mesh", 5)
    user.key(Qt.Key.Key_4, CTRL)
    user.settle()
    user.forms.setFocus()
    user.key(Qt.Key.Key_F6)
    assert user.frame.focusWidget() is user.card.primary
    user.key(Qt.Key.Key_F6)
    user.key(Qt.Key.Key_N)
    user.key(Qt.Key.Key_Return)
    assert user.session.selection.kind == "part"
    user.key(Qt.Key.Key_7, CTRL)
    user.card.setFocus()
    user.key(Qt.Key.Key_F6)
    user.key(Qt.Key.Key_C, CTRL)
    lines = QApplication.clipboard().text().splitlines()
    assert (lines[0].split("\t")[:2], len(lines)) == (
        ["Rank", "Plan"],
        len(user.session.listed) + 1,
    )


def test_a_saved_script_is_confirmed_and_can_be_run(user, tmp_path):
    tool = user.tool("Export…")
    user.until(tool.save.isEnabled)
    user.names(None)
    user.click(tool.save)
    assert "Saved" not in tool.message.text()
    user.names(path := tmp_path / "launch.sh")
    user.click(tool.save)
    assert tool.message.text().startswith(f"Saved as {path}.")
    assert os.access(path, os.X_OK)


def test_the_cards_fold_away_and_the_figure_then_says_what_is_wrong(user):
    canvas, cards_px = user.views.canvas, user.card.height()
    height_px = canvas.height()
    user.press("Plan's cards")
    user.until(lambda: canvas.height() == height_px + cards_px)
    user.type("search.tp", "3")
    user.settle()
    assert "tp 3" in user.views.veil.message.text()
    user.press("Plan's cards")
    assert user.card.isVisible()


def test_improve_lists_what_the_cards_offer(user, monkeypatch):
    nothing = advice.Suggestions("No change was found that is faster and fits.", (), fits=True)
    monkeypatch.setattr(advice, "_suggestions", lambda *_: nothing)
    user.show_view("improve")
    user.settle()
    tab = user.plan.improvements
    assert tab.lead.text() == nothing.lead
    fp8 = offers.Offer("FP8", "faster", {"training.precision": "fp8"})
    monkeypatch.setattr(offers, "_gains", lambda *_: (fp8,))
    user.type("training.global_batch", "64")
    user.until(lambda: [card.title.text() for card in tab.cards] == ["FP8"])
    assert tab.lead.text() != nothing.lead
    user.click(tab.cards[0].apply)
    assert (user.session.job.training.precision, user.session.job.plan) == ("fp8", None)


def test_a_jax_program_is_offered_the_mesh_that_the_plan_command_finds(start):
    user = start("jax-qkv-bug")
    user.settle()
    user.press("Plan")
    user.settle()
    own = user.session.job
    best = search.search(without_programs_mesh(own), 1).best
    (line,) = (each for each in user.card.offers if each.offer and each.offer.changes)
    user.click(line.apply)
    user.settle()
    assert not user.session.job.mesh
    assert user.session.mine.estimate.step_s == pytest.approx(best.step_s)
    assert user.card.use_best.text() == "Use the program's own"
    user.click(user.card.use_best)
    user.settle()
    assert user.session.job.mesh == own.mesh


def test_one_jobs_offers_are_not_shown_for_the_next(user, monkeypatch):
    fp8 = offers.Offer("FP8", "faster", {"training.precision": "fp8"})
    monkeypatch.setattr(offers, "_gains", lambda *_: (fp8,))
    user.type("training.global_batch", "64")
    user.until(lambda: user.card.offers[0].offer)
    user.press("Debug")
    user.answer(QMessageBox.StandardButton.Discard)
    user.drop(presets.programs()["torch-vit"])
    user.press("Plan")
    user.settle()
    assert fp8 not in [line.offer for line in user.card.offers]


def test_the_card_says_why_its_plan_is_recommended(user):
    user.click(user.card.why)
    user.settle()
    tab = user.plan.reasons
    assert f"Of {user.session.ranking.priced:,} valid plans" in tab.lead.text()
    assert [card.title.text().partition(":")[0] for card in tab.cards] == ["With TP", "With PP"]
    user.click(tab.cards[1].compare)
    user.settle()
    assert (user.views.name, user.session.current.other.plan.pp) == ("compare", 2)
    user.pick(1)
    user.settle()
    assert not user.card.why.isVisible()


def test_the_table_says_what_it_leaves_out(user):
    user.show_view("table")
    families = {(e.plan.tp, e.plan.pp) for e in user.session.ranking.plans}
    assert len(families) == len(user.session.ranking.plans)
    user.click(user.plan.every)
    user.settle()
    assert len(user.session.ranking.plans) > len(families)
    assert user.menus.actions["List every plan"].isChecked()


def test_a_framework_that_cannot_build_the_model_is_no_dead_end(start):
    job = {"model": "mistral-nemo-12b", "cluster.nodes": 2, "training.framework": "torchtitan"}
    user = start("llama-70b", job)
    user.settle()
    assert "cannot build this model" in user.card.rates.text()
    assert user.card.primary.text() == "Plan for Megatron"
    user.click(user.card.primary)
    user.settle()
    assert user.card.primary.text() == "Get the launch script"
    assert "tokens/s" in user.card.rates.text()
