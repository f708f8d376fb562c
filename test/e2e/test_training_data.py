"""The task, the labels and the loss follow the training data."""

import json
import shutil

import pytest

from harness.answers import write_lines
from harness.directories import compile_directory, load_model, row_logits, save_small_model
from harness.texts import varied_texts, write_table
from harness.training import read_json, weights

NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
TEXTS = varied_texts(8)


@pytest.fixture(scope="module")
def masked_lm(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("lm"), "fill-mask", **NO_DROPOUT)


@pytest.fixture
def train(kiln, tmp_path):
    """Compiles and takes one step that changes nothing. Returns the results and saved config."""

    def run(model, data, *flags, compile_flags=None, run_flags=()):
        artifact, output = tmp_path / "train.pef", tmp_path / "out"
        flags = ("--train_file", data, *flags)
        seen = flags if compile_flags is None else compile_flags
        kiln("compile", "--model_name_or_path", model, "-O0", *seen, "-o", artifact)
        step = ("--max_steps", 1, "--learning_rate", 0, "--overwrite_output_dir", *run_flags)
        process = kiln("run", "-p", artifact, "--do_train", *flags, *step, "--output_dir", output)
        return json.loads(process.stdout), read_json(output / "config.json")

    return run


LABELLED = {
    "a.csv": ("text,label\nada,good\nit,poor\n", "BertForSequenceClassification"),
    "a.txt": ("ada wrote\t1\nit was\t0\n", "BertForSequenceClassification"),
    "train.txt": ("ada B-PER\nwrote O\n\nit O\n", "BertForTokenClassification"),
    "a.jsonl": ('{"tokens": ["ada", "is"], "ner_tags": [1, 0]}', "BertForTokenClassification"),
}


@pytest.mark.parametrize("name", LABELLED)
def test_labels_choose_the_task(train, masked_lm, tmp_path, name):
    contents, architecture = LABELLED[name]
    (tmp_path / name).write_text(contents)
    assert train(masked_lm, tmp_path / name)[1]["architectures"] == [architecture]


def test_a_masked_lm_trains_on_labelled_rows_only_when_asked(kiln, train, masked_lm, tmp_path):
    table = write_table(
        tmp_path / "a.csv", ["text", "label"], [(t, i % 2) for i, t in enumerate(TEXTS)]
    )
    with pytest.raises(
        AssertionError, match=r"(?s)has labels for text-classification.*kiln compile"
    ):
        train(masked_lm, table, "--line_by_line", compile_flags=())
    assert not (tmp_path / "out/model.safetensors").exists()
    _, config = train(masked_lm, table, "--line_by_line", "--task_name", "mlm", compile_flags=())
    assert config["architectures"] == ["BertForMaskedLM"]

    write_table(table, ["text", "mood"], [(t, "ab"[i % 2]) for i, t in enumerate(TEXTS)])
    command = ("compile", "--model_name_or_path", masked_lm, "--train_file", table)
    kiln.fails(*command, "-o", tmp_path / "a.pef", saying=["--label_column_name", "--task_name"])


def test_a_corpus_still_trains_a_masked_lm(train, masked_lm, tmp_path):
    texts = varied_texts(40)
    rows = [{"id": n, "title": "t", "url": f"u/{n}", "text": text} for n, text in enumerate(texts)]
    (tmp_path / "a.txt").write_text("\n".join(f"{text}, {text}" for text in texts))
    for data in (write_lines(tmp_path / "a.jsonl", rows), tmp_path / "a.txt"):
        assert train(masked_lm, data, "--line_by_line")[1]["architectures"] == ["BertForMaskedLM"]


def test_soft_targets_give_the_loss_of_transformers(train, tmp_path):
    import torch

    model = save_small_model(tmp_path / "m", "text-classification", **NO_DROPOUT)
    targets = [[n / 8, 1 - n / 8] for n in range(8)]
    rows = [{"text": text, "label": pair} for text, pair in zip(TEXTS, targets, strict=True)]
    results, config = train(model, write_lines(tmp_path / "a.jsonl", rows))
    logits = row_logits(
        load_model(model, "text-classification"), model, [{"text": t} for t in TEXTS]
    )
    loss = torch.nn.BCEWithLogitsLoss()(torch.tensor([*map(list, logits)]), torch.tensor(targets))
    assert len(config["id2label"]) == 2
    assert results["train_loss"] == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.parametrize("sees_data", [True, False])
def test_a_reranker_has_the_loss_of_sentence_transformers(train, tmp_path, sees_data):
    import torch
    from sentence_transformers import CrossEncoder
    from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss

    plain = save_small_model(tmp_path / "m", "text-classification", num_labels=1, **NO_DROPOUT)
    reranker, labels = CrossEncoder(str(plain)), [0, 1, 1, 0]
    reranker.save(str(tmp_path / "st"), create_model_card=False)
    rows = zip(TEXTS[:4], TEXTS[4:], labels, strict=True)
    table = write_table(tmp_path / "a.csv", ["text", "text_pair", "label"], rows)
    if not sees_data:
        with pytest.raises(AssertionError, match=r"(?s)binary cross-entropy.*--train_file"):
            train(plain, table, compile_flags=())
    results, _ = (
        train(plain, table) if sees_data else train(tmp_path / "st", table, compile_flags=())
    )
    loss = BinaryCrossEntropyLoss(reranker)([TEXTS[:4], TEXTS[4:]], torch.tensor(labels))
    assert results["train_loss"] == pytest.approx(loss.item(), rel=1e-4)
    tuned = CrossEncoder(str(tmp_path / "out")).predict([TEXTS[:2]])
    assert tuned == pytest.approx(reranker.predict([TEXTS[:2]]), abs=1e-5)


def test_scores_with_a_decimal_comma_are_regression(train, masked_lm, tmp_path):
    (tmp_path / "a.csv").write_text("ada wrote;4,5\nit was;1,5\n")
    flags = ("--task_name", "text-classification")
    with pytest.raises(AssertionError, match="--delimiter"):
        train(masked_lm, tmp_path / "a.csv", *flags)
    assert (
        train(masked_lm, tmp_path / "a.csv", *flags, "--delimiter=;")[1]["problem_type"]
        == "regression"
    )


@pytest.fixture
def sorted_table(tmp_path):
    rows = [(text, ["neg", "pos"][n >= 200]) for n, text in enumerate(varied_texts(400))]
    return write_table(tmp_path / "sorted.csv", ["text", "label"], rows)


def test_the_held_out_rows_are_a_random_sample(kiln, classifier_artifact, sorted_table, tmp_path):
    def held_out(*flags):
        data = ("--train_file", sorted_table, "--output_dir", tmp_path)
        kiln("run", "-p", classifier_artifact, "--do_eval", *data, *flags)
        return [row["id"] for row in read_json(tmp_path / "eval_predictions.json")]

    ids = held_out()
    assert len(set(ids)) == 20 and 5 <= sum(n < 200 for n in ids) <= 15
    assert held_out("--seed", 1) == ids


def test_a_released_checkpoint_keeps_its_held_out_rows(
    kiln, train, tiny_classifier, sorted_table, tmp_path
):
    """Its run validated on the first rows, and so trained on the others."""
    header, *rows = sorted_table.read_text().splitlines(keepends=True)
    (tmp_path / "rest.csv").write_text("".join([header, *rows[20:]]))
    steps = ("--max_steps", 4, "--save_steps", 2, "--learning_rate", 1e-3)
    train(tiny_classifier, tmp_path / "rest.csv", run_flags=steps)
    checkpoint = shutil.copytree(tmp_path / "out/checkpoint-2", tmp_path / "old/checkpoint-2")
    state = read_json(checkpoint / "kiln_state.json")
    newer = ("starting_weights", "draws_held_out_rows")
    (checkpoint / "kiln_state.json").write_text(
        json.dumps({k: state[k] for k in state if k not in newer})
    )

    data = ("--train_file", sorted_table, "--do_eval", "--output_dir", checkpoint.parent)
    kiln(
        "run",
        "-p",
        tmp_path / "train.pef",
        "--do_train",
        *data,
        *steps,
        "--resume_from_checkpoint",
        "True",
    )
    assert weights(checkpoint.parent) == weights(tmp_path / "out")
    assert [row["id"] for row in read_json(tmp_path / "old/eval_predictions.json")] == list(
        range(20)
    )


TAGS = ["O", "B-PER", "B-LOC"]
CLEAN_CONLL = "#\tO\nada\tB-PER\nwrote\tO\n\nthe\tO\nengine\tB-LOC\n"
CONLL = {
    "header": "word\ttag\n" + CLEAN_CONLL,
    "hash as a word": "# SYM O\nada NN B-PER\nwrote VB O\n\n"
    "# a remark\nthe DT O\nengine NN B-LOC\n",
    "numbered": "# sent_id = 1\n1\t#\tO\t-\tr\n2\tada\tB-PER\t-\tr\n3\twrote\tO\t-\t-\n\n"
    "1\tthe\tO\t-\t-\n2\tengine\tB-LOC\t-\tr\n",
    "extra column": "# O 0.5\nada B-PER 0.9\nwrote O 1\n\nthe O 1\nengine B-LOC 0.2\n",
    "chunks": "# S O O\nada N B-NP B-PER\nwrote V B-VP O\n\nthe D B-NP O\nengine N I-NP B-LOC\n",
}


@pytest.fixture(scope="module")
def tagger(kiln, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tagger") / "m"
    model = save_small_model(directory, "token-classification", id2label=dict(enumerate(TAGS)))
    return compile_directory(kiln, model, "-O0")


@pytest.fixture
def score(kiln, tagger, tmp_path):
    def run(contents, *flags, name="a.conll", artifact=tagger):
        (tmp_path / name).write_text(contents)
        process = kiln(
            "run", "-p", artifact, "--do_eval", "--validation_file", tmp_path / name, *flags
        )
        return {
            k: v
            for k, v in json.loads(process.stdout).items()
            if "runtime" not in k and "second" not in k
        }

    return run


@pytest.mark.parametrize("layout", CONLL)
def test_every_layout_of_conll_gives_the_same_scores(score, layout):
    assert score(CONLL[layout]) == score(CLEAN_CONLL)


def test_conll_that_leaves_a_choice(score):
    predicted = "".join(line + "\tO\n" if line else "\n" for line in CLEAN_CONLL.splitlines())
    for contents, flags in [
        (predicted, ("--label_column_name", 2)),
        ("Wort\tArt\n" + CLEAN_CONLL, ("--header",)),
    ]:
        with pytest.raises(AssertionError, match=f"error: .*{flags[0]}"):
            score(contents)
        assert score(contents, *flags) == score(CLEAN_CONLL)
    with pytest.raises(AssertionError, match="no usable example"):
        score("# a remark alone\n", "--header", "true")
    with pytest.raises(AssertionError, match="one word in each row"):
        score("sentence_id,words,labels\n0,ada,B-PER\n0,wrote,O\n", name="a.csv")


def test_numbers_as_tags_give_no_entity_metric(kiln, score, tmp_path):
    model = save_small_model(tmp_path / "m", "token-classification", num_labels=3)
    row = json.dumps({"tokens": ["ada", "wrote"], "ner_tags": [1, 0]})
    found = score(row, name="a.jsonl", artifact=compile_directory(kiln, model, "-O0"))
    assert found.keys() == {"eval_loss", "eval_accuracy", "eval_samples"}
    assert "eval_f1" in score(row, name="a.jsonl")
