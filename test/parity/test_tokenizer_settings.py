"""The settings around a tokenizer's stages reach every task, or are refused."""

import json
import random
import shutil

import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE

from harness.answers import random_questions, ranked_spans
from harness.checkpoints import WORDS, random_model, save_checkpoint, write_tokenizer
from harness.texts import assert_same, mark_truncated, varied_texts
from harness.tokenizer_settings import vary_tokenizer
from harness.tokens import assert_agree, edit_json, mixed_rows

LENGTH = 16
CUT = {"truncation": True, "max_length": LENGTH, "return_tensors": "pt"}


def configure(directory, **settings):
    edit_json(directory / "tokenizer_config.json", lambda config: config.update(settings))
    return directory


def save_model(kiln, directory, task, **settings):
    model = random_model(task=task, layers=1, **settings)
    save_checkpoint(model, directory)
    return model, kiln.compile(directory, directory / "a.pef", "--max_seq_length", LENGTH)


@pytest.fixture(scope="module")
def classifier(kiln, tmp_path_factory):
    return save_model(kiln, tmp_path_factory.mktemp("classifier"), "text-classification")


def assert_classifies_alike(kiln, classifier, directory):
    model, artifact = classifier
    tokenizer, texts = transformers.AutoTokenizer.from_pretrained(directory), varied_texts(12, 20)
    rows = [{"text": text} for text in [*texts, "a [SEP] it"]]
    rows += [{"text": a, "text_pair": b} for a, b in zip(texts, reversed(texts), strict=True)]
    found = kiln.answer(artifact, rows, "--tokenizer_name", directory)
    for row, line in zip(rows, found, strict=True):
        expected = model(**tokenizer(**row, **CUT)).logits[0].tolist()
        assert line["logits"] == pytest.approx(expected, abs=FP32_TOLERANCE), row


@pytest.mark.parametrize(
    "settings",
    [
        {"truncation_side": "left"},
        {"model_input_names": ["input_ids", "attention_mask"]},
        {"tokenizer_class": "DistilBertTokenizer"},
        {"split_special_tokens": True},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_classification(kiln, classifier, tmp_path, settings):
    write_tokenizer(tmp_path)
    assert_classifies_alike(kiln, classifier, configure(tmp_path, **settings))


def test_the_generic_class_gives_no_token_types(kiln, classifier, tmp_path):
    write_tokenizer(tmp_path)
    backend = transformers.AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(tmp_path / "new")
    assert_classifies_alike(kiln, classifier, tmp_path / "new")


def test_tokenizer_json_gives_the_default_truncation_side(kiln, classifier, tmp_path):
    write_tokenizer(tmp_path)
    backend = transformers.AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    backend.enable_truncation(5, direction="left")
    backend.save(str(tmp_path / "tokenizer.json"))
    assert_classifies_alike(kiln, classifier, tmp_path)


def test_tagging_truncates_on_the_left(kiln, tmp_path):
    tags = {"id2label": {0: "A", 1: "B", 2: "C"}}
    _, artifact = save_model(kiln, tmp_path, "token-classification", **tags)
    configure(tmp_path, truncation_side="left", model_max_length=LENGTH)
    pipeline = transformers.pipeline("token-classification", tmp_path)
    texts = varied_texts(6, 40)
    flags = ("--tokenizer_name", shutil.copytree(tmp_path, tmp_path / "left"))
    found = kiln.answer(
        artifact, [{"text": t} for t in texts], "--aggregation_strategy=none", *flags
    )
    assert any(line["entities"][0]["start"] > 0 for line in found)
    expected = [{"entities": pipeline(text)} for text in texts]
    assert_same(found, mark_truncated(expected, pipeline.tokenizer, texts, LENGTH), FP32_TOLERANCE)


def test_lines_of_a_corpus_are_truncated_on_the_left(kiln, tmp_path):
    model = random_model(task="causal-lm", layers=1, is_decoder=True)
    configure(save_checkpoint(model, tmp_path), truncation_side="left")
    artifact = kiln.compile(tmp_path, tmp_path / "a.pef", "--max_seq_length", LENGTH)
    text = " ".join(random.Random(0).choices(WORDS, k=40))
    (tmp_path / "dev.txt").write_text(text + "\n")
    flags = ("--do_eval", "--validation_file", tmp_path / "dev.txt", "--line_by_line")
    found = json.loads(kiln("run", "-p", artifact, *flags).stdout)
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path)(text, **CUT)
    loss = model(**inputs, labels=inputs["input_ids"]).loss.item()
    assert found["eval_loss"] == pytest.approx(loss, abs=FP32_TOLERANCE)


@pytest.mark.parametrize(
    ("padding", "truncation"), [("left", "right"), ("right", "left"), ("left", "left")]
)
def test_question_windows(kiln, tiny_bert, tiny_artifact, tmp_path, padding, truncation):
    """`run_qa.py` puts the context first if the tokenizer pads on the left."""
    write_tokenizer(tmp_path)
    configure(tmp_path, padding_side=padding, truncation_side=truncation)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_bert)
    rows, length, stride, context = random_questions(6), 64, 10, int(padding == "right")
    flags = ("--tokenizer_name", tmp_path, "--max_seq_length", length, "--doc_stride", stride)
    for row, line in zip(rows, kiln.answer(tiny_artifact, rows, *flags), strict=True):
        texts = (row["question"], row["context"])[:: 1 if context else -1]
        batch = tokenizer(
            *texts,
            truncation="only_second" if context else "only_first",
            max_length=length,
            stride=stride,
            return_overflowing_tokens=True,
        )
        windows = []
        for window in batch.encodings:
            ids, types = torch.tensor([window.ids]), torch.tensor([window.type_ids])
            with torch.inference_mode():
                starts, ends = model(input_ids=ids, token_type_ids=types).values()
            parts = enumerate(window.sequence_ids)
            offsets = {token: window.offsets[token] for token, part in parts if part == context}
            windows.append((offsets, starts[0].numpy(), ends[0].numpy()))
        assert (line["start"], line["end"]) == ranked_spans(windows, 20, 30, False)[0][2:]


@pytest.mark.parametrize("file", ["tokenizer_config.json", "config.json"])
def test_a_class_that_the_files_do_not_describe(kiln, tiny_bert, tmp_path, file):
    directory = shutil.copytree(tiny_bert, tmp_path / "model")
    transformers.AutoTokenizer.from_pretrained(directory).save_pretrained(directory)
    edit_json(directory / "tokenizer_config.json", lambda config: config.pop("tokenizer_class"))
    named = {"tokenizer_class": "BertJapaneseTokenizer"}
    edit_json(directory / file, lambda config: config.update(named))
    command = (
        "compile",
        "--inference",
        "--model_name_or_path",
        directory,
        "-o",
        tmp_path / "a.pef",
    )
    kiln.fails(*command, saying=f'/{file}: tokenizer_class is "BertJapaneseTokenizer"')


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("auto_map", {"AutoTokenizer": ["own.Tokenizer", None]}),
        ("fast_tokenizer_files", ["tokenizer.4.0.json"]),
        ("fix_mistral_regex", True),
        ("truncation_side", "middle"),
        ("model_max_length", "long"),
        ("tokenizer_class", "RobertaTokenizer"),
        ("tokenizer_class", None),
    ],
)
def test_refusals_name_the_key(kiln, tmp_path, key, value):
    write_tokenizer(tmp_path)
    command = ("tokenize", "--tokenizer_name", configure(tmp_path, **{key: value}), "--input", "-")
    spelt = json.dumps(value, separators=(",", ":"))
    kiln.fails(*command, saying=f"tokenizer_config.json: {key} is {spelt}")


@pytest.mark.parametrize(
    ("model_type", "named"),
    [
        ("bert", None),
        ("distilbert", None),
        ("mpnet", None),
        ("modernbert", "BertTokenizer"),
        ("mpnet", "BertTokenizerFast"),
        ("convbert", "ConvBertTokenizer"),
        (None, None),
    ],
)
def test_the_model_type_chooses_the_class(kiln, tmp_path, model_type, named):
    """The classes differ on these files: tokenizer.json is uncased, and the config is not."""
    write_tokenizer(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    config = {"do_lower_case": False} | ({"tokenizer_class": named} if named else {})
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    if model_type:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert_agree(kiln, tmp_path, mixed_rows(count=30))


@pytest.mark.parametrize(
    ("config", "token_map"),
    [
        ({"image_token": "<x>", "extra_special_tokens": {"audio_token": "<Y>"}}, {}),
        ({"additional_special_tokens": ["<x>"]}, {"additional_special_tokens": ["<Y>"]}),
        ({"extra_special_tokens": {}}, {"additional_special_tokens": ["<Y>"]}),
        ({"extra_special_tokens": ["<x>"]}, {"extra_special_tokens": [{"content": "<Y>"}]}),
        ({"mask_token": "<x>"}, {"mask_token": {"content": "<Y>", "lstrip": True}}),
        ({"mask_token": None, "added_tokens_decoder": {}}, {"mask_token": "<Y>"}),
    ],
)
def test_special_tokens_of_each_file(kiln, tmp_path, config, token_map):
    write_tokenizer(tmp_path)
    (tmp_path / "special_tokens_map.json").write_text(json.dumps(token_map))
    assert_agree(kiln, configure(tmp_path, **config), mixed_rows(["<x>", "<Y>", "<y>"], 100))


@pytest.mark.parametrize("seed", range(30))
def test_random_settings(kiln, classifier, tmp_path, seed):
    write_tokenizer(tmp_path)
    vary_tokenizer(tmp_path, random.Random(seed))
    assert_agree(kiln, tmp_path, mixed_rows(WORDS, 40))
    assert_classifies_alike(kiln, classifier, tmp_path)
