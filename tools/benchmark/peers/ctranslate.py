"""CTranslate2, which runs the encoder. The head is a line of NumPy."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmark.peers import Forward, Logits, Setup, Tokens

NAME = "CTranslate2"
PRECISIONS = ("fp32",)
EXPORT = "ctranslate"


def export(model: Path, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoModelForQuestionAnswering

    TransformersConverter(str(model)).convert(str(folder / "encoder"))
    whole = AutoModelForQuestionAnswering.from_pretrained(model).requires_grad_(False)
    np.savez(folder / "head.npz", weight=whole.qa_outputs.weight, bias=whole.qa_outputs.bias)
    # The converter does not carry DistilBERT's epsilon over.
    config = folder / "encoder/config.json"
    epsilon = {"layer_norm_epsilon": whole.base_model.embeddings.LayerNorm.eps}
    config.write_text(json.dumps(json.loads(config.read_text()) | epsilon))


def load(setup: Setup) -> Forward:
    # Its converters import these where they are installed, which a deployment would not pay for.
    sys.modules.update(torch=None, transformers=None)  # type: ignore[call-overload]
    import ctranslate2

    encoder = ctranslate2.Encoder(
        str(setup.export / "encoder"),
        compute_type="float32",
        inter_threads=setup.streams,
        intra_threads=setup.threads_per_stream,
    )
    head = dict(np.load(setup.export / "head.npz"))

    def forward(ids: Tokens, mask: Tokens) -> Logits:
        rows = [row[:length].tolist() for row, length in zip(ids, mask.sum(1), strict=True)]
        output = encoder.forward_batch(rows)
        # einsum stays on this thread; a matmul would wake BLAS threads that then spin.
        states = np.asarray(output.last_hidden_state)
        logits: Logits = np.einsum("blh,oh->blo", states, head["weight"]) + head["bias"]
        return logits

    return forward
