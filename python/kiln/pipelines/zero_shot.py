"""The pipeline that classifies texts by labels that the caller chooses."""

from collections.abc import Iterable
from typing import Any

from kiln.errors import BadInputError
from kiln.pipelines.base import Pipeline, Runner, answers_to

Labels = str | Iterable[str]


class ZeroShotClassification(Pipeline):
    default_model = "facebook/bart-large-mnli"

    def runner(
        self,
        *,
        candidate_labels: Labels | None = None,
        hypothesis_template: str | None = None,
        multi_label: bool = False,
    ) -> Runner:
        if isinstance(candidate_labels, str):
            candidate_labels = filter(None, map(str.strip, candidate_labels.split(",")))
        settings = {
            "candidate_labels": [] if candidate_labels is None else list(candidate_labels),
            "hypothesis_template": hypothesis_template,
            "multi_label": bool(multi_label),
        }

        def run(texts: list[Any]) -> list[dict[str, Any]]:
            model = self.model_for_truncation(truncation=True)
            answers = answers_to(model, ({"text": text, **settings} for text in texts))
            return [
                {"sequence": text, "labels": answer["labels"], "scores": answer["scores"]}
                for text, answer in zip(texts, answers, strict=True)
            ]

        return run

    def __call__(
        self, inputs: Any = None, *labels: Labels, sequences: Any = None, **parameters: Any
    ) -> Any:
        if len(labels) + ("candidate_labels" in parameters) > 1:
            raise BadInputError("give the candidate labels once, as a list or with commas")
        if labels:
            parameters["candidate_labels"] = labels[0]
        return super().__call__(inputs if sequences is None else sequences, **parameters)
