import pytest

from shardwright_app.names import in_words


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("zero 2 with pp 4 fails in megatron", "ZeRO 2 with PP 4 fails in Megatron"),
        ("under vpp 6, micro_batch is 1", "under 6 chunks a stage, micro-batch is 1"),
        ("set plan.micro_batch, or --to megatron-bridge", None),
        ("the step 3 of /runs/megatron/a.sh", None),
    ],
)
def test_a_message_is_worded_but_keeps_its_keys_flags_and_paths(message, words):
    assert in_words(message) == (words or message)
