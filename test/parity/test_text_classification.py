"""Text classification gives the pipeline's answers and scikit-learn's metrics, and learns."""

import json
import random
import shutil

import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
import torch
import transformers
from oracle import FP32_TOLERANCE

from harness.answers import write_lines
from harness.checkpoints import WORDS, random_model, save_checkpoint
from harness.texts import assert_same, varied_texts, write_table
from harness.training import read_json

NAMES = ["cold", "warm", "hot"]
LENGTH = 24
TASK = ("--task_name", "text-classification")


def save_classifier(directory, names=NAMES, **settings):
    labels = {"id2label": dict(enumerate(names))}
    model = random_model(task="text-classification", layers=1, **labels, **settings)
    return save_checkpoint(model, directory)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("classifier"))


@pytest.fixture(scope="module")
def artifact(kiln, checkpoint):
    return kiln.compile(checkpoint, checkpoint / "a.pef", "--max_seq_length", LENGTH)


def torch_logits(directory, rows):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    cut = {"truncation": True, "max_length": LENGTH, "return_tensors": "pt"}
    with torch.inference_mode():
        return torch.cat([model(**tokenizer(**row, **cut)).logits for row in rows])


def assert_pipeline(kiln, artifact, directory, rows, *flags):
    pipeline = transformers.pipeline("text-classification", directory)
    found = kiln.answer(artifact, rows, "--top_k", 2, *flags)
    for row, line, logits in zip(rows, found, torch_logits(directory, rows), strict=True):
        ranked = pipeline(row, top_k=2, truncation=True, max_length=LENGTH)
        expected = ranked[0] | {"logits": logits.tolist(), "alternatives": ranked}
        if pipeline.model.config.problem_type == "multi_label_classification":
            expected["labels"] = [n for n, logit in zip(NAMES, logits, strict=True) if logit > 0]
        if len(pipeline.tokenizer(**row).input_ids) > LENGTH:
            expected["truncated"] = True
        assert_same(line, expected, FP32_TOLERANCE)


def evaluate(kiln, artifact, file, *flags):
    process = kiln("run", "-p", artifact, "--do_eval", "--validation_file", file, *flags)
    results = {k.removeprefix("eval_"): v for k, v in json.loads(process.stdout).items()}
    return {
        key: value for key, value in results.items() if not key.endswith(("runtime", "_per_second"))
    }


def test_texts_and_pairs(kiln, artifact, checkpoint):
    texts = ["", *varied_texts(8, longest=20)]
    # Every way of sharing the room: both fit, one is cut, both are cut, and ties.
    lengths = [(3, 4), (30, 2), (2, 30), (30, 30), (11, 11), (12, 11), (10, 12), (25, 30)]
    pairs = [{"text": "a " * a, "text_pair": "it " * b} for a, b in lengths]
    assert_pipeline(kiln, artifact, checkpoint, [{"text": text} for text in texts] + pairs)


def test_one_warning_counts_the_truncated_texts(kiln, artifact):
    lines = "".join(json.dumps({"text": "a " * count}) + "\n" for count in (22, 23, 99, 1))
    messages = kiln("run", "-p", artifact, "--input", "-", input=lines).stderr
    assert messages.count("truncated") == 1 and "2 of 4 texts" in messages


@pytest.mark.parametrize(
    ("lengths", "limits"), [([9], "the limit of 9"), ([9, 20, 5], "limits of 5 to 20")]
)
def test_the_warning_names_the_rows_own_limits(kiln, artifact, lengths, limits):
    lines = "".join(json.dumps({"text": "a " * 30, "max_length": n}) + "\n" for n in lengths)
    messages = kiln("run", "-p", artifact, "--input", "-", input=lines).stderr
    assert f"truncated to {limits} tokens" in messages


def test_a_bad_line_fails_alone(kiln, artifact):
    rows = [{"text": 1}, {"id": 7, "text": "a"}, {"text": "a", "text_pair": []}]
    found = kiln.answer(artifact, rows, status=2)
    assert ["error" in line for line in found] == [True, False, True] and found[1]["id"] == 7


@pytest.mark.parametrize("flag", ["--prompt=a", "--aggregation_strategy=max", "--num_labels=2"])
def test_flags_of_other_models_are_refused(kiln, artifact, flag):
    kiln.fails("run", "-p", artifact, "--input", "-", flag, saying=flag.partition("=")[0])


def test_metrics_of_one_class(kiln, artifact, checkpoint, tmp_path):
    texts, labels = varied_texts(40), np.arange(40) % 3
    # A label is a name, in any case, or an index.
    cells = [[NAMES[c], NAMES[c].upper(), c][i // 3 % 3] for i, c in enumerate(labels)]
    file = write_table(tmp_path / "a.csv", ["sentence", "label"], zip(texts, cells, strict=True))
    logits = torch_logits(checkpoint, [{"text": text} for text in texts])
    expected = {
        "loss": torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).item(),
        "accuracy": sklearn.metrics.accuracy_score(labels, logits.argmax(1)),
        "f1": sklearn.metrics.f1_score(labels, logits.argmax(1), average="macro"),
        "samples": 40,
    }
    flags = ("--do_predict", "--test_file", file, "--output_dir", tmp_path / "out")
    found = evaluate(kiln, artifact, file, *flags)
    assert_same({key: found[key] for key in expected}, expected, FP32_TOLERANCE)
    lines = (tmp_path / "out/predictions.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == read_json(tmp_path / "out/eval_predictions.json")
    assert [json.loads(line)["label"] for line in lines] == [NAMES[c] for c in logits.argmax(1)]


def test_an_unknown_label_is_a_bad_example(kiln, artifact, tmp_path):
    file = write_table(tmp_path / "a.csv", ["text", "label"], [("a", "hot"), ("b", "tepid")])
    command = ("run", "-p", artifact, "--do_eval", "--validation_file", file)
    kiln.fails(*command, saying=["a.csv:3", "'tepid'", "'warm'"])
    assert evaluate(kiln, artifact, file, "--skip_bad_examples")["skipped_examples"] == 1


@pytest.mark.parametrize("as_flags", [False, True])
def test_several_labels_from_a_bound_checkpoint(kiln, artifact, tmp_path, as_flags):
    directory = save_classifier(tmp_path / "m", seed=2, problem_type="multi_label_classification")
    rows, bound = [{"text": text} for text in varied_texts(20)], ("--model_name_or_path", directory)
    assert_pipeline(kiln, artifact, directory, rows[:4], *bound)
    targets = np.random.default_rng(0).integers(2, size=(20, 3))
    cells = (
        targets.tolist() if as_flags else [[NAMES[c] for c in np.flatnonzero(t)] for t in targets]
    )
    labelled = [row | {"labels": cell} for row, cell in zip(rows, cells, strict=True)]
    logits = torch_logits(directory, rows)
    expected = {
        "loss": torch.nn.BCEWithLogitsLoss()(logits, torch.tensor(targets).float()).item(),
        "accuracy": sklearn.metrics.accuracy_score(targets, logits > 0),
        "f1": sklearn.metrics.f1_score(targets, logits > 0, average="macro"),
        "micro_f1": sklearn.metrics.f1_score(targets, logits > 0, average="micro"),
        "samples": 20,
    }
    found = evaluate(kiln, artifact, write_lines(tmp_path / "a.jsonl", labelled), *bound)
    assert_same(found, expected, FP32_TOLERANCE)


def test_reranking_and_regression(kiln, tmp_path):
    reranker = save_classifier(tmp_path / "reranker", ["LABEL_0"])
    artifact = kiln.compile(reranker, tmp_path / "a.pef", "--max_seq_length", LENGTH)
    pairs = list(zip(varied_texts(20), varied_texts(20, seed=1), strict=True))
    rows = [{"text": text, "text_pair": pair} for text, pair in pairs]
    assert_pipeline(kiln, artifact, reranker, rows[:4])

    directory = save_classifier(tmp_path / "scorer", ["LABEL_0"], problem_type="regression")
    assert_pipeline(kiln, artifact, directory, rows[:4], "--model_name_or_path", directory)
    scores, logits = np.arange(20) % 7 / 2, torch_logits(directory, rows)[:, 0].numpy()
    table = [(*pair, score) for pair, score in zip(pairs, scores, strict=True)]
    file = write_table(tmp_path / "a.csv", ["sentence1", "sentence2", "label"], table)
    error = sklearn.metrics.mean_squared_error(scores, logits)
    expected = {"loss": error, "mse": error, "samples": 20}
    expected["pearson"] = scipy.stats.pearsonr(scores, logits).statistic
    expected["spearmanr"] = scipy.stats.spearmanr(scores, logits).statistic
    assert_same(evaluate(kiln, artifact, file), expected, FP32_TOLERANCE)


def reviews(path, count, seed=0):
    """A table that a tiny model can learn: the label follows the text's only digit."""
    draw = random.Random(seed)
    rows = [
        (" ".join([*draw.choices(WORDS, k=2), str(i % 3), *draw.choices(WORDS, k=2)]), NAMES[i % 3])
        for i in range(count)
    ]
    return write_table(path, ["text", "label"], rows)


def test_fine_tuning_with_names_from_the_training_file(kiln, artifact, tmp_path):
    torch.manual_seed(0)
    config = random_model(layers=1, initializer_range=0.1).config
    base = save_checkpoint(transformers.BertForMaskedLM(config), tmp_path / "base")
    training, out = tmp_path / "train.pef", tmp_path / "out"
    model = ("--model_name_or_path", base, "--max_seq_length", LENGTH)
    messages = kiln("compile", *model, *TASK, "--num_labels", 3, "-o", training).stderr
    assert "bert.pooler.dense.weight" in messages and "newly initialized" in messages

    dev = reviews(tmp_path / "dev.csv", 30, seed=1)
    data = ("--train_file", reviews(tmp_path / "train.csv", 240), "--validation_file", dev)
    command = ("run", "-p", training, "--do_train", "--output_dir", out)
    two = write_table(tmp_path / "two.csv", ["text", "label"], [("a", "yes"), ("b", "no")])
    kiln.fails(*command, "--train_file", two, saying=["kiln compile", "--train_file"])
    kiln(*command, *data, "--do_eval", "--learning_rate", 2e-3)
    results = read_json(out / "eval_results.json")
    assert results["eval_accuracy"] == 1

    pipeline = transformers.pipeline("text-classification", out)
    assert [pipeline(f"the a {digit} of it")[0]["label"] for digit in range(3)] == NAMES
    # The other artifact has the same names in another order, and takes the checkpoint's.
    bound = evaluate(kiln, artifact, dev, "--model_name_or_path", out)
    assert bound["accuracy"] == 1 and bound["loss"] == pytest.approx(results["eval_loss"])


def compiled_labels(kiln, checkpoint, tmp_path, cells, *flags):
    rows = [{"text": "a", "label": cell} for cell in cells]
    file, artifact = write_lines(tmp_path / "train.jsonl", rows), tmp_path / "labels.pef"
    kiln.compile(checkpoint, artifact, "--train_file", file, "-O0", *flags)
    model = json.loads(kiln("inspect", artifact, "--json").stdout)["model"]
    return model["labels"], model["problem_type"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("cells", "labels", "problem"),
    [
        ([2, 0, 1], NAMES, "single_label_classification"),
        (["HOT", "warm", "cold"], NAMES, "single_label_classification"),
        (["b", "a"], ["a", "b"], "single_label_classification"),
        ([10, 9, 8, 7], ["7", "8", "9", "10"], "single_label_classification"),
        ([["x", "y"], []], ["x", "y"], "multi_label_classification"),
        ([[0, 1, 1, 0], [1, 0, 0, 0]], ["0", "1", "2", "3"], "multi_label_classification"),
        ([0.5, 2, 3.25], ["LABEL_0"], "regression"),
    ],
)
def test_compile_takes_labels_from_the_file(kiln, checkpoint, tmp_path, cells, labels, problem):
    found = compiled_labels(kiln, checkpoint, tmp_path, cells, "--ignore_mismatched_sizes")
    assert found == (labels, problem)


def test_another_number_of_labels(kiln, checkpoint, tmp_path):
    directory = shutil.copytree(checkpoint, tmp_path / "m", ignore=shutil.ignore_patterns("*.pef"))
    file = write_table(tmp_path / "a.csv", ["text", "label"], [("a", "yes"), ("b", "no")])
    model = ("--model_name_or_path", directory)
    command = ("compile", "--inference", *model, "--train_file", file, "-o", tmp_path / "a.pef")
    kiln.fails(*command, saying=["classifier.weight", "--ignore_mismatched_sizes"])
    kiln.fails(*command, "--num_labels", 4, saying=["--num_labels is 4", "'no', 'yes'"])
    assert "newly initialized" in kiln(*command, "--ignore_mismatched_sizes").stderr
    # The flag holds when the same directory is bound again, so only the random head is at fault.
    for binding in [(), model]:
        kiln.fails("run", "-p", tmp_path / "a.pef", "--input", "-", *binding, saying="noise")
    file.unlink()
    assert "logits" in kiln("verify", "-p", tmp_path / "a.pef").stdout
