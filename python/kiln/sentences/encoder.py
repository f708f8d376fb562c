"""What the classes that embed texts share: queries and documents, and the similarity function."""

import abc
import enum
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from kiln.arguments import renamed, require
from kiln.model import StrPath
from kiln.sentences import similarity
from kiln.sentences.base import BaseModel
from kiln.sentences.tensors import Tensor

Similarity = Callable[..., Tensor]


class SimilarityFunction(enum.Enum):
    """The values of `similarity_fn_name`, which may also be given as strings."""

    COSINE = "cosine"
    DOT = DOT_PRODUCT = "dot"
    EUCLIDEAN = "euclidean"
    MANHATTAN = "manhattan"
    MAXSIM = "maxsim"
    MEAN_MAXSIM = "meanmaxsim"


class Encoder(BaseModel, abc.ABC):
    # Each name's function for all pairs, and its function for corresponding rows.
    similarities: ClassVar[Mapping[str, tuple[Similarity, Similarity]]] = {
        "cosine": (similarity.cos_sim, similarity.pairwise_cos_sim),
        "dot": (similarity.dot_score, similarity.pairwise_dot_score),
        "euclidean": (similarity.euclidean_sim, similarity.pairwise_euclidean_sim),
        "manhattan": (similarity.manhattan_sim, similarity.pairwise_manhattan_sim),
    }
    default_similarity: ClassVar[str]
    default_prompts: ClassVar[Mapping[str, str]] = {"query": "", "document": ""}
    truncate_dim: int | None = None

    def __init__(
        self, model_name_or_path: StrPath | None, similarity_fn_name: object, **settings: Any
    ) -> None:
        self.similarity_fn_name = similarity_fn_name
        super().__init__(model_name_or_path, **settings)
        if similarity_fn_name is None and self._info["similarity_fn_name"] in self.similarities:
            self.similarity_fn_name = self._info["similarity_fn_name"]

    @abc.abstractmethod
    def encode(self, *args: Any, **kwargs: Any) -> Any: ...

    @renamed(sentences="inputs")
    def encode_query(
        self,
        inputs: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """`encode` with the model's prompt and length limit for queries."""
        if prompt_name is None and prompt is None and "query" in self.prompts:
            prompt_name = "query"
        return self.encode(inputs, prompt_name, prompt, *args, task="query", **kwargs)

    @renamed(sentences="inputs")
    def encode_document(
        self,
        inputs: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """`encode` with the model's prompt and length limit for documents."""
        if prompt_name is None and prompt is None:
            names = (name for name in ("document", "passage", "corpus") if name in self.prompts)
            prompt_name = next(names, None)
        return self.encode(inputs, prompt_name, prompt, *args, task="document", **kwargs)

    @property
    def similarity_fn_name(self) -> str:
        return self._similarity_fn_name

    @similarity_fn_name.setter
    def similarity_fn_name(self, name: object) -> None:
        name = getattr(name, "value", name) or self.default_similarity
        require("similarity_fn_name", name, *self.similarities)
        self._similarity_fn_name = str(name)

    def similarity(self, embeddings1: Any, embeddings2: Any, **kwargs: Any) -> Tensor:
        """The matrix of the similarity of each embedding with each of the others."""
        return self.similarities[self.similarity_fn_name][0](embeddings1, embeddings2, **kwargs)

    def similarity_pairwise(self, embeddings1: Any, embeddings2: Any, **kwargs: Any) -> Tensor:
        """The similarity of `embeddings1[i]` and `embeddings2[i]` for each i."""
        return self.similarities[self.similarity_fn_name][1](embeddings1, embeddings2, **kwargs)

    def get_embedding_dimension(self) -> int:
        width: int = self._info["dimensions"]
        return min(width, self.truncate_dim or width)

    def get_sentence_embedding_dimension(self) -> int:
        return self.get_embedding_dimension()
