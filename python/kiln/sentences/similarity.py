"""Similarity functions of dense or sparse embeddings. Sparse ones never become dense as a whole."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from kiln.errors import BadInputError
from kiln.sentences.tensors import (
    Array,
    Embeddings,
    SparseTensor,
    Tensor,
    as_embeddings,
    as_matrix,
    as_sparse,
    concatenate_ranges,
    require_same_width,
    tensor,
)

# The smallest norm that a vector is divided by, as in torch.nn.functional.normalize.
MIN_NORM = 1e-12
# Bounds the elements of a temporary array, so that it stays in the last-level cache.
BLOCK_ELEMENTS = 1 << 20

Elementwise = Callable[[Array, Array], Array]


def _row_sums(matrix: SparseTensor, terms: Array) -> Array:
    return np.bincount(matrix.rows, terms, len(matrix.counts))


def _squared_norms(embeddings: Embeddings) -> Array:
    if isinstance(embeddings, SparseTensor):
        return _row_sums(embeddings, np.square(embeddings.data, dtype=np.float64))
    return np.asarray(np.einsum("...i,...i->...", embeddings, embeddings))


def _norms(embeddings: Embeddings) -> Array:
    return np.asarray(np.maximum(np.sqrt(_squared_norms(embeddings)), MIN_NORM), embeddings.dtype)


def normalize_embeddings(embeddings: Any) -> Any:
    """Scales each embedding to unit length."""
    given = as_embeddings(embeddings)
    if isinstance(given, SparseTensor):
        return given.with_data(given.data / np.repeat(_norms(given), given.counts))
    return tensor(given / _norms(given)[..., None])


def _sum_over_shared_columns(a: SparseTensor, b: SparseTensor, term: Elementwise) -> Array:
    """For each pair of rows, sums `term` over the columns in which both have a value.

    It builds an inverted index of `b`, but only of the columns that occur in `a`.
    """
    is_used = np.zeros(a.shape[1], bool)
    is_used[a.columns] = True
    b = b.select(is_used[b.columns])
    order = np.argsort(b.columns.astype(np.min_scalar_type(b.shape[1])), kind="stable")
    rows, data = b.rows[order], b.data[order].astype(np.float64)
    lengths = np.bincount(b.columns, minlength=b.shape[1])
    starts = np.cumsum(lengths) - lengths
    sums = np.empty((len(a), len(b)))
    for row, (start, stop) in enumerate(itertools.pairwise(a.offsets)):
        columns = a.columns[start:stop]
        postings = concatenate_ranges(starts[columns], lengths[columns])
        terms = term(np.repeat(a.data[start:stop], lengths[columns]), data[postings])
        sums[row] = np.bincount(rows[postings], terms, len(b))
    return sums


def _products(a: Any, b: Any) -> Array:
    if isinstance(a, SparseTensor):
        return _sum_over_shared_columns(a, b, np.multiply)
    return np.asarray(a @ b.T)


def _cosines(a: Embeddings, b: Embeddings) -> Array:
    # Scaling the scores saves a copy of the corpus.
    scores = _products(a, b)
    scores /= _norms(a)[:, None]
    scores /= _norms(b)
    return scores


def _negative_euclidean_distances(a: Any, b: Any) -> Array:
    # The terms cancel for nearby vectors, which would leave no correct digit in fp32.
    if not isinstance(a, SparseTensor):
        a, b = a.astype(np.float64), b.astype(np.float64)
    squares = _squared_norms(a)[:, None] + _squared_norms(b) - 2 * _products(a, b)
    return np.asarray(-np.sqrt(np.maximum(squares, 0)))


def _negative_manhattan_distances(a: Any, b: Any) -> Array:
    if isinstance(a, SparseTensor):
        overlap = _sum_over_shared_columns(a, b, lambda x, y: abs(x) + abs(y) - abs(x - y))
        return np.asarray(overlap - _row_sums(a, abs(a.data))[:, None] - _row_sums(b, abs(b.data)))
    scores = np.empty((len(a), len(b)), a.dtype)
    step = max(BLOCK_ELEMENTS // b.shape[1], 1)
    for start, row in itertools.product(range(0, len(b), step), range(len(a))):
        scores[row, start : start + step] = -abs(b[start : start + step] - a[row]).sum(-1)
    return scores


def _all_pairs(score: Callable[[Any, Any], Array], a: Any, b: Any) -> Tensor:
    a, b = as_matrix(a), as_matrix(b)
    if len(a) == 0 or len(b) == 0:
        return tensor(np.zeros((len(a), len(b)), np.float32))
    require_same_width(a, b)
    if isinstance(a, SparseTensor) or isinstance(b, SparseTensor):
        a, b = as_sparse(a), as_sparse(b)
    return tensor(score(a, b).astype(np.result_type(a.dtype, b.dtype), copy=False))


def _row_by_row(score: Elementwise, a: Any, b: Any) -> Tensor:
    """A single embedding is paired with each row of the other side."""
    a, b = as_embeddings(a), as_embeddings(b)
    require_same_width(a, b)
    counts = {len(side) for side in (a, b) if side.ndim > 1} - {1}
    if len(counts) > 1:
        raise BadInputError(f"{len(a)} embeddings cannot be paired with {len(b)}")
    step = max(BLOCK_ELEMENTS // max(a.shape[-1], 1), 1)

    def block(side: Embeddings, start: int) -> Array:
        return np.asarray(side[start : start + step] if side.ndim > 1 and len(side) > 1 else side)

    starts = range(0, max([1, *counts]), step)
    blocks = [score(block(a, start), block(b, start)) for start in starts]
    return tensor(np.concatenate(blocks) if len(blocks) > 1 else blocks[0])


def cos_sim(a: Any, b: Any) -> Tensor:
    """The matrix of the cosine of each row of `a` with each row of `b`."""
    return _all_pairs(_cosines, a, b)


def dot_score(a: Any, b: Any) -> Tensor:
    """The matrix of dot products."""
    return _all_pairs(_products, a, b)


def euclidean_sim(a: Any, b: Any) -> Tensor:
    """The matrix of negated Euclidean distances."""
    return _all_pairs(_negative_euclidean_distances, a, b)


def manhattan_sim(a: Any, b: Any) -> Tensor:
    """The matrix of negated Manhattan distances."""
    return _all_pairs(_negative_manhattan_distances, a, b)


def pairwise_cos_sim(a: Any, b: Any) -> Tensor:
    """The cosine of `a[i]` and `b[i]` for each i."""
    return _row_by_row(lambda x, y: (x * y).sum(-1) / _norms(x) / _norms(y), a, b)


def pairwise_dot_score(a: Any, b: Any) -> Tensor:
    return _row_by_row(lambda x, y: (x * y).sum(-1), a, b)


def pairwise_euclidean_sim(a: Any, b: Any) -> Tensor:
    return _row_by_row(lambda x, y: -np.sqrt(_squared_norms(x - y)), a, b)


def pairwise_manhattan_sim(a: Any, b: Any) -> Tensor:
    return _row_by_row(lambda x, y: -abs(x - y).sum(-1), a, b)
