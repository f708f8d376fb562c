"""The ways in which PyTorch runs a timed workload, from the usual script to the fastest."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmark.report import Entry
from gpu_check.workloads import Workload

Batch = dict[str, Any]

# The Trainer's default, which is Kiln's.
MAX_NORM = 1.0
# Each round repeats the work for about this long, going by the round before.
ROUND_SECONDS = 0.25
HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Baseline:
    batch_size: int
    # Unsorted, and padded to the full length.
    padded: bool = False
    compiled: bool = False
    # One CUDA graph replays the whole pass. Real batches change, so this flatters PyTorch.
    graphed: bool = False

    @property
    def as_written(self) -> bool:
        """The usual script, which also has the unfused optimizer."""
        return self.padded and not self.compiled

    def entry(self) -> Entry:
        batches = f"{'padded' if self.padded else 'sorted'} batches of {self.batch_size}"
        if self.as_written:
            return Entry("PyTorch as written", "as written", batches)
        graph = ", in a CUDA graph" if self.graphed else ""
        return Entry("torch.compile" if self.compiled else "PyTorch", "peer", batches + graph)


def list_baselines(workload: Workload, on_gpu: bool) -> list[Baseline]:
    """Graphs come last, because a failed capture can leave PyTorch unable to go on."""
    sizes = (32,) if workload.is_full else (32, 16) if workload.trains else (32, 128)
    compiled = [Baseline(size, compiled=True) for size in sizes]
    # At the full length, sorted batches are padded ones.
    compiled += [] if workload.is_full else [Baseline(32, padded=True, compiled=True)]
    graphed = [Baseline(size, compiled=True, graphed=True) for size in sizes if on_gpu]
    return [Baseline(32, padded=True), *map(Baseline, sizes), *compiled, *graphed]


def load_model(checkpoint: Path, dtype: Any, device: str) -> Any:
    transformers.logging.disable_progress_bar()
    kind = transformers.AutoModelForQuestionAnswering
    return kind.from_pretrained(checkpoint, dtype=dtype).to(device)


def drop_masks(model: Any) -> None:
    """While it is traced, `transformers` builds a mask even for a batch without padding, which
    halves the compiled model's speed. It builds none for an attention that it does not know."""
    attentions = transformers.AttentionInterface()
    attentions.register("unmasked", attentions["sdpa"])
    model.config._attn_implementation = "unmasked"


class TorchWorkload:
    """Inference runs wholly in 16 bits. Training keeps fp32 weights and uses autocast."""

    def __init__(self, workload: Workload, checkpoint: Path, device: str) -> None:
        self.device, self.on_gpu, self.trains = device, device == "cuda", workload.trains
        if self.on_gpu:
            # Nothing can be captured on the default stream, and autograd remembers its streams.
            torch.cuda.set_stream(torch.cuda.Stream())
        self.batch = {name: torch.from_numpy(array) for name, array in workload.batch().items()}
        self.type = HALF_TYPES[workload.precision]
        self.model = load_model(checkpoint, torch.float32 if self.trains else self.type, device)
        if workload.is_full and "local_attention" not in workload.model.config:
            drop_masks(self.model)
        self.compiled = torch.compile(
            self.model,
            dynamic=not workload.is_full,
            backend="inductor" if self.on_gpu else "eager",
        )

    def split(self, baseline: Baseline) -> list[Batch]:
        """Sorted batches are padded to a multiple of 8, which the tensor cores prefer."""
        batch, lengths = self.batch, self.batch["attention_mask"].sum(1)
        order = torch.arange(len(lengths)) if baseline.padded else lengths.argsort(descending=True)
        # Without a mask, PyTorch can use FlashAttention.
        names = [n for n in batch if n != "attention_mask" or not batch[n].all()]
        parts = []
        for rows in order.split(baseline.batch_size):
            width = None if baseline.padded else -(-int(lengths[rows].max()) // 8) * 8
            part = {
                n: batch[n][rows, :width] if batch[n].ndim > 1 else batch[n][rows] for n in names
            }
            parts.append({n: t.pin_memory() if self.on_gpu else t for n, t in part.items()})
        return parts

    def seconds(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        if self.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def training_step(self, model: Any, parts: list[Batch], fused: bool) -> Callable[[], None]:
        options = {"fused": True, "capturable": self.on_gpu} if fused else {}
        optimizer = torch.optim.AdamW(self.model.parameters(), 5e-5, weight_decay=0, **options)

        def step() -> None:
            with torch.autocast(self.device, self.type):
                for part in parts:
                    inputs = {n: t.to(self.device, non_blocking=True) for n, t in part.items()}
                    loss = model(**inputs).loss / len(parts)
                    with torch.autocast(self.device, enabled=False):
                        loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_NORM)
            optimizer.step()
            optimizer.zero_grad()

        return step

    def inference_pass(self, model: Any, parts: list[Batch]) -> Callable[[], None]:
        shapes = [part["input_ids"].shape for part in parts]
        results = [torch.empty(2, *shape, pin_memory=self.on_gpu) for shape in shapes]

        def infer() -> None:
            for part, result in zip(parts, results, strict=True):
                inputs = {n: t.to(self.device, non_blocking=True) for n, t in part.items()}
                with torch.no_grad():
                    output = model(**inputs)
                logits = torch.stack([output.start_logits, output.end_logits]).float()
                result.copy_(logits, non_blocking=True)

        return infer

    def one_pass(self, baseline: Baseline) -> Callable[[], None]:
        """Its first call compiles the model, if that is still to be done."""
        self.model.train(self.trains)
        model, parts = self.compiled if baseline.compiled else self.model, self.split(baseline)
        if self.trains:
            return self.training_step(model, parts, fused=not baseline.as_written)
        return self.inference_pass(model, parts)

    def rates(self, baseline: Baseline, rounds: int) -> list[float]:
        """Sequences a second, in each round."""
        # `work` must outlive a graph, which uses its pinned memory and its optimizer's state.
        run = work = self.one_pass(baseline)
        if baseline.graphed:
            self.seconds(work)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                work()
            run = graph.replay

        def seconds_a_pass(repeats: int) -> float:
            return self.seconds(lambda: [run() for _ in range(repeats)]) / repeats

        # The first pass allocates the memory that the rounds reuse, and is not counted.
        times = [seconds_a_pass(1)]
        for _ in range(rounds):
            times.append(seconds_a_pass(int(ROUND_SECONDS / times[-1]) + 1))
        return [len(self.batch["input_ids"]) / seconds for seconds in times[1:]]

    def release_memory(self) -> None:
        """The other cases share the GPU."""
        self.model.zero_grad()
        if self.on_gpu:
            torch.cuda.empty_cache()
