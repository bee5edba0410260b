"""Edits, mistakes, fixes, and what becomes of the chosen plan."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QPushButton

from shardwright.spec.cluster import Cluster
from shardwright.spec.model import LinearAttention, Mamba
from shardwright.spec.plan import PlanSection
from shardwright.spec.search import Choice, SearchSection
from shardwright.spec.sharding import ShardingSection
from shardwright.spec.training import Lora, Training
from shardwright_app.window.state.forms.field_text import text_of, value_of
from shardwright_app.window.state.forms.fields import FIELDS
from shardwright_app.window.state.forms.labels import label_of


@pytest.mark.parametrize("place", ["form", "card", "notes"])
def test_an_invalid_tp_is_mended_by_its_button(user, place):
    user.type("plan.tp", "3")
    user.settle()
    assert any("p 3" in error for error in user.form_errors())
    assert user.card.pace.text() == "This plan would not start"
    for _ in range(len(user.session.findings)):
        if not user.session.checked.valid:
            user.show_view("notes")
            in_notes = user.plan.notes.cards[0].findChildren(QPushButton)
            QApplication.processEvents()
            buttons = {"form": user.form_fixes(), "card": [user.card.primary], "notes": in_notes}
            user.click(buttons[place][0])
            user.settle()
    assert user.text("plan.tp") == str(user.session.plan.tp) != "3"
    assert not user.form_errors()


def test_bad_input_sits_on_its_field_and_keeps_every_edit(user):
    user.type("training.global_batch", "64")
    user.type("cluster.nodes", "<b>two")
    (error,) = user.form_errors()
    assert error.startswith("This is '<b>two', but must be a number")
    assert user.forms.cards[0].message.textFormat() == Qt.TextFormat.PlainText
    assert (user.text("cluster.nodes"), user.text("training.global_batch")) == ("<b>two", "64")
    assert user.plan.table.items
    assert not user.plan.table.isEnabled()
    user.type("cluster.nodes", "2")
    user.settle()
    plan = user.session.plan
    assert (plan.dp * plan.tp * plan.pp, plan.global_batch) == (16, 64)
    assert not user.form_errors()


def test_every_invalid_field_is_marked(user):
    for key in ("training.seq", "cluster.nodes", "training.tokens"):
        user.type(key, "x")
    marked = {key for key, line in user.forms.editors.items() if line.property("tone") == "error"}
    assert marked == {"training.seq", "cluster.nodes", "training.tokens"}
    assert len(user.form_errors()) == 3


def test_a_mistake_in_a_folded_group_unfolds_it(start, job_file):
    user = start(job_file, {"model.heads": 12})
    assert not user.shows("model.experts")
    assert user.shows("model.kv_heads")
    assert "is 8, but must divide the 12 heads" in user.form_errors()[0]


def test_an_emptied_field_returns_to_the_preset(user):
    assert user.editor("model.kv_heads").placeholderText() == "8"
    assert user.editor("model.activation").currentText() == "SiLU (default)"
    user.type("model.kv_heads", "4")
    assert user.session.job.model.kv_heads == 4
    user.type("model.kv_heads", "")
    assert user.session.job.model.kv_heads == 8
    assert not user.frame.isWindowModified()


def test_bounds_limit_the_search_and_impossible_ones_are_explained(user):
    user.type("search.tp", "2..4")
    user.settle()
    assert user.session.job.search.tp == Choice(None, 2, 4)
    assert user.session.ranking.space["tp"] == [2, 4]
    user.type("search.tp", "5..7")
    user.settle()
    assert user.form_errors() == ["This allows none of 1, 2, 4, 8; widen it."]
    user.type("search.tp", "3")
    user.settle()
    assert user.card.pace.text() == "No plan is valid"
    user.show_view("refused")
    assert "TP 3" in user.plan.refused.model().index(0, 0).data()
    assert user.card.primary.text() == "Search without your bounds"
    user.click(user.card.primary)
    user.settle()
    assert user.session.current.estimate.verdict == "fits"


def test_undo_takes_back_a_whole_number(user):
    user.type("training.seq", "4096")
    user.type("cluster.nodes", "16")
    user.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert (user.text("cluster.nodes"), user.text("training.seq")) == ("1", "4096")
    user.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert user.session.job.training.seq == 2048
    assert not user.frame.isWindowModified()
    user.command("Redo")
    assert user.text("training.seq") == "4096"


def test_a_picked_plan_stays_while_it_works_and_then_gives_way(user):
    user.type("search.tp", "8")
    user.settle()
    user.pick(0)
    user.type("search.tp", "")
    user.type("cluster.nodes", "2")
    user.settle()
    assert (user.session.plan.tp, user.text("plan.tp")) == (8, "8")
    assert (user.card.caption.text(), user.card.rivals[0].caption.text()) == (
        "YOUR PICK",
        "RECOMMENDED",
    )

    user.choose("model", "qwen2.5-7b")  # 28 heads
    user.settle()
    assert "28" in user.notices.message.text()
    assert user.card.caption.text() == "RECOMMENDED"
    assert user.text("plan.tp") == ""
    assert not user.form_errors()
    user.command("Undo")
    assert (user.forms.editors["model"].currentText(), user.text("plan.tp")) == (
        "Llama 3.2 1B",
        "8",
    )


def test_a_plan_from_the_file_is_kept_even_when_it_breaks(start, job_file, quick):
    user = start(job_file, {"plan.tp": 8, "model": "qwen2.5-7b"})
    user.settle()
    assert user.text("plan.tp") == "8"
    assert "28" in user.form_errors()[0]
    user.click(user.card.use_best)
    user.settle()
    assert user.session.plan == user.session.ranking.best_safe.plan


def test_lora_is_chosen_from_a_list_and_only_then_has_fields(user):
    assert not user.shows("training.lora.rank")
    user.choose("training.framework", "transformers")
    user.choose_in(user.forms.trained, "QLoRA")
    user.type("training.lora.rank", "8")
    user.type("training.lora.targets", "q, v")
    user.settle()
    assert user.session.job.training.lora == Lora(rank=8, targets=("q", "v"), base="nf4")
    assert user.forms.count.text().endswith("trained")
    user.choose_in(user.forms.trained, "All")
    assert (user.session.error, user.session.job.training.lora) == (None, None)


def test_what_does_not_apply_is_hidden(user):
    user.editor("model.experts")
    user.editor("training.fused_norm")
    idle = ("model.top_k", "training.dispatcher", "training.fp8_recipe")
    assert not any(map(user.shows, idle))
    assert not user.forms.rows_of("model.mamba.heads").isVisible()
    user.choose("model", "mixtral-8x7b")
    user.choose("training.precision", "fp8")
    assert all(map(user.shows, idle))


def test_lists_and_constants_are_typed(user):
    user.type("model.norm_eps", "1e-6")
    user.type("model.extras", "an own mask, ALiBi")
    user.type("training.offload_activations", "q, k, v")
    job = user.session.job
    assert (job.model.norm_eps, job.model.extras) == (1e-6, ("an own mask", "ALiBi"))
    assert job.software.offloaded_tensors == ("q", "k", "v")


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("training.seq", ("Sequence length", "tokens")),
        ("plan.tp", ("Tensor (TP)", "")),
        ("cluster.some_new_link_gb_per_s", ("Some new link", "GB/s")),
        ("training.fp8_mlp", ("FP8 MLP", "")),
    ],
)
def test_a_key_is_worded_even_if_nobody_has_listed_it(key, words):
    assert label_of(key) == words


def test_every_key_has_a_field_that_explains_it():
    sections = {"cluster": Cluster, "training": Training, "training.lora": Lora}
    sections |= {"search": SearchSection, "plan": PlanSection, "sharding": ShardingSection}
    sections |= {"model.linear": LinearAttention, "model.mamba": Mamba}
    keys = {f"{name}.{key}" for name, section in sections.items() for key in section.model_fields}
    assert keys - FIELDS.keys() == {"training.lora"}
    assert [key for key, field in FIELDS.items() if not field.help.splitlines()[1:]] == []


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("search.tp", "..8", {"max": 8}),
        ("search.tp", "2..8", {"min": 2, "max": 8}),
        ("search.dp", "128, 256", [128, 256]),
        ("search.sp", "true, false", [True, False]),
        ("model.vocab", "128,256", "128,256"),
        ("model.dropout", "0.1", 0.1),
        ("mesh", "x=2, y=4", {"x": 2, "y": 4}),
        ("mesh", "x=2, x=4", "x=2, x=4"),
        ("plan.order", "tp, dp", ["tp", "dp"]),
    ],
)
def test_text_and_value_turn_into_each_other(key, text, value):
    assert value_of(FIELDS[key], text) == value
    assert text_of(value) == text
