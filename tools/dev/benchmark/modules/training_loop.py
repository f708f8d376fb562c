"""A plain PyTorch training loop: eager, under `torch.compile`, or through `kiln.optimize`."""

import os
import time
from pathlib import Path

import torch
from safetensors.torch import load_file

from benchmark.baselines import load_checkpoint
from benchmark.modules import serve
from benchmark.training.torch_trainer import RATE


class Loop:
    """`kind` is "eager", "compile" or "kiln". `cache` holds Inductor's compiled code."""

    def __init__(self, kind: str, directory: str, precision: str, cache: str) -> None:
        self.model, self.is_bf16 = load_checkpoint(Path(directory)), precision == "bf16"
        if kind == "compile":
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
            self.model = torch.compile(self.model, dynamic=False)
        elif kind == "kiln":
            import kiln

            self.model = kiln.optimize(self.model)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), RATE, fused=True)

    def step(self, file: str, dropout: bool = True) -> dict[str, float]:
        batch = load_file(file)
        # PyTorch's attention is faster without a mask.
        if batch["attention_mask"].all():
            del batch["attention_mask"]
        self.model.train(dropout)
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=self.is_bf16):
            loss = self.model(**batch).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"loss": loss.item(), "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    serve(Loop)
