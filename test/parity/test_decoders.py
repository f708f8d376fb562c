"""Qwen3 and Gemma 3 as embedders, classifiers and rerankers."""

import json

import numpy as np
import pytest
import transformers
from heads import DECODERS, FAMILIES, Subject
from oracle import FP32_TOLERANCE, Batch, distance
from safetensors.numpy import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from trainee import slow

from harness.answers import run_tensors
from harness.checkpoints import edit_config, random_model
from harness.texts import varied_texts
from harness.tokenizer_files import WRITERS

TEXTS = ["a", *varied_texts(12)]
BIDIRECTIONAL = {"use_bidirectional_attention": True}
ONE_KEY_HEAD = {"num_key_value_heads": 1}


def save_with_tokenizer(family, directory, **settings):
    """A model with the family's own kind of tokenizer, which pads on the left."""
    directory.mkdir()
    WRITERS[family](directory)
    (directory / "config.json").write_text(json.dumps({"model_type": family}))
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, padding_side="left")
    own = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    own |= {"layer_types": ["sliding_attention", "full_attention"], "max_position_embeddings": 200}
    random_model(family, **FAMILIES[family] | own | settings).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.mark.parametrize(
    ("family", "settings", "pooling", "after"),
    [("qwen3", {}, "lasttoken", []), ("gemma3_text", BIDIRECTIONAL, "mean", [(72, 40), (40, 24)])],
)
def test_an_embedder(kiln, tmp_path, family, settings, pooling, after):
    """These have the modules of Qwen3-Embedding and of EmbeddingGemma."""
    plain = save_with_tokenizer(family, tmp_path / "plain", task="feature-extraction", **settings)
    steps = [modules.Transformer(str(plain)), modules.Pooling(72, pooling)]
    steps += [*(modules.Dense(*sizes, bias=False) for sizes in after), modules.Normalize()]
    model = SentenceTransformer(modules=steps)
    model.save(str(tmp_path / "model"), create_model_card=False)
    artifact = kiln.compile(tmp_path / "model", tmp_path / "a.pef")
    found = [line["embedding"] for line in kiln.answer(artifact, [{"text": t} for t in TEXTS])]
    assert distance(np.array(found), model.encode(TEXTS)) <= FP32_TOLERANCE


@pytest.mark.parametrize("family", ["qwen3", slow("gemma3_text")])
def test_a_reranker(kiln, tmp_path, family):
    plain = save_with_tokenizer(
        family, tmp_path / "model", task="text-classification", num_labels=1
    )
    pairs = list(zip(TEXTS, reversed(TEXTS), strict=True))
    rows = [{"text": text, "text_pair": other} for text, other in pairs]
    found = [line["score"] for line in kiln.answer(kiln.compile(plain, tmp_path / "a.pef"), rows)]
    assert distance(np.array(found), CrossEncoder(str(plain)).predict(pairs)) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    ("family", "head", "settings", "flags"),
    [
        ("gemma3_text", "classes", BIDIRECTIONAL | ONE_KEY_HEAD, ("--tensor-parallel", 2)),
        slow("gemma3_text", "classes", BIDIRECTIONAL | {"sliding_window": 20}, ()),
        slow("gemma3_text", "classes", BIDIRECTIONAL, ("-O0",)),
        slow("gemma3_text", "clm", ONE_KEY_HEAD, ("--tensor-parallel", 2, "-O0")),
        slow("gemma3_text", "clm", {"final_logit_softcapping": None, "sliding_window": 1}, ()),
        slow("qwen3", "clm", {"tie_word_embeddings": True, "attention_bias": True}, ()),
        slow(
            "qwen3", "tags", {"num_key_value_heads": None, "token_classification_bias": False}, ()
        ),
    ],
)
def test_other_settings(kiln, tmp_path, family, head, settings, flags):
    Subject(kiln, family, head, tmp_path, **settings).assert_training(*flags)


@pytest.mark.parametrize(
    ("family", "older"),
    [
        ("qwen3", {"rope_theta": 50.0, "max_window_layers": 1, "rope_scaling": None}),
        (
            "gemma3_text",
            {"rope_theta": 50.0, "rope_local_base_freq": 9.0, "sliding_window_pattern": 2}
            | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        ),
    ],
)
def test_a_config_of_version_4_gives_the_same_model(kiln, tmp_path, family, older):
    subject = Subject(kiln, family, "states", tmp_path, layer_types=None, **older)
    artifact = subject.compile("--inference")
    edit_config(subject.directory, older, removed=("layer_types", "rope_parameters"))
    tensors, bind = subject.inputs(), ("--model_name_or_path", subject.directory)
    subject.assert_outputs(run_tensors(kiln, artifact, tensors, tmp_path, *bind), tensors)


def test_a_masked_last_token_is_refused(kiln, tmp_path):
    """The reference would classify a row by that token."""
    subject = Subject(kiln, "qwen3", "classes", tmp_path, layers=1)
    save_file(Batch(["110"]).tensors(subject.model.config), tmp_path / "in.safetensors")
    files = ("--input_tensors", tmp_path / "in.safetensors", "--output_tensors", tmp_path / "out")
    kiln.fails("run", "-p", subject.compile("--inference"), *files, saying="pad_token_id")


@pytest.mark.parametrize("family", DECODERS)
def test_random_weights_start_as_in_transformers(kiln, tmp_path, family):
    """Gemma's norms add one to their weights, which therefore start at zero."""
    subject = Subject(kiln, family, "classes", tmp_path, layers=1)
    artifact, output = tmp_path / "fresh.pef", tmp_path / "saved"
    kiln("compile", "--config_name", subject.directory, "--max_seq_length", 8, "-o", artifact)
    batch = Batch(["111"]).tensors(subject.model.config) | {"labels": np.zeros(1, int)}
    save_file(batch, tmp_path / "batch.safetensors")
    steps = ("--do_train", "--max_steps", 1, "--learning_rate", 0, "--output_dir", output)
    kiln("run", "-p", artifact, "--input_tensors", tmp_path / "batch.safetensors", *steps)

    found = type(subject.model).from_pretrained(output).state_dict()
    for name, tensor in type(subject.model)(subject.model.config).state_dict().items():
        if tensor.ndim == 1:
            np.testing.assert_array_equal(found[name], tensor, name)


@pytest.mark.parametrize(
    ("config", "task", "saying"),
    [
        ({}, "mlm", "no Qwen3ForMaskedLM"),
        ({"model_type": "gemma3_text"}, "squad", "no Gemma3TextForQuestionAnswering"),
        ({"num_key_value_heads": 5}, "clm", "num_key_value_heads"),
        ({"layer_types": ["sliding_attention"] * 32}, "clm", "use_sliding_window"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 4.0}}, "clm", "yarn"),
        ({"is_causal": False}, "clm", "is_causal"),
        ({"model_type": "gemma3_text", "rope_scaling": 2}, "clm", "rope_parameters"),
        ({"model_type": "gemma3_text", "final_logit_softcapping": 0}, "clm", "softcapping"),
    ],
)
def test_what_they_do_not_follow_is_named(kiln, tmp_path, config, task, saying):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen3"} | config))
    flags = ("--task_name", task, "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--config_name", tmp_path, *flags, saying=saying)
