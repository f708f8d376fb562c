"""`kiln.util` gives the results of `sentence_transformers.util`, on dense and sparse embeddings."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from sentence_transformers import util as reference

from harness.texts import assert_same

# Scores are at most about 50, and are sums of a few dozen fp32 terms.
TOLERANCE = 2e-5
SCORES = ["cos_sim", "dot_score", "euclidean_sim", "manhattan_sim"]


def draw(*shape, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    return (random.normal(size=shape) * (random.random(shape) < density)).astype(np.float32)


def assert_close(found, expected):
    expected = expected.to_dense().numpy()
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(np.asarray(found), expected, atol=TOLERANCE, rtol=0)


@pytest.fixture
def util(package):
    return package.util


@pytest.fixture
def sparse(package):
    return package.SparseTensor.from_dense


def test_functions_have_the_parameters_and_defaults_of_their_namesakes(util):
    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [(p.name, getattr(p.default, "__name__", p.default), p.kind) for p in listed]

    for name in util.__all__:
        assert parameters(getattr(util, name)) == parameters(getattr(reference, name)), name


@pytest.mark.parametrize("name", SCORES)
def test_similarities(util, sparse, name):
    a, b = draw(5, 37, density=0.3), draw(5, 37, seed=1, density=0.3)
    a[2], b[4] = 0, a[0]
    for function in name, f"pairwise_{name}":
        ours, theirs = getattr(util, function), getattr(reference, function)
        for x, y in (a, b), (a[0], b), (a, b[1]), (a[1], b[1]):
            expected = theirs(x, y)
            for first, second in [
                (x, y),
                (list(x), torch.from_numpy(y)),
                (sparse(x), sparse(y)),
                (x, sparse(y)),
                (torch.from_numpy(x).to_sparse(), y),
            ]:
                assert_close(ours(first, second), expected)
        assert_close(ours(list(sparse(a)), list(torch.from_numpy(b))), theirs(a, b))
        with pytest.raises(ValueError, match=r"numbers of dimensions: \[36, 37\]"):
            ours(a, b[:, 1:])
    with pytest.raises(ValueError, match="5 embeddings cannot be paired with 4"):
        ours(a, b[1:])


def test_normalizing_and_selecting(util, sparse):
    a = draw(6, 20, density=0.4)
    a[3] = 0
    for given in a, a[0]:
        expected = torch.from_numpy(given)
        for form in given, sparse(given):
            assert_close(util.normalize_embeddings(form), reference.normalize_embeddings(expected))
            found = util.select_max_active_dims(form, 7)
            assert_close(found, reference.select_max_active_dims(expected, 7))
    assert (util.truncate_embeddings(a, 3) == a[:, :3]).all()


@pytest.mark.parametrize(
    "name", ["maxsim", "maxsim_pairwise", "mean_maxsim", "mean_maxsim_pairwise"]
)
def test_maxsim(util, name):
    queries = [draw(length, 8, seed=length) for length in (3, 1, 6)]
    documents = [draw(length, 8, seed=9 + length) for length in (7, 0, 4)]
    padded = draw(3, 7, 8)
    padded[1, 4:] = 0
    mask = draw(3, 7, seed=3) > -0.5
    for a, b, options in [
        (queries, documents, {}),
        (queries, documents, {"chunk_elements": 20, "device": "cpu"}),
        (queries, documents, {"b_mask": mask & (np.arange(7) < [[7], [0], [4]])}),
        (padded, padded[::-1].copy(), {"length_normalize": True}),
        (padded, padded, {"a_mask": mask, "b_mask": mask[0]}),
        (queries[0], documents[0], {}),
        ([], [], {}),
    ]:
        expected = getattr(reference, name)(a, b, **options).numpy()
        found = getattr(util, name)(a, b, **options)
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=TOLERANCE, rtol=1e-6)


@pytest.mark.parametrize("precision", ["float32", "int8", "uint8", "binary", "ubinary"])
def test_quantization_is_exact(package, precision):
    a, other = draw(9, 21), draw(30, 21, seed=1)
    a[:, 4] = 1
    for given, options in [
        (a, {}),
        (list(a), {}),
        (torch.from_numpy(a), {"calibration_embeddings": other}),
        (a[0], {"ranges": np.stack([other.min(0), other.max(0)]) / 2}),
        (a[:0], {}),
        ([a, other, a[:0]], {}),
        ([], {}),
    ]:
        found = package.quantize_embeddings(given, precision, **options)
        expected = reference.quantize_embeddings(given, precision, **options)
        assert type(found) is type(expected)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_bad_quantization(package):
    for given, precision, saying in [
        (draw(1, 8), "int8", "calibration_embeddings"),
        (draw(2, 8), "int4", "precision"),
        (np.zeros((2, 8), np.int8), "binary", "quantized already"),
    ]:
        with pytest.raises(package.BadInputError, match=saying):
            package.quantize_embeddings(given, precision)


@pytest.mark.parametrize("chunks", [{}, {"query_chunk_size": 3, "corpus_chunk_size": 7}])
def test_search_and_mining(util, sparse, chunks):
    queries, corpus = draw(8, 16), draw(40, 16, seed=1)
    for given, top_k in (queries, 4), (queries[0], 10), (queries, 100):
        expected = reference.semantic_search(given, corpus, top_k=top_k, **chunks)
        for form in corpus, sparse(corpus):
            assert_same(
                util.semantic_search(given, form, top_k=top_k, **chunks), expected, TOLERANCE
            )
    found = util.semantic_search(queries, corpus, score_function=util.dot_score, **chunks)
    expected = reference.semantic_search(queries, corpus, score_function=reference.dot_score)
    assert_same(found, expected, TOLERANCE)
    assert util.semantic_search(queries[0], np.array([])) == [[]]
    assert util.semantic_search(np.array([]), corpus) == []
    for limits in {}, {"top_k": 3}, {"top_k": 5, "max_pairs": 11}:
        expected = reference.paraphrase_mining_embeddings(torch.from_numpy(corpus), **limits)
        assert_same(
            util.paraphrase_mining_embeddings(corpus, **limits, **chunks), expected, TOLERANCE
        )


def test_communities(util):
    points = draw(200, 5)
    expected = reference.community_detection(points, 0.8, 4)
    assert len(expected) > 5
    assert util.community_detection(points, 0.8, 4, batch_size=64) == expected


def test_results_work_with_pytorch(util, sparse):
    a, b = draw(3, 9), draw(6, 9, seed=1, density=0.5)
    scores, expected = util.cos_sim(a, b), reference.cos_sim(a, b)
    assert isinstance(scores, np.ndarray) and type(scores.cpu().detach().numpy()) is np.ndarray
    for found, wanted in [
        (torch.topk(scores[0], k=2), torch.topk(expected[0], k=2)),
        (scores.topk(2, dim=0), expected.topk(2, dim=0)),
        (torch.max(scores[:, ::-1], dim=1), torch.max(expected.flip(1), dim=1)),
    ]:
        assert_close(found.values.numpy(), wanted.values)
        assert found.indices.tolist() == wanted.indices.tolist()
    assert_close(torch.cat([scores, expected]).numpy(), torch.cat([expected, expected]))
    assert_close(torch.mm(sparse(b), torch.from_numpy(a.T)).numpy(), torch.from_numpy(b @ a.T))


def test_sparse_tensors_index_like_arrays(sparse):
    dense = draw(7, 11, density=0.3)
    dense[2] = 0
    matrix = pickle.loads(pickle.dumps(sparse(dense)))
    rows = [3, -1, 2, slice(2, 5), slice(5, 2), slice(None, None, -2), [4, 0, 4], dense[:, 0] == 0]
    for key in [*rows, (1, 4), (slice(1, 4), slice(3))]:
        np.testing.assert_array_equal(np.asarray(matrix[key]), dense[key], strict=True)
    assert (matrix.to_scipy().toarray() == dense).all()
    for ours, theirs in (matrix, dense), (matrix[0], dense[0]):
        expected = torch.from_numpy(theirs).to_sparse()
        assert ours.coalesce().indices().tolist() == expected.indices().tolist()
        assert ours.values().tolist() == expected.values().tolist()
    with pytest.raises(IndexError):
        matrix[7]


def test_a_sparse_corpus_is_never_dense(package, util):
    rows, width, active = 20_000, 250_000, 20
    columns = np.random.default_rng(0).integers(width // active, size=(rows, active))
    columns = (columns + np.arange(0, width, width // active)).astype(np.int32).ravel()
    offsets = np.arange(0, len(columns) + 1, active)
    corpus = package.SparseTensor(draw(len(columns)), columns, offsets, (rows, width))
    tracemalloc.start()
    hits = util.semantic_search(corpus[[5, 19_999]], corpus, top_k=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [hit["corpus_id"] for [hit] in hits] == [5, 19_999]
    assert peak < 5 * (corpus.data.nbytes + columns.nbytes)
