"""The ways in which PyTorch runs a timed workload, from the usual script to the fastest."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from benchmark.report import Entry
from gpu_check.model_under_test import MAX_NORM, Batch

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
# Each round repeats the work for at least this long.
ROUND_SECONDS = 0.5


@dataclass(frozen=True)
class Baseline:
    batch_size: int
    # Unsorted and fully padded, with the unfused optimizer.
    as_written: bool = False
    compiled: bool = False
    # One CUDA graph replays the whole pass. Real batches change, so this flatters PyTorch.
    graphed: bool = False

    def entry(self) -> Entry:
        if self.as_written:
            return Entry("PyTorch as written", "as written", f"padded batches of {self.batch_size}")
        graph = ", in a CUDA graph" if self.graphed else ""
        name = "torch.compile" if self.compiled else "PyTorch"
        return Entry(name, "peer", f"sorted batches of {self.batch_size}{graph}")


def list_baselines(batch_sizes: tuple[int, ...]) -> list[Baseline]:
    baselines = [Baseline(32, as_written=True)]
    for size in batch_sizes:
        baselines += [Baseline(size), Baseline(size, compiled=True)]
        baselines += [Baseline(size, compiled=True, graphed=True)] if ON_GPU else []
    return baselines


def split(batch: Batch, baseline: Baseline) -> list[Batch]:
    """Sorted batches are padded to a multiple of 8, which the tensor cores prefer."""
    lengths = batch["attention_mask"].sum(1)
    order = torch.arange(len(lengths)) if baseline.as_written else lengths.argsort(descending=True)
    # Without a mask, PyTorch can use FlashAttention.
    names = [n for n in batch if n != "attention_mask" or not batch[n].all()]
    parts = []
    for rows in order.split(baseline.batch_size):
        width = None if baseline.as_written else -(-int(lengths[rows].max()) // 8) * 8
        part = {n: batch[n][rows] if batch[n].ndim == 1 else batch[n][rows, :width] for n in names}
        parts.append({n: t.pin_memory() if ON_GPU else t for n, t in part.items()})
    return parts


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start


class TorchWorkload:
    """Inference runs wholly in 16 bits. Training keeps fp32 weights and uses autocast."""

    def __init__(self, model: Any, batch: Batch, precision: str) -> None:
        self.batch, self.trains = batch, "start_positions" in batch
        self.type = torch.bfloat16 if precision == "bf16" else torch.float16
        self.model = model.to(DEVICE, torch.float32 if self.trains else self.type)
        self.model.train(self.trains)
        self.compiled = torch.compile(
            self.model,
            dynamic=not batch["attention_mask"].all(),
            backend="inductor" if ON_GPU else "eager",
        )

    def training_step(self, model: Any, parts: list[Batch], fused: bool) -> Callable[[], None]:
        optimizer = torch.optim.AdamW(
            self.model.parameters(), 5e-5, weight_decay=0, fused=fused, capturable=fused and ON_GPU
        )

        def step() -> None:
            with torch.autocast(DEVICE, self.type):
                for part in parts:
                    inputs = {n: t.to(DEVICE, non_blocking=True) for n, t in part.items()}
                    loss = model(**inputs).loss / len(parts)
                    with torch.autocast(DEVICE, enabled=False):
                        loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_NORM)
            optimizer.step()
            optimizer.zero_grad()

        return step

    def inference_pass(self, model: Any, parts: list[Batch]) -> Callable[[], None]:
        results = [torch.empty(2, *part["input_ids"].shape, pin_memory=ON_GPU) for part in parts]

        def infer() -> None:
            for part, result in zip(parts, results, strict=True):
                with torch.no_grad():
                    output = model(**{n: t.to(DEVICE, non_blocking=True) for n, t in part.items()})
                logits = torch.stack([output.start_logits, output.end_logits]).float()
                result.copy_(logits, non_blocking=True)

        return infer

    def warm_up(self, baseline: Baseline) -> Callable[[], None]:
        """Returns one pass over the batch, after it has run and so been compiled."""
        model = self.compiled if baseline.compiled else self.model
        parts = split(self.batch, baseline)
        work = (
            self.training_step(model, parts, fused=not baseline.as_written)
            if self.trains
            else self.inference_pass(model, parts)
        )
        seconds(work)
        return work

    def rate(self, baseline: Baseline) -> float:
        """Sequences a second, in one round."""
        work = self.warm_up(baseline)
        if baseline.graphed:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                work()
        run = graph.replay if baseline.graphed else work
        repeats = int(ROUND_SECONDS / seconds(run)) + 1
        elapsed = seconds(lambda: [run() for _ in range(repeats)])
        return len(self.batch["input_ids"]) * repeats / elapsed
