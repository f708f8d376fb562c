"""`CrossEncoder`, which scores pairs of texts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kiln.arguments import renamed, require, require_positive
from kiln.errors import BadInputError
from kiln.model import StrPath
from kiln.sentences.base import BaseModel, Call, is_sequence, list_of
from kiln.sentences.tensors import Array, as_array, tensor

Activation = Callable[[Any], Any]


def identity(logits: Array) -> Array:
    return logits


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


ACTIVATIONS: dict[str, Activation] = {
    "identity": identity,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "tanh": np.tanh,
}


class CrossEncoder(BaseModel):
    """Takes the arguments of `sentence_transformers.CrossEncoder`.

    An `activation_fn` is a function of the matrix of logits, from NumPy or from PyTorch, or one of
    the names "identity", "sigmoid", "softmax" and "tanh".
    """

    task = "text-classification"
    organization = "cross-encoder"

    @renamed(
        model_name="model_name_or_path",
        automodel_args="model_kwargs",
        tokenizer_args="processor_kwargs",
        tokenizer_kwargs="processor_kwargs",
        config_args="config_kwargs",
        cache_dir="cache_folder",
        default_activation_function="activation_fn",
    )
    def __init__(
        self,
        model_name_or_path: StrPath | None = None,
        *,
        num_labels: int | None = None,
        max_length: int | None = None,
        activation_fn: Activation | str | None = None,
        keep_in_fp32_modules: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        require("keep_in_fp32_modules", keep_in_fp32_modules or None, None)
        require_positive(num_labels=num_labels, max_length=max_length)
        super().__init__(model_name_or_path, **settings)
        self.num_labels = len(self._info["labels"])
        # Another number would need a new head, whose weights would be random.
        require("num_labels of this model", num_labels, None, self.num_labels)
        if max_length is not None:
            self.max_seq_length = max_length
        usual = "sigmoid" if self.num_labels == 1 else "identity"
        self.activation_fn = _resolve(activation_fn, self._info["score_function"] or usual)

    max_length = BaseModel.max_seq_length

    @renamed(sentences="inputs", activation_fct="activation_fn")
    def predict(
        self,
        inputs: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        activation_fn: Activation | str | None = None,
        apply_softmax: bool | None = False,
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: object = None,
        pool: None = None,
        chunk_size: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """The scores of one pair or of a list of pairs: one number each, or one for each label."""
        activation = _resolve(activation_fn, self.activation_fn)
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
        # The runtime takes a prompt only for a classifier that has a default prompt to replace.
        call.prefix = call.options.pop("prompt") or ""
        if self._info["prompts"].get(self._info["default_prompt_name"]):
            call.options["prompt"] = ""
        scores = self._score(call, activation)
        if apply_softmax and scores.ndim > 1:
            scores = softmax(scores)
        if convert_to_tensor or not convert_to_numpy:
            scores = tensor(scores)
        if call.is_single:
            return scores[0]
        return scores if convert_to_tensor or convert_to_numpy else list(scores)

    def _is_single(self, inputs: Any) -> bool:
        return not is_sequence(inputs) or (len(inputs) > 0 and not is_sequence(inputs[0]))

    def _score(self, call: Call, activation: Activation) -> Array:
        logits = [chunk.as_matrix() for chunk in self._run(call)]
        if not logits:
            return np.zeros(0, np.float32)
        scores = as_array(activation(tensor(np.concatenate(logits))))
        return scores[:, 0] if self.num_labels == 1 and scores.ndim > 1 else scores

    @renamed(activation_fct="activation_fn")
    def rank(
        self,
        query: str,
        documents: Any,
        top_k: int | None = None,
        return_documents: bool = False,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        activation_fn: Activation | str | None = None,
        device: object = None,
        pool: None = None,
        chunk_size: int | None = None,
    ) -> list[dict[str, Any]]:
        """The documents from the best down, each as its `corpus_id`, `score` and maybe `text`."""
        if self.num_labels != 1:
            raise BadInputError(f"rank needs num_labels=1, and the model has {self.num_labels}")
        if not is_sequence(documents):
            raise BadInputError("documents must be a list of texts")
        texts = list_of(documents)
        scores = self.predict(
            [(query, text) for text in texts],
            prompt_name,
            prompt,
            batch_size,
            show_progress_bar,
            activation_fn,
            device=device,
            pool=pool,
            chunk_size=chunk_size,
        )
        return [
            {"corpus_id": index, "score": float(scores[index])}
            | ({"text": texts[index]} if return_documents else {})
            for index in np.argsort(-scores, kind="stable")[:top_k].tolist()
        ]


def _resolve(activation: Activation | str | None, default: Activation | str) -> Activation:
    chosen = default if activation is None else activation
    if callable(chosen):
        return chosen
    require("an activation_fn that is not a function", chosen, *ACTIVATIONS)
    return ACTIVATIONS[chosen]
