"""The commands in the READMEs of the `transformers` example scripts work with `kiln run`, log the
Trainer's losses, and write the scripts' result files.

Each command runs in a directory where its model and its data set are small local stand-ins.
"""

import random
import shlex

import datasets
import numpy as np
import pytest
import sklearn.metrics
import torch
import transformers

from harness.checkpoints import VOCABULARY, WORDS
from harness.directories import load_model, save_small_model
from harness.fine_tuning import (
    IN_ORDER,
    NO_DROPOUT,
    assert_same_losses,
    distinct_texts,
    losses_in,
    text_tuples,
    trainer_losses,
)
from harness.signals import random_image, save_vit
from harness.training import checkpoint_steps, read_json

RESULTS = {"all_results.json", "train_results.json", "eval_results.json", "trainer_state.json"}
TIMINGS = {"eval_runtime", "eval_samples", "eval_samples_per_second", "eval_steps_per_second"}


def run_script(kiln, directory, command):
    """Returns the output directory."""
    words = shlex.split(command)
    kiln("run", *words, *IN_ORDER, cwd=directory)
    output = directory / words[words.index("--output_dir") + 1]
    assert {path.name for path in output.iterdir()} >= RESULTS
    return output


def metrics_in(output):
    results = read_json(output / "eval_results.json")
    assert results.keys() >= TIMINGS | {"epoch"}
    assert results.items() <= read_json(output / "all_results.json").items()
    return {key: value for key, value in results.items() if key not in TIMINGS | {"epoch"}}


def save_splits(directory, features=None, **splits):
    for name, rows in splits.items():
        path = directory / f"{name}-00000-of-00001.parquet"
        datasets.Dataset.from_list(rows, features=features).to_parquet(path)


def save_model(directory, task, family="bert", **settings):
    """The model for the Trainer, and its tokenizer."""
    save_small_model(directory, task, family, **NO_DROPOUT, **settings)
    return load_model(directory, task), transformers.AutoTokenizer.from_pretrained(directory)


def save_glue(directory, task, columns, names, splits):
    """Returns the rows, which each split has."""
    labels = random.Random(0).choices(range(len(names)), k=70) if names else np.arange(70) % 11 / 2
    pairs = zip(text_tuples(70, columns), labels, strict=True)
    rows = [row | {"label": label, "idx": i} for i, (row, label) in enumerate(pairs)]
    features = dict.fromkeys(columns, datasets.Value("string")) | {"idx": datasets.Value("int32")}
    features["label"] = datasets.ClassLabel(names=names) if names else datasets.Value("float32")
    for config in (task, "wnli"):
        save_splits(
            directory / "nyu-mll/glue" / config,
            datasets.Features(features),
            **{s: [r | {"label": -1} for r in rows] if "test" in s else rows for s in splits},
        )
    return rows


GLUE = """--model_name_or_path google-bert/bert-base-cased --task_name {0} --do_train --do_eval
  --max_seq_length 128 --per_device_train_batch_size 32 --learning_rate 2e-5 --num_train_epochs 3
  --output_dir {0}/"""
SPLITS = ("train", "validation", "test")


def glue_logits(output, rows, columns):
    tokenizer = transformers.AutoTokenizer.from_pretrained(output)
    texts = [[row[column] for row in rows] for column in columns]
    with torch.no_grad():
        inputs = tokenizer(*texts, padding=True, return_tensors="pt")
        return load_model(output, "text-classification")(**inputs).logits.numpy()


def test_run_glue(kiln, tmp_path):
    columns, names = ("sentence1", "sentence2"), ["not_equivalent", "equivalent"]
    rows = save_glue(tmp_path, "mrpc", columns, names, SPLITS)
    model, tokenizer = save_model(tmp_path / "google-bert/bert-base-cased", "text-classification")
    output = run_script(kiln, tmp_path, GLUE.format("mrpc") + " --do_predict")

    features = [{**tokenizer(*map(row.get, columns)), "labels": row["label"]} for row in rows]
    collator = transformers.DataCollatorWithPadding(tokenizer, "max_length", 128)
    expected = trainer_losses(model, features, collator, 32, learning_rate=2e-5)
    assert_same_losses(losses_in(output), expected)

    logits, actual = glue_logits(output, rows, columns), [row["label"] for row in rows]
    predicted = logits.argmax(1)
    accuracy, f1 = (predicted == actual).mean(), sklearn.metrics.f1_score(actual, predicted)
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(actual)).item()
    scores = {"loss": loss, "accuracy": accuracy, "f1": f1, "combined_score": (accuracy + f1) / 2}
    assert metrics_in(output) == pytest.approx(
        {f"eval_{k}": v for k, v in scores.items()}, abs=1e-4
    )
    lines = [f"{index}\t{names[label]}" for index, label in enumerate(predicted)]
    assert (output / "predict_results_mrpc.txt").read_text().splitlines() == [
        "index\tprediction",
        *lines,
    ]


def test_glue_tasks_with_other_metrics_and_splits(kiln, tmp_path):
    """The model is only pretrained, so each task gives it a new head."""
    save_model(tmp_path / "google-bert/bert-base-cased", "fill-mask")
    rows = save_glue(tmp_path, "cola", ("sentence",), ["unacceptable", "acceptable"], SPLITS)
    output = run_script(kiln, tmp_path, GLUE.format("cola") + " --learning_rate 3e-3")
    predicted = glue_logits(output, rows, ("sentence",)).argmax(1)
    expected = sklearn.metrics.matthews_corrcoef([row["label"] for row in rows], predicted)
    assert 0 < metrics_in(output)["eval_matthews_correlation"] == pytest.approx(expected)

    columns = ("sentence1", "sentence2")
    rows = save_glue(tmp_path, "stsb", columns, None, SPLITS)
    output = run_script(kiln, tmp_path, GLUE.format("stsb") + " --do_predict")
    found = metrics_in(output)
    assert 2 * found["eval_combined_score"] == found["eval_pearson"] + found["eval_spearmanr"]
    written = np.loadtxt(output / "predict_results_stsb.txt", skiprows=1)[:, 1:]
    np.testing.assert_allclose(written, glue_logits(output, rows, columns), atol=1e-3)

    splits = [f"{split}_{kind}" for split in SPLITS[1:] for kind in ("matched", "mismatched")]
    names = ["entailment", "neutral", "contradiction"]
    save_glue(tmp_path, "mnli", ("premise", "hypothesis"), names, ["train", *splits])
    output = run_script(kiln, tmp_path, GLUE.format("mnli") + " --do_predict")
    assert metrics_in(output).keys() >= {"eval_accuracy", "eval_accuracy_mm", "eval_loss_mm"}
    for name in ("mnli", "mnli-mm"):
        assert len((output / f"predict_results_{name}.txt").read_text().splitlines()) == 71


def test_run_qa(kiln, tmp_path):
    """Each example fills its window, because only the script's loss counts padding."""
    model, tokenizer = save_model(tmp_path / "google-bert/bert-base-uncased", "squad")
    draw, rows, features = random.Random(0), [], []
    for index, question in enumerate(distinct_texts(30)):
        words = draw.choices(WORDS, k=384 - 3 - len(question.split()))
        place = draw.randrange(1, len(words))
        answers = {"text": [words[place]], "answer_start": [len(" ".join(words[:place])) + 1]}
        row = {"title": "Ada", "context": " ".join(words), "question": question, "answers": answers}
        rows.append({"id": str(index), **row})
        token = place + 2 + len(question.split())
        positions = {"start_positions": token, "end_positions": token}
        features.append({**tokenizer(question, row["context"]), **positions})
    save_splits(tmp_path / "squad", train=rows, validation=rows[:5], test=rows[:5])
    output = run_script(
        kiln,
        tmp_path,
        """--model_name_or_path google-bert/bert-base-uncased --dataset_name squad --do_train
        --do_eval --per_device_train_batch_size 12 --learning_rate 3e-5 --num_train_epochs 2
        --max_seq_length 384 --doc_stride 128 --output_dir debug_squad/ --do_predict""",
    )
    collator = transformers.default_data_collator
    expected = trainer_losses(model, features, collator, 12, learning_rate=3e-5)
    assert_same_losses(losses_in(output), expected)
    assert metrics_in(output).keys() == {"eval_exact_match", "eval_f1"}
    for name in ("predictions.json", "nbest_predictions.json"):
        assert read_json(output / f"predict_{name}").keys() == set("01234")
        assert read_json(output / f"eval_{name}").keys() == set("01234")


@pytest.mark.parametrize(("flag", "column"), [("", "ner_tags"), ("--task_name pos", "pos_tags")])
def test_run_ner(kiln, tmp_path, flag, column):
    names, draw = ["O", "B-PER", "I-PER"], random.Random(0)
    directory = tmp_path / "google-bert/bert-base-uncased"
    model, tokenizer = save_model(directory, "token-classification", num_labels=3)
    rows, features = [], []
    for index, text in enumerate(distinct_texts(20)):
        words = [*text.split(), "kilns"]
        tags = {name: draw.choices(range(3), k=len(words)) for name in ("pos_tags", "ner_tags")}
        rows.append({"id": str(index), "tokens": words, **tags})
        encoding = tokenizer(words, is_split_into_words=True)
        ids = encoding.word_ids()
        firsts = zip(ids, [None, *ids], strict=False)
        labels = [-100 if word in (None, last) else tags[column][word] for word, last in firsts]
        features.append({**encoding, "labels": labels})
    types = {"id": datasets.Value("string"), "tokens": datasets.List(datasets.Value("string"))}
    types |= dict.fromkeys(tags, datasets.List(datasets.ClassLabel(names=names)))
    save_splits(tmp_path / "conll2003", datasets.Features(types), **dict.fromkeys(SPLITS, rows))
    output = run_script(
        kiln,
        tmp_path,
        f"""--model_name_or_path google-bert/bert-base-uncased --dataset_name conll2003
        --output_dir test-ner --do_train --do_eval --do_predict {flag}""",
    )
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
    expected = trainer_losses(model, features, collator, 8, learning_rate=5e-5)
    assert_same_losses(losses_in(output), expected)
    scores = ("loss", "precision", "recall", "f1", "accuracy")
    assert metrics_in(output).keys() == {f"eval_{name}" for name in scores}
    with torch.no_grad():
        batch = collator(features)
        classes = load_model(output, "token-classification")(**batch).logits.argmax(2)
    words = [row[kept] for row, kept in zip(classes, batch["labels"] >= 0, strict=True)]
    lines = [" ".join(names[tag] for tag in row) for row in words]
    assert (output / "predictions.txt").read_text().splitlines() == lines


def split_mix(key, counter):
    mask = (1 << 64) - 1
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) & mask
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & mask
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & mask
    return z ^ z >> 31


def mask_as_kiln(ids, index, tokenizer):
    """The masks that Kiln draws for a block in the first epoch, from the default seed."""
    block = split_mix(split_mix(split_mix(42, ord("m")), 0), index)
    inputs, labels = list(ids), [-100] * len(ids)
    for place, token in enumerate(ids):
        key = split_mix(block, place)
        if token not in tokenizer.all_special_ids and (key >> 11) * 2.0**-53 < 0.15:
            choices = [tokenizer.mask_token_id] * 8 + [split_mix(key, 1) % len(VOCABULARY), token]
            inputs[place], labels[place] = choices[split_mix(key, 0) % 10], token
    return {"input_ids": inputs, "labels": labels}


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_run_mlm(kiln, tmp_path, smoothing):
    """The model has 64 positions, so that is the length of a block."""
    directory = tmp_path / "FacebookAI/roberta-base"
    settings = {"max_position_embeddings": 65, "pad_token_id": 0}
    model, tokenizer = save_model(directory, "fill-mask", "roberta", **settings)
    rows = [{"text": text} for text in distinct_texts(700)]
    save_splits(tmp_path / "wikitext/wikitext-2-raw-v1", train=rows, validation=rows[:50])
    output = run_script(
        kiln,
        tmp_path,
        f"""--model_name_or_path FacebookAI/roberta-base --dataset_name wikitext
        --dataset_config_name wikitext-2-raw-v1 --per_device_train_batch_size 8
        --per_device_eval_batch_size 8 --do_train --do_eval --output_dir test-mlm
        --label_smoothing_factor {smoothing}""",
    )
    ids = [token for row in rows for token in tokenizer(row["text"])["input_ids"]]
    features = [mask_as_kiln(ids[64 * i : 64 * i + 64], i, tokenizer) for i in range(80)]
    settings = {"learning_rate": 5e-5, "label_smoothing_factor": smoothing}
    expected = trainer_losses(model, features, transformers.default_data_collator, 8, **settings)
    assert_same_losses(losses_in(output), expected)
    assert metrics_in(output).keys() == {"eval_loss", "eval_accuracy", "perplexity"}


def test_run_image_classification(kiln, tmp_path):
    """Neither command names a model, so the script's default applies."""
    directory = tmp_path / "google/vit-base-patch16-224-in21k"
    model = save_vit(directory, num_labels=3)
    images = [random_image(30, 25, seed) for seed in range(40)]
    rows = [
        {"image_file_path": f"/lost/{i}.jpg", "image": image, "labels": i % 3}
        for i, image in enumerate(images)
    ]
    types = {"image_file_path": datasets.Value("string"), "image": datasets.Image()}
    types["labels"] = datasets.ClassLabel(names=["spot", "rust", "healthy"])
    save_splits(tmp_path / "beans", datasets.Features(types), train=rows, validation=rows[:9])
    output = run_script(
        kiln,
        tmp_path,
        """--dataset_name beans --output_dir ./beans_outputs/ --remove_unused_columns False
        --label_column_name labels --do_train --do_eval --push_to_hub
        --push_to_hub_model_id vit-base-beans --learning_rate 2e-5 --num_train_epochs 5
        --per_device_train_batch_size 8 --per_device_eval_batch_size 8 --logging_strategy steps
        --logging_steps 10 --eval_strategy epoch --save_strategy epoch
        --load_best_model_at_end True --save_total_limit 3 --seed 1337""",
    )
    processor = transformers.ViTImageProcessorPil.from_pretrained(directory)
    pixels = processor(images, return_tensors="pt")["pixel_values"]
    features = [{"pixel_values": one, "labels": i % 3} for i, one in enumerate(pixels)]
    collator = transformers.default_data_collator
    expected = trainer_losses(model, features, collator, 8, learning_rate=2e-5)
    assert_same_losses(losses_in(output), expected)
    assert metrics_in(output).keys() >= {"eval_loss", "eval_accuracy"}
    assert checkpoint_steps(output) == [5, 10]

    for index, image in enumerate(images):
        (tmp_path / f"root/{index % 3}").mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / f"root/{index % 3}/{index}.png")
    command = "--train_dir root --output_dir ./outputs/ --remove_unused_columns False"
    results = read_json(
        run_script(kiln, tmp_path, f"{command} --do_train --do_eval") / "all_results.json"
    )
    assert (results["train_samples"], results["eval_samples"]) == (34, 6)
