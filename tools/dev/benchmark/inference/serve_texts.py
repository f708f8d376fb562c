"""A baseline's process for text classification and embeddings. See serve.py."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import BertWordPieceTokenizer, Tokenizer

from benchmark.baselines import Array, Setup, read_config
from benchmark.inference.question_answering import Answer, Request
from benchmark.inference.serve import Batcher, serve


def load_tokenizer(model: Path) -> Any:
    if (model / "tokenizer.json").exists():
        tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    else:
        tokenizer = BertWordPieceTokenizer(str(model / "vocab.txt"), lowercase=True)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def top_labels(logits: Array, config: Any) -> list[Answer]:
    names = config.get("id2label", {})
    scores = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
    return [
        {"label": names.get(str(best), f"LABEL_{best}"), "score": float(score)}
        for best, score in zip(logits.argmax(1), scores, strict=True)
    ]


class TextPipeline:
    def __init__(self, baseline: Any, setup: Setup) -> None:
        self.setup, self.batcher = setup, Batcher(baseline.load(setup), setup)
        self.tokenizer = load_tokenizer(setup.model)


class Classifier(TextPipeline):
    @functools.cached_property
    def script(self) -> Any:
        import transformers

        dtype = {"fp32": "float32", "bf16": "bfloat16"}[self.setup.precision]
        return transformers.pipeline("text-classification", str(self.setup.model), dtype=dtype)

    def answer(
        self, requests: list[Request], batch_size: int = 1, as_written: bool = False
    ) -> list[Answer]:
        texts = [request["text"] for request in requests]
        if as_written:
            return list(self.script(texts, batch_size=batch_size))
        logits = np.stack(self.batcher.run(self.tokenizer.encode_batch(texts), batch_size))
        return top_labels(logits, read_config(self.setup.model))


class Embedder(TextPipeline):
    @functools.cached_property
    def script(self) -> Any:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(str(self.setup.model), device="cpu")
        return model.bfloat16() if self.setup.precision == "bf16" else model

    def embed(self, texts: list[str], batch_size: int) -> Array:
        encodings = self.tokenizer.encode_batch(texts)
        states = zip(self.batcher.run(encodings, batch_size), encodings, strict=True)
        sums = np.stack([rows[: len(encoding)].sum(0) for rows, encoding in states])
        vectors: Array = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors

    def answer(self, requests: list[Request], batch_size: int = 1, as_written: bool = False) -> str:
        """Returns the path of a .npy file, since printing the numbers would distort the time."""
        texts = [request["text"] for request in requests]
        embed = self.script.encode if as_written else self.embed
        path = self.setup.export / "embeddings.npy"
        np.save(path, embed(texts, batch_size=batch_size))
        return str(path)


def pipeline_for(baseline: Any, setup: Setup) -> TextPipeline:
    has_no_head = read_config(setup.model)["architectures"][0].endswith("Model")
    return (Embedder if has_no_head else Classifier)(baseline, setup)


if __name__ == "__main__":
    serve(pipeline_for)
