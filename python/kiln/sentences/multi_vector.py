"""`MultiVectorEncoder`, which gives each token of a text a vector, as ColBERT does."""

from collections.abc import Mapping
from typing import Any, ClassVar

from kiln.arguments import require, require_positive
from kiln.model import StrPath
from kiln.sentences import maxsim
from kiln.sentences.encoder import Encoder, Similarity
from kiln.sentences.similarity import normalize_embeddings as normalize
from kiln.sentences.tensors import tensor


class MultiVectorEncoder(Encoder):
    """Takes the arguments of `sentence_transformers.MultiVectorEncoder`."""

    task = "multi-vector"
    similarities: ClassVar[Mapping[str, tuple[Similarity, Similarity]]] = {
        "maxsim": (maxsim.maxsim, maxsim.maxsim_pairwise),
        "meanmaxsim": (maxsim.mean_maxsim, maxsim.mean_maxsim_pairwise),
    }
    default_similarity = "maxsim"

    def __init__(
        self,
        model_name_or_path: StrPath | None = None,
        *,
        similarity_fn_name: object = None,
        token_pooling: None = None,
        truncate_dim: int | None = None,
        **settings: Any,
    ) -> None:
        require("token_pooling", token_pooling, None)
        require_positive(truncate_dim=truncate_dim)
        super().__init__(model_name_or_path, similarity_fn_name, **settings)
        self.truncate_dim = truncate_dim or self._info["truncate_dim"]

    def encode(
        self,
        inputs: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        output_value: str | None = "token_embeddings",
        convert_to_numpy: bool = False,
        device: object = None,
        normalize_embeddings: bool = False,
        token_pooling: None = None,
        truncate_dim: int | None = None,
        pool: None = None,
        chunk_size: int | None = None,
        task: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """A matrix with a row for each token that is scored, or a list of such matrices."""
        require("output_value", output_value, "token_embeddings")
        require("token_pooling", token_pooling, None)
        if task == "query":
            # A query's length is part of how the model was trained to expand it.
            require("processing_kwargs for queries", kwargs.get("processing_kwargs"), None)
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
            task,
            **kwargs,
        )
        width = self._info["dimensions"]
        call.fields |= {"prompt_name": task or "document", "dimensions": width}
        # Otherwise the rows' `prompt_name` would also choose a prompt.
        call.options["prompt"] = call.options["prompt"] or ""
        matrices = []
        for chunk in self._run(call):
            for values in chunk.split():
                matrix = values.reshape(-1, width)[:, :truncate_dim]
                matrix = (
                    normalize(matrix).numpy() if normalize_embeddings or truncate_dim else matrix
                )
                matrices.append(matrix if convert_to_numpy else tensor(matrix))
        return matrices[0] if call.is_single else matrices
