"""The pipelines that classify texts and images."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kiln.arguments import require
from kiln.errors import BadInputError
from kiln.model import Row
from kiln.pipelines.base import Pipeline, Runner, answers_to
from kiln.pipelines.media import image_source

Ranking = list[dict[str, Any]]


def _ranker(info: Mapping[str, Any], function: object) -> Callable[[Row], Ranking]:
    """Returns a function that lists an answer's classes with their scores, best first."""
    if function is None and info["problem_type"] == "regression":
        function = "none"
    elif function is None:
        independent = (
            info["problem_type"] == "multi_label_classification" or len(info["labels"]) == 1
        )
        function = "sigmoid" if independent else "softmax"
    name = str(getattr(function, "value", function)).lower()
    require("function_to_apply", name, "softmax", "sigmoid", "none")

    def rank(answer: Row) -> Ranking:
        scores = np.array(answer["logits"])
        if name != "none":
            totals = np.logaddexp.reduce(scores) if name == "softmax" else np.logaddexp(0, scores)
            scores = np.exp(scores - totals)
        order = np.argsort(-scores, kind="stable")
        return [{"label": info["labels"][i], "score": float(scores[i])} for i in order]

    return rank


def _text_row(text: object) -> Row:
    match text:
        case str():
            return {"text": text}
        case {"text": _, **rest} if rest.keys() <= {"text_pair"}:
            assert isinstance(text, Mapping)
            return text
        case [[first, second]]:
            return {"text": first, "text_pair": second}
    raise BadInputError('an input must be a text, or a pair as {"text": ..., "text_pair": ...}')


class TextClassification(Pipeline):
    default_model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

    def runner(
        self, *, top_k: int | str | None = "", function_to_apply: object = None, **tokenizing: Any
    ) -> Runner:
        model, rank = self.model_for_truncation(**tokenizing), _ranker(self.info, function_to_apply)
        # Without a top_k the result is the best class, and not a list of one.
        chosen = 0 if isinstance(top_k, str) else slice(top_k)
        return lambda texts: [rank(a)[chosen] for a in answers_to(model, map(_text_row, texts))]

    def __call__(self, inputs: Any, **parameters: Any) -> Any:
        result = super().__call__(inputs, **parameters)
        return [result] if isinstance(inputs, str) and "top_k" not in parameters else result


class ImageClassification(Pipeline):
    default_model = "google/vit-base-patch16-224"

    def runner(
        self,
        *,
        top_k: int | None = None,
        function_to_apply: object = None,
        timeout: float | None = None,
    ) -> Runner:
        rank = _ranker(self.info, function_to_apply)

        def run(images: list[Any]) -> list[Ranking]:
            rows = ({"image": image_source(image, timeout)} for image in images)
            return [rank(answer)[: top_k or 5] for answer in answers_to(self.model, rows)]

        return run

    def __call__(self, inputs: Any = None, *, images: Any = None, **parameters: Any) -> Any:
        return super().__call__(inputs if images is None else images, **parameters)
