"""Times Kiln and PyTorch on sequences with SQuAD's lengths, including host-device copies."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from benchmark.bench import log_progress
from benchmark.report import Entry, Table
from gpu_check.cases import TINY, Model
from gpu_check.model_under_test import MAX_NORM, Batch, ModelUnderTest, random_batch

TARGETS = (1.3, 2.0)
BASELINE_BATCH_SIZES = {"infer": (32, 128), "train": (16, 32)}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def lengths_for(model: Model, count: int) -> list[int]:
    """Quantiles of a log-normal distribution, whose median is 160 at a length of 384."""
    normal = statistics.NormalDist(math.log(model.length * 160 / 384), 0.35)
    lengths = [round(math.exp(normal.inv_cdf((i + 0.5) / count))) for i in range(count)]
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    return [min(lengths[i], model.length) for i in order]


def flops(model: Model, lengths: list[int]) -> float:
    """The mean FLOPs of one sequence's forward pass."""
    width, rest = model.hidden, 4 * model.hidden + 2 * model.inner
    return model.layers * statistics.fmean(2 * n * width * (rest + 2 * n) for n in lengths)


def split(batch: Batch, size: int, as_written: bool) -> list[Batch]:
    """Sorted batches padded to their longest row, or `as_written`, unsorted and fully padded."""
    lengths = batch["attention_mask"].sum(1)
    order = torch.arange(len(lengths)) if as_written else lengths.argsort(descending=True)
    parts = []
    for rows in order.split(size):
        width = None if as_written else lengths[rows].max()
        parts.append({n: t[rows] if t.ndim == 1 else t[rows, :width] for n, t in batch.items()})
    return parts


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


class Timing:
    """Kiln's time is that of a long run minus that of a short one, which leaves out loading."""

    def __init__(self, tested: ModelUnderTest) -> None:
        self.tested, model = tested, tested.case.model
        self.trains = tested.case.mode == "train"
        self.count = 2 if model == TINY else 32 if self.trains else 1024
        # Several seconds of Kiln's work on the fastest GPUs, and a tenth as much of PyTorch's.
        self.repeats = 2 if model == TINY else 200 if self.trains else 24
        self.lengths = lengths_for(model, self.count)
        self.batch = random_batch(model, self.lengths, self.trains)
        self.type = torch.bfloat16 if tested.case.precision == "bf16" else torch.float16
        self.torch_model = tested.torch_model.to(
            DEVICE, torch.float32 if self.trains else self.type
        )
        self.torch_model.train(self.trains)

    def kiln_seconds(self, repeats: int) -> float:
        if self.trains:
            return self.tested.train(self.tested.save(self.batch), repeats)[-1]["train_runtime"]
        inputs = self.tested.save({n: t.repeat(repeats, 1) for n, t in self.batch.items()})
        output = self.tested.directory / "outputs.safetensors"
        return seconds(lambda: self.tested.run(inputs, "--output_tensors", output))

    def kiln_rate(self) -> float:
        short = 3
        elapsed = self.kiln_seconds(short + self.repeats) - self.kiln_seconds(short)
        return self.count * self.repeats / elapsed

    def torch_pass(self, parts: list[Batch], optimizer: Any) -> None:
        for part in parts:
            inputs = {name: tensor.to(DEVICE, non_blocking=True) for name, tensor in part.items()}
            if self.trains:
                with torch.autocast(DEVICE, self.type):
                    loss = self.torch_model(**inputs).loss * len(part["input_ids"]) / self.count
                loss.backward()
            else:
                with torch.inference_mode():
                    output = self.torch_model(**inputs)
                    torch.stack([output.start_logits, output.end_logits]).float().cpu()
        if self.trains:
            torch.nn.utils.clip_grad_norm_(self.torch_model.parameters(), MAX_NORM)
            optimizer.step()
            optimizer.zero_grad()

    def torch_rate(self, size: int, as_written: bool) -> float:
        parts, repeats = split(self.batch, size, as_written), max(self.repeats // 10, 1)
        optimizer = self.trains and torch.optim.AdamW(
            self.torch_model.parameters(), 5e-5, weight_decay=0, fused=not as_written
        )
        times = [seconds(lambda: self.torch_pass(parts, optimizer)) for _ in range(1 + repeats)]
        return self.count * repeats / sum(times[1:])


def time_model(tested: ModelUnderTest, rounds: int) -> Table:
    timing, case = Timing(tested), tested.case
    name = f"gpu {'finetune' if timing.trains else 'squad'}, {case.model.name}"
    kiln = Entry("Kiln", "kiln")
    others = [(Entry("PyTorch as written", "as written", "padded batches of 32"), 32)]
    others += [
        (Entry("PyTorch", "peer", f"sorted batches of {n}"), n)
        for n in BASELINE_BATCH_SIZES[case.mode]
    ]
    for number in range(rounds):
        log_progress(f"{name}: round {number + 1}")
        if DEVICE == "cuda":
            torch.cuda.empty_cache()
        with kiln.attempt():
            kiln.rounds.append(timing.kiln_rate())
        for entry, size in others:
            try:
                entry.rounds.append(timing.torch_rate(size, entry.role == "as written"))
            except torch.OutOfMemoryError:
                entry.failure = "out of memory"
    entries = [kiln, *(entry for entry, _ in others)]
    table = Table(name, case.precision, "sequences/s", TARGETS, entries)
    table.add_rates(flops(case.model, timing.lengths) * (3 if timing.trains else 1), None)
    table.notes.append(
        f"Random weights and tokens, {statistics.fmean(timing.lengths):.0f} tokens per sequence."
    )
    return table
