"""Bad examples and labels are named before any step is taken."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import corpus
from harness.answers import write_lines

IDS = np.arange(10, 16).reshape(1, 6)
ONE = np.array([1])


def test_an_answer_that_is_not_at_its_offset(kiln, trainee_for, tmp_path):
    rows = corpus.located_questions(50)
    rows[-1] |= {"context": "Café for Ada", "answers": {"text": ["Ada"], "answer_start": [10]}}
    data = ("--train_file", write_lines(tmp_path / "train.jsonl", rows))
    run = ("run", "-p", trainee_for("bert-qa").compile(), "--do_train", "--save_steps", 1)
    words = ["train.jsonl:50", "q49", '"Ada" is not at its offset', '"da"', "--skip_bad_examples"]
    kiln.fails(*run, *data, "--output_dir", tmp_path / "out", saying=words)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("contents", "flags", "words"),
    [
        (b"", (), "holds no text"),
        (b"a few words\n", (), "too little text for one block of 512 tokens"),
        (b"fine\ncaf\xe9\n", (), "a.txt:2: the line is not UTF-8"),
        (b"a\n", ("--line_by_line", "--mlm_probability", 1e-9), "no token of"),
        (b"a\n", ("--block_size", 513), "--block_size is 513"),
        (b"a\n", ("--block_size", 2), "no room for text"),
    ],
)
def test_a_bad_corpus(kiln, trainee_for, tmp_path, contents, flags, words):
    (tmp_path / "a.txt").write_bytes(contents)
    data = ("--do_eval", "--validation_file", tmp_path / "a.txt")
    kiln.fails("run", "-p", trainee_for("bert-mlm").compile(), *data, *flags, saying=words)


def test_causal_models_answer_no_lines(kiln, trainee_for):
    run = ("run", "-p", trainee_for("bert-clm").compile("--inference"), "--input", "-")
    kiln.fails(*run, input='{"text": "a [MASK]"}\n', saying=["causal-lm", "--input_tensors"])


@pytest.mark.parametrize(
    ("head", "labels", "words"),
    [
        ("bert-mlm", {"labels": IDS + 4988}, "row 0: labels holds 5003, which is out of range"),
        ("bert-clm", {"labels": IDS - 11}, "labels holds -1"),
        ("bert-mlm", {"labels": IDS << 40}, "out of range"),
        ("bert-mlm", {"labels": IDS[:, 1:].copy()}, "labels has the shape [1, 5]"),
        ("bert-mlm", {"labels": IDS * 0 - 100}, "no label"),
        ("bert-mlm", {"labels": IDS, "end_positions": ONE}, "end_positions, which a model for"),
        ("bert-qa", {"start_positions": ONE}, "no tensor end_positions"),
        (
            "bert-qa",
            {"start_positions": ONE, "end_positions": 5 * ONE, "attention_mask": 1 * (IDS < 15)},
            "end_positions holds 5, a position that attention_mask hides",
        ),
    ],
)
def test_bad_labels(kiln, trainee_for, tmp_path, head, labels, words):
    save_file({"input_ids": IDS.copy(), **labels}, tmp_path / "in")
    files = ("--input_tensors", tmp_path / "in", "--output_tensors", tmp_path / "out")
    kiln.fails("run", "-p", trainee_for(head).compile(), *files, saying=words)
    assert not (tmp_path / "out").exists()
