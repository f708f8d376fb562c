"""`pipeline`, with the arguments and results of its namesake in `transformers`."""

import os
from collections.abc import Mapping
from typing import Any

from kiln.arguments import GPU_TARGET, HUB_KWARGS, gpu_of, precision_of, require
from kiln.compilation import Checkpoint, Saveable, Source
from kiln.errors import BadInputError
from kiln.model import Model
from kiln.pipelines.base import Pipeline
from kiln.pipelines.classification import ImageClassification, TextClassification
from kiln.pipelines.image_features import ImageFeatureExtraction
from kiln.pipelines.question_answering import QuestionAnswering
from kiln.pipelines.speech import SpeechRecognition
from kiln.pipelines.tokens import FeatureExtraction, FillMask, TokenClassification
from kiln.pipelines.zero_shot import ZeroShotClassification

__all__ = ["Pipeline", "pipeline"]

PIPELINE_CLASSES: dict[str, type[Pipeline]] = {
    "automatic-speech-recognition": SpeechRecognition,
    "feature-extraction": FeatureExtraction,
    "fill-mask": FillMask,
    "image-classification": ImageClassification,
    "image-feature-extraction": ImageFeatureExtraction,
    "question-answering": QuestionAnswering,
    "text-classification": TextClassification,
    "token-classification": TokenClassification,
    "zero-shot-classification": ZeroShotClassification,
}
ALIASES = {
    "ner": "token-classification",
    "sentiment-analysis": "text-classification",
    "squad": "question-answering",
    "squad_v2": "question-answering",
}


def _canonical(task: str) -> str:
    if ALIASES.get(task, task) not in PIPELINE_CLASSES:
        raise BadInputError(
            f"Kiln has no pipeline for {task!r}; it has {', '.join(PIPELINE_CLASSES)}"
        )
    return ALIASES.get(task, task)


def pipeline(
    task: str | None = None,
    model: Source | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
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
    video_processor: None = None,
    pipeline_class: None = None,
    accelerator: str | None = None,
    compile_flags: Mapping[str, Any] | None = None,
    threads: int | None = None,
    **parameters: Any,
) -> Pipeline:
    """Compiles `model` once, into the cache, unless it is an artifact already.

    `parameters` are the defaults of every call. `compile_flags` and `threads` are Kiln's own.
    `accelerator` is that of Optimum's `pipeline`, and changes nothing: padding is always skipped.
    """
    require("use_fast", use_fast, True)
    require("trust_remote_code", trust_remote_code, None, False, True)
    require("accelerator", accelerator, None, "bettertransformer")
    require("framework", framework, None, "pt")
    require("device_map", device_map, None, "auto", "cpu")
    require("video_processor", video_processor, None)
    require("pipeline_class", pipeline_class, None)
    for key in model_kwargs or {}:
        require("a key of model_kwargs", key, *HUB_KWARGS)
    if not isinstance(config, str | os.PathLike | None):
        raise BadInputError("Kiln's pipelines take `config` only as a name or a path")
    if dtype is not None and torch_dtype is not None:
        require("torch_dtype beside dtype", torch_dtype, dtype)
    if task is None and model is None:
        raise BadInputError("give a task, a model or both")
    task = task and _canonical(task)
    gpu = gpu_of(device)
    processors = [p for p in (processor, feature_extractor, image_processor) if p is not None]
    flags = {
        "config_name": config,
        "revision": revision,
        "token": token,
        "trust_remote_code": trust_remote_code or None,
        "precision": precision_of(dtype or torch_dtype),
        **(model_kwargs or {}),
        **(compile_flags or {}),
    }
    options = model.options if isinstance(model, Model) else {}
    run_options = {name: n for name, n in [("threads", threads), ("device", gpu)] if n is not None}

    if isinstance(model, Model) or str(model).endswith(".pef"):
        assert isinstance(model, str | os.PathLike)
        given = {"tokenizer": tokenizer, "processor": processors or None, **flags, "token": None}
        if unused := [name for name, value in given.items() if value is not None]:
            raise BadInputError(f"the model is compiled already, so {unused[0]} can have no effect")
        if run_options or not isinstance(model, Model):
            model = Model(model, **options | run_options)
        if not model.info["task"]:
            raise BadInputError(f"'{model.path}' has no task; call the model with its tensors")
        compiled = _canonical(model.info["task"])
        if (task, compiled) == ("zero-shot-classification", "text-classification"):
            compiled = "zero-shot-classification"
        if task is not None and task != compiled:
            raise BadInputError(f"'{model.path}' is for {compiled}, not for {task}")
        return PIPELINE_CLASSES[compiled](compiled, model, None, parameters)

    if gpu is not None:
        flags.setdefault("target", GPU_TARGET)
    if model is None:
        model = PIPELINE_CLASSES[str(task)].default_model
    checkpoint = Checkpoint(model, tokenizer, processors, {"inference": True, **flags})
    task = task or _canonical(checkpoint.compile().info["task"])
    kind = PIPELINE_CLASSES[task]
    defaults = {name: value for name, value in kind.flags.items() if name not in flags}

    def build(**more: Any) -> Model:
        artifact = checkpoint.compile(task_name=task, **defaults, **more)
        # The pipelines of `transformers` read none of the files of sentence-transformers.
        return Model(artifact, sentence_settings=False, **run_options)

    return kind(task, build(), build, parameters, keeps_length="max_seq_length" in flags)
