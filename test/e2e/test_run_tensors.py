"""`kiln run --input_tensors`: masks, positions and bad tensors. test/parity checks the values."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness.answers import run_tensors

IDS = np.arange(10, 16).reshape(1, 6)


def test_masked_positions_are_dropped_and_zero(kiln, tiny_artifact, tmp_path):
    mask = np.array([[0, 0, 1, 0, 1, 1], [0] * 6, [1] * 6])
    # What is masked is never looked up.
    ids = np.where(mask, IDS, -100)
    padded = run_tensors(kiln, tiny_artifact, {"input_ids": ids, "attention_mask": mask}, tmp_path)
    kept = {"input_ids": IDS[:, [2, 4, 5]], "position_ids": np.array([[2, 4, 5]])}
    alone = run_tensors(kiln, tiny_artifact, kept, tmp_path)
    assert set(padded) == {"start_logits", "end_logits"}
    for name, logits in padded.items():
        assert logits.dtype == np.float32
        assert np.array_equal(logits != 0, mask)
        assert np.array_equal(logits[0, [2, 4, 5]], alone[name][0])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"attention_mask": IDS}, "no tensor input_ids"),
        ({"input_ids": IDS[0]}, "[batch, length]"),
        ({"input_ids": IDS + 1000}, "row 0: input_ids holds 1010"),
        ({"input_ids": -IDS}, "input_ids holds -10"),
        ({"input_ids": IDS, "token_type_ids": IDS}, "token_type_ids holds 10"),
        ({"input_ids": IDS, "position_ids": IDS + 502}, "position_ids holds 512"),
        ({"input_ids": IDS, "attention_mask": IDS}, "only 0 and 1"),
        ({"input_ids": IDS, "attention_mask": np.ones((1, 5))}, "[1, 5]"),
        ({"input_ids": IDS, "atention_mask": IDS}, "did you mean 'attention_mask'"),
        ({"input_ids": np.ones((1, 385), np.int32)}, "--max_seq_length 385"),
    ],
)
def test_bad_tensors(kiln, tiny_artifact, tmp_path, inputs, words):
    save_file(inputs, tmp_path / "in")
    files = ("--input_tensors", tmp_path / "in", "--output_tensors", tmp_path / "out")
    kiln.fails("run", "-p", tiny_artifact, *files, saying=words)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
