import json
import threading

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from shardwright.formats.exporters.export import TARGETS
from shardwright.solver import run
from shardwright.solver.solve import Update
from shardwright_app.window.tools import exporter
from shardwright_app.window.tools.solver import ProblemTool

PROBLEM = {
    "nodes": [
        {"name": "big", "compute": [9, 5, 6, 1], "memory": [10, 20, 30, 70]},
        {"name": "small", "compute": [2], "memory": [4]},
    ],
    "live": [[0], [0, 1]],
    "memory_budget": 40,
}


@pytest.fixture
def file(tmp_path):
    def file(**changes):
        (path := tmp_path / "problem.json").write_text(json.dumps(PROBLEM | changes))
        return path

    return file


def written(user, tool, view):
    bar = tool.tabs.tabBar()
    user.click(bar, pos=bar.tabRect(list(tool.canvases).index(view)).center())
    return " | ".join(text for text, _ in tool.canvases[view].view.sheet().texts)


def test_open_solve_trace_and_save(user, file, tmp_path):
    document = user.session.document
    user.command("Open…", file())
    user.settle()
    tool = user.commands.tools[ProblemTool]
    assert user.session.document is document
    assert "Optimal   cost 7, bound 7" in written(user, tool, "cost")
    assert "Peak 24   of 40, at time step 1" in written(user, tool, "memory")

    user.click(tool.trace)
    user.settle()
    assert "3 points, proved to be all" in written(user, tool, "frontier")
    place, _ = user.point_on(tool.canvases["frontier"], lambda hit: hit.key == 2)
    user.click(tool.canvases["frontier"], pos=place)
    user.settle()
    assert "Peak 74" in written(user, tool, "memory")

    user.names(saved := tmp_path / "answer.json")
    user.click(tool.save)
    assert json.loads(saved.read_text())["choice"] == [1, 0]


def test_a_dropped_problem_says_why_it_is_infeasible_or_malformed(user, file):
    def drop(target, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        how = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier(0))
        for kind in (QDragEnterEvent, QDropEvent):
            QApplication.sendEvent(target, kind(QPointF(5, 5), *how))
        QApplication.processEvents()
        user.settle()

    drop(user.frame, file(memory_budget=13))
    tool = user.commands.tools[ProblemTool]
    assert "budget of 13; 14 would do" in tool.message.text()
    assert "big" in written(user, tool, "memory")
    drop(tool, file(live=[[2]]))
    assert "live[0]: node 2 is out of range" in tool.message.text()
    assert not tool.save.isEnabled() and tool.canvases["memory"].subject is None


def test_cancel_keeps_the_best(user, monkeypatch):
    def endless(problem, listener, progress, **_):
        listener(Update(0.0, 9000.0, 10.0, (2,) * 10))
        while not threading.Event().wait(0.01):
            progress.check()

    monkeypatch.setattr(run, "solve", endless)
    user.command("A problem file")
    tool = user.commands.tools[ProblemTool]
    user.until(lambda: tool.problem.shown and "Solving   cost 9,000" in written(user, tool, "cost"))
    user.click(tool.cancel)
    user.settle()
    assert tool.message.text().startswith("Stopped, with the best so far. Feasible")
    assert tool.problem.shown.answer.choice == (2,) * 10 and tool.save.isEnabled()


def test_a_long_export_is_cut_in_the_preview_only(user, monkeypatch):
    monkeypatch.setattr(exporter, "_WHOLE_CHARACTERS", 2000)
    tool = user.tool("Export…")
    user.choose_in(tool.target, TARGETS["problem"].title)
    user.settle()
    user.click(tool.copy)
    assert tool.preview.toPlainText().endswith("take whole")
    assert json.loads(QApplication.clipboard().text())["format"] == 1


def test_untied_layers_appear_in_the_graph(user):
    user.choose("sharding.untie", "first")
    user.settle()
    user.show_view("graph")
    assert any(text.startswith("decoder_") for text, _ in user.views.canvas.view.sheet().texts)
    user.command("Fit the figure")  # Out to the whole page.
    texts = " ".join(text for text, _ in user.views.canvas.view.sheet().texts)
    assert "decoder_0" in texts and "decoder_rest" in texts
