"""The pipelines with a result for each token of a text: entities, masks and hidden states."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from kiln.arguments import require
from kiln.errors import BadInputError
from kiln.model import Model
from kiln.pipelines.base import Pipeline, Runner, answers_to


def _field_runner(model: Model, field: str, **options: Any) -> Runner:
    return lambda texts: [
        answer[field] for answer in answers_to(model, ({"text": t} for t in texts), **options)
    ]


class TokenClassification(Pipeline):
    default_model = "dbmdz/bert-large-cased-finetuned-conll03-english"

    def runner(
        self,
        *,
        aggregation_strategy: object = None,
        ignore_labels: Sequence[str] | None = None,
        grouped_entities: bool = False,
        stride: int | None = None,
        is_split_into_words: bool = False,
    ) -> Runner:
        require("stride", stride, None)
        require("is_split_into_words", is_split_into_words, False)
        strategy = aggregation_strategy or ("simple" if grouped_entities else "none")
        name = str(getattr(strategy, "value", strategy)).lower()
        return _field_runner(
            self.model, "entities", aggregation_strategy=name, ignore_labels=ignore_labels
        )


class FillMask(Pipeline):
    default_model = "distilbert/distilroberta-base"

    def runner(
        self,
        *,
        top_k: int | None = None,
        targets: str | Sequence[str] | None = None,
        tokenizer_kwargs: Mapping[str, Any] | None = None,
    ) -> Runner:
        if targets is not None and len(targets) == 0:
            raise BadInputError("`targets` is empty")
        model = self.model_for_truncation(**tokenizer_kwargs or {})
        targets = [targets] if isinstance(targets, str) else targets
        return _field_runner(model, "predictions", pipeline=True, top_k=top_k, targets=targets)

    def __call__(self, inputs: Any, **parameters: Any) -> Any:
        is_one = isinstance(inputs, list) and len(inputs) == 1
        return super().__call__(inputs[0] if is_one else inputs, **parameters)


class FeatureExtraction(Pipeline):
    default_model = "distilbert/distilbert-base-cased"
    flags: ClassVar[Mapping[str, Any]] = {"pooling": "none"}

    def runner(
        self,
        *,
        truncation: object = None,
        tokenize_kwargs: Mapping[str, Any] | None = None,
        return_tensors: object = None,
    ) -> Runner:
        require("an artifact's pooling", self.info["pooling"], "none")
        tokenizing = {"truncation": truncation, **(tokenize_kwargs or {})}
        require("padding", tokenizing.get("padding"), None, False, True, "longest", "do_not_pad")
        run = _field_runner(self.model_for_truncation(**tokenizing), "embedding", prompt="")
        if not return_tensors:
            return lambda texts: [[states] for states in run(texts)]
        import torch

        return lambda texts: [torch.tensor([states]) for states in run(texts)]
