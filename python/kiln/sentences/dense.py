"""`SentenceTransformer`, which turns each text into one vector."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from kiln.arguments import renamed, require, require_positive
from kiln.errors import BadInputError
from kiln.model import StrPath
from kiln.sentences.base import Call
from kiln.sentences.compression import PRECISIONS, quantize_embeddings
from kiln.sentences.encoder import Encoder
from kiln.sentences.similarity import normalize_embeddings as normalize
from kiln.sentences.tensors import Array, tensor


class SentenceTransformer(Encoder):
    """Takes the arguments of `sentence_transformers.SentenceTransformer`."""

    task = "feature-extraction"
    organization = "sentence-transformers"
    default_similarity = "cosine"

    @renamed(tokenizer_kwargs="processor_kwargs", use_auth_token="token")
    def __init__(
        self,
        model_name_or_path: StrPath | None = None,
        *,
        similarity_fn_name: object = None,
        truncate_dim: int | None = None,
        **settings: Any,
    ) -> None:
        require_positive(truncate_dim=truncate_dim)
        super().__init__(model_name_or_path, similarity_fn_name, **settings)
        if self._info["pooling"] == "none":
            raise BadInputError(
                f"'{self.model.path}' has no pooling; compile it with another --pooling"
            )
        self.truncate_dim = truncate_dim or self._info["truncate_dim"]

    @renamed(sentences="inputs")
    def encode(
        self,
        inputs: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        output_value: str | None = "sentence_embedding",
        precision: str | None = "float32",
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: object = None,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
        pool: None = None,
        chunk_size: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """A vector for one text, or a matrix for a list of them.

        With `output_value="token_embeddings"`, each text gets the transformer's matrix instead,
        which is neither truncated nor normalized.
        """
        require("output_value", output_value, "sentence_embedding", "token_embeddings")
        require("precision", precision, None, *PRECISIONS)
        truncate_dim = self.truncate_dim if truncate_dim is None else truncate_dim
        require_positive(truncate_dim=truncate_dim)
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
        is_pooled = output_value == "sentence_embedding"
        embeddings: Any
        if is_pooled:
            embeddings = self._embed(call, truncate_dim, normalize_embeddings)
        else:
            call.options["output_value"] = output_value
            call.fields["dimensions"] = self._info["hidden_size"]
            embeddings = [
                values.reshape(tokens, -1)
                for chunk in self._run(call)
                for values, tokens in zip(chunk.split(), chunk.tokens, strict=True)
            ]
        if precision not in (None, "float32") and call.inputs:
            embeddings = quantize_embeddings(embeddings, str(precision))
        if is_pooled and convert_to_tensor:
            embeddings = tensor(embeddings)
        elif not (is_pooled and convert_to_numpy):
            embeddings = [tensor(embedding) for embedding in embeddings]
        return embeddings[0] if call.is_single else embeddings

    def _embed(self, call: Call, truncate_dim: int | None, normalizes: bool) -> Array:
        width = min(self._info["dimensions"], truncate_dim or self._info["dimensions"])
        embeddings = np.empty((len(call.inputs), width) if call.inputs else 0, np.float32)
        # The saved `truncate_dim` may have been raised since.
        if self._info["truncate_dim"]:
            call.fields["dimensions"] = self._info["dimensions"]
        start = 0
        for chunk in self._run(call):
            rows = chunk.as_matrix()[:, :width]
            embeddings[start : start + len(rows)] = normalize(rows) if normalizes else rows
            start += len(rows)
        return embeddings

    @contextlib.contextmanager
    def truncate_embeddings(self, truncate_dim: int | None) -> Iterator[None]:
        """Sets `truncate_dim` for the duration of a `with` block."""
        before, self.truncate_dim = self.truncate_dim, truncate_dim
        try:
            yield
        finally:
            self.truncate_dim = before

    truncate_sentence_embeddings = truncate_embeddings
