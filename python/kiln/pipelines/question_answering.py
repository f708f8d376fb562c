"""The question-answering pipeline, as `transformers` 4.57 had it."""

from collections.abc import Mapping
from typing import Any

from kiln.errors import BadInputError
from kiln.model import Row
from kiln.pipelines.base import Pipeline, Runner, answers_to

FIELDS = "score", "start", "end", "answer"


def _question_row(example: Any) -> Row:
    if hasattr(example, "question_text"):
        example = {"question": example.question_text, "context": example.context_text}
    if not isinstance(example, Mapping) or not (example.get("question") and example.get("context")):
        raise BadInputError("each input needs a question and a context, and neither may be empty")
    return {"question": example["question"], "context": example["context"]}


def _pair_up(question: Any, context: Any) -> Any:
    if not isinstance(question, list):
        return {"question": question, "context": context}
    contexts = context if isinstance(context, list) else [context] * len(question)
    if len(contexts) != len(question):
        raise BadInputError(f"there are {len(question)} questions and {len(contexts)} contexts")
    return [{"question": q, "context": c} for q, c in zip(question, contexts, strict=True)]


class QuestionAnswering(Pipeline):
    default_model = "distilbert/distilbert-base-cased-distilled-squad"

    def runner(
        self,
        *,
        top_k: int | None = None,
        topk: int | None = None,
        doc_stride: int | None = None,
        max_answer_len: int = 15,
        max_seq_len: int | None = None,
        handle_impossible_answer: bool = False,
        align_to_words: bool = True,
        # With a fast tokenizer, these two have no effect in `transformers` either.
        max_question_len: int | None = None,
        padding: object = None,
    ) -> Runner:
        count = next(k for k in (top_k, topk, 1) if k is not None)
        length = max_seq_len or self.info["max_seq_length"]
        model = self.model_for(length)
        options = {
            "pipeline": True,
            "top_k": count,
            "n_best_size": count,
            "doc_stride": min(length // 2, 128) if doc_stride is None else doc_stride,
            "max_answer_length": max_answer_len,
            "version_2_with_negative": handle_impossible_answer,
            "align_to_words": align_to_words,
        }

        def result_of(answer: Row) -> Any:
            spans = [{field: span[field] for field in FIELDS} for span in answer["alternatives"]]
            return spans[0] if len(spans) == 1 else spans

        return lambda examples: [
            result_of(answer)
            for answer in answers_to(model, map(_question_row, examples), **options)
        ]

    def __call__(self, *given: Any, question: Any = None, context: Any = None, **more: Any) -> Any:
        if len(given) == 2 and all(isinstance(text, str) for text in given):
            question, context, given = given[0], given[1], ()
        inputs = given[0] if len(given) == 1 else given or _pair_up(question, context)
        is_one = isinstance(inputs, list | tuple) and len(inputs) == 1
        return super().__call__(inputs[0] if is_one else inputs, **more)
