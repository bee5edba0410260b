"""Fit: from nothing to a fine-tuning file, a click on the figure, and a way out of every no."""

import pytest
from PySide6.QtCore import Qt

from shardwright.core.documents import read_document
from shardwright_app.window import recovery
from shardwright_app.window.state.answers import fitting
from shardwright_app.window.tools.exporter import Exporter

NO_GPU = (None, "this machine shows no GPU")


@pytest.fixture
def without_grid(monkeypatch):
    monkeypatch.setattr(fitting, "with_grid", lambda found, _: found)
    monkeypatch.setattr(fitting, "_this_machine", lambda: NO_GPU)


def answered(user):
    user.until(lambda: user.fit.fitter.is_current)
    return user.fit.fitter.point


def test_from_nothing_to_a_file_for_two_cards_in_five_actions(start, quick, without_grid, tmp_path):
    user = start()
    user.press("Fit")
    user.until(lambda: "Choose the cards" in user.fit.machine.text())
    user.editor("cluster.device").showPopup()
    user.qtbot.keyClicks(listed := user.editor("cluster.device").view(), "3090")
    user.qtbot.keyClick(listed, Qt.Key.Key_Return)
    user.type("cluster.devices_per_node", "2")
    point, before = answered(user), user.session.document.now
    assert "Choose the cards" not in user.fit.machine.text()
    user.click(user.fit.primary)
    exporter = user.commands.tools[Exporter]
    user.until(exporter.save.isEnabled)
    user.names(tmp_path / "tune.yaml")
    user.click(exporter.save)
    user.click(exporter.close_button)
    assert not exporter.isVisible()

    written = read_document(tmp_path / "tune.yaml")
    assert exporter.target.currentData() == point.trainers[0]
    assert written["per_device_train_batch_size"] == point.micro_batch
    assert written["gradient_accumulation_steps"] * point.micro_batch * 2 == 32
    assert "3090" in user.session.job.cluster.device.name
    assert written["gradient_checkpointing"] == point.recomputes
    assert ": LoRA\n" in (tmp_path / "tune.yaml").read_text()
    assert user.session.document.now is before
    assert exporter.message.text().startswith(f"Saved as {tmp_path / 'tune.yaml'}.")
    for text in (exporter.message.text(), (tmp_path / "tune.yaml").read_text()):
        assert "--config tune.yaml" in text
        assert "FILE" not in text
    user.session.apply({"training.seq": 1024})
    assert not exporter.isVisible()


def test_this_machine_is_offered_and_a_cell_becomes_the_job(user, monkeypatch):
    cards = {"device": "rtx-4090", "devices_per_node": 1}
    monkeypatch.setattr(fitting, "local_cluster", lambda: cards)
    user.press("Fit")
    user.until(user.fit.use_machine.isVisible)
    assert "1 × RTX 4090" in user.fit.machine.text()
    user.click(user.fit.use_machine)
    user.settle()
    cell = ("qlora", 4096, 2)
    place, _ = user.point_on(user.fit.canvas, lambda hit: hit.key == cell)
    user.click(user.fit.canvas, pos=place)
    assert user.fit.headline.text().startswith("QLoRA")
    user.click(user.fit.plan)
    user.settle()
    job = user.session.job
    assert (job.training.lora.base, job.training.seq, user.session.plan.micro_batch) == (
        "nf4",
        4096,
        2,
    )
    assert (user.front, job.cluster.devices) == (user.plan, 1)
    assert user.card.memory.text.text().endswith("fits")


def test_a_graph_and_a_job_that_does_not_fit_each_get_a_button(start, quick, without_grid):
    user = start("own-graph")
    user.press("Fit")
    user.click(user.fit.primary)
    user.type("training.seq", "128k")
    assert answered(user) is None
    assert user.fit.headline.text() == "Nothing fits as it is"
    user.click(user.fit.primary)
    assert answered(user).seq < 131072


def test_the_figure_follows_a_card_and_debug_says_whose_plan_it_shows(start, quick, without_grid):
    user = start("lora-8b")
    user.press("Fit")
    answered(user)
    user.click(user.fit.methods["qlora"])
    point, view = answered(user), user.fit.canvas.view
    assert view.selection.key == ("qlora", point.seq, point.micro_batch)
    assert any(text.startswith("Your pick: QLoRA") for text, _ in view.sheet().texts)
    user.press("Debug")
    user.settle()
    assert user.debug.remark.isVisible()
    assert "another set-up: QLoRA" in user.debug.remark.text()
    user.click(user.debug.use_pick)
    user.settle()
    assert user.session.job == point.job
    assert not user.debug.remark.isVisible()


def test_the_ram_that_an_offload_is_said_to_need_is_enough(start, quick, without_grid):
    user = start("lora-8b", {"training.framework": "megatron"})
    user.press("Fit")
    answered(user)
    host_gib = user.fit.fitter.found.methods["full"].fastest.host_gib
    ram_gib = int(user.fit.methods["full"].detail.text().partition("needs")[2].split()[0])
    assert host_gib < ram_gib
    user.type("cluster.host_memory_gib", str(ram_gib))
    answered(user)
    assert user.fit.fitter.found.methods["full"].fastest.host_gib == host_gib


def test_a_pretraining_job_that_is_made_over_in_fit_leaves_nothing_behind(start, without_grid):
    user = start("llama-70b", {"model": "llama-3.1-8b", "cluster.nodes": 1})
    editors = user.panels.forms.editors
    user.press("Fit")
    assert not editors["training.framework"].isVisible()
    assert editors["cluster.host_memory_gib"].isVisible()
    user.choose("cluster.device", "rtx-4090")
    user.type("cluster.devices_per_node", "2")
    point = answered(user)
    minutes = 1024 * 8192 / point.tokens_per_s / 60
    assert f"every {minutes:,.0f} min, from 1,024 sequences" in user.fit.batch.text()
    assert "a batch of 16" in user.fit.fitter.found.notes[0]
    user.click(user.fit.shrink)
    point = answered(user)
    assert point.global_batch == 16 and not user.fit.shrink.isVisible()

    user.press("Plan")
    user.settle()
    assert user.session.job == point.job
    assert editors["training.framework"].isVisible()
    user.command("Undo")
    assert user.session.job.framework.name == "megatron"


@pytest.mark.parametrize(
    ("key", "value"),
    [("cluster.device", "h100"), ("training.framework", "deepspeed"), ("model", "qwen3-8b")],
)
def test_what_fit_set_out_of_sight_goes_with_the_job_that_it_was_for(
    start, without_grid, key, value
):
    user = start("lora-8b", {"model": "qwen3-14b", "training.compile": True})
    own = user.session.job.training
    user.press("Fit")
    assert answered(user).host_gib
    user.click(user.fit.plan)
    user.settle()
    assert user.session.job.software.offload
    user.choose(key, value)
    user.settle()
    job = user.session.job
    assert job.plan is None and not job.software.offload
    assert job.training.model_fields_set - {"lora", "framework"} <= own.model_fields_set
    assert job.training.compile and "Undo" in user.session.notice.text
    user.command("Undo")
    user.settle()
    assert user.session.job.software.offload and user.session.job.plan


def test_fits_set_up_outlasts_small_edits_and_a_look_changes_none_of_them(start, without_grid):
    user = start("lora-8b", {"model": "qwen3-14b"})
    user.press("Fit")
    answered(user)
    user.click(user.fit.plan)
    user.session.apply({"training.fused_norm": False})
    user.session.apply({"cluster.device.matmul_efficiency": 0.9})
    user.settle()
    edited = user.session.document.now
    assert user.session.job.software.offload and user.session.job.plan
    user.press("Fit")
    answered(user)
    user.press("Plan")
    assert user.session.document.now is edited
    assert recovery._document(user.recovery._path).now == edited


def test_export_opens_again_after_it_showed_a_pick_for_another_job(start, quick, without_grid):
    user = start("lora-8b")
    user.press("Fit")
    answered(user)
    user.click(user.fit.primary)
    dialog = user.commands.tools[Exporter]
    dialog.close()
    user.type("training.seq", "1024")
    answered(user)
    user.click(user.fit.primary)
    user.settle()
    assert dialog.isVisible() and "1024" in dialog.preview.toPlainText()


def test_a_look_at_fit_leaves_a_pretraining_job_as_it_is(start, without_grid):
    user = start("llama-70b", {"model": "llama-3.1-8b", "cluster.nodes": 1})
    user.press("Fit")
    user.type("training.seq", "4096")
    answered(user)
    user.press("Plan")
    assert user.session.job.framework.name == "megatron"


def test_plan_offers_what_fit_found_where_that_is_faster(start, quick, without_grid):
    user = start("lora-8b")
    user.press("Fit")
    point = answered(user)
    user.press("Plan")
    user.settle()
    assert user.session.mine.estimate.tokens_per_s < point.tokens_per_s
    user.click(user.card.offers[0].apply)
    user.settle()
    assert user.session.mine.estimate.tokens_per_s == pytest.approx(point.tokens_per_s)
    assert user.card.offers[0].offer is None


def test_debug_offers_fits_set_up_where_the_jobs_own_runs_out(start, quick, without_grid):
    job = {"model": "qwen3-14b", "training.seq": 8192, "plan": {"zero": 3, "micro_batch": 1}}
    user = start("lora-8b", job)
    user.press("Fit")
    point = answered(user)
    user.press("Debug")
    user.settle()
    user.click(user.debug.make_fit)
    user.settle()
    assert (user.session.job, user.session.mine.estimate.verdict) == (point.job, "fits")


def test_an_offload_is_explained_and_asks_for_the_hosts_memory(start, quick, without_grid):
    job = {"model": "qwen3-14b", "cluster.device": "rtx-3090", "training.seq": 4096}
    user = start("lora-8b", job)
    user.press("Fit")
    assert answered(user).host_gib
    words = " ".join(text for text, _ in user.fit.canvas.view.sheet().texts)
    assert "QLoRA needs no offload" in words
    user.click(user.fit.host)
    assert user.forms.editors["cluster.host_memory_gib"].hasFocus()


def test_plan_and_debug_show_the_set_up_of_a_job_that_was_made_in_fit(start, quick, without_grid):
    user = start()
    user.press("Fit")
    for model, workspace in (("llama-3.2-1b", "Plan"), ("qwen3-14b", "Debug")):
        user.press("Fit")
        user.choose("model", model)
        point = answered(user)
        user.press(workspace)
        user.settle()
        assert user.session.mine.estimate.tokens_per_s == pytest.approx(point.tokens_per_s)
        assert user.status.effect.text() == "The job now has Fit's set-up"
        assert not user.debug.remark.isVisible()
    user.command("Undo")
    user.settle()
    assert user.session.job != point.job


def test_the_caveats_show_without_a_click(start, quick, without_grid):
    user = start("lora-8b", {"cluster.device": "rtx-3090"})
    user.press("Fit")
    answered(user)
    user.settle()
    assert user.fit.fitter.found.notes[0][:40] in user.fit.machine.text()
