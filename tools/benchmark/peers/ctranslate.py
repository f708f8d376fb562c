"""CTranslate2, which runs the encoder. The head is a line of NumPy."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmark.peers import Forward, Logits, Setup, Tokens, load_checkpoint

NAME = "CTranslate2"
PRECISIONS = ("fp32",)
EXPORT = "ctranslate"


def export(model: Path, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(model)).convert(str(folder / "encoder"))
    whole = load_checkpoint(model).requires_grad_(False)
    head = {name: tensor for name, tensor in whole.named_parameters() if name.count(".") == 1}
    np.savez(folder / "head.npz", **head)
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

    def linear(name: str, rows: Logits) -> Logits:
        # einsum stays on this thread; a matmul would wake BLAS threads that then spin.
        result: Logits = np.einsum("...h,oh->...o", rows, head[f"{name}.weight"])
        result += head[f"{name}.bias"]
        return result

    def forward(ids: Tokens, mask: Tokens) -> Logits:
        rows = [row[:length].tolist() for row, length in zip(ids, mask.sum(1), strict=True)]
        states: Logits = np.array(encoder.forward_batch(rows).last_hidden_state)
        if "classifier.weight" in head:
            return linear("classifier", linear("pre_classifier", states[:, 0]).clip(min=0))
        return linear("qa_outputs", states) if head else states

    return forward
