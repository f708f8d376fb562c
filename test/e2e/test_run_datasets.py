"""`kiln run --do_eval` and `--do_predict`, against a reference on the same logits."""

import json

import numpy as np
import pytest

from harness import answers

WINDOWS = ("--max_seq_length", 64, "--doc_stride", 16)


def evaluate(kiln, artifact, file, directory, *flags):
    """Returns the result files by name."""
    data = ("--do_eval", "--validation_file", file, "--output_dir", directory)
    printed = kiln("run", "-p", artifact, *data, *flags).stdout
    files = {path.stem: json.loads(path.read_text()) for path in directory.glob("*.json")}
    assert json.loads(printed) == files["eval_results"]
    return files


@pytest.mark.parametrize("no_answer", [False, True], ids=["v1", "v2"])
@pytest.mark.parametrize(("n_best", "longest"), [(20, 30), (9, 6)])
def test_spans_and_metrics(kiln, tiny_artifact, tiny_bert, tmp_path, no_answer, n_best, longest):
    rows = answers.random_questions(80)
    windows = answers.windows_with_logits(kiln, tiny_artifact, tiny_bert, rows, tmp_path, 64, 16)
    ranked = [answers.ranked_spans(list_, n_best, longest, no_answer) for list_ in windows]
    # Where no pair is a span Kiln answers "", which has a test of its own.
    cases = [case for case in zip(rows, ranked, strict=True) if any(s[3] for s in case[1])]
    rows = [row for row, _ in cases]
    assert len(rows) > 60

    texts, odds = {}, {}
    for index, (row, spans) in enumerate(cases):
        best = next(span for span in spans if span[3])
        texts[row["id"]] = row["context"][best[2] : best[3]]
        if index % 3 == 0:
            row["answers"]["text"][1] = f"The {texts[row['id']].upper()}!"
        if no_answer:
            null = next(span for span in spans if not span[3])
            odds[row["id"]] = float(null[0] + null[1] - best[0] - best[1])
            row["answers"]["text"] *= index % 4 != 1
    flags = [*WINDOWS, "--n_best_size", n_best, "--max_answer_length", longest]
    if no_answer:
        threshold = sorted(odds.values())[len(odds) * 2 // 3]
        flags += ["--version_2_with_negative", f"--null_score_diff_threshold={threshold}"]
        texts = {key: "" if odds[key] > threshold else text for key, text in texts.items()}

    file = answers.write_lines(tmp_path / "dev.jsonl", rows)
    files = evaluate(kiln, tiny_artifact, file, tmp_path / "out", *flags)
    assert files["eval_predictions"] == texts
    assert files.get("eval_null_odds", {}) == odds
    for row, spans in cases:
        found = files["eval_nbest_predictions"][row["id"]]
        assert [(f["start_logit"], f["end_logit"], f["text"]) for f in found] == [
            (start, end, row["context"][first:last]) for start, end, first, last in spans
        ]
        weights = np.exp([float(span[0] + span[1]) for span in spans])
        assert [f["probability"] for f in found] == pytest.approx(weights / weights.sum(), 1e-5)

    if no_answer:
        metrics = answers.squad_v2_metrics(rows, texts, odds)
    else:
        metrics = answers.squad_v1_metrics(rows, texts)
    assert 0 < metrics["f1"] < 100
    for name, value in {**metrics, "samples": len(rows)}.items():
        assert files["eval_results"][f"eval_{name}"] == pytest.approx(value, abs=1e-9), name
    assert files["all_results"] == files["eval_results"]


def test_data_dir_and_sample_limit(kiln, tiny_artifact, tmp_path):
    rows = answers.random_questions(6)
    paragraphs = [
        {"context": row["context"], "qas": [{**row, "answers": [{"text": "a", "answer_start": 0}]}]}
        for row in rows
    ]
    (tmp_path / "dev-v1.1.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    (tmp_path / "all_results.json").write_text('{"train_loss": 1.5, "eval_stale": 1}')
    data = ("--do_eval", "--data_dir", tmp_path, "--output_dir", tmp_path)
    kiln("run", "-p", tiny_artifact, *data, "--max_eval_samples", 4)
    expected = {line["id"]: line["answer"] for line in kiln.answer(tiny_artifact, rows[:4])}
    assert json.loads((tmp_path / "eval_predictions.json").read_text()) == expected
    results = json.loads((tmp_path / "all_results.json").read_text())
    assert (results["train_loss"], results["eval_samples"]) == (1.5, 4)
    assert "eval_stale" not in results


def test_predictions_are_the_lines_of_input(kiln, tiny_artifact, tmp_path):
    rows = [{**row, "id": i, "answers": None} for i, row in enumerate(answers.random_questions(5))]
    rows[3]["question"] = "who " * 500
    file = answers.write_lines(tmp_path / "test.jsonl", rows)
    kiln("run", "-p", tiny_artifact, "--do_predict", "--test_file", file, "--output_dir", tmp_path)
    lines = (tmp_path / "predictions.jsonl").read_bytes().splitlines()
    assert list(map(json.loads, lines)) == kiln.answer(tiny_artifact, rows)
    assert json.loads(lines[3])["truncated"] is True


def test_bad_example(kiln, tiny_artifact, tmp_path):
    rows = answers.random_questions(4)
    del rows[2]["context"]
    file, out = answers.write_lines(tmp_path / "dev.jsonl", rows), tmp_path / "out"
    data = ("--do_eval", "--validation_file", file, "--output_dir", out)
    kiln.fails("run", "-p", tiny_artifact, *data, saying=["dev.jsonl:3", "q2", "context"])
    assert not out.exists()
    results = evaluate(kiln, tiny_artifact, file, out, "--skip_bad_examples")["eval_results"]
    assert (results["eval_samples"], results["eval_skipped_examples"]) == (3, 1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "one kind of input"),
        (["--do_eval"], "--validation_file"),
        (["--do_eval", "--data_dir", "nowhere"], "nowhere/dev-v1.1.json"),
        (["--do_eval", "--data_dir", ".", "--input", "-"], "only one kind"),
        (["--do_predict", "--test_file", "x.json"], "--output_dir"),
        (["--input", "-", "--resume"], "--output"),
        (["--input", "-", "--top_k", 21], "--n_best_size 21"),
        (["--input", "-", "--doc_stride", 384], "--doc_stride 384"),
    ],
)
def test_flags_that_do_not_combine(kiln, tiny_artifact, flags, words):
    kiln.fails("run", "-p", tiny_artifact, *flags, saying=words)
