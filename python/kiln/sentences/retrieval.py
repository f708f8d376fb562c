"""Exact nearest-neighbour search, paraphrase mining and clustering over embeddings."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kiln.arguments import require_positive
from kiln.sentences.progress import ProgressBar
from kiln.sentences.similarity import cos_sim
from kiln.sentences.tensors import (
    Array,
    Embeddings,
    SparseTensor,
    as_array,
    as_matrix,
    indices_of_largest,
    tensor,
)

ScoreFunction = Callable[[Any, Any], Any]


def _chunks(matrix: Embeddings, size: int) -> Iterator[tuple[int, Any]]:
    for start in range(0, len(matrix), size):
        chunk = matrix[start : start + size]
        yield start, chunk if isinstance(chunk, SparseTensor) else tensor(chunk)


def _nearest(
    queries: Any, corpus: Embeddings, chunk_size: int, count: int, score_function: ScoreFunction
) -> tuple[Array, Array]:
    """Each query's best scores in descending order, and their rows in the corpus."""
    best, rows = np.zeros((len(queries), 0), np.float32), np.zeros((len(queries), 0), np.int64)
    for start, chunk in _chunks(corpus, chunk_size):
        scores = as_array(score_function(queries, chunk))
        found = indices_of_largest(scores, count)
        best = np.hstack([best, np.take_along_axis(scores, found, 1)])
        rows = np.hstack([rows, start + found])
        kept = indices_of_largest(best, count)
        best, rows = np.take_along_axis(best, kept, 1), np.take_along_axis(rows, kept, 1)
    return best, rows


def semantic_search(
    query_embeddings: Any,
    corpus_embeddings: Any,
    query_chunk_size: int = 100,
    corpus_chunk_size: int = 500000,
    top_k: int = 10,
    score_function: ScoreFunction = cos_sim,
) -> list[list[dict[str, Any]]]:
    """For each query, its `top_k` hits from the best down, each with `corpus_id` and `score`."""
    require_positive(
        query_chunk_size=query_chunk_size, corpus_chunk_size=corpus_chunk_size, top_k=top_k
    )
    corpus = as_matrix(corpus_embeddings)
    hits = []
    for _, queries in _chunks(as_matrix(query_embeddings), query_chunk_size):
        scores, rows = _nearest(queries, corpus, corpus_chunk_size, top_k, score_function)
        for found in zip(rows.tolist(), scores.tolist(), strict=True):
            hits.append([{"corpus_id": i, "score": s} for i, s in zip(*found, strict=True)])
    return hits


def paraphrase_mining_embeddings(
    embeddings: Any,
    query_chunk_size: int = 5000,
    corpus_chunk_size: int = 100000,
    max_pairs: int = 500000,
    top_k: int = 100,
    score_function: ScoreFunction = cos_sim,
) -> list[list[Any]]:
    """The best pairs among each embedding's `top_k` neighbours, as [score, i, j] with i < j."""
    require_positive(
        query_chunk_size=query_chunk_size,
        corpus_chunk_size=corpus_chunk_size,
        max_pairs=max_pairs,
        top_k=top_k,
    )
    corpus = as_matrix(embeddings)
    # The pair of i and j has the key i * len(corpus) + j.
    best, keys = np.zeros(0, np.float32), np.zeros(0, np.int64)
    for start, queries in _chunks(corpus, query_chunk_size):
        scores, others = _nearest(queries, corpus, corpus_chunk_size, top_k + 1, score_function)
        own = start + np.arange(len(queries))[:, None]
        is_neighbour = (others != own) & (np.cumsum(others != own, 1) <= top_k)
        found = np.minimum(own, others) * len(corpus) + np.maximum(own, others)
        keys, first = np.unique(np.append(keys, found[is_neighbour]), return_index=True)
        best = np.append(best, scores[is_neighbour])[first]
        kept = indices_of_largest(best, max_pairs)
        best, keys = best[kept], keys[kept]
    pairs = zip(best.tolist(), keys.tolist(), strict=True)
    return [[score, *divmod(key, len(corpus))] for score, key in pairs]


def paraphrase_mining(
    model: Any,
    sentences: Any,
    show_progress_bar: bool = False,
    batch_size: int = 32,
    query_chunk_size: int = 5000,
    corpus_chunk_size: int = 100000,
    max_pairs: int = 500000,
    top_k: int = 100,
    score_function: ScoreFunction = cos_sim,
    truncate_dim: int | None = None,
    prompt_name: str | None = None,
    prompt: str | None = None,
) -> list[list[Any]]:
    """Encodes the sentences, and calls `paraphrase_mining_embeddings`."""
    embeddings = model.encode(
        sentences, prompt_name, prompt, batch_size, show_progress_bar, truncate_dim=truncate_dim
    )
    return paraphrase_mining_embeddings(
        embeddings, query_chunk_size, corpus_chunk_size, max_pairs, top_k, score_function
    )


def community_detection(
    embeddings: Any,
    threshold: float = 0.75,
    min_community_size: int = 10,
    batch_size: int = 1024,
    show_progress_bar: bool = False,
) -> list[list[int]]:
    """Disjoint groups of embeddings, largest first. Each starts with its centre, with which the
    others have a cosine of at least `threshold`."""
    require_positive(min_community_size=min_community_size, batch_size=batch_size)
    corpus = as_matrix(embeddings)
    neighbourhoods = {}
    with ProgressBar("Finding clusters", len(corpus), batch_size, show_progress_bar) as bar:
        for start, centres in _chunks(corpus, batch_size):
            for centre, scores in enumerate(cos_sim(centres, corpus).numpy(), start):
                if len(near := np.flatnonzero(scores >= threshold)) >= min_community_size:
                    neighbourhoods[centre] = near[np.argsort(-scores[near], kind="stable")]
            bar.advance(len(centres))
    is_free = np.ones(len(corpus), bool)
    communities = []
    for centre, near in sorted(neighbourhoods.items(), key=lambda item: -len(item[1])):
        members = near[is_free[near]]
        if is_free[centre] and len(members) >= min_community_size:
            communities.append([centre, *members[members != centre].tolist()])
            is_free[communities[-1]] = False
    return sorted(communities, key=len, reverse=True)
