"""Late-interaction scores: the sum of each query token's best dot product in a document."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kiln.arguments import require, require_positive
from kiln.errors import BadInputError
from kiln.sentences.similarity import BLOCK_ELEMENTS
from kiln.sentences.tensors import Array, Tensor, as_array, offsets_of, require_same_width, tensor

# It ranks a document without tokens below every other.
EMPTY_DOCUMENT_SCORE = -1e9


def _token_matrices(embeddings: Any, masks: Any) -> list[Array]:
    """Takes one matrix, a list of them or a padded batch, in which rows of zeros are padding."""
    is_padded = not isinstance(embeddings, list | tuple)
    if is_padded and embeddings.ndim == 2:
        embeddings = embeddings[None]
    matrices = [as_array(matrix).astype(np.float32, copy=False) for matrix in embeddings]
    if masks is None:
        return [matrix[matrix.any(-1)] for matrix in matrices] if is_padded else matrices
    if getattr(masks, "ndim", 2) == 1:
        masks = [masks]
    masks = [as_array(mask).astype(bool) for mask in masks] * (
        len(matrices) if len(masks) == 1 else 1
    )
    pairs = list(zip(matrices, masks, strict=False))
    if len(masks) != len(matrices) or any(len(mask) < len(matrix) for matrix, mask in pairs):
        raise BadInputError("a mask does not cover the tokens of its embeddings")
    return [matrix[mask[: len(matrix)]] for matrix, mask in pairs]


def _blocks(lengths: Array, max_tokens: int) -> Iterator[slice]:
    """Runs of documents with at most `max_tokens` tokens in all, or else single documents."""
    offsets, start = offsets_of(lengths), 0
    while start < len(lengths):
        stop = max(
            int(np.searchsorted(offsets, offsets[start] + max_tokens, "right")) - 1, start + 1
        )
        yield slice(start, stop)
        start = stop


def _scores(queries: list[Array], documents: list[Array], budget: int, averages: bool) -> Array:
    scores = np.full((len(queries), len(documents)), EMPTY_DOCUMENT_SCORE, np.float32)
    filled = np.flatnonzero([len(document) for document in documents])
    lengths = np.array([len(documents[index]) for index in filled])
    longest = max([1, *map(len, queries)])
    for block in _blocks(lengths, budget // longest):
        tokens = np.concatenate([documents[index] for index in filled[block]])
        starts = offsets_of(lengths[block])[:-1]
        for row, query in enumerate(queries):
            require_same_width(query, tokens)
            scores[row, filled[block]] = np.maximum.reduceat(query @ tokens.T, starts, 1).sum(0)
    if averages:
        scores /= np.array([max(len(query), 1) for query in queries], np.float32)[:, None]
    return scores


def _paired_scores(
    queries: list[Array], documents: list[Array], budget: int, averages: bool
) -> Array:
    if len(queries) != len(documents):
        raise BadInputError(f"{len(queries)} queries cannot be paired with {len(documents)}")
    pairs = zip(queries, documents, strict=True)
    return np.array([_scores([q], [d], budget, averages)[0, 0] for q, d in pairs], np.float32)


def _define(score: Callable[..., Array], averages: bool) -> Callable[..., Tensor]:
    def similarity(
        a: Any,
        b: Any,
        a_mask: Any = None,
        b_mask: Any = None,
        chunk_elements: int | None = None,
        length_normalize: bool = averages,
        device: object = None,
    ) -> Tensor:
        """Scores the queries `a` against the documents `b`.

        `chunk_elements` bounds the token scores that are held at once, and `length_normalize`
        divides a score by the number of the query's tokens.
        """
        require("device", str(device or "cpu"), "cpu")
        require_positive(chunk_elements=chunk_elements)
        queries, documents = _token_matrices(a, a_mask), _token_matrices(b, b_mask)
        return tensor(score(queries, documents, chunk_elements or BLOCK_ELEMENTS, length_normalize))

    return similarity


maxsim = _define(_scores, averages=False)
maxsim_pairwise = _define(_paired_scores, averages=False)
mean_maxsim = _define(_scores, averages=True)
mean_maxsim_pairwise = _define(_paired_scores, averages=True)
