"""Opening, saving, and never losing an edit."""

import pytest
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMessageBox

from shardwright.formats.job_file import load_job

Answer = QMessageBox.StandardButton


def test_a_saved_job_reopens_as_it_was(user, start, tmp_path):
    user.type("training.seq", "4k")
    user.settle()
    user.pick(3)
    user.settle()
    assert user.frame.isWindowModified()
    user.command("Save as…", tmp_path / "mine")
    assert not user.frame.isWindowModified()
    assert "# A comment of the user's." in (tmp_path / "mine.yaml").read_text()

    again = start(tmp_path / "mine.yaml")
    again.settle()
    assert again.session.job == user.session.job
    assert again.results.plans.table.currentIndex().row() == 3


def test_a_bad_file_is_explained_and_nothing_is_lost(user, tmp_path):
    user.type("cluster.nodes", "2")
    for name, text, cause in [
        ("gone.yaml", None, "no such file"),
        ("broken.yaml", "model: [", "not valid YAML"),
        ("typo.yaml", "model: llama-3.1-8b\nclustre: {}", "did you mean cluster?"),
        ("config.json", '{"model_type": "<b>novel"}', "<b>novel"),
    ]:
        if text:
            (tmp_path / name).write_text(text)
        user.command("Open…", tmp_path / name)
        assert user.notices.isVisible()
        assert cause in user.notices.message.text()
        assert (user.text("cluster.nodes"), user.session.document.name) == ("2", "small.yaml")
        assert user.session.job.model.layers == 16


def test_a_file_with_several_mistakes_can_be_mended(start, job_file, quick_shard):
    job_file.write_text(job_file.read_text().replace("nodes: 1", "nodes: 0") + "plan: {tpp: 2}\n")
    user = start(job_file)
    assert user.form_errors() == ["cluster.nodes is 0, but must be at least 1"]
    user.type("cluster.nodes", "1")
    assert "did you mean tp?" in user.mistake.message.text()
    user.click(user.mistake.remove)
    user.settle()
    assert not user.mistake.isVisible()
    assert user.results.plans.rows.rowCount() > 0


def test_closing_asks_before_edits_are_lost(user, job_file):
    user.type("cluster.nodes", "2")
    asked = user.answer(Answer.Cancel)
    user.command("New")
    user.command("Quit")
    assert asked == ["Save the changes to small.yaml?"] * 2
    assert user.frame.isVisible()
    assert user.text("cluster.nodes") == "2"
    user.answer(Answer.Save)
    user.command("Quit")
    assert not user.frame.isVisible()
    assert load_job(job_file).cluster.nodes == 2


def test_a_failed_save_leaves_the_job_modified(user, tmp_path):
    user.type("cluster.nodes", "2")
    user.command("Save as…", tmp_path / "absent" / "job.yaml")
    assert "cannot be written" in user.notices.message.text()
    assert user.frame.isWindowModified()


def test_an_example_is_saved_elsewhere(user, tmp_path):
    user.command("A LoRA fine-tune of Llama 3.1 8B on two RTX 4090s")
    assert user.text("training.lora.rank") == "16"
    user.command("Save", tmp_path / "lora.yaml")
    assert load_job(tmp_path / "lora.yaml") == load_job("lora-8b")


# The constructor that takes a QPointF is newer than the oldest Qt that we support.
@pytest.mark.filterwarnings("ignore:.*QDragEnterEvent")
def test_a_dropped_config_replaces_only_the_model(user, shared_data):
    mime = QMimeData()
    mime.setUrls([QUrl.fromLocalFile(shared_data / "outside/configs/llama-3.1-70b.json")])
    held = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    for kind in (QDragEnterEvent, QDropEvent):
        event = kind(QPoint(500, 300), Qt.DropAction.CopyAction, mime, *held)
        QApplication.sendEvent(user.frame, event)
    user.until(lambda: user.session.job.model.layers == 80)
    assert user.forms.editors["model"].currentText() == "llama-3.1-70b.json"
    assert user.text("training.seq") == "2048"
