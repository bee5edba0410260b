"""The engine's thread gives way to a busy window, and never waits for it for good."""

from queue import SimpleQueue
from threading import Event

from shardwright_app.window.state.tasks import worker
from shardwright_app.window.state.tasks.worker import Worker


def checking(passed):
    def work(progress):
        for each in passed:
            progress.check()
            each.set()
        yield from ()

    return work


def test_work_waits_at_a_check_until_the_window_has_answered(monkeypatch):
    monkeypatch.setattr(worker, "_ANSWER_S", -1.0)
    monkeypatch.setattr(worker, "_LONGEST_TURN_S", 60.0)
    posted, passed = SimpleQueue(), [Event()]
    running = Worker(posted.put, lambda _: None)
    running.submit(checking(passed))
    answer = posted.get(timeout=30)
    assert not passed[0].wait(0.05)
    answer()
    assert passed[0].wait(30)
    running.close()


def test_work_goes_on_when_the_window_never_answers(monkeypatch):
    monkeypatch.setattr(worker, "_ANSWER_S", -1.0)
    posted, passed = SimpleQueue(), [Event() for _ in range(1000)]
    running = Worker(posted.put, lambda _: None)
    running.submit(checking(passed))
    assert passed[-1].wait(30)
    running.close()
    assert posted.qsize() == 2  # One question, and the end.
