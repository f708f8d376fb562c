"""The four model classes give the results of their namesakes in sentence-transformers.

Each parameter of the installed library's constructors and methods must be in one of the tables.
"""

import copy
import functools
import inspect
import json
import logging
import os
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sentence_transformers as library
import torch
from oracle import FP32_TOLERANCE
from sentence_transformers.sentence_transformer import modules

from harness.directories import (
    PAIRS,
    TEXTS,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
    update_json,
)
from harness.retrievers import MODEL_CONFIG, save_colbert, save_splade
from harness.texts import assert_same, varied_texts

DENSE, CROSS, SPARSE, MULTI = CLASSES = (
    "SentenceTransformer",
    "CrossEncoder",
    "SparseEncoder",
    "MultiVectorEncoder",
)
PROMPTS = {"query": "who ", "document": "it is ", "other": "the first "}
# The long text exceeds every limit below.
INPUTS = ["", " ", "the engine, " * 40, *TEXTS]
PAIR_INPUTS = [("", "ada"), ("ada", ""), ("", ""), (INPUTS[2], INPUTS[2]), *PAIRS]
METHODS = [
    (kind, method)
    for kind in CLASSES
    for method in (
        ["predict", "rank"] if kind == CROSS else ["encode", "encode_query", "encode_document"]
    )
]

# Values other than the default, with which the result must be the library's.
FOLLOWED = {
    "activation_fn": [torch.nn.Tanh(), lambda logits: 2 * torch.relu(logits)],
    "apply_softmax": [True],
    "batch_size": [3],
    "chunk_size": [1, 4],
    "config_kwargs": [{"hidden_act": "relu", "layer_norm_eps": 0.1}],
    "convert_to_numpy": [False, True],
    "convert_to_sparse_tensor": [False],
    "convert_to_tensor": [False, True],
    "default_prompt_name": ["other"],
    "device": ["cpu", torch.device("cpu")],
    "max_active_dims": [3, 1000],
    "max_length": [9],
    "model_kwargs": [{"dtype": torch.float32, "attn_implementation": "eager"}],
    "normalize_embeddings": [True],
    "num_labels": [1],
    "output_value": ["token_embeddings"],
    "precision": ["binary", "ubinary", None],
    "processing_kwargs": [{"text": {"max_length": 12, "truncation": True}}],
    "processor_kwargs": [{"model_max_length": 14}],
    "prompt": ["", "when "],
    "prompt_name": ["other"],
    "prompts": [{"query": "where ", "document": None}],
    "return_documents": [True],
    "save_to_cpu": [True],
    "show_progress_bar": [True],
    "similarity_fn_name": ["euclidean", library.SimilarityFunction.MANHATTAN],
    "task": ["query", "document"],
    "top_k": [0, 2, 99],
    "truncate_dim": [5, 1000],
}
# Values for which the error must name the parameter.
REFUSED = {
    "backend": ["onnx"],
    "batch_size": [0],
    "config_kwargs": [{"id2label": {}}],
    "device": ["mps"],
    "keep_in_fp32_modules": [["0.model.classifier"]],
    "kernel_config": [object()],
    "max_active_dims": [0],
    "model_card_data": [object()],
    "model_kwargs": [{"load_in_8bit": True}, {"attn_implementation": "other"}],
    "modules": [[]],
    "num_labels": [2],
    "output_value": [None, "other"],
    "pool": [{}],
    "precision": ["int4"],
    "processing_kwargs": [{"audio": {}}, {"text": {"truncation": False}}],
    "processor_kwargs": [{"padding_side": "left"}],
    "prompt_name": ["unknown"],
    "similarity_fn_name": ["other"],
    "task": ["retrieval"],
    "token_pooling": [object()],
    "truncate_dim": [0],
    "use_kernels": [True],
}
# The value, and the compiler's flag that it must set.
FORWARDED = {
    "cache_folder": ("hub", "cache_dir"),
    "local_files_only": (True, "local_files_only"),
    "revision": ("v2", "revision"),
    "token": ("secret", "token"),
    "trust_remote_code": (True, "trust_remote_code"),
    "use_auth_token": ("secret", "token"),
}


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    def dense(root):
        torch.manual_seed(0)
        encoder = save_small_model(root / "encoder", "feature-extraction")
        model = sentence_transformer(encoder, after=[modules.Dense(24, 19)], max_seq_length=40)
        return save_sentence_model(model, root / "dense")

    def cross(root):
        checkpoint = save_small_model(root / "classifier", "text-classification", num_labels=1)
        return save_sentence_model(
            library.CrossEncoder(str(checkpoint), max_length=40), root / "cross"
        )

    def sparse(root):
        directory = save_splade(root)
        update_json(directory / "tokenizer_config.json", model_max_length=40)
        return directory

    def multi(root):
        expansion = {"strategy": "fixed", "attend": False, "length": 10}
        mask = {"skiplist_words": [","]}
        return save_colbert(
            root, mask=mask, query_expansion=expansion, document_length=30, max_seq_length=40
        )

    @functools.cache
    def directory(kind):
        saved = dict(zip(CLASSES, [dense, cross, sparse, multi], strict=True))[kind](
            tmp_path_factory.mktemp(kind)
        )
        update_json(saved / MODEL_CONFIG, prompts=PROMPTS)
        return saved

    return directory


@pytest.fixture(scope="module")
def load(package, directories):
    """Kiln's model and the library's."""

    def both(kind, directory=None, **arguments):
        source = str(directory or directories(kind))
        return [
            getattr(side, kind)(source, **copy.deepcopy(arguments)) for side in (package, library)
        ]

    return both


@pytest.fixture(scope="module")
def models(load):
    """Like `load`, but shared between the tests."""
    return functools.cache(load)


def assert_alike(found, expected):
    """Compares values, shapes and types, where Kiln has a stand-in for PyTorch's tensors."""
    if isinstance(expected, list | tuple):
        assert type(found) is type(expected) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, torch.Tensor):
        assert found.is_sparse == expected.is_sparse if expected.ndim else np.ndim(found) == 0
        assert_alike(np.asarray(found), expected.to_dense().numpy())
    elif isinstance(expected, np.ndarray | np.generic):
        assert type(found) is type(expected) and found.shape == expected.shape
        assert found.dtype == expected.dtype or expected.size == 0
        np.testing.assert_allclose(found, expected, atol=FP32_TOLERANCE, rtol=1e-6)
    else:
        assert_same(found, expected, FP32_TOLERANCE)


def compare(both, method, *args, **kwargs):
    found, expected = (getattr(model, method)(*args, **kwargs) for model in both)
    assert_alike(found, expected)
    return found, expected


def compare_everything(both):
    assert len({(m.max_seq_length, json.dumps(m.prompts, sort_keys=True)) for m in both}) == 1
    if hasattr(both[0], "predict"):
        compare(both, "predict", PAIR_INPUTS)
        return
    compare(both, "encode", INPUTS)
    # The library's SparseEncoder knows its dimension only once it has run.
    compare(both, "get_embedding_dimension")
    if isinstance(both[1], library.SentenceTransformer):
        compare(both, "encode", INPUTS, output_value="token_embeddings")
    queries, documents = (
        compare(both, "encode_query", INPUTS),
        compare(both, "encode_document", INPUTS),
    )
    for method in "similarity", "similarity_pairwise":
        # Both get the library's embeddings, as sums over the dimensions would add up their errors.
        expected = getattr(both[1], method)(queries[1], documents[1])
        assert_alike(getattr(both[0], method)(queries[1], documents[1]), expected)
        assert getattr(both[0], method)(queries[0], documents[0]).shape == expected.shape


def inputs_of(method):
    return {"predict": [PAIR_INPUTS], "rank": ["who wrote", list(dict.fromkeys(TEXTS))]}.get(
        method, [INPUTS]
    )


def optional_parameters(function):
    listed = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in listed if p.default is not p.empty}
    assert defaults.keys() <= {*FOLLOWED, *REFUSED, *FORWARDED, "model_name_or_path"}
    return defaults


@pytest.mark.parametrize(("kind", "method"), METHODS)
def test_each_argument_of_a_method_is_followed_or_refused(package, models, kind, method):
    both, inputs = models(kind), inputs_of(method)
    defaults = optional_parameters(getattr(both[1], method))
    compare(both, method, *inputs, *defaults.values())
    extra = {"encode": {"task", "processing_kwargs"}, "rank": set()}.get(
        method, {"processing_kwargs"}
    )
    for name in sorted(defaults.keys() | extra):
        followed, refused = FOLLOWED.get(name, []), REFUSED.get(name, [])
        if (kind, method, name) == (MULTI, "encode_query", "processing_kwargs"):
            followed, refused = [], followed
        for value in followed:
            compare(both, method, *inputs, **{name: value})
        for value in refused:
            with pytest.raises(package.BadInputError, match=name):
                getattr(both[0], method)(*inputs, **{name: value})
    with pytest.raises((package.BadInputError, TypeError), match="misspelt"):
        getattr(both[0], method)(*inputs, misspelt=1)
    if method in ("encode", "predict", "rank"):
        ours = optional_parameters(getattr(both[0], method))
        assert list(ours.items()) == list(defaults.items())


@pytest.mark.parametrize("kind", CLASSES)
def test_each_argument_of_a_constructor_is_followed_or_refused(
    package, directories, load, monkeypatch, kind
):
    construct = functools.partial(getattr(package, kind), directories(kind))
    defaults = optional_parameters(getattr(library, kind).__init__)
    del defaults["model_name_or_path"]
    compare_everything(load(kind, **{k: v for k, v in defaults.items() if k != "use_auth_token"}))
    for name in defaults:
        values = ["meanmaxsim"] if (kind, name) == (MULTI, "similarity_fn_name") else None
        # The classes share the code for `config_kwargs`, and each value needs a compile.
        for value in values or FOLLOWED.get(name, []) * (name != "config_kwargs" or kind == DENSE):
            compare_everything(load(kind, **{name: value}))
        for value in REFUSED.get(name, []):
            with pytest.raises(package.BadInputError, match=name):
                construct(**{name: value})

    artifact, calls = construct().model.path, []
    monkeypatch.setattr(package.compiler, "run", lambda flags: calls.append(flags) or artifact)
    for name in defaults.keys() & FORWARDED.keys():
        value, flag = FORWARDED[name]
        assert b"secret" not in pickle.dumps(construct(**{name: value}))
        assert calls[-1][flag] == value
    construct(model_kwargs={"torch_dtype": "bfloat16"}, compile_flags={"O": 1})
    assert (calls[-1]["precision"], calls[-1]["O"]) == ("bf16", 1)


@pytest.mark.parametrize("kind", [DENSE, SPARSE, MULTI])
def test_forms_of_input(models, kind):
    both = models(kind)
    for inputs in (
        "",
        "ada",
        [],
        ["ada"],
        tuple(TEXTS),
        np.array(TEXTS),
        np.array(TEXTS, object),
        PAIRS,
    ):
        compare(both, "encode", inputs)
    for inputs in iter(TEXTS), pd.Series(TEXTS, range(9, 9 + len(TEXTS))):
        assert_alike(both[0].encode(inputs), both[1].encode(TEXTS))


def test_forms_of_pairs(models):
    both = models(CROSS)
    for inputs in PAIRS[0], list(PAIRS[0]), np.array(PAIRS[0]), np.array(PAIRS), [], PAIRS[:1]:
        compare(both, "predict", inputs)
    compare(both, "rank", "who", [])
    compare(both, "rank", "who", np.array(TEXTS[:3]), return_documents=True)
    compare(both, "predict", sentences=PAIRS, activation_fct=torch.nn.Identity())
    assert_alike(
        both[0].predict(PAIRS, activation_fn="tanh"),
        both[1].predict(PAIRS, activation_fn=torch.tanh),
    )


def test_a_classifier_of_several_labels(package, load, tiny_classifier):
    both = load(CROSS, tiny_classifier)
    for options in {}, {"apply_softmax": True}, {"activation_fn": torch.nn.Softmax(dim=1)}:
        compare(both, "predict", PAIRS, **options)
        compare(both, "predict", PAIRS[0], prompt="who ", **options)
    with pytest.raises(package.BadInputError, match="num_labels=1"):
        both[0].rank("who", TEXTS)


@pytest.mark.parametrize(
    ("kind", "settings", "lengths"),
    [
        (DENSE, {"truncate_dim": 7, "similarity_fn_name": "dot"}, {"query_length": 8}),
        (DENSE, {"default_prompt_name": "other"}, {"query_length": 50, "document_length": 11}),
        (DENSE, {}, {"max_seq_length": 14, "document_length": 11}),
        (DENSE, {}, {"max_seq_length": 14, "query_length": 8, "document_length": 25}),
        (CROSS, {"activation_fn": "torch.nn.Tanh", "default_prompt_name": "other"}, {}),
        (SPARSE, {"max_active_dims": 4}, {}),
        (MULTI, {"truncate_dim": 4}, {}),
    ],
)
def test_saved_settings(load, directories, tmp_path, kind, settings, lengths):
    directory = shutil.copytree(directories(kind), tmp_path / "model")
    update_json(directory / MODEL_CONFIG, **settings)
    update_json(directory / "sentence_bert_config.json", **lengths)
    both = load(kind, directory)
    compare_everything(both)
    for model in both:
        model.truncate_dim = model.max_active_dims = None
        model.max_seq_length = 20
    compare_everything(both)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("qwen3", {"head_dim": 8, "num_key_value_heads": 1}),
        ("roberta", {"is_decoder": True, "pad_token_id": 0, "max_position_embeddings": 514}),
    ],
)
def test_a_decoder_without_modules_is_pooled_at_its_last_token(load, tmp_path, family, settings):
    directory = save_small_model(tmp_path, "causal-lm", family, **settings)
    compare(load(DENSE, directory), "encode", TEXTS)


@pytest.mark.parametrize("precision", ["int8", "uint8"])
def test_quantization_takes_its_ranges_from_the_whole_call(package, models, precision):
    ours, _ = models(DENSE)
    for output in "sentence_embedding", "token_embeddings":
        floats = ours.encode(INPUTS, output_value=output)
        found = ours.encode(INPUTS, output_value=output, precision=precision, chunk_size=2)
        expected = library.quantize_embeddings(floats, precision)
        assert all((a == b).all() for a, b in zip(found, expected, strict=True))
    with pytest.raises(package.BadInputError, match="one embedding"):
        ours.encode("ada", precision=precision)


def test_attributes_can_change(package, load):
    both = load(DENSE)
    for length in 6, 64:
        for model in both:
            model.max_seq_length = length
            model.prompts["query"], model.default_prompt_name = "a ", "document"
            model.similarity_fn_name = "dot"
        compare_everything(both)
    with both[0].truncate_embeddings(3), both[1].truncate_embeddings(3):
        compare_everything(both)
    assert both[0].get_sentence_embedding_dimension() == 19
    with pytest.raises(package.BadInputError, match="at most 512"):
        both[0].max_seq_length = 513
    assert both[0].max_seq_length == 64


def test_sparse_embeddings_are_decoded_and_measured(models):
    both = models(SPARSE)
    for inputs in TEXTS, TEXTS[0]:
        embeddings = compare(both, "encode", inputs, max_active_dims=6)
        one = compare(both, "encode", "ada")
        for use in [
            lambda model, _, some: model.decode(some),
            lambda model, _, some: model.decode(some, top_k=2),
            lambda model, _, some: model.sparsity(some),
            lambda model, one, some: model.intersection(one, some),
        ]:
            assert_alike(*map(use, both, one, embeddings))


def test_paraphrase_mining(package, models):
    both, texts = models(DENSE), list(dict.fromkeys(TEXTS))
    options = {"top_k": 2, "truncate_dim": 9, "prompt_name": "other"}
    expected = library.util.paraphrase_mining(both[1], texts, **options)
    assert_alike(package.util.paraphrase_mining(both[0], texts, **options), expected)


def test_an_artifact_is_a_model(package, models):
    ours, theirs = models(DENSE)
    for source in ours.model, str(ours.model.path):
        model = package.SentenceTransformer(source, threads=1)
        compare_everything([pickle.loads(pickle.dumps(model)), theirs])
    for attempt, saying in [
        (lambda: package.CrossEncoder(ours.model), "needs the task text-classification"),
        (lambda: package.SentenceTransformer(ours.model, revision="v2"), "revision has no effect"),
        (lambda: setattr(model, "max_seq_length", 41), "takes at most 40"),
        (lambda: model.encode(["ada"] * 5 + [None], chunk_size=2), "input 5 must be a text"),
        (lambda: model.encode(["ada"] * 5 + ["\ud800"], chunk_size=2), "input 5: "),
        (lambda: model.encode("ada", prompt="", prompt_name="query"), "either prompt or"),
        (lambda: model.to("cuda"), "compiled for cpu"),
    ]:
        with pytest.raises(package.BadInputError, match=saying):
            attempt()


def test_short_names_get_the_organization(package, monkeypatch):
    def report(flags):
        raise LookupError(flags["model_name_or_path"])

    monkeypatch.setattr(package.compiler, "run", report)
    short = ["all-MiniLM-L6-v2", "bert-base-nli-mean-tokens", "distilroberta-base-msmarco-v1"]
    for name in [*short, *library.util.ORIGINAL_TRANSFORMER_MODELS, "intfloat/e5-small-v2"]:
        with pytest.raises(LookupError) as raised:
            package.SentenceTransformer(name)
        assert raised.value.args[0] == ("sentence-transformers/" + name if name in short else name)


def test_progress_bar(models, capsys, caplog):
    ours, _ = models(DENSE)
    capsys.readouterr()
    ours.encode(TEXTS)
    assert capsys.readouterr().err == ""
    with caplog.at_level(logging.INFO):
        ours.encode(TEXTS, batch_size=3)
        assert "Batches: 100%" in (shown := capsys.readouterr().err) and " 3/3 " in shown
        ours.encode(TEXTS, show_progress_bar=False)
        assert capsys.readouterr().err == ""


def test_threads_share_a_model(models):
    ours, theirs = models(DENSE)
    lists = [varied_texts(50, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(functools.partial(ours.encode, chunk_size=7), lists))
    assert_alike(found, [theirs.encode(texts) for texts in lists])


@pytest.mark.parametrize("kind", CLASSES)
def test_one_warning_counts_a_calls_truncated_inputs(models, kind, capfd, caplog):
    ours, _ = models(kind)
    texts = ["ada", "the engine, " * 40] * 20
    method = ours.predict if kind == CROSS else ours.encode
    inputs = [("ada", text) for text in texts] if kind == CROSS else texts
    capfd.readouterr()
    caplog.clear()
    method(inputs, chunk_size=1, processing_kwargs={"text": {"max_length": 12}})
    assert caplog.messages == ["20 of 40 inputs were truncated to the limit of 12 tokens"]
    assert capfd.readouterr().err == ""


def test_ctrl_c_abandons_the_rest(models):
    # A shell starts a background job with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ours, _ = models(DENSE)
    # Several minutes of work, so only an interrupt ends the call within the test's time.
    texts = ["the engine " * 5000] * 200_000
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ours.encode(texts)
    assert ours.encode("ada").shape == (19,)
