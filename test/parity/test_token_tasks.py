"""Entities and filled masks are the pipelines', and tags are scored and learnt as in run_ner.py."""

import json
import random

import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE

from harness.checkpoints import WORDS, random_model, save_checkpoint
from harness.texts import assert_same, varied_texts
from harness.training import read_json

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "MISC"]


def random_tagger(family="bert", **settings):
    settings["id2label"] = dict(enumerate(TAGS))
    model = random_model(family, task="token-classification", layers=1, **settings)
    # Otherwise most tokens of a text would get one tag.
    for name, parameter in model.named_parameters():
        if name.endswith(("bias", "value.weight", "token_type_embeddings.weight")):
            parameter.data *= 0.1
    return model


@pytest.fixture(scope="module")
def tagger(kiln, tmp_path_factory):
    """A directory, and its artifact."""
    directory = save_checkpoint(random_tagger(), tmp_path_factory.mktemp("tagger"))
    return directory, kiln.compile(directory, directory / "a.pef")


@pytest.mark.parametrize("strategy", ["none", "simple", "first", "average", "max"])
def test_entities(kiln, tagger, strategy):
    directory, artifact = tagger
    pipeline = transformers.pipeline(
        "token-classification", directory, aggregation_strategy=strategy
    )
    texts = [" ", *varied_texts(20)]
    flags = [] if strategy == "simple" else ["--aggregation_strategy", strategy]
    found = kiln.answer(artifact, [{"text": text} for text in texts], *flags)
    expected = [{"entities": pipeline(text)} for text in texts]
    assert sum(len(line["entities"]) for line in expected) > 40
    assert_same(found, expected, FP32_TOLERANCE)


def write_conll(path, sentences):
    blocks = ("".join(f"{word}\t{tag}\n" for word, tag in sentence) for sentence in sentences)
    path.write_text("\n".join(blocks))
    return path


def test_a_word_is_scored_at_its_first_token(kiln, tagger, tmp_path):
    directory, artifact = tagger
    model = transformers.AutoModelForTokenClassification.from_pretrained(directory)
    tokenizer, draw = transformers.AutoTokenizer.from_pretrained(directory), random.Random(0)
    sentences = [[(w, draw.choice(TAGS)) for w in text.split()] for text in varied_texts(20)]
    logits, labels = [], []
    for sentence in sentences:
        encoding = tokenizer(
            [w for w, _ in sentence], is_split_into_words=True, return_tensors="pt"
        )
        firsts = [encoding.word_ids().index(word) for word in range(len(sentence))]
        logits += model(**encoding).logits[0, firsts].detach()
        labels += [TAGS.index(tag) for _, tag in sentence]
    logits, labels = torch.stack(logits), torch.tensor(labels)

    file = write_conll(tmp_path / "dev.conll", sentences)
    found = json.loads(kiln("run", "-p", artifact, "--do_eval", "--validation_file", file).stdout)
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    assert found["eval_loss"] == pytest.approx(loss, abs=FP32_TOLERANCE)
    assert found["eval_accuracy"] == (logits.argmax(1) == labels).double().mean().item()


def test_fine_tuning_on_conll(kiln, tmp_path):
    def sentences(count, seed):
        draw = random.Random(seed)
        names = [[("ada", "B-PER"), ("lovelace", "I-PER")], [("1843", "B-YEAR")]]
        plain = [[(word, "O")] for word in WORDS if word != "ada"]
        chunks = (draw.choices(names * 4 + plain, k=5) for _ in range(count))
        return [[pair for chunk in sentence for pair in chunk] for sentence in chunks]

    torch.manual_seed(0)
    base = transformers.DistilBertModel(random_model("distilbert", layers=1).config)
    train = ("--train_file", write_conll(tmp_path / "train.conll", sentences(160, 0)))
    model = ("--model_name_or_path", save_checkpoint(base, tmp_path / "base"))
    artifact, out = tmp_path / "a.pef", tmp_path / "out"
    kiln("compile", *model, *train, "--task_name", "token-classification", "-o", artifact)
    dev = write_conll(tmp_path / "dev.conll", sentences(20, 1))
    held_out = ("--do_eval", "--validation_file", dev, "--do_predict", "--test_file", dev)
    kiln(
        "run",
        "-p",
        artifact,
        "--do_train",
        *train,
        *held_out,
        "--output_dir",
        out,
        "--learning_rate",
        3e-3,
    )
    assert read_json(out / "eval_results.json")["eval_f1"] == 1

    pipeline = transformers.pipeline("token-classification", out, aggregation_strategy="first")
    assert [e["word"] for e in pipeline("the ada lovelace in 1843")] == ["ada lovelace", "1843"]
    lines = (out / "predictions.jsonl").read_text().splitlines()
    for line, sentence in zip(lines, sentences(20, 1), strict=True):
        text = " ".join(word for word, _ in sentence)
        for entity in json.loads(line)["entities"]:
            assert text[entity["start"] : entity["end"]] == entity["word"].removeprefix("##")


@pytest.mark.parametrize("level", ["-O2", pytest.param("-O0", marks=pytest.mark.full)])
def test_masks_are_filled(kiln, tmp_path, level):
    directory = save_checkpoint(random_model(task="fill-mask", layers=1), tmp_path / "model")
    artifact = kiln.compile(directory, tmp_path / "a.pef", level)
    pipeline = transformers.pipeline("fill-mask", directory)

    def predictions(ranked):
        if isinstance(ranked, dict):
            return {key: ranked[key] for key in ("token", "token_str", "score")}
        return [predictions(item) for item in ranked]

    texts = [
        "[MASK]",
        "[MASK] wrote [MASK] in [MASK].",
        *(f"{t} [MASK] a" for t in varied_texts(9)),
    ]
    rows = [{"text": text} for text in texts]
    for count, flags in [(5, ()), (2, ("--top_k", 2))]:
        expected = [{"predictions": predictions(pipeline(text, top_k=count))} for text in texts]
        assert_same(kiln.answer(artifact, rows, *flags), expected, 1e-6)

    bad = [{"text": "no mask"}, {"text": "a " * 600 + "[MASK]"}]
    plain, far = kiln.answer(artifact, bad, status=2)
    assert "no [MASK]" in plain["error"] and "first 512 tokens" in far["error"]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")
@pytest.mark.parametrize("family", ["roberta", "xlm-roberta"])
def test_entities_in_bytes_and_pieces(kiln, hub_model, tmp_path, family):
    """The tokenizers whose tokens do not say whether they continue a word."""
    source = hub_model(f"FacebookAI/{family}-base", weights=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    random_tagger(family, vocab_size=len(tokenizer)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    artifact, texts = kiln.compile(tmp_path, tmp_path / "a.pef"), varied_texts(20)
    pipeline = transformers.pipeline("token-classification", tmp_path)
    for strategy in ("none", "simple", "first"):
        found = kiln.answer(
            artifact, [{"text": t} for t in texts], "--aggregation_strategy", strategy
        )
        expected = [{"entities": e} for e in pipeline(texts, aggregation_strategy=strategy)]
        if strategy == "first":
            # The pipeline decodes whole words a second time, which loses the spaces between them.
            for entity in (e for line in found + expected for e in line["entities"]):
                del entity["word"]
        assert_same(found, expected, FP32_TOLERANCE)
