"""How quickly the window answers: `python tests/benchmarks/bench_window.py [PROGRAM ...]`.

Each program is opened and drawn too. It runs offscreen unless QT_QPA_PLATFORM says otherwise.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QEventLoop, QPoint, QSettings, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from shardwright_app.figures.selection import Selection
from shardwright_app.window.frame import Frame, application
from shardwright_app.window.responsiveness import import_plainly, keep_responsive
from shardwright_app.window.state.opening import first_document
from shardwright_app.window.state.tasks.analysis import FIRST_PLANS
from shardwright_app.window.workbench import Workbench

# On a busy machine, the process's CPU time stands in for the clock.
now_s = time.process_time if os.environ.get("BENCH_CPU_TIME") else time.perf_counter

BARE = """
import os, time
from PySide6.QtWidgets import QApplication, QMainWindow
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
app, window, figure = QApplication([]), QMainWindow(), Figure()
figure.subplots()
window.setCentralWidget(FigureCanvasQTAgg(figure))
window.resize(1366, 768)
window.show()
app.processEvents()
window.repaint()
print(time.time(), flush=True)
os._exit(0)
"""
OURS = """
import os, time
from PySide6.QtCore import QTimer
from shardwright_app.window.frame import Frame
from shardwright_app.window.launch import open_window
paint = Frame.paint_now
def answered(frame):
    from PySide6.QtWidgets import QLabel
    if any("a step" in label.text() for label in frame.findChildren(QLabel)):
        frame.repaint()
        print(time.time(), flush=True)
        os._exit(0)
    QTimer.singleShot(20, lambda: answered(frame))
def filled(frame):
    frame.repaint()
    print(time.time(), flush=True)
    answered(frame)
def timed(frame):
    paint(frame)
    print(time.time())
    QTimer.singleShot(0, lambda: filled(frame))
Frame.paint_now = timed
open_window(None, {})
"""


def report(name, value, unit="ms"):
    print(f"{name:58} {value:8.{2 if unit == '×' else 0}f} {unit}", flush=True)


def paints_s(code, folder):
    """With cached bytecode, as an installation has; the first run writes it."""
    homes = {
        "XDG_CONFIG_HOME": folder,
        "PYTHONPYCACHEPREFIX": folder,
        "PYTHONDONTWRITEBYTECODE": "",
    }
    started = time.time()
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | homes, capture_output=True, check=True
    )
    return [float(word) - started for word in done.stdout.split()]


def first_paint(folder):
    runs = [paints_s(BARE, folder) + paints_s(OURS, folder) for _ in range(4)]
    bare, first, filled, answered = map(min, zip(*runs, strict=True))
    report("first paint of a bare PySide6 and Matplotlib window", bare * 1e3)
    report("our first paint, against it", first / bare, "×")
    report("our paint with every panel, against it", filled / bare, "×")
    report("our first answer (70B), against it", answered / bare, "×")


def until(condition):
    """Runs the event loop, and gives the time taken and the loop's longest stall, in ms."""
    loop, timer = QEventLoop(), QTimer(timerType=Qt.TimerType.PreciseTimer)
    ticks = [now_s()]

    def tick():
        ticks.append(now_s())
        if condition():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(2)
    loop.exec()
    timer.stop()
    stall = max(later - earlier for earlier, later in pairwise(ticks))
    return (ticks[-1] - ticks[0]) * 1e3, stall * 1e3


def timed_ms(call):
    started = now_s()
    call()
    return (now_s() - started) * 1e3


def rest(bench):
    return until(lambda: not bench.session.any_activity)[1]


def retype(bench, key, text):
    bench.panels.forms.editors[key].selectAll()
    QTest.keyClicks(bench.panels.forms.editors[key], text)


def cancel_ms(bench, task):
    """Until the engine's thread is free for other work, and not merely until the window says so."""
    session, freed = bench.session, []
    until(lambda: not session.activity or session.activity.label.startswith(task))
    well_into_s = now_s() + 0.15
    until(lambda: now_s() > well_into_s)
    QTest.mouseClick(bench.panels.status.cancel, Qt.MouseButton.LeftButton)
    session._worker.submit(lambda progress: freed.append(True) or iter(()))
    return until(lambda: freed)[0]


def working(bench):
    session = bench.session
    report("longest stall, first search and suggestions (70B)", rest(bench))
    waits, tables, stalls = [], [], []
    for nodes in ("16", "64", "32"):
        retype(bench, "cluster.nodes", nodes)
        wait, stall = until(lambda: not session.ranking_stale)
        waits.append(wait)
        more, later = until(lambda: len(session.ranking.plans) > FIRST_PLANS)
        tables.append(wait + more)
        stalls += [stall, later, rest(bench)]
    report("an edit to a new answer (70B)", median(waits))
    report("    and to the whole table", median(tables))
    report("longest stall, later searches (70B)", max(stalls))
    session.select(Selection("operator", "decoder.down"))
    bench.panels.inspector.views.show_view("strategies")
    report("longest stall, pricing an operator's strategies", rest(bench))
    session.select(None)
    session.solve_for_any_framework(True)
    report("Cancel of a solve", cancel_ms(bench, "Solving"))
    session.solves_for_any_framework = False
    session.open(first_document("deepseek-v3-2048", {}))
    report("Cancel of a search (DeepSeek-V3)", cancel_ms(bench, ""))
    session.refresh()
    report("longest stall, search (DeepSeek-V3)", rest(bench))


def switching(bench):
    bench.session.open(first_document("lora-8b", {}))
    rest(bench)
    for name in ("Fit", "Debug"):
        QTimer.singleShot(0, bench.menus.actions[name].trigger)
        report(f"longest stall, first going to {name}", rest(bench))
    QTimer.singleShot(0, lambda: bench.files.open_example("jax-qkv-bug"))
    report("longest stall, opening and solving a program", rest(bench))


def drawing(bench, name, view, overrides, source="llama-70b"):
    bench.session.open(first_document(source, overrides | {"sharding.max_departures": 0}))
    bench.panels.show_view(view)
    until(lambda: bench.session.current or not bench.session.activity)
    bench.session._worker.cancel()
    bench.session.activity = None
    rest(bench)
    canvas = bench.panels.plan.views.canvas

    def redraw(factor):
        canvas.view.zoom(canvas.width() / 2, canvas.height() / 2, factor)
        canvas.draw()
        canvas.repaint()

    def hover(step):
        QTest.mouseMove(canvas, QPoint(canvas.width() * step // 41, canvas.height() // 2))
        QApplication.processEvents()

    QApplication.processEvents()
    times = [timed_ms(lambda f=f: redraw(f)) for f in (0.01, 1, 2, 2, 2, 2, 0.01)]
    report(f"redraw, {name}: the slowest of seven zooms", max(times))
    QApplication.processEvents()
    hovers = sorted(timed_ms(lambda step=step: hover(step)) for step in range(1, 41))
    report(f"hover, {name}: 95th percentile", hovers[37])


def long_graph(operators):
    lines, last = {"x0": "input(batch a)"}, "x0"
    for n in range(1, operators // 5 + 1):  # With its two weights, each turn adds five.
        lines[f"up{n}"] = f"einsum({last}, [a b]) -> batch b"
        lines[f"act{n}"] = f"gelu(up{n})"
        lines[last := f"x{n}"] = f"einsum(act{n}, [b a]) -> batch a"
    graph = {"dims": {"batch": 64, "a": 256, "b": 1024}, "blocks": {"net": lines}}
    mesh = {"mesh": {"x": 256}, "sharding.rules": {"batch": "x"}, "training.framework": "jax"}
    return {"model": graph, "search": None} | mesh


def main():
    with tempfile.TemporaryDirectory() as folder:
        first_paint(folder)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
        application()
        frame = Frame()
        frame.resize(1680, 1000)
        frame.paint_now()
        bench = Workbench(frame, first_document(None, {}))
        import_plainly()
        keep_responsive(frame)
        QApplication.processEvents()
        working(bench)
        switching(bench)
        large = {"cluster.nodes": 2048, "training.global_batch": 8192}
        drawing(bench, "16,384 devices", "mesh", large | {"plan": {"tp": 8, "pp": 8, "zero": 1}})
        drawing(bench, "2,000 operators", "graph", long_graph(2000))
        for program in sys.argv[1:]:
            bench.session.open(first_document("own-graph", {}))  # With no edits to ask about.
            QTimer.singleShot(0, lambda program=program: bench.files.open(program))
            report(f"longest stall, opening and solving {Path(program).name}", rest(bench))
            drawing(bench, Path(program).name, "graph", {}, program)
        bench.session.close()
        if notice := bench.session.notice:
            sys.exit(notice.details or notice.text)


if __name__ == "__main__":
    main()
