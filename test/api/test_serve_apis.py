"""The routes of TEI, OpenAI and Cohere give the reference libraries' answers, in the forms that
TEI's OpenAPI file and Kiln's own describe."""

import base64
import copy
import json

import numpy as np
import pytest

from harness.directories import (
    TEXTS,
    compile_directory,
    load_model,
    row_logits,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
)
from harness.openapi import Checked
from harness.server import receive, serving

LONG = "who wrote it " * 20 + "the first engine"
TOLERANCE = {"atol": 2e-5, "rtol": 0}


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    from sentence_transformers.sentence_transformer.modules import Normalize

    root = tmp_path_factory.mktemp("models")
    encoder = save_small_model(root / "encoder", "feature-extraction")
    embedder = sentence_transformer(encoder, after=[Normalize()], max_seq_length=32)
    embedder.prompts = {"query": "what is ", "document": ""}
    labels = {0: "bad", 1: "fair", 2: "good"}
    return {
        "embedder": save_sentence_model(embedder, root / "embedder"),
        "reranker": save_small_model(root / "reranker", "text-classification", num_labels=1),
        "classifier": save_small_model(root / "classifier", "text-classification", id2label=labels),
    }


@pytest.fixture(scope="module")
def artifacts(kiln, directories):
    flags = ("-O1", "--max_seq_length", 32)
    return {name: compile_directory(kiln, path, *flags) for name, path in directories.items()}


@pytest.fixture(scope="module")
def server(kiln, artifacts):
    first, *others = artifacts.values()
    more = [word for other in others for word in ("-p", other)]
    with serving(kiln, first, *more, "--max_queue", 40) as started:
        yield started


@pytest.fixture(scope="module")
def call(server):
    return Checked(server)


@pytest.fixture(scope="module")
def embedder(directories):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(directories["embedder"]))


def logits(directory, rows):
    model = load_model(directory, "text-classification")
    return np.array(row_logits(model, directory, rows, max_length=32))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_embed_follows_each_field(call, embedder):
    def check(expected, **body):
        np.testing.assert_allclose(call("/embed", {"inputs": TEXTS, **body}), expected, **TOLERANCE)

    check(embedder.encode(TEXTS))
    check(embedder.encode(TEXTS[:1]), inputs=TEXTS[0], options={"wait_for_model": True})
    check(embedder.encode(TEXTS, prompt_name="query"), prompt_name="query")
    check(unit(embedder.encode(TEXTS)[:, :5]), dimensions=5)
    means = np.array([t.mean(0) for t in embedder.encode(TEXTS, output_value="token_embeddings")])
    check(means, normalize=False)
    check(means[:, :5], normalize=False, dimensions=5)
    end = " ".join(LONG.split()[-30:])
    check(embedder.encode([end]), inputs=LONG, truncation_direction="Left")
    ids = embedder.tokenizer(TEXTS[1:3], truncation=True)["input_ids"]
    check(embedder.encode(TEXTS[1:3]), inputs=ids)
    check(embedder.encode(TEXTS[1:2]), inputs=ids[0])
    who = embedder.tokenizer("who")["input_ids"]
    check(embedder.encode(["what is who"]), inputs=who, prompt_name="query")


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_embed_all_gives_each_tokens_state(call, embedder):
    expected = embedder.encode(TEXTS, output_value="token_embeddings")
    for found, states in zip(call("/embed_all", {"inputs": TEXTS}), expected, strict=True):
        np.testing.assert_allclose(found, states, **TOLERANCE)


def test_similarity_gives_cosines(call, embedder):
    vectors = embedder.encode(TEXTS, prompt_name="query")
    inputs = {"source_sentence": TEXTS[0], "sentences": TEXTS[1:]}
    for path in ("/similarity", "/"):
        found = call(path, {"inputs": inputs, "parameters": {"prompt_name": "query"}})
        np.testing.assert_allclose(found, vectors[1:] @ vectors[0], **TOLERANCE)


def test_rerankers_order_the_texts(call, directories):
    texts = [*TEXTS[1:], LONG]
    scores = logits(directories["reranker"], [{"q": "who", "t": text} for text in texts])[:, 0]
    order = list(np.argsort(-scores))

    ranks = call("/rerank", {"query": "who", "texts": texts, "return_text": True})
    assert [(r["index"], r["text"]) for r in ranks] == [(i, texts[i]) for i in order]
    np.testing.assert_allclose([r["score"] for r in ranks], sigmoid(scores[order]), **TOLERANCE)
    assert ranks[order.index(len(texts) - 1)]["truncated"] is True
    ranks = call("/", {"query": "who", "texts": texts, "raw_scores": True})
    np.testing.assert_allclose([r["score"] for r in ranks], scores[order], **TOLERANCE)

    objects = [{"body": text, "page": 7} for text in texts]
    for path, body in [
        ("/v2/rerank", {"documents": texts}),
        ("/v1/rerank", {"documents": objects, "rank_fields": ["body"], "return_documents": True}),
    ]:
        results = call(path, {"model": "reranker", "query": "who", "top_n": 3, **body})["results"]
        assert [r["index"] for r in results] == order[:3]
        found = [r["relevance_score"] for r in results]
        np.testing.assert_allclose(found, sigmoid(scores[order[:3]]), **TOLERANCE)
    assert results[0]["document"] == objects[order[0]]


def test_a_document_may_be_empty_or_cut_to_its_own_limit(call, directories):
    rows = [{"q": ["who"], "t": [text]} for text in ("", "the first")]
    body = {"query": "who", "documents": ["", "the first engine"], "max_tokens_per_doc": 2}
    answer = call("/v2/rerank", body)
    results = sorted(answer["results"], key=lambda result: result["index"])
    expected = sigmoid(logits(directories["reranker"], rows)[:, 0])
    np.testing.assert_allclose([r["relevance_score"] for r in results], expected, **TOLERANCE)
    assert ["truncated" in result for result in results] == [False, True]
    assert answer["usage"]["total_tokens"] == answer["meta"]["tokens"]["input_tokens"] == 4 + 6


def test_predict_takes_a_text_a_pair_or_a_batch(call, directories):
    expected = logits(directories["classifier"], [{"a": "who"}, {"a": "who", "b": "ada"}])
    probabilities = np.exp(expected) / np.exp(expected).sum(1, keepdims=True)

    def predict(inputs, **body):
        return call("/predict", {"model": "classifier", "inputs": inputs, **body})

    def check(predictions, scores):
        assert [p["label"] for p in predictions] == [
            ["bad", "fair", "good"][i] for i in np.argsort(-scores)
        ]
        np.testing.assert_allclose([p["score"] for p in predictions], -np.sort(-scores), atol=2e-5)

    check(predict("who"), probabilities[0])
    check(predict(["who", "ada"], raw_scores=True), expected[1])
    for predictions, scores in zip(predict([["who"], ["who", "ada"]]), probabilities, strict=True):
        check(predictions, scores)
    (predictions,) = predict("who", parameters={"function_to_apply": "sigmoid"})
    check(predictions, sigmoid(expected[0]))
    assert predict("who", parameters={"top_k": 1}) == [predict("who")[:1]]


def test_tokenize_and_decode_are_the_tokenizers(call, embedder):
    text = "Ünï wrote it"
    encoding = embedder.tokenizer(text, return_offsets_mapping=True)
    (tokens,) = call("/tokenize", {"model": "embedder", "inputs": text})
    assert [token["id"] for token in tokens] == encoding["input_ids"]
    assert tokens[0] == {"id": 2, "text": "[CLS]", "special": True, "start": None, "stop": None}
    for token, (start, stop) in list(zip(tokens, encoding["offset_mapping"], strict=True))[1:-1]:
        assert token["text"] == text[start:stop]
        assert text.encode()[token["start"] : token["stop"]] == token["text"].encode()
    body = {"inputs": ["it", "a"], "add_special_tokens": False, "prompt_name": "query"}
    found = [[t["text"] for t in tokens] for tokens in call("/tokenize?model=embedder", body)]
    assert found == [["what", "is", "it"], ["what", "is", "a"]]
    ids = encoding["input_ids"]
    assert call("/decode?model=embedder", {"ids": ids}) == ["uni wrote it"]
    body = {"ids": [ids], "skip_special_tokens": False}
    assert call("/decode?model=embedder", body) == ["[CLS] uni wrote it [SEP]"]


def test_openai_gets_unit_vectors_usage_and_a_models_name(call, embedder):
    body = {"input": ["who", LONG], "dimensions": 7, "encoding_format": "base64", "user": "u"}
    answer = call("/v1/embeddings", body)
    found = [np.frombuffer(base64.b64decode(d["embedding"]), np.float32) for d in answer["data"]]
    np.testing.assert_allclose(found, unit(embedder.encode(body["input"])[:, :7]), **TOLERANCE)
    assert [item.get("truncated") for item in answer["data"]] == [None, True]
    assert answer["usage"] == {"prompt_tokens": 35, "total_tokens": 35}
    assert answer["model"] == "embedder"
    assert [m["id"] for m in call("/v1/models")["data"]] == ["embedder", "reranker", "classifier"]


def test_info_describes_each_model(call):
    info = call("/info")
    assert info["model_type"] == {"embedding": {"pooling": "mean"}}
    assert (info["model_id"], info["max_input_length"], info["auto_truncate"]) == (
        "embedder",
        32,
        True,
    )
    assert list(call("/info?model=reranker")["model_type"]) == ["reranker"]
    labels = call("/info?model=classifier")["model_type"]["classifier"]
    assert labels["label2id"] == {"bad": 0, "fair": 1, "good": 2}


@pytest.mark.parametrize(
    ("path", "body", "status", "kind", "saying"),
    [
        ("/embed", b"{", 400, "Validation", "not valid JSON"),
        ("/embed", {}, 422, "Validation", "'inputs' is missing"),
        ("/embed", {"inputs": []}, 400, "Empty", "cannot be empty"),
        ("/embed", {"inputs": ["a", ""]}, 400, "Empty", "inputs[1]"),
        ("/embed", {"inputs": ["a"] * 41}, 413, "Validation", "--max_queue"),
        ("/embed", b" " * (5 << 20), 413, "Validation", "--max_body_size"),
        ("/embed", {"inputs": ["a", LONG], "truncate": False}, 422, "Validation", "inputs[1]"),
        ("/embed", {"inputs": "a", "dimensions": 25}, 422, "Validation", "only 24"),
        ("/embed", {"inputs": "a", "dimensions": 0}, 422, "Validation", "from 1 up"),
        ("/embed", {"inputs": "a", "prompt_name": "x"}, 422, "Validation", "'query'"),
        ("/embed", {"inputs": "a", "pooling": "max"}, 422, "Validation", "'pooling' is not"),
        ("/embed", {"inputs": "a", "truncation_direction": "up"}, 422, "Validation", "left or"),
        ("/embed", {"inputs": [[1, 9999]]}, 422, "Validation", "9999 is not a token id"),
        ("/embed", {"inputs": [{"text": "a"}]}, 422, "Validation", "holds object"),
        ("/embed", {"inputs": "a", "model": "reranker"}, 424, "Backend", "embedding model"),
        ("/embed", {"inputs": "a", "model": "other"}, 404, "Validation", "'reranker'"),
        ("/embed_sparse", {"inputs": "a"}, 424, "Backend", "SPLADE"),
        ("/rerank", {"query": "a", "texts": []}, 400, "Empty", "texts"),
        ("/rerank?model=classifier", {"query": "a", "texts": ["a"]}, 424, "Backend", "one output"),
        ("/rerank", {"query": "a" * 2**19, "texts": ["a"] * 40}, 413, "Validation", "paired"),
        ("/predict", {"inputs": "a"}, 422, "Validation", "several models"),
        ("/predict?model=reranker", {"inputs": ["a"] * 3}, 422, "Validation", "a pair"),
        ("/decode?model=embedder", {"ids": [-1]}, 422, "Validation", "not a token id"),
        ("/tokenize?model=embedder", {"inputs": ""}, 400, "Empty", "inputs"),
        ("/v1/embeddings", {"input": ""}, 400, "Empty", "cannot be empty"),
        ("/v1/embeddings", {"input": "a", "normalize": False}, 400, "Validation", "'normalize'"),
        ("/v1/embeddings", b" " * (5 << 20), 413, "Validation", "--max_body_size"),
        ("/v2/rerank", {"query": "a", "documents": [5]}, 400, None, "list of texts"),
        ("/v2/rerank", {"query": "a", "documents": ["a"], "priority": 5}, 400, None, "only be 0"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_error_has_its_apis_form(call, path, body, status, kind, saying):
    answer = call(path, body, status)
    assert answer.get("error_type") == kind
    assert saying in answer.get("message", answer.get("error"))


def test_a_cut_text_is_reported_and_counted(kiln, server, artifacts):
    before = server.metrics()
    response = server.send("/embed", {"inputs": ["who", LONG, LONG]}).getresponse()
    assert response.headers["X-Truncated-Inputs"] == "2"
    assert response.headers["X-Compute-Tokens"] == "67"
    rows = [{"text": "who", "model": "embedder"}, {"text": LONG}]
    assert [answer.get("truncated") for answer in server("/predict", rows)[1]] == [None, True]
    added = {name: value - before.get(name, 0) for name, value in server.metrics().items()}
    assert added["kiln_truncated_rows_total"] == 3
    assert added["kiln_tokens_total"] == 67 + 35
    assert added["kiln_queue_seconds_count"] == 2

    with serving(kiln, artifacts["embedder"], "--auto_truncate", "false") as strict:
        assert strict("/v1/models/other")[0] == 404
        assert strict("/embed", {"inputs": LONG, "model": "any"})[0] == 422
        assert strict("/embed", {"inputs": LONG, "truncate": True})[0] == 200
        assert strict("/v1/embeddings", {"input": LONG})[0] == 400
        assert strict("/predict", {"text": LONG})[0] == 400


def test_the_openapi_file_lists_exactly_the_routes(server, call, repository):
    listed = {(method, path) for path, item in call.own["paths"].items() for method in item}
    source = (repository / "tools/serve/Routes.cpp").read_text()
    assert source.count('{Get, "') + source.count('{Post, "') == len(listed)
    for method, path in listed:
        body = {} if method == "post" else None
        status, _ = receive(server.send(path.replace("{model}", "reranker"), body))
        assert status not in (404, 405), path
    assert call.own["info"]["version"] == call("/info")["version"]


def test_models_can_be_named_and_must_differ_in_name(kiln, artifacts):
    one = artifacts["embedder"]
    names = ("--served_model_name", "team/a", "--served_model_name", "b")
    with serving(kiln, one, "-p", one, *names) as server:
        assert server("/v1/embeddings", {"input": "a", "model": "b"})[1]["model"] == "b"
        assert server("/v1/models/team%2Fa")[1]["id"] == "team/a"
        status, body = server("/v1/embeddings", {"input": "a", "model": "embedder"})
        assert (status, body["error"]["code"]) == (404, "model_not_found")
        assert server("/predict", [{"text": "a", "model": m} for m in ("team/a", "b")])[0] == 400
    command = ("serve", "--port", 0, "-p", one, "-p", one)
    kiln.fails(*command, saying="two models are named 'embedder'")
    kiln.fails(*command, "--served_model_name", "a", saying="once for each")
    kiln.fails(*command, "--model_name_or_path", one.parent, saying="for one model")


CUT = {"truncate": True, "truncation_direction": "left"}
VALID_BODIES = [
    ("/embed", {"inputs": ["a", [1, 2]], "dimensions": 3, "prompt_name": "query", **CUT}),
    ("/embed_all", {"inputs": [1, 2], "options": {"use_cache": True}}),
    ("/", {"inputs": {"source_sentence": "a", "sentences": ["b"]}, "parameters": CUT}),
    ("/rerank", {"query": "a", "texts": ["b"], "return_text": True}),
    ("/predict?model=classifier", {"inputs": [["a", "b"]], "parameters": {"top_k": 1}}),
    ("/predict", [{"model": "embedder", "input_ids": [1], "max_length": 5, "normalize": False}]),
    ("/predict", {"model": "classifier", "text": "a", "candidate_labels": ["b"], "id": 1}),
    ("/tokenize", {"model": "embedder", "inputs": ["a"], "prompt_name": "query"}),
    ("/decode", {"model": "embedder", "ids": [[1]]}),
    ("/v1/embeddings", {"input": [[1]], "encoding_format": "float"}),
    ("/v1/rerank", {"query": "a", "documents": [{"text": "b"}], "rank_fields": ["text"]}),
    ("/v2/rerank", {"query": "a", "documents": ["b"], "top_n": 1, "max_tokens_per_doc": 1}),
]


def mutations(value):
    """Copies of the value, in which it or one of its parts is replaced."""
    yield from [None, False, 0, -1, 1.5, 2**64, "", "\0é", [], [[]], [None], {}, {"a": 1}]
    if isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in mutations(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


@pytest.mark.parametrize(("path", "body"), VALID_BODIES, ids=lambda value: str(value)[:16])
def test_a_value_of_any_type_is_answered_or_blamed_on_the_request(server, path, body):
    for changed in mutations(body):
        status, answer = server(path, json.dumps(changed).encode())
        assert status in (200, 400, 404, 422), (changed, answer)
