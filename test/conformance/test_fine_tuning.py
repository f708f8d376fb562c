"""LoRA, a loss over the whole batch and label smoothing take the CPU's steps on a GPU too. The
tests in test/parity/ compare those steps with the reference libraries."""

import numpy as np
import pytest

from harness.answers import write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.fine_tuning import (
    LOSS_TOLERANCE,
    decisions,
    distinct_texts,
    labelled_texts,
    text_tuples,
    train,
)

LORA = ("--use_peft", "--lora_alpha", 64, "--lora_dropout", 0.1)
CORPUS = [{"text": text} for text in distinct_texts(24)]
# A GPU pads this vocabulary, and the added classes must get no share of a smoothed label.
SMOOTHED = ("--label_smoothing_factor", 0.2, "--line_by_line", "--mlm_probability", 0.5)
CASES = {
    "lora": ("text-classification", {"num_labels": 3}, labelled_texts(), LORA),
    "embedder": ("feature-extraction", {}, text_tuples(16), ("--matryoshka_dims", "24,8")),
    "smoothing": ("fill-mask", {"vocab_size": 1031}, CORPUS, (*SMOOTHED, *LORA)),
}


@pytest.mark.parametrize(
    ("case", "precision"),
    [*((case, "fp32") for case in CASES), ("lora", "bf16"), ("embedder", "fp16")],
)
def test_the_same_steps_as_on_a_cpu(kiln, cuda, tmp_path, case, precision):
    task, settings, rows, flags = CASES[case]
    model = random_model(hidden=24, heads=2, layers=1, inner=37, task=task, **settings)
    base, data = save_checkpoint(model, tmp_path / "base"), write_lines(tmp_path / "a.jsonl", rows)
    flags += ("--max_seq_length", 16, "--max_steps", 4, "--lr_scheduler_type", "constant")
    flags += decisions(tmp_path / "small.json", token_budget=64)
    expected = train(kiln, base, data, tmp_path / "cpu", *flags)
    target = ("--target", "cuda:sm_80", "--precision", precision)
    found = train(cuda, base, data, tmp_path / "gpu", *flags, *target)
    if precision == "fp32":
        np.testing.assert_allclose(found, expected, rtol=0, atol=LOSS_TOLERANCE)
    else:
        # A few dozen roundings to 8 bits. fp16 skips its first steps until its loss scale fits.
        steps = len(found) if precision == "bf16" else 1
        np.testing.assert_allclose(found[:steps], expected[:steps], rtol=6 * 2**-8)
