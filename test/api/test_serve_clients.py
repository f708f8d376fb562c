"""The client libraries of TEI, OpenAI and Cohere get sentence-transformers' and `transformers`'
results from `kiln serve`, given only its URL."""

import asyncio
import base64

import numpy as np
import pytest

from harness.directories import (
    TEXTS,
    compile_directory,
    save_sentence_model,
    save_small_model,
    sentence_transformer,
)
from harness.server import serving
from harness.texts import varied_texts

KEY, QUERY, PROMPT = "sesame", "who wrote it", "ada wrote "
# The first of TEXTS is longer than this.
MAX_TOKENS = 24
TOLERANCE = 1e-5


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)


@pytest.fixture(scope="module", autouse=True)
def no_telemetry():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DO_NOT_TRACK", "1")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("LANGSMITH_TRACING", "false")
        yield


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A SentenceTransformer that normalizes, and that has the prompt `query`."""
    from sentence_transformers.sentence_transformer.modules import Normalize

    checkpoint = save_small_model(tmp_path_factory.mktemp("bert"), "feature-extraction")
    model = sentence_transformer(checkpoint, after=[Normalize()], max_seq_length=MAX_TOKENS)
    model.prompts["query"] = PROMPT
    return model


@pytest.fixture(scope="module")
def embedder(kiln, encoder, tmp_path_factory):
    directory = save_sentence_model(encoder, tmp_path_factory.mktemp("models") / "embedder")
    with serving(kiln, compile_directory(kiln, directory, "-O1"), "--api_key", KEY) as server:
        yield server


@pytest.fixture(scope="module")
def cross_encoder(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("ranker"), "text-classification", num_labels=1)


@pytest.fixture(scope="module")
def reranker(kiln, cross_encoder):
    with serving(kiln, compile_directory(kiln, cross_encoder, "-O1"), "--api_key", KEY) as server:
        yield server


@pytest.fixture(scope="module")
def ranking(cross_encoder):
    """The indices of TEXTS from best to worst, and their scores."""
    from sentence_transformers import CrossEncoder

    ranked = CrossEncoder(str(cross_encoder)).rank(QUERY, TEXTS)
    scores = [float(row["score"]) for row in ranked]
    assert -np.diff(scores).max() > 2 * TOLERANCE
    return [row["corpus_id"] for row in ranked], scores


def hub_client(url, key=KEY):
    from huggingface_hub import InferenceClient

    return InferenceClient(url, token=key)


@pytest.mark.parametrize("route", ["", "/embed"])
def test_hub_feature_extraction(embedder, encoder, route):
    embed = hub_client(embedder.url + route).feature_extraction
    assert_close(embed(QUERY), encoder.encode([QUERY]))
    assert_close(embed(TEXTS, normalize=True, truncate=True), encoder.encode(TEXTS))
    assert_close(embed(TEXTS, prompt_name="query"), encoder.encode(TEXTS, prompt=PROMPT))
    shortened = encoder.encode(TEXTS, truncate_dim=8, normalize_embeddings=True)
    assert_close(embed(TEXTS, dimensions=8), shortened)
    # Each of these words is one token, and two more tokens are special.
    ending = " ".join(TEXTS[0].split()[2 - MAX_TOKENS :])
    assert_close(embed(TEXTS[0], truncation_direction="left"), encoder.encode([ending]))


@pytest.mark.parametrize("route", ["", "/similarity"])
def test_hub_sentence_similarity(embedder, encoder, route):
    found = hub_client(embedder.url + route).sentence_similarity(QUERY, TEXTS)
    assert_close(found, encoder.similarity(encoder.encode(QUERY), encoder.encode(TEXTS))[0])


def test_hub_text_classification(kiln, tiny_classifier, classifier_artifact):
    import transformers

    pipeline = transformers.pipeline("text-classification", str(tiny_classifier), top_k=None)
    with serving(kiln, classifier_artifact) as server:
        for options in [{}, {"top_k": 1}, {"function_to_apply": "sigmoid"}]:
            found = hub_client(server.url).text_classification(QUERY, **options)
            (expected,) = pipeline([QUERY], **options)
            assert [item.label for item in found] == [item["label"] for item in expected]
            assert_close([item.score for item in found], [item["score"] for item in expected])


def test_hub_errors(embedder):
    from huggingface_hub.errors import HfHubHTTPError

    with pytest.raises(HfHubHTTPError, match="401"):
        hub_client(embedder.url, "wrong").feature_extraction(QUERY)
    with pytest.raises(HfHubHTTPError, match=str(MAX_TOKENS)):
        hub_client(embedder.url).feature_extraction(TEXTS[0], truncate=False)


@pytest.fixture
def openai_client(embedder):
    import openai

    with openai.OpenAI(base_url=f"{embedder.url}/v1", api_key=KEY, max_retries=0) as client:
        yield client


def test_openai_embeddings(openai_client, encoder):
    texts = varied_texts(5, longest=4)
    ids = encoder.tokenizer(texts)["input_ids"]
    expected = encoder.encode(texts)

    def embed(given, **options):
        reply = openai_client.embeddings.create(model="embedder", input=given, **options)
        assert (reply.object, reply.model) == ("list", "embedder")
        assert [item.index for item in reply.data] == list(range(len(reply.data)))
        tokens = sum(map(len, ids[: len(reply.data)]))
        assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (tokens, tokens)
        return [item.embedding for item in reply.data]

    assert_close(embed(texts), expected)
    assert_close(embed(texts[0], encoding_format="float", user="ada"), expected[:1])
    assert_close(embed(ids), expected)
    assert_close(embed(ids[0]), expected[:1])
    encoded = embed(texts, encoding_format="base64")
    assert_close([np.frombuffer(base64.b64decode(text), "<f4") for text in encoded], expected)
    shortened = encoder.encode(texts, truncate_dim=8, normalize_embeddings=True)
    assert_close(embed(texts, dimensions=8), shortened)


def test_openai_models(openai_client):
    import openai

    (model,) = openai_client.models.list()
    assert (model.id, model.object) == ("embedder", "model")
    assert openai_client.models.retrieve(model.id) == model
    with pytest.raises(openai.NotFoundError, match="other"):
        openai_client.models.retrieve("other")


def test_openai_errors(openai_client):
    import openai

    for given in [{"input": ""}, {"input": []}, {"input": [10**6]}, {"dimensions": 25}]:
        with pytest.raises(openai.BadRequestError) as caught:
            openai_client.embeddings.create(**{"model": "embedder", "input": QUERY} | given)
        assert caught.value.type == "invalid_request_error"
    with pytest.raises(openai.AuthenticationError):
        openai_client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.APIStatusError, match="max_body_size") as caught:
        openai_client.embeddings.create(model="embedder", input="a" * (5 << 20))
    assert (caught.value.status_code, caught.value.type) == (413, "invalid_request_error")


@pytest.mark.parametrize("name", ["Client", "ClientV2"])
def test_cohere_rerank(reranker, ranking, name):
    import cohere

    def rerank(key=KEY, **options):
        client = getattr(cohere, name)(key, base_url=reranker.url)
        request = {"model": "rerank-v3.5", "query": QUERY, "documents": TEXTS} | options
        return client.rerank(**request).results

    order, scores = ranking
    results = rerank()
    assert [result.index for result in results] == order
    assert_close([result.relevance_score for result in results], scores)
    assert rerank(top_n=3) == results[:3]
    if name == "Client":
        results = rerank(documents=[{"text": text} for text in TEXTS], return_documents=True)
        assert [result.document.text for result in results] == [TEXTS[index] for index in order]
    with pytest.raises(cohere.UnauthorizedError):
        rerank("wrong")
    with pytest.raises(cohere.BadRequestError):
        rerank(documents=[])


def test_langchain_embeddings(embedder, encoder):
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_huggingface import HuggingFaceEndpointEmbeddings

    # The class refuses a URL as its own `model`, but passes `model_kwargs` to InferenceClient.
    embeddings = HuggingFaceEndpointEmbeddings(
        model_kwargs={"model": embedder.url}, huggingfacehub_api_token=KEY
    )
    # It sends all documents in one request.
    texts = varied_texts(100)
    expected, query = encoder.encode(texts), encoder.encode(QUERY)
    assert_close(embeddings.embed_documents(texts), expected)
    assert_close(asyncio.run(embeddings.aembed_query(QUERY)), query)
    (found,) = InMemoryVectorStore.from_texts(texts, embeddings).similarity_search(QUERY, k=1)
    assert found.page_content == texts[np.argmax(expected @ query)]


def test_llama_index_embeddings(embedder, encoder):
    from llama_index.embeddings.text_embeddings_inference import TextEmbeddingsInference

    embeddings = TextEmbeddingsInference("embedder", base_url=embedder.url, auth_token=KEY)
    assert_close(embeddings.get_text_embedding_batch(TEXTS), encoder.encode(TEXTS))
    assert_close(asyncio.run(embeddings.aget_query_embedding(QUERY)), encoder.encode(QUERY))


def test_llama_index_rerank(reranker, ranking):
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.postprocessor.tei_rerank import TextEmbeddingInference

    rerank = TextEmbeddingInference(top_n=3, base_url=reranker.url, auth_token=f"Bearer {KEY}")
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in TEXTS]
    best = rerank.postprocess_nodes(nodes, query_str=QUERY)
    order, scores = ranking
    assert [node.text for node in best] == [TEXTS[index] for index in order[:3]]
    assert_close([node.score for node in best], scores[:3])
