"""Tiny text models are saved through the reference libraries with randomly changed settings. For
each directory Kiln gives the reference's answer or refuses, and it seldom refuses."""

import random
import warnings

import numpy as np
import peft
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, distance
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from harness.checkpoints import random_model, save_checkpoint
from harness.directories import (
    PAIR_ROWS,
    PAIRS,
    TEXTS,
    add_adapter,
    compile_command,
    field,
    load_model,
    prompt_settings,
    row_logits,
    save_sentence_model,
    sentence_transformer,
    update_json,
)
from harness.tokenizer_settings import vary_tokenizer

FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "camembert", "electra", "mpnet"]
POSITIONS = 130
WIDTH = 24
nn = torch.nn


def draw_settings(draw, usual, rare=None):
    """About a third of the `usual` keys, and seldom a `rare` one, each with one of its values."""
    chances = [(usual, 0.3), (rare or {}, 0.02)]
    return {
        key: draw.choice(values)
        for choices, chance in chances
        for key, values in choices.items()
        if draw.random() < chance
    }


def draw_config(draw, family, task):
    activation = "activation" if family == "distilbert" else "hidden_act"
    usual = {
        activation: ["relu", "silu", "gelu_new", "gelu_fast", "gelu_accurate", "gelu_python"],
        "tie_word_embeddings": [False],
        "vocab_size": [131],
        "chunk_size_feed_forward": [1],
        "output_hidden_states": [True],
        "own_note": [float("inf"), {"a": 1}, "text"],
    }
    if family == "distilbert":
        usual |= {"sinusoidal_pos_embds": [True], "seq_classif_dropout": [0.5]}
    else:
        usual |= {"layer_norm_eps": [1e-5, 1e-2], "hidden_dropout_prob": [0.0, 0.3]}
    if family not in ("distilbert", "mpnet"):
        usual |= {"is_decoder": [True], "type_vocab_size": [3], "pad_token_id": [0, 1, 2]}
    if family == "electra":
        usual["embedding_size"] = [WIDTH, 10]
    if task.endswith("classification"):
        usual["id2label"] = [{0: "x", 1: "y", 2: "z"}]
    if task == "text-classification":
        usual["problem_type"] = ["regression", "multi_label_classification"]
    return draw_settings(draw, usual, {activation: ["mish", "relu2"]})


def save_model(draw, directory, task, **fixed):
    family = draw.choice(FAMILIES)
    settings = draw_config(draw, family, task) | {"max_position_embeddings": POSITIONS} | fixed
    model = random_model(family, WIDTH, 3, 2, 40, draw.randrange(99), task, **settings)
    dtype = draw.choice([torch.float32, torch.float32, torch.float16, torch.bfloat16])
    save_checkpoint(model.to(dtype), directory, max_shard_size=draw.choice(["1GB", "20KB"]))
    # The reference would otherwise compute in the type that the weights are stored in.
    update_json(directory / "config.json", dtype="float32")
    update_json(directory / "tokenizer_config.json", model_max_length=POSITIONS - 3)
    vary_tokenizer(directory, draw)
    return directory


def maybe_adapt(draw, directory, task):
    """The directory to compile, and the reference model."""
    model = load_model(directory, task)
    if draw.random() < 0.6:
        return directory, model
    usual = {
        "r": [1, 6],
        "lora_alpha": [1, 16],
        "use_rslora": [True],
        "use_dora": [True],
        "bias": ["all", "lora_only"],
        "lora_dropout": [0.2],
        "init_lora_weights": ["gaussian", False],
        "modules_to_save": [["LayerNorm"]],
        "alpha_pattern": [{r".*\.0\..*": 2}],
    }
    settings = draw_settings(draw, usual, {"init_lora_weights": ["olora"]})
    targets = ["query", "q_lin", "q", "value", "lin1", "dense", "word_embeddings"]
    settings["target_modules"] = draw.choice(["all-linear", targets[:3], targets[:-1], targets])
    # PEFT cannot both adapt a tagger's head and save it whole, which its task type asks for.
    adapts_head = task == "token-classification" and settings["target_modules"] == "all-linear"
    if task != "fill-mask" and draw.random() < 0.7 and not adapts_head:
        settings["task_type"] = "SEQ_CLS" if task == "text-classification" else "TOKEN_CLS"
    # An adapter lies either beside its base model's weights or alone.
    saved = draw.choice([directory, directory.with_name("adapter")])
    base = load_model(directory, task)
    add_adapter(model, **settings).save_pretrained(saved)
    return saved, peft.PeftModel.from_pretrained(base, saved).eval()


def classifier(draw, directory):
    task = "text-classification"
    saved, model = maybe_adapt(draw, save_model(draw, directory, task), task)

    def check(kiln, artifact):
        lines = kiln.answer(artifact, PAIR_ROWS)
        logits = torch.tensor(np.array(row_logits(model, directory, PAIR_ROWS)))
        squash = {"regression": nn.Identity(), "multi_label_classification": nn.Sigmoid()}
        best = squash.get(model.config.problem_type, nn.Softmax(1))(logits).max(1)
        assert distance(np.array([x["logits"] for x in lines]), logits.numpy()) <= FP32_TOLERANCE
        assert (
            distance(np.array([x["score"] for x in lines]), best.values.numpy()) <= FP32_TOLERANCE
        )
        assert [x["label"] for x in lines] == [
            model.config.id2label[i] for i in best.indices.tolist()
        ]

    return saved, check


def tagger(draw, directory):
    task = "token-classification"
    saved, model = maybe_adapt(draw, save_model(draw, directory, task), task)

    def check(kiln, artifact):
        rows = [{"text": text} for text in TEXTS]
        lines = kiln.answer(artifact, rows, "--aggregation_strategy", "none")
        for line, logits in zip(lines, row_logits(model, directory, rows), strict=True):
            best = torch.from_numpy(logits).softmax(1).max(1)
            assert len(line["entities"]) == len(logits) - 2
            for entity in line["entities"]:
                assert abs(entity["score"] - best.values[entity["index"]]) <= FP32_TOLERANCE

    return saved, check


def mask_filler(draw, directory):
    saved, model = maybe_adapt(draw, save_model(draw, directory, "fill-mask"), "fill-mask")

    def check(kiln, artifact):
        rows = [{"text": text} for text in ("[MASK] Ada", "[MASK] it")]
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        lines = kiln.answer(artifact, rows, status=None)
        for row, line, logits in zip(rows, lines, row_logits(model, directory, rows), strict=True):
            ids = tokenizer(row["text"], truncation=True).input_ids
            if tokenizer.mask_token_id not in ids:
                assert "error" in line
                continue
            shares = torch.from_numpy(logits[ids.index(tokenizer.mask_token_id)]).softmax(0)
            found = np.array([one["score"] for one in line["predictions"]])
            assert distance(found, shares.topk(5).values.numpy()) <= FP32_TOLERANCE

    return saved, check


def embedder(draw, directory):
    encoder = save_model(draw, directory.with_name("encoder"), "feature-extraction")
    activation = draw.choice([nn.Tanh(), nn.Identity(), nn.ReLU(), nn.GELU()])
    torch.manual_seed(draw.randrange(99))
    dense = modules.Dense(WIDTH, 7, bias=draw.random() < 0.5, activation_function=activation)
    usual = {
        "pooling": ["cls", "max", "mean_sqrt_len_tokens", "lasttoken"],
        "after": [[dense], [modules.Normalize()], [modules.Dropout(), dense, modules.Normalize()]],
        "prompt": ["Who is ", "a"],
        "max_seq_length": [7, 20],
        "document_length": [6],
        "query_length": [4],
        "processing_kwargs": [{"text": {"max_length": 9}}, {"common": {"padding": "longest"}}],
    }
    rare = {"pooling": ["weightedmean"], "after": [[modules.LayerNorm(WIDTH)]]}
    save_sentence_model(
        sentence_transformer(encoder, **draw_settings(draw, usual, rare)), directory
    )
    # Earlier releases saved these.
    older = {"do_lower_case": [True], "tokenizer_args": [{"model_max_length": 11}]}
    update_json(directory / "sentence_bert_config.json", **draw_settings(draw, older))

    def check(kiln, artifact):
        expected = SentenceTransformer(str(directory)).encode(TEXTS, task="document", batch_size=1)
        found = field(kiln, artifact, "embedding", [{"text": text} for text in TEXTS])
        assert distance(found, expected) <= FP32_TOLERANCE

    return directory, check


def reranker(draw, directory):
    fixed = {"id2label": {0: "score"}, "problem_type": None}
    plain = save_model(draw, directory.with_name("plain"), "text-classification", **fixed)
    usual = {"max_length": [8, 21], "activation_fn": [nn.Identity(), nn.Tanh()]}
    settings = draw_settings(draw, usual, {"activation_fn": [nn.Softplus()]})
    prompt = prompt_settings(draw.choice([None, "What "]))
    save_sentence_model(CrossEncoder(str(plain), **settings, **prompt), directory)

    def check(kiln, artifact):
        expected = CrossEncoder(str(directory)).predict(PAIRS, batch_size=1)
        assert distance(field(kiln, artifact, "score", PAIR_ROWS), expected) <= FP32_TOLERANCE

    return directory, check


@pytest.mark.parametrize("count", [30, pytest.param(300, marks=pytest.mark.full)])
def test_the_answer_is_the_reference_or_a_refusal(kiln, tmp_path, count):
    warnings.simplefilter("ignore")
    refusals, wrong = [], []
    for seed in range(count):
        draw = random.Random(seed)
        kind = [classifier, embedder, tagger, reranker, mask_filler, embedder][seed % 6]
        directory, check = kind(draw, tmp_path / str(seed) / "model")
        command = compile_command(directory, "-O0")
        process = kiln(*command, status=None)
        if process.returncode != 0:
            assert process.returncode == 2, process.stderr
            refusals.append(process.stderr.partition("kiln: error: ")[2])
            continue
        try:
            check(kiln, command[-1])
        except AssertionError as error:
            wrong.append(f"seed {seed}: {error}")
    print(f"{len(refusals)} of {count} directories were refused:\n", *refusals)
    assert not wrong, "\n".join(wrong)
    assert len(refusals) <= count // 10
