"""The process of sentence-transformers: each line of JSON names a file of pairs to train on."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses

from benchmark.training.torch_trainer import MAX_NORM, RATE

Features = dict[str, Any]


class Trainer:
    def __init__(self, directory: str) -> None:
        self.model = SentenceTransformer(directory, device="cpu")
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), RATE, weight_decay=0, fused=True
        )

    def embed_sorted(self, features: Features, size: int) -> Any:
        """Embeds texts of similar lengths together, about `size` long texts' worth at a time."""
        lengths = features["attention_mask"].sum(1)
        order = lengths.argsort(descending=True)
        parts = []
        for rows in order.split(size * max(1, self.model.max_seq_length // int(lengths.max()))):
            part = {
                name: value[rows, : lengths[rows].max()] if torch.is_tensor(value) else value
                for name, value in features.items()
            }
            parts.append(self.model(part)["sentence_embedding"])
        return torch.cat(parts)[order.argsort()]

    def loss(self, columns: list[Features], method: str, size: int) -> Any:
        if method == "cached":
            cached = losses.CachedMultipleNegativesRankingLoss(self.model, mini_batch_size=size)
            return cached(columns, None)
        plain = losses.MultipleNegativesRankingLoss(self.model)
        if method == "plain":
            return plain(columns, None)
        embeddings = [self.embed_sorted(features, size) for features in columns]
        return plain.compute_loss_from_embeddings(embeddings, None)

    def run(
        self, file: str, method: str, size: int, precision: str, dropout: bool = True
    ) -> dict[str, float]:
        """One optimizer step on all the pairs. As for Kiln, tokenizing is not timed."""
        rows = [json.loads(line) for line in Path(file).read_text().splitlines()]
        columns = [self.model.preprocess([row[name] for row in rows]) for name in rows[0]]
        self.model.train(dropout)
        # Resets the peak resident memory, so that earlier trials do not count.
        Path("/proc/self/clear_refs").write_text("5")
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            loss = self.loss(columns, method, size)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_NORM).item()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"loss": loss.item(), "grad_norm": norm, "seconds": time.perf_counter() - start}


def main(directory: str, threads: str) -> None:
    # What the libraries print must not be mistaken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_num_threads(int(threads))
    trainer = Trainer(directory)
    for line in sys.stdin:
        print(json.dumps(trainer.run(**json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
