"""Each setting of a sentence-transformers directory is followed, at a compile and when bound."""

import json
import shutil

import pytest
import torch
from oracle import FP32_TOLERANCE, distance
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from harness.directories import (
    PAIR_ROWS,
    PAIRS,
    TEXTS,
    compile_command,
    compile_directory,
    field,
    prompt_settings,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
    small_model,
    update_json,
)
from harness.tokenizer_files import write_config, write_gemma

SHOUTS = [*TEXTS, "WHO [SEP] Ada"]
ROWS = [{"text": text} for text in SHOUTS]
MODULE_CONFIG = "sentence_bert_config.json"


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    directory = save_small_model(tmp_path_factory.mktemp("encoder"), "feature-extraction")
    update_json(directory / "tokenizer_config.json", do_lower_case=False)
    return directory


@pytest.fixture(scope="module")
def original(encoder, tmp_path_factory):
    model = sentence_transformer(encoder, "max", max_seq_length=40)
    return save_sentence_model(model, tmp_path_factory.mktemp("original"))


@pytest.fixture(scope="module")
def artifact(kiln, original):
    return compile_directory(kiln, original)


@pytest.fixture
def directory(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def assert_vectors(kiln, artifact, directory, *flags):
    expected = SentenceTransformer(str(directory)).encode(SHOUTS, task="document")
    assert distance(field(kiln, artifact, "embedding", ROWS, *flags), expected) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    "settings",
    [
        {"processing_kwargs": {"text": {"max_length": 6, "truncation": True}}},
        {"tokenizer_args": {"model_max_length": 7, "do_lower_case": True}},
        {"processor_kwargs": {"truncation_side": "left"}, "max_seq_length": 9},
        {"document_length": 5, "query_length": 3},
        {"do_lower_case": True},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_settings_of_the_transformer(kiln, artifact, directory, settings):
    update_json(directory / MODULE_CONFIG, **settings)
    assert_vectors(kiln, compile_directory(kiln, directory, "-O0"), directory)
    assert_vectors(kiln, artifact, directory, "--model_name_or_path", directory)


@pytest.mark.parametrize(
    ("pooling", "flags"),
    [
        ("mean", ()),
        ("cls", ()),
        ("max", ("-O0",)),
        pytest.param("mean_sqrt_len_tokens", ("-O0",), marks=pytest.mark.full),
        pytest.param("lasttoken", (), marks=pytest.mark.full),
    ],
)
def test_a_pooling_without_the_prompt(kiln, encoder, tmp_path, pooling, flags):
    model = sentence_transformer(encoder, pooling, prompt="who wrote it: ", max_seq_length=40)
    model[1].include_prompt = False
    directory = save_sentence_model(model, tmp_path / "model")
    assert_vectors(kiln, compile_directory(kiln, directory, *flags), directory)


@pytest.mark.parametrize("key", ["add_bos_token", "add_eos_token"])
def test_arguments_replace_the_stored_post_processor(kiln, tmp_path, key):
    """Beside a tokenizer.json, these keys have an effect only as arguments."""
    encoder = tmp_path / "encoder"
    small_model("feature-extraction", vocab_size=900).save_pretrained(encoder)
    write_config(write_gemma(encoder), "GemmaTokenizer", padding_side="right")
    directory = save_sentence_model(sentence_transformer(encoder), tmp_path / "model")
    update_json(directory / MODULE_CONFIG, tokenizer_args={key: True})
    assert_vectors(kiln, compile_directory(kiln, directory, "-O0"), directory)


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"processing_kwargs": {"text": {"add_special_tokens": False}}}, "add_special_tokens is"),
        ({"config_args": {"hidden_act": "relu"}}, "config_args is"),
        ({"model_args": {"variant": "other"}}, "variant is"),
        ({"module_output_name": "scores"}, "module_output_name is"),
        ({"query_expansion": {"length": 4}}, "query_expansion is"),
    ],
)
def test_a_refused_setting_is_named(kiln, directory, settings, saying):
    update_json(directory / MODULE_CONFIG, **settings)
    kiln.fails(*compile_command(directory), saying=[MODULE_CONFIG, saying])


def test_a_transformer_in_its_own_directory(kiln, directory):
    inside = directory / "0_Transformer"
    inside.mkdir()
    for path in list(directory.glob("*.*")):
        if path.name not in ("modules.json", "config_sentence_transformers.json"):
            path.rename(inside / path.name)
    listed = json.loads((directory / "modules.json").read_text())
    listed[0]["path"] = inside.name
    (directory / "modules.json").write_text(json.dumps(listed))
    assert_vectors(kiln, compile_directory(kiln, directory), directory)


def test_modules_without_a_pooling_are_refused(kiln, encoder, tmp_path):
    names = {"module_input_name": "token_embeddings"}
    listed = [modules.Transformer(str(encoder)), modules.Dense(24, 8, **names)]
    directory = save_sentence_model(SentenceTransformer(modules=listed), tmp_path / "colbert")
    kiln.fails(*compile_command(directory), saying=["modules.json", "Transformer, Dense"])


def test_a_module_of_another_package_is_refused(kiln, directory):
    listed = (directory / "modules.json").read_text()
    own = listed.replace("sentence_transformers.base.modules.transformer", "own_code")
    (directory / "modules.json").write_text(own)
    kiln.fails(*compile_command(directory), saying=["modules.json", "own_code.Transformer"])


def test_a_bound_directory_brings_its_prompt_and_limit(kiln, encoder, artifact, tmp_path):
    model = sentence_transformer(encoder, "max", prompt="who is ", max_seq_length=11)
    directory = save_sentence_model(model, tmp_path)
    assert_vectors(kiln, artifact, directory, "--model_name_or_path", directory)


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"pooling": "cls"}, "the pooling cls"),
        ({"after": [modules.Normalize()]}, "the pooling max, normalized"),
        ({"after": [modules.Dense(24, 24)]}, "2_Dense from 24 to 24, Tanh"),
        ({"max_seq_length": 50}, "cuts a text at 50 tokens"),
    ],
)
def test_what_the_code_fixes_is_compared(kiln, encoder, artifact, tmp_path, settings, saying):
    model = sentence_transformer(encoder, **{"pooling": "max", "max_seq_length": 40, **settings})
    binding = ("--model_name_or_path", save_sentence_model(model, tmp_path))
    kiln.fails("run", "-p", artifact, "--input", "-", *binding, saying=[saying, "kiln compile"])


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("plain"), "text-classification", num_labels=1)


def assert_scores(kiln, artifact, directory, *flags):
    expected = CrossEncoder(str(directory)).predict(PAIRS)
    assert distance(field(kiln, artifact, "score", PAIR_ROWS, *flags), expected) <= FP32_TOLERANCE


def test_a_reranker_has_its_limit_prompt_and_activation(kiln, reranker, tmp_path):
    settings = {"max_length": 12, "activation_fn": torch.nn.Tanh(), **prompt_settings("who ")}
    directory = save_sentence_model(CrossEncoder(str(reranker), **settings), tmp_path / "model")
    artifact = compile_directory(kiln, directory)
    assert_scores(kiln, artifact, directory)

    found = field(kiln, artifact, "score", PAIR_ROWS, "--prompt", "")
    assert distance(found, CrossEncoder(str(directory)).predict(PAIRS, prompt="")) <= FP32_TOLERANCE

    plain = compile_directory(kiln, reranker)
    assert_scores(kiln, plain, directory, "--model_name_or_path", directory)
    assert_scores(kiln, artifact, reranker, "--model_name_or_path", reranker)

    identity = "torch.nn.modules.linear.Identity"
    for old in [
        {"sbert_ce_default_activation_function": identity},
        {"sentence_transformers": {"activation_fn": identity, "version": "4.1.0"}},
    ]:
        older = shutil.copytree(reranker, tmp_path / next(iter(old)))
        update_json(older / "config.json", **old)
        assert_scores(kiln, plain, older, "--model_name_or_path", older)

    update_json(directory / "config_sentence_transformers.json", activation_fn="torch.nn.Softplus")
    kiln.fails(*compile_command(directory), saying=["activation_fn is", "Softplus"])
