"""What training saves is the same kind of directory that it started from, and loads everywhere."""

import json
import os
import subprocess
import sys

import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, distance
from safetensors.torch import load_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from harness.answers import write_lines
from harness.directories import (
    PAIR_ROWS,
    PAIRS,
    TEXT_ROWS,
    TEXTS,
    add_adapter,
    compile_directory,
    field,
    load_model,
    prompt_settings,
    row_logits,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
    small_model,
)
from harness.signals import random_image, save_vit
from harness.texts import assert_same, mark_truncated, write_table
from harness.tokenizer_files import WRITERS, write_config
from harness.training import labelled_questions

# Prints the tensors that the installed `transformers` misses in each directory.
LIST_MISSING = """
import json, sys, transformers
missing = {"version": transformers.__version__}
for path in sys.argv[1:]:
    name = transformers.AutoConfig.from_pretrained(path).architectures[0]
    _, report = getattr(transformers, name).from_pretrained(path, output_loading_info=True)
    missing[path] = [*report["missing_keys"], *report["mismatched_keys"]]
print(json.dumps(missing))
"""


def write_examples(task, directory):
    if task == "image-classification":
        for index in range(2):
            (directory / "images" / str(index)).mkdir(parents=True, exist_ok=True)
            random_image(28, 21, seed=index).save(directory / "images" / str(index) / "a.png")
        return directory / "images"
    if task == "squad":
        return write_lines(directory / "a.jsonl", labelled_questions(2))
    if task == "token-classification":
        return write_lines(directory / "a.jsonl", [{"tokens": ["a", "it"], "ner_tags": ["O", "X"]}])
    if task == "text-classification":
        return write_table(directory / "a.csv", ["text", "label"], [("a", 0), ("the", 1)])
    (directory / "a.txt").write_text("\n".join(TEXTS * 8))
    return directory / "a.txt"


def fine_tune(kiln, source, task, *flags, rate=0):
    """One step, which at the default rate leaves every weight as it was."""
    artifact, output = (source.with_name(source.name + end) for end in (".train.pef", ".tuned"))
    model = ("--model_name_or_path", source, "--task_name", task)
    kiln("compile", *model, "-O0", "-b", 2, "-o", artifact)
    data = ("--train_file", write_examples(task, source.parent), "--max_steps", 1)
    training = ("--do_train", *data, "--learning_rate", rate, "--overwrite_output_dir")
    kiln("run", "-p", artifact, *training, "--output_dir", output, *flags)
    return output


def assert_same_tensors(directory, other):
    ours, theirs = (load_file(path / "model.safetensors") for path in (directory, other))
    assert ours.keys() == theirs.keys()
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_vit_keeps_the_names_of_save_pretrained(kiln, tmp_path):
    save_vit(tmp_path / "vit", num_labels=2)
    assert_same_tensors(fine_tune(kiln, tmp_path / "vit", "image-classification"), tmp_path / "vit")


def test_an_untied_decoder_is_saved(kiln, tmp_path):
    source = save_small_model(tmp_path / "model", "fill-mask", tie_word_embeddings=False)
    tuned = fine_tune(kiln, source, "fill-mask", "--line_by_line")
    before, after = (load_model(path, "fill-mask").cls.predictions for path in (source, tuned))
    assert torch.equal(before.decoder.weight, after.decoder.weight)
    assert torch.equal(before.decoder.bias, after.decoder.bias)
    assert torch.equal(after.bias, after.decoder.bias)


@pytest.mark.parametrize(
    ("model_type", "tokenizer_class", "config"),
    [
        ("deberta-v2", "DebertaV2Tokenizer", {"do_lower_case": True}),
        ("gemma3_text", "GemmaTokenizer", {"truncation_side": "left"}),
        ("qwen3", "Qwen2Tokenizer", {"mask_token": "<mask>", "padding_side": "left"}),
    ],
)
def test_a_saved_tokenizer_encodes_and_truncates_as_before(
    kiln, tmp_path, model_type, tokenizer_class, config
):
    source = tmp_path / "model"
    source.mkdir()
    write_config(WRITERS[model_type](source), tokenizer_class, **config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    small_model("fill-mask", vocab_size=len(tokenizer)).save_pretrained(source)
    tuned = fine_tune(kiln, source, "fill-mask", "--line_by_line")
    saved = transformers.AutoTokenizer.from_pretrained(tuned)
    assert type(saved) is type(tokenizer)
    assert saved.backend_tokenizer.to_str() == tokenizer.backend_tokenizer.to_str()

    mask, length = tokenizer.mask_token, 24
    texts = [
        f"{text} {mask}" if saved.truncation_side == "left" else f"{mask} {text}" for text in TEXTS
    ]
    assert len(saved(texts[0]).input_ids) > length
    pipeline = transformers.pipeline("fill-mask", tuned)
    truncated = {"truncation": True, "max_length": length}
    expected = [
        {"predictions": [{key: p[key] for key in ("token", "token_str", "score")} for p in ranked]}
        for ranked in pipeline(texts, tokenizer_kwargs=truncated)
    ]
    expected = mark_truncated(expected, saved, texts, length)
    artifact = compile_directory(kiln, tuned, "-O0", "--max_seq_length", length)
    found = kiln.answer(artifact, [{"text": text} for text in texts])
    assert_same(found, expected, FP32_TOLERANCE)


@pytest.mark.parametrize("binds", [False, True], ids=["embedded", "bound"])
def test_a_sentence_transformer_keeps_its_modules(kiln, tmp_path, binds):
    encoder = save_small_model(tmp_path / "encoder", "feature-extraction")
    after = [modules.Dense(24, 9), modules.Normalize()]
    model = sentence_transformer(encoder, "max", after, prompt="who ", max_seq_length=17)
    source = save_sentence_model(model, tmp_path / "model")
    binding = ("--model_name_or_path", source) if binds else ()
    tuned = fine_tune(kiln, source, "fill-mask", *binding)
    expected = model.encode(TEXTS)
    assert distance(SentenceTransformer(str(tuned)).encode(TEXTS), expected) <= FP32_TOLERANCE
    found = field(kiln, compile_directory(kiln, tuned), "embedding", TEXT_ROWS)
    assert distance(found, expected) <= FP32_TOLERANCE
    _, report = transformers.AutoModel.from_pretrained(tuned, output_loading_info=True)
    assert not report["missing_keys"]


def test_a_classifier_from_a_sentence_transformer_stays_a_classifier(kiln, tmp_path):
    model = sentence_transformer(
        save_small_model(tmp_path / "encoder", "feature-extraction"), "max"
    )
    tuned = fine_tune(kiln, save_sentence_model(model, tmp_path / "model"), "text-classification")
    expected = row_logits(load_model(tuned, "text-classification"), tuned, TEXT_ROWS)
    found = field(kiln, compile_directory(kiln, tuned), "logits", TEXT_ROWS)
    assert distance(found, expected) <= FP32_TOLERANCE
    vectors = SentenceTransformer(str(tuned)).encode(TEXTS)
    assert distance(vectors, model.encode(TEXTS)) <= FP32_TOLERANCE


def test_a_reranker_keeps_its_settings(kiln, tmp_path):
    plain = save_small_model(tmp_path / "plain", "text-classification", num_labels=1)
    model = CrossEncoder(str(plain), activation_fn=torch.nn.Tanh(), **prompt_settings("who "))
    tuned = fine_tune(kiln, save_sentence_model(model, tmp_path / "model"), "text-classification")
    assert distance(CrossEncoder(str(tuned)).predict(PAIRS), model.predict(PAIRS)) <= FP32_TOLERANCE


def test_an_adapter_is_saved_merged_and_is_not_applied_twice(kiln, tmp_path):
    base = save_small_model(tmp_path / "base", "text-classification")
    adapted = add_adapter(load_model(base, "text-classification"), task_type="SEQ_CLS")
    for name in ("adapter", "adapter.tuned"):
        adapted.save_pretrained(tmp_path / name)
    tuned = fine_tune(kiln, tmp_path / "adapter", "text-classification")
    found = row_logits(load_model(tuned, "text-classification"), tuned, PAIR_ROWS)
    assert (
        distance(torch.tensor(found).numpy(), row_logits(adapted, base, PAIR_ROWS))
        <= FP32_TOLERANCE
    )


@pytest.mark.full
def test_every_head_loads_in_transformers_4_and_5(kiln, tmp_path):
    sources = []
    for family in ("bert", "distilbert", "roberta", "xlm-roberta", "camembert", "electra", "mpnet"):
        tasks = ["squad", "text-classification", "token-classification", "fill-mask"]
        for task in tasks + ([] if family in ("distilbert", "mpnet") else ["causal-lm"]):
            sources.append((save_small_model(tmp_path / f"{family}-{task}", task, family), task))
        untied = tmp_path / f"{family}-untied"
        sources.append(
            (save_small_model(untied, "fill-mask", family, tie_word_embeddings=False), "fill-mask")
        )
    for name in ("ViT", "DeiT"):
        save_vit(tmp_path / name, f"{name}ForImageClassification", num_labels=2)
        sources.append((tmp_path / name, "image-classification"))
    tuned = [str(fine_tune(kiln, source, task, rate=1e-3)) for source, task in sources]

    older = tmp_path / "transformers4"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", older]
    subprocess.run([*install, "transformers~=4.57.0"], check=True)
    for version, path in [("4.57", str(older)), ("5.", "")]:
        command = [sys.executable, "-c", LIST_MISSING, *tuned]
        output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path})
        missing = json.loads(output)
        assert missing.pop("version").startswith(version)
        assert missing == {path: [] for path in tuned}
