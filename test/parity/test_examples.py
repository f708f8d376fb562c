"""Files become the examples that the scripts of `transformers` make. A random model's loss shows
it, since one wrong label among thousands moves the mean by far more than rounding does."""

import json
import math

import losses
import numpy as np
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, distance

from harness import corpus
from harness.answers import run_tensors, write_lines

ONE_IDLE_STEP = ("--learning_rate", 0, "--max_steps", 1, "--per_device_train_batch_size", 10000)
TEXTS = corpus.random_texts(1100)


def tokenizer_of(trainee):
    return transformers.AutoTokenizer.from_pretrained(trainee.directory)


def assert_trains_on(trainee, rows, *flags, length=64, stride=16):
    windows = ("--max_seq_length", length, "--doc_stride", stride)
    results = trainee.train(trainee.compile(), *ONE_IDLE_STEP, *windows, *flags)[0]
    features = corpus.answer_features(tokenizer_of(trainee), rows, length, stride)
    assert results["train_samples"] == len(features["input_ids"]) > len(rows)
    with torch.no_grad():
        loss = losses.torch_loss(trainee.model, features).item()
    assert results["train_loss"] == pytest.approx(loss, rel=losses.LOSS_TOLERANCE)
    return results


@pytest.mark.parametrize("no_answer", [False, True], ids=["v1", "v2"])
def test_answer_windows(trainee_for, tmp_path, no_answer):
    rows = corpus.located_questions(120)
    for row in rows[:: 4 if no_answer else 1000][1:]:
        row["answers"] = {"text": [], "answer_start": []}
    write_lines(tmp_path / f"train-v{'2.0' if no_answer else '1.1'}.json", rows)
    flags = ("--data_dir", tmp_path, "--version_2_with_negative", no_answer)
    assert_trains_on(trainee_for("bert-qa"), rows, *flags)


def test_the_split_the_limit_and_bad_examples(trainee_for, tmp_path):
    rows = corpus.located_questions(41)
    rows[3]["answers"]["answer_start"][0] += 1000
    flags = ["--train_file", write_lines(tmp_path / "train.jsonl", rows), "--skip_bad_examples"]
    flags += ["--do_eval", "--validation_split_percentage", 25, "--max_train_samples", 20]
    results = assert_trains_on(trainee_for("bert-qa"), rows[11:31], *flags)
    assert (results["eval_samples"], results["train_skipped_examples"]) == (10, 1)


def test_squad(trainee_for, kiln_data):
    articles = json.loads((kiln_data / "squad/train-v1.1.json").read_text())["data"]
    rows = [
        qa | paragraph | {"answers": {key: [value] for key, value in qa["answers"][0].items()}}
        for article in articles
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ][:40]
    flags = ("--data_dir", kiln_data / "squad", "--max_train_samples", len(rows))
    assert_trains_on(trainee_for("bert-qa"), rows, *flags, length=384, stride=128)


def evaluate(trainee, artifact, *flags):
    return json.loads(trainee.kiln("run", "-p", artifact, "--do_eval", *flags).stdout)


def assert_causal_results(trainee, results, sequences):
    padded = tokenizer_of(trainee).pad({"input_ids": sequences}, return_tensors="pt")
    with torch.no_grad():
        logits = trainee.model(**padded).logits[:, :-1]
    real = padded["attention_mask"][:, 1:] == 1
    logits, labels = logits[real], padded["input_ids"][:, 1:][real]
    loss = torch.nn.functional.cross_entropy(logits.double(), labels).item()
    assert results["eval_samples"] == len(sequences)
    assert results["eval_loss"] == pytest.approx(loss, rel=losses.LOSS_TOLERANCE)
    assert results["perplexity"] == pytest.approx(math.exp(results["eval_loss"]))
    # Rounding may decide a near tie either way.
    lead = logits.gather(1, labels[:, None])[:, 0] - logits.max(1).values
    correct = round(results["eval_accuracy"] * len(labels))
    assert abs(correct - (lead == 0).sum()) <= ((lead < 0) & (lead > -FP32_TOLERANCE)).sum()
    return correct


@pytest.mark.parametrize("flags", [(), ("--inference",)], ids=["training", "inference"])
def test_causal_blocks(trainee_for, tmp_path, flags):
    trainee = trainee_for("bert-clm")
    data = ("--validation_file", corpus.write_texts(tmp_path / "a.txt", TEXTS), "--block_size", 67)
    results = evaluate(trainee, trainee.compile(*flags), *data)
    assert assert_causal_results(trainee, results, corpus.blocks(tokenizer_of(trainee), TEXTS, 67))
    alone = evaluate(trainee, trainee.compile(*flags), *data, "--threads", 1)
    assert alone["eval_loss"] == results["eval_loss"]


def test_lines_of_json(trainee_for, tmp_path):
    trainee = trainee_for("bert-clm")
    file = write_lines(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    flags = ("--line_by_line", "--max_seq_length", 20, "--max_eval_samples", 300)
    results = evaluate(trainee, trainee.compile(), "--validation_file", file, *flags)
    texts = [text for text in TEXTS if text.strip()][:300]
    sequences = tokenizer_of(trainee)(texts, truncation=True, max_length=20).input_ids
    assert_causal_results(trainee, results, sequences)


def test_a_corpus_holds_out_its_first_lines(trainee_for, tmp_path):
    trainee = trainee_for("bert-clm")
    data = ("--train_file", corpus.write_texts(tmp_path / "a.txt", TEXTS), "--max_seq_length", 64)
    results = trainee.train(trainee.compile(), *data, *ONE_IDLE_STEP, "--do_eval")[0]
    assert_causal_results(trainee, results, corpus.blocks(tokenizer_of(trainee), TEXTS[:55], 64))
    ids = torch.tensor(corpus.blocks(tokenizer_of(trainee), TEXTS[55:], 64))
    with torch.no_grad():
        loss = trainee.model(input_ids=ids, labels=ids).loss.item()
    assert results["train_loss"] == pytest.approx(loss, rel=losses.LOSS_TOLERANCE)


def test_masked_blocks_have_the_collator_s_loss(trainee_for, tmp_path):
    """The masks differ, so the means agree only within their sampling error."""
    trainee = trainee_for("distilbert-mlm")
    tokenizer = tokenizer_of(trainee)
    data = ("--validation_file", corpus.write_texts(tmp_path / "a.txt", TEXTS))
    flags = (*data, "--max_seq_length", 64, "--mlm_probability", 0.5)
    results = evaluate(trainee, trainee.compile(), *flags)

    ids = torch.tensor(corpus.blocks(tokenizer, TEXTS, 64))
    special = (ids == tokenizer.cls_token_id) | (ids == tokenizer.sep_token_id)
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5)
    torch.manual_seed(0)
    ids, labels = collator.torch_mask_tokens(ids, special)
    with torch.no_grad():
        logits, labels = trainee.model(ids).logits[labels >= 0], labels[labels >= 0]
    each = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    assert results["eval_samples"] == len(ids)
    assert abs(results["eval_loss"] - each.mean()) <= 4 * each.std() * (2 / len(each)) ** 0.5


@pytest.mark.parametrize(
    ("head", "flags"),
    [
        ("bert-clm", ("--inference",)),
        ("bert-clm-bidirectional", ()),
        ("bert-mlm", ("--inference",)),
        ("distilbert-mlm", ()),
    ],
)
def test_logits(kiln, trainee_for, tmp_path, head, flags):
    trainee = trainee_for(head)
    tensors = {name: value for name, value in trainee.tensors().items() if name != "labels"}
    found = run_tensors(kiln, trainee.compile(*flags), tensors, tmp_path)
    with torch.no_grad():
        logits = trainee.model(**{n: torch.from_numpy(t) for n, t in tensors.items()}).logits
    expected = np.where(tensors["attention_mask"][..., None] == 1, logits.numpy(), 0)
    assert found.keys() == {"logits"} and found["logits"].shape == expected.shape
    assert distance(found["logits"], expected) <= FP32_TOLERANCE
