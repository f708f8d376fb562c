"""PyTorch's process: each line of JSON names a file of padded tensors to train on."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from benchmark.training.batches import IGNORED

# The Trainer's defaults, which are Kiln's.
RATE, MAX_NORM = 5e-5, 1.0


class Trainer:
    def __init__(self, directory: str, as_written: bool) -> None:
        if Path(directory, "adapter_config.json").exists():
            # Importing PEFT takes memory, which must not count against plain PyTorch.
            import peft

            loader = peft.AutoPeftModelForQuestionAnswering
            # The wrapper's own `forward` drops the token types.
            self.model = loader.from_pretrained(directory, is_trainable=True).base_model
        else:
            architecture = transformers.AutoConfig.from_pretrained(directory).architectures[0]
            self.model = getattr(transformers, architecture).from_pretrained(directory)
        self.as_written = as_written
        self.trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, RATE, weight_decay=0, fused=not as_written)

    def micro_batches(self, batch: dict[str, Any], size: int) -> list[dict[str, Any]]:
        lengths = batch["attention_mask"].sum(1)
        order = torch.arange(len(lengths)) if self.as_written else lengths.argsort(descending=True)
        parts = []
        for rows in order.split(size):
            width = None if self.as_written else lengths[rows].max()
            part = {n: t[rows] if t.ndim == 1 else t[rows, :width] for n, t in batch.items()}
            # Attention is faster without a mask.
            if not self.as_written and part["attention_mask"].all():
                del part["attention_mask"]
            parts.append(part)
        return parts

    def run(
        self, file: str, size: int, precision: str, dropout: bool = True, update: bool = True
    ) -> dict[str, float]:
        """One optimizer step or, without `update`, only its forward and backward passes."""
        batch = load_file(file)
        self.model.train(dropout)
        # Resets the peak resident memory, so that earlier trials do not count.
        Path("/proc/self/clear_refs").write_text("5")

        def labels_in(part: dict[str, Any]) -> int:
            return int((part["labels" if "labels" in part else "start_positions"] != IGNORED).sum())

        start, loss, norm = time.perf_counter(), 0.0, 0.0
        for part in self.micro_batches(batch, size):
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                part_loss = self.model(**part).loss * (labels_in(part) / labels_in(batch))
            part_loss.backward()
            loss += part_loss.item()
        if update:
            norm = torch.nn.utils.clip_grad_norm_(self.trained, MAX_NORM).item()
            self.optimizer.step()
        self.optimizer.zero_grad()
        return {"loss": loss, "grad_norm": norm, "seconds": time.perf_counter() - start}


def main(directory: str, role: str, threads: str) -> None:
    # What the libraries print must not be mistaken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_num_threads(int(threads))
    trainer = Trainer(directory, as_written=role == "as written")
    for line in sys.stdin:
        print(json.dumps(trainer.run(**json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
