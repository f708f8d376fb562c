"""CTranslate2. For a text model it runs only the encoder, and NumPy computes the head."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.baselines import (
    Array,
    Forward,
    Inputs,
    Setup,
    Transcribe,
    load_checkpoint,
    read_config,
)

NAME = "CTranslate2"
PRECISIONS = ("fp32", "int8")
EXPORT = "ctranslate"
UNSUPPORTED = ("vit", "modernbert", "deberta-v2")


def export(model: Path, directory: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(model)).convert(str(directory / "encoder"))
    if read_config(model)["model_type"] in ("wav2vec2", "whisper"):
        return
    torch_model = load_checkpoint(model).requires_grad_(False)
    head = {name: tensor for name, tensor in torch_model.named_parameters() if name.count(".") == 1}
    np.savez(directory / "head.npz", **head)
    # The converter does not carry DistilBERT's epsilon over.
    config = directory / "encoder/config.json"
    epsilon = {"layer_norm_epsilon": torch_model.base_model.embeddings.LayerNorm.eps}
    config.write_text(json.dumps(json.loads(config.read_text()) | epsilon))


def import_library() -> Any:
    # Its converters import these if they are installed. A deployment would not pay for that.
    for name in {"torch", "transformers"} - sys.modules.keys():
        sys.modules[name] = None  # type: ignore[assignment]
    import ctranslate2

    return ctranslate2


def open_as(kind: Any, setup: Setup) -> Any:
    return kind(
        str(setup.export / "encoder"),
        compute_type={"fp32": "float32", "int8": "int8"}[setup.precision],
        inter_threads=setup.streams,
        intra_threads=setup.threads_per_stream,
    )


def transcriber(setup: Setup) -> Transcribe:
    library = import_library()
    whisper = open_as(library.models.Whisper, setup)

    def transcribe(features: Array) -> list[list[int]]:
        encoded = whisper.encode(library.StorageView.from_array(features))
        prompts = [
            ["<|startoftranscript|>", ranked[0][0], "<|transcribe|>", "<|notimestamps|>"]
            for ranked in whisper.detect_language(encoded)
        ]
        return [
            result.sequences_ids[0] for result in whisper.generate(encoded, prompts, beam_size=1)
        ]

    return transcribe


def load(setup: Setup) -> Forward:
    library = import_library()
    if read_config(setup.model)["model_type"] == "wav2vec2":
        model, view = open_as(library.models.Wav2Vec2, setup), library.StorageView.from_array
        return lambda inputs: [np.array(model.encode(view(inputs["input_values"][:, None])))]

    encoder = open_as(library.Encoder, setup)
    head = dict(np.load(setup.export / "head.npz"))

    def linear(name: str, rows: Array) -> Array:
        # einsum stays on this thread; a matmul would wake BLAS threads that then spin.
        result: Array = np.einsum("...h,oh->...o", rows, head[f"{name}.weight"])
        result += head[f"{name}.bias"]
        return result

    def forward(inputs: Inputs) -> list[Array]:
        ids, lengths = inputs["input_ids"], inputs["attention_mask"].sum(1)
        rows = [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)]
        states = np.array(encoder.forward_batch(rows).last_hidden_state)
        if "classifier.weight" in head:
            return [linear("classifier", linear("pre_classifier", states[:, 0]).clip(min=0))]
        return [linear("qa_outputs", states) if head else states]

    return forward
