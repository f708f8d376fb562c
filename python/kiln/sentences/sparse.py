"""`SparseEncoder`, which gives each text a weight for some tokens of the vocabulary."""

from typing import Any

import numpy as np

from kiln.arguments import renamed, require, require_positive
from kiln.model import StrPath
from kiln.sentences.encoder import Encoder
from kiln.sentences.tensors import SparseTensor, as_sparse, indices_of_largest, require_same_width


class SparseEncoder(Encoder):
    """Takes the arguments of `sentence_transformers.SparseEncoder`."""

    task = "sparse-embedding"
    organization = "sparse-encoder"
    default_similarity = "dot"
    # A chunk is dense until it is collected.
    rows_per_core = 16

    @renamed(tokenizer_kwargs="processor_kwargs")
    def __init__(
        self,
        model_name_or_path: StrPath | None = None,
        *,
        similarity_fn_name: object = None,
        max_active_dims: int | None = None,
        **settings: Any,
    ) -> None:
        require_positive(max_active_dims=max_active_dims)
        super().__init__(model_name_or_path, similarity_fn_name, **settings)
        self.max_active_dims: int | None = max_active_dims or self._info["max_active_dims"]

    @renamed(sentences="inputs")
    def encode(
        self,
        inputs: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        convert_to_tensor: bool = True,
        convert_to_sparse_tensor: bool = True,
        save_to_cpu: bool = False,
        device: object = None,
        max_active_dims: int | None = None,
        pool: None = None,
        chunk_size: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """A `SparseTensor`: a vector for one text, or a matrix for a list of them.

        The result is in the CPU's memory with either value of `save_to_cpu`.
        """
        max_active_dims = self.max_active_dims if max_active_dims is None else max_active_dims
        require_positive(max_active_dims=max_active_dims)
        call = self._prepare(
            inputs,
            prompt_name,
            prompt,
            batch_size,
            show_progress_bar,
            device,
            pool,
            chunk_size,
            **kwargs,
        )
        call.fields["max_active_dims"] = max_active_dims or self._info["dimensions"]
        parts = [SparseTensor.from_dense(chunk.as_matrix()) for chunk in self._run(call)]
        sparse = SparseTensor.stack(parts) if parts else as_sparse([])
        embeddings = sparse if convert_to_sparse_tensor else sparse.to_dense()
        if call.is_single:
            return embeddings[0]
        return embeddings if convert_to_tensor else list(embeddings)

    def decode(self, embeddings: Any, top_k: int | None = None) -> list[Any]:
        """Each embedding's tokens with their weights, from the greatest weight down."""
        require_positive(top_k=top_k)
        sparse = as_sparse(embeddings)
        decoded = []
        for row in sparse.as_matrix():
            order = indices_of_largest(row.data, top_k or len(row.data))
            tokens = self.model.native.tokens_of(row.columns[order].tolist())
            decoded.append(list(zip(tokens, row.data[order].tolist(), strict=True)))
        return decoded[0] if sparse.ndim == 1 else decoded

    @staticmethod
    def sparsity(embeddings: Any) -> dict[str, float]:
        """The mean number of nonzeros in an embedding, and the share of zeros."""
        matrix = as_sparse(embeddings).as_matrix()
        active = len(matrix.data) / max(len(matrix), 1)
        return {"active_dims": active, "sparsity_ratio": 1 - active / max(matrix.shape[1], 1)}

    @staticmethod
    def intersection(embeddings_1: Any, embeddings_2: Any) -> SparseTensor:
        """The positive products of one embedding with one or several others."""
        one, others = as_sparse(embeddings_1), as_sparse(embeddings_2)
        require("the number of dimensions of embeddings_1", one.ndim, 1)
        require_same_width(one, others)
        products = others.data * np.asarray(one)[others.columns]
        return others.with_data(products).select(products > 0)
