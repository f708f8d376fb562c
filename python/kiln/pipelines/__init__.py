"""`pipeline`, with the arguments and results of its namesake in `transformers`."""

import os
from collections.abc import Mapping
from typing import Any

from kiln.compiling import Saveable, Source, compile
from kiln.errors import BadInputError
from kiln.model import Model
from kiln.pipelines.calling import Pipeline, require
from kiln.pipelines.classes import ImageClassification, TextClassification
from kiln.pipelines.questions import QuestionAnswering
from kiln.pipelines.speech import SpeechRecognition
from kiln.pipelines.tokens import FeatureExtraction, FillMask, TokenClassification

__all__ = ["Pipeline", "pipeline"]

KINDS: dict[str, type[Pipeline]] = {
    "automatic-speech-recognition": SpeechRecognition,
    "feature-extraction": FeatureExtraction,
    "fill-mask": FillMask,
    "image-classification": ImageClassification,
    "question-answering": QuestionAnswering,
    "text-classification": TextClassification,
    "token-classification": TokenClassification,
}
ALIASES = {
    "ner": "token-classification",
    "sentiment-analysis": "text-classification",
    "squad": "question-answering",
    "squad_v2": "question-answering",
}
PRECISIONS = {"auto": None, "float32": None, "bfloat16": "bf16", "float16": "fp16"}


def _canonical(task: str) -> str:
    if ALIASES.get(task, task) not in KINDS:
        raise BadInputError(f"Kiln has no pipeline for {task!r}; it has {', '.join(KINDS)}")
    return ALIASES.get(task, task)


def _gpu_of(device: object) -> int | None:
    kind, _, number = str(device).partition(":")
    if kind in ("None", "cpu", "-1"):
        return None
    number = (number or "0") if kind == "cuda" else kind
    if not number.isdigit():
        raise BadInputError(f"the device must be 'cpu', 'cuda:N' or a number, not {device!r}")
    return int(number)


def _precision_of(dtype: object) -> str | None:
    name = str(dtype or "auto").removeprefix("torch.")
    require("dtype", name, *PRECISIONS)
    return PRECISIONS[name]


class _Bundle:
    """Several objects that are saved side by side."""

    def __init__(self, *parts: Saveable) -> None:
        self.parts = parts

    def save_pretrained(self, folder: str) -> None:
        for part in self.parts:
            part.save_pretrained(folder)


def pipeline(
    task: str | None = None,
    model: Source | None = None,
    *,
    tokenizer: Source | None = None,
    feature_extractor: Saveable | None = None,
    image_processor: Saveable | None = None,
    processor: Saveable | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    device: object = None,
    device_map: str | None = None,
    dtype: object = None,
    torch_dtype: object = None,
    use_fast: bool = True,
    trust_remote_code: bool | None = None,
    framework: str | None = None,
    model_kwargs: Mapping[str, Any] | None = None,
    compile_flags: Mapping[str, Any] | None = None,
    threads: int | None = None,
    **parameters: Any,
) -> Pipeline:
    """Compiles `model` once, into the cache, unless it is an artifact already.

    `parameters` are the defaults of every call. `compile_flags` and `threads` are Kiln's own.
    """
    require("use_fast", use_fast, True)
    require("trust_remote_code", trust_remote_code, None, False)
    require("framework", framework, None, "pt")
    require("device_map", device_map, None, "auto", "cpu")
    require("model_kwargs", [key for key in model_kwargs or {} if key != "cache_dir"], [])
    if task is None and model is None:
        raise BadInputError("give a task, a model or both")
    gpu = _gpu_of(device)
    parts = [part for part in (feature_extractor, image_processor, processor) if part is not None]
    flags = {
        "tokenizer": tokenizer,
        "processor": _Bundle(*parts) if parts else None,
        "revision": revision,
        "token": token if isinstance(token, str) else None,
        "precision": _precision_of(dtype or torch_dtype),
        **(model_kwargs or {}),
        **(compile_flags or {}),
    }
    options = model.options if isinstance(model, Model) else {}
    asked = {name: n for name, n in [("threads", threads), ("device", gpu)] if n is not None}

    if isinstance(model, Model) or str(model).endswith(".pef"):
        assert isinstance(model, str | os.PathLike)
        if idle := [name for name, value in flags.items() if value is not None]:
            raise BadInputError(f"the model is compiled already, so {idle[0]} can have no effect")
        if asked or not isinstance(model, Model):
            model = Model(model, **options | asked)
        compiled = _canonical(model.info["task"])
        if task is not None and _canonical(task) != compiled:
            raise BadInputError(f"'{model.path}' is for {compiled}, not for {task}")
        return KINDS[compiled](compiled, model, None, parameters)

    if gpu is not None:
        flags.setdefault("target", "cuda:sm_80")
    task = _canonical(task or compile(model, **flags).info["task"])
    kind = KINDS[task]
    source = kind.default_model if model is None else model

    def build(**more: Any) -> Model:
        return Model(compile(source, task=task, **{**kind.flags, **flags, **more}), **asked)

    return kind(task, build(), build, parameters)
