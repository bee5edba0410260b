"""Debug: from a dropped program to a source line; whose sharding is shown; pins and Verify."""

import shutil
import time
from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtWidgets import QApplication, QMessageBox

import shardwright as sw
from figures.subjects import texts
from shardwright.core.progress import Progress
from shardwright.core.units import format_time
from shardwright.formats.job.compiled import compiled_alone
from shardwright.spec import presets
from shardwright_app.figures.selection import Selection
from shardwright_app.window import commands
from shardwright_app.window.state.answers.source_lines import excerpt
from shardwright_app.window.state.tasks import analysis
from shardwright_app.window.tools import exporter

SPLIT = {"plan": {"tp": 8, "sp": True, "zero": 1}, "search.tp": 8}
MINE, SOLVERS, DIFFERENCE, COMPILED = range(4)


@pytest.fixture
def program(tmp_path):
    """The example with a sharding bug, as a user's own two files."""
    shutil.copy(presets.PROGRAMS / "jax_qkv_bug.py.in", tmp_path / "jax_qkv_bug.py")
    shipped = presets.programs()["jax-qkv-bug"]
    return shutil.copy(shipped, tmp_path / shipped.name)


def test_from_a_dropped_program_to_its_costliest_line_in_two_actions(user, program, tmp_path):
    user.press("Debug")
    assert user.debug.hint.isVisible()
    assert "its loss or forward pass" in user.debug.hint.text()
    user.drop(program)
    assert user.debug.hint.isVisible()
    assert "the last job's: H100" in user.debug.hint.text()
    listed, canvas = user.debug.list, user.debug.views.canvas
    assert canvas.width() * canvas.height() >= 0.6 * 1366 * 768
    user.click_row(listed.table, 0)

    costliest = max(listed.table.items, key=lambda entry: entry.time_s)
    line = (tmp_path / "jax_qkv_bug.py").read_text().splitlines()[21].strip()
    assert ".reshape(" in line
    assert user.inspector.title.text() == "all-gather over model"
    assert "jax_qkv_bug.py:22" in user.inspector.text.toPlainText()
    assert line in user.inspector.text.toPlainText()
    user.settle()
    table = user.inspector.text.toPlainText().partition("as needed")[2].split()[:6]
    assert table == ["batch", "data", "data", "heads", "model", "whole"]
    edge = costliest.edge
    assert canvas.view.selection == Selection("edge", (edge.source, edge.target, edge.input))

    user.click_row(listed.diagnoses, 0)
    assert user.inspector.title.text() == "A reshape breaks a split"
    tabs = user.inspector.views.tabs
    user.until(lambda: tabs.tabRect(2).right() < tabs.width())
    assert line in user.inspector.text.toPlainText()


def test_the_empty_workspace_leads_to_an_example_whose_sharding_stays_its_own(start):
    user = start()
    user.press("Debug")
    welcome, debug = user.debug.welcome, user.debug
    user.click_tab(welcome.kinds, 1)
    user.click(welcome.copy)
    assert "jax.jit(loss).lower" in QApplication.clipboard().text()
    assert len(welcome.examples) == 2
    user.click(welcome.examples["jax-qkv-bug"])
    user.settle()
    mine, solvers = user.session.mine.sharded, user.session.solvers.sharded
    assert solvers.estimate.step_s < 0.9 * mine.estimate.step_s
    assert debug.views.canvas.subject.sharded is mine

    user.click_tab(debug.switch, SOLVERS)
    user.settle()
    assert debug.views.canvas.subject.sharded is solvers
    assert debug.list.headline.text() == f"{format_time(solvers.estimate.step_s)} a step"
    assert not debug.list.diagnoses.isVisible()
    user.press("Plan")
    assert user.session.current.sharded is mine
    user.click(user.card.offers[0].apply)
    user.settle()
    assert debug.switch.currentIndex() == DIFFERENCE
    user.click(debug.list.copy)
    assert "jax_qkv_bug.py:22" in QApplication.clipboard().text()
    assert not user.frame.isWindowModified()

    promised = user.session.current.difference.changes[-1].step_s
    user.click(debug.list.apply)
    user.until(lambda: user.session.current)
    assert user.session.mine.estimate.step_s == pytest.approx(promised)
    assert debug.switch.currentIndex() == MINE
    assert f"−{format_time(mine.estimate.step_s - promised)} a step" in user.status.effect.text()


def test_the_headline_says_first_that_a_program_does_not_fit(start):
    user = start("jax-qkv-bug", {"cluster.memory_gib": 3})
    user.press("Debug")
    user.settle()
    assert user.debug.list.headline.text().startswith("Out of memory")
    user.click_row(user.debug.list.table, 0)
    assert user.debug.make_fit.isVisible()


def test_compiled_hlo_is_listed_alone_or_beside_its_program(user, shared_data, tmp_path):
    folder = shared_data / "cases/programs/jax"
    user.drop(hlo := folder / "qkv_bad_reshape.step.hlo.gz")
    listed = user.debug.list
    assert not user.debug.views.isVisible()
    listed.mesh.selectAll()
    user.qtbot.keyClicks(listed.mesh, "data=2, model=3")
    user.settle()
    assert "compiled for 8 devices" in listed.detail.text()
    user.qtbot.keyClick(listed.mesh, Qt.Key.Key_Backspace)
    user.qtbot.keyClicks(listed.mesh, "4")
    user.settle()
    expected = compiled_alone(hlo, {"mesh": "data=2,model=4", "cluster.device": "h100"}).entries
    backward = [e for e in expected if (e.kind, e.phase) == ("all-gather", "backward")]
    assert (listed.table.items[0].times, len(backward)) == (3, 3)
    total_s = sum(entry.time_s for entry in listed.table.items)
    assert total_s == pytest.approx(sum(entry.time_s for entry in expected))
    assert not user.frame.isWindowModified()

    user.drop(folder / "qkv_bad_reshape.forward.mlir.gz")
    user.drop(hlo)
    assert user.debug.switch.currentIndex() == COMPILED
    assert tuple(listed.table.items) == expected
    user.click_row(listed.table, 0)
    assert expected[0].source in user.inspector.text.toPlainText()
    view = user.debug.views.canvas.view
    drawn = view.subject.collectives.entries
    assert [e.time_s for e in drawn] == [e.time_s for e in expected]
    gathers = {e.edge for e in drawn if e.kind == "all-gather"}
    assert len(gathers) == 4  # One before the three reshapes, and one after each.
    assert view.selection.key[:2] == (drawn[0].edge.source, drawn[0].edge.target)
    assert user.debug.remark.isVisible()
    assert hlo.name in user.debug.remark.text()

    assert "does not match" not in listed.detail.text()
    assert "Locate the file" in user.inspector.text.toPlainText()
    (tmp_path / "moved.py").write_text("".join(f"line_{n}()\n" for n in range(1, 200)))
    user.names(tmp_path / "moved.py")
    user.inspector.text.anchorClicked.emit(QUrl("locate"))
    user.settle()
    assert f"line_{expected[0].source.rpartition(':')[2]}()" in user.inspector.text.toPlainText()

    user.drop(folder / "fsdp_moves_activations.step.hlo.gz")  # It shares a helper's line.
    assert "does not match qkv_bad_reshape" in listed.detail.text()
    assert not user.debug.switch.isTabVisible(SOLVERS)
    assert user.debug.summary == "fsdp_moves_activations.step.hlo.gz was compiled for 8 devices"
    user.click(user.debug.how)
    assert "debug_info=True" in user.debug.welcome.code.toPlainText()
    user.click(user.debug.welcome.stay)
    assert "does not match qkv_bad_reshape" in listed.detail.text()

    user.drop(folder / "fsdp_moves_activations.forward.mlir.gz")
    user.drop(folder / "fsdp_moves_activations.step.hlo.gz")
    assert "3 × 1.75 GiB" in " ".join(texts(user.debug.views.canvas.view))


def test_a_pytorch_program_gets_devices_enough_to_have_collectives(user):
    user.type("cluster.devices_per_node", "1")
    user.answer(QMessageBox.StandardButton.Discard)
    user.drop(presets.programs()["torch-vit"])
    assert (user.front, user.session.job.cluster.devices) == (user.debug, 2)
    assert user.debug.list.table.items[0].kind == "all-gather"
    assert user.debug.switch.tabText(MINE) == "Mine (default)"
    refused = exporter._exported(user.session.mine, "megatron", "", False, Progress())
    assert "take the layouts from Debug" in refused.reason


def test_a_broken_program_is_refused_and_changes_nothing(user, tmp_path):
    before = user.session.document
    for name in ("model.pt2", "loss.mlir", "step.hlo"):
        (tmp_path / name).write_text("<b>not a program")
        user.drop(tmp_path / name)
        assert name in user.notices.message.text()
        assert (user.session.document, user.front) == (before, user.plan)


def test_a_program_gets_to_show_only_python_files(tmp_path):
    for name in ("notes.txt", "model.py"):
        (tmp_path / name).write_text("one\ntwo\n")
    program = tmp_path / "loss.mlir"
    assert excerpt("/elsewhere/model.py:2", program).lines[2] == "two"
    assert not excerpt(f"{tmp_path}/notes.txt:2", program).lines
    assert not excerpt("model.py:9", program).lines


def test_a_click_on_an_all_gather_says_why_it_is_there(start, job_file, quick):
    user = start(job_file, SPLIT)
    user.settle()
    user.press("Debug")
    assert not user.debug.switch.isVisible()  # Megatron runs only its recipe.
    gathers = {
        Selection("edge", (edge.source, edge.target, edge.input)): edge
        for edge in user.session.subject.sharded.description.edges
        if edge.forward_s and edge.forward[0].collective == "all_gather"
    }
    point, hit = user.point_on(user.views.canvas, gathers.__contains__)
    user.click(user.views.canvas, pos=point)
    user.settle()
    why = (
        user.inspector.text.toPlainText().partition("Why it is there")[2].partition("What moves")[0]
    )
    assert all(part in why for part in ("all-gather", gathers[hit].made, gathers[hit].wanted))

    user.show_view("tensor")
    tiles = user.inspector.views.canvas
    before = tiles.view.sheet().texts
    step, _ = user.point_on(tiles, lambda hit: hit == Selection("step", 1))
    user.click(tiles, pos=step)
    assert tiles.view.sheet().texts != before
    assert user.session.selection == hit
    user.command("Offer an edge's costs in the inspector")
    user.show_view("edge")
    user.settle()
    user.point_on(user.inspector.views.canvas, lambda hit: hit.kind == "layouts")


def test_a_pin_does_what_its_row_said_and_undo_takes_it_back(start, job_file, quick):
    user = start(job_file, SPLIT)
    user.settle()
    before, ranking = user.session.current.estimate, user.session.ranking
    user.find("down")
    user.show_view("strategies")
    user.settle()
    strategies = user.inspector.strategies
    table, header = strategies.table, strategies.table.horizontalHeader()
    user.click(header.viewport(), pos=QPoint(header.sectionViewportPosition(1) + 20, 8))
    added_s = [strategies.added(pin)[0] for pin in table.items]
    assert added_s == sorted(added_s)
    row = next(n for n, time_s in enumerate(added_s) if time_s > 1e-3)
    pin, preview = table.items[row], table.model().index(row, 1).data()
    user.click_row(table, row)
    assert strategies.remark.text() == table.model().index(row, 0).data().replace(
        "; from", ", from"
    )
    user.click(strategies.pin)
    user.settle()
    assert user.session.job.sharding.pins == (("decoder.down", pin),)
    assert user.session.current.estimate.step_s == pytest.approx(before.step_s + added_s[row])
    assert user.status.effect.text().startswith(f"{preview} a step")
    assert user.session.ranking is ranking
    # Megatron would run its recipe all the same.
    assert user.card.pace.text() == f"{format_time(before.step_s)} a step"
    assert user.card.settings.text().split()[-3:] == ["without", "your", "pins"]
    assert user.forms.editors["sharding.pins"].lines["decoder.down"].text() == pin

    user.click(strategies.unpin)
    assert user.session.job.sharding.pins == ()
    user.command("Undo")
    assert user.session.job.sharding.pins
    user.command("Undo")
    assert not user.forms.editors["sharding.pins"].lines


def test_a_conflict_sits_on_its_field_with_the_least_memory_that_would_do(start):
    user = start("own-graph", {"sharding.memory_gib": 1})
    user.settle()
    assert user.front is user.debug
    assert len(user.form_errors()) == 1
    assert user.shows("sharding.memory_gib")
    user.click(user.form_fixes()[0])
    user.settle()
    solved = user.session.solvers.sharded
    assert solved.conflict is None
    assert 1 < solved.estimate.allocated_gib <= float(user.text("sharding.memory_gib"))


@pytest.mark.parametrize(("error", "says"), [(None, "Verified"), (0.5, "wrong")])
def test_verify_gives_a_verdict_that_an_edit_withdraws(start, monkeypatch, error, says):
    verify = commands.verify
    if error:
        monkeypatch.setattr(
            commands, "verify", lambda *a: replace(verify(*a), max_relative_error=error)
        )
    user = start("own-graph")
    user.settle()
    user.command("Verify")
    user.settle()
    assert says in user.notices.message.text()
    user.type("training.global_batch", "4096")
    assert not user.notices.isVisible()


def test_the_reshard_tool_follows_what_is_typed(user):
    tool = user.tool("Reshard…")
    for name, text in (("From", "a/x b"), ("To", "a/z b")):
        tool.lines[name].selectAll()
        user.qtbot.keyClicks(tool.lines[name], text)
    user.settle()
    assert "z" in tool.message.text()
    tool.lines["To"].selectAll()
    user.qtbot.keyClicks(tool.lines["To"], "a b")
    user.settle()
    assert tool.message.text() == "1 step. A device receives at most 1,024 elements."
    assert tool.canvas.subject.resharding.steps[0].step.collective == "all_gather"


def test_a_program_that_does_not_fit_leads_to_the_cluster(start):
    user = start("jax-qkv-bug", {"cluster.memory_gib": 3})
    user.press("Debug")
    user.settle()
    assert user.debug.open.isVisible()
    assert user.debug.switch.tabText(MINE) == "Mine"
    assert not user.forms.isVisible()
    user.click(user.debug.make_fit)
    assert user.forms.editors["cluster.device"].isVisible()

    table = user.debug.list.table
    row, synced = next((n, e) for n, e in enumerate(table.items) if e.part == "gradient_sync")
    shown = table.model().index(row, 0).data()
    assert "jax_qkv_bug.py:" in shown
    assert synced.operator in shown
    assert table.rowHeight(row) > 3 * table.fontMetrics().height()


def test_a_program_whose_default_plan_does_not_fit_is_offered_one_that_does(start, quick):
    default = sw.estimate("torch-vit")
    user = start("torch-vit", {"cluster.memory_gib": round(0.9 * default["device_gib"], 1)})
    user.press("Debug")
    user.settle()
    cluster = user.session.job.cluster
    assert user.session.mine.estimate.verdict == "fails"
    user.click(user.debug.make_fit)
    user.settle()
    assert user.session.mine.estimate.verdict == "fits"
    assert (user.front, user.session.job.cluster) == (user.debug, cluster)
    assert not user.debug.make_fit.isVisible()


def test_a_cancelled_search_leaves_debug_a_way_out(start, quick, monkeypatch):
    def endless(job, count, progress, every):
        while True:
            progress.check()
            time.sleep(0.01)

    monkeypatch.setattr(analysis, "search", endless)
    user = start("torch-vit", {"cluster.memory_gib": 3})
    user.until(user.debug.make_fit.isVisible)
    assert not user.debug.make_fit.isEnabled()
    user.click(user.status.cancel)
    user.click(user.debug.make_fit)
    assert user.shows("cluster.device")


def test_the_wait_for_recomputed_collectives_is_named(start):
    user = start("llama-70b", {"plan": {"tp": 8, "pp": 4, "zero": 1, "recompute": "full"}})
    user.press("Debug")
    user.settle()
    repeated_s = sum(e.exposed_s for e in user.debug.list.table.items if e.phase == "recompute")
    assert f"{format_time(repeated_s)} of that in recompute" in user.debug.list.detail.text()
    assert not user.debug.make_fit.isVisible()
    user.press("Plan")
    user.show_view("time")
    user.settle()
    user.views.canvas.draw()
    assert "of communication is hidden (both outside recompute)" in texts(user.views.canvas.view)[0]


def test_the_inspector_opens_under_the_graph_and_leaves_the_list_its_room(user, program):
    user.drop(program)
    table, canvas = user.debug.list.table, user.debug.views.canvas
    height_px, scale = table.height(), canvas.view.viewport.scale
    user.click_row(table, len(table.items) - 1)
    user.settle()
    assert (table.height(), canvas.view.viewport.scale) == (height_px, scale)
    assert user.inspector.width() == canvas.width()
    view = canvas.view
    user.until(lambda: view.viewport.rect.contains(*view.outline(user.session.selection).centre))


def test_the_edits_stay_whole_while_the_inspector_is_open(user, program):
    user.drop(program)
    user.click_row(user.debug.list.table, 0)
    user.debug.show_side("difference")
    user.until(lambda: user.session.current and user.session.current.difference)
    user.session.select(
        Selection("operator", user.session.current.difference.changes[0].operators[0])
    )
    user.settle()
    assert user.inspector.isVisible()
    words = " ".join(texts(user.debug.changes.canvas.view))
    assert "more edit" not in words
    assert all(change.title in words for change in user.session.current.difference.changes)


def test_a_diagnosis_leads_to_the_line_to_edit(user, shared_data):
    user.drop(shared_data / "cases/programs/jax/fsdp_moves_activations.forward.mlir.gz")
    user.click_row(table := user.debug.list.diagnoses, 0)
    user.settle()
    assert table.items[0].fix_source != table.items[0].source
    # The call of the helper at line 15, just before the matmul.
    assert table.items[0].source == "capture_jax.py:62"
    assert user.inspector.text.toPlainText().strip().startswith("capture_jax.py:61")


def test_a_program_is_offered_the_searchs_plan_where_that_is_faster(start):
    archive = next(name for name, path in presets.programs().items() if ".pt2" in path.name)
    user = start(archive, {"cluster.device": "rtx-4090", "cluster.devices_per_node": 8})
    user.settle()
    before, best = user.session.mine.estimate, user.session.ranking.best
    assert best.step_s < 0.9 * before.step_s
    assert user.debug.better.text().startswith("Another plan is")
    user.click(user.debug.use_best)
    user.settle()
    assert user.session.mine.estimate.step_s == pytest.approx(best.step_s)
    assert not user.debug.use_best.isVisible()
