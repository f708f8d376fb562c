"""Times Kiln and PyTorch on one workload, including the copies between host and device."""

import contextlib
import math
import statistics
from collections.abc import Iterator

import torch

from benchmark.bench import BenchError, log_progress
from benchmark.flops import stack_flops
from benchmark.report import Entry, Table
from gpu_check.baselines import DEVICE, ON_GPU, TorchWorkload, list_baselines, seconds
from gpu_check.cases import TINY, Model, Workload
from gpu_check.model_under_test import Batch, ModelUnderTest, random_batch
from gpu_check.parity import relative_error

TARGETS, FULL_LENGTH_TARGETS = (1.3, 2.0), (1.0, 1.3)
BASELINE_BATCH_SIZES = {"infer": (32, 128), "train": (16, 32)}
# Kiln's timed work, which takes a few seconds on the fastest GPUs.
TIMED_FLOPS = 1.5e15
# Kiln rounds in other places than PyTorch does, so their errors agree in size only.
ERROR_FACTOR = 2


def squad_lengths(model: Model, count: int) -> list[int]:
    """Quantiles of a log-normal distribution, whose median is 160 at a length of 384."""
    normal = statistics.NormalDist(math.log(model.length * 160 / 384), 0.35)
    lengths = [round(math.exp(normal.inv_cdf((i + 0.5) / count))) for i in range(count)]
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    return [min(lengths[i], model.length) for i in order]


def torch_logits(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    with torch.no_grad():
        output = model(**{name: tensor.to(DEVICE) for name, tensor in batch.items()})
    return torch.stack([output.start_logits, output.end_logits]).float().cpu()


@contextlib.contextmanager
def attempt(entry: Entry) -> Iterator[None]:
    """Records any failure of PyTorch, such as a lack of memory, as this entry's."""
    try:
        yield
    except Exception as error:
        entry.failure = f"{type(error).__name__}: {error}"[:200]
    if ON_GPU:
        torch.cuda.empty_cache()


class Timing:
    """Construction does the slow work that is not timed, which is mostly `torch.compile`."""

    def __init__(self, tested: ModelUnderTest, workload: Workload) -> None:
        self.tested, self.workload, model = tested, workload, tested.case.model
        self.trains = tested.case.mode == "train"
        count = 2 if model == TINY else 32 if self.trains else 1024
        self.lengths = [model.length] * count if workload.is_full else squad_lengths(model, count)
        forward = statistics.fmean(stack_flops(model.config, length) for length in self.lengths)
        self.flops = forward * (3 if self.trains else 1)
        self.repeats = 2 if model == TINY else math.ceil(TIMED_FLOPS / self.flops / count)
        self.batch = random_batch(model, self.lengths, self.trains)
        self.notes = [
            f"Random weights and tokens, {statistics.fmean(self.lengths):.0f} tokens per sequence."
        ]

        sample = {name: tensor[:64] for name, tensor in self.batch.items()}
        exact = None if self.trains else torch_logits(tested.torch_model.to(DEVICE).eval(), sample)
        self.torch = TorchWorkload(tested.torch_model, self.batch, tested.case.precision)
        if exact is not None:
            self.compare_logits(sample, exact)

        sizes = (32,) if workload.is_full else BASELINE_BATCH_SIZES[tested.case.mode]
        self.baselines = {baseline: baseline.entry() for baseline in list_baselines(sizes)}
        for baseline, entry in self.baselines.items():
            if baseline.compiled:
                with attempt(entry):
                    self.torch.warm_up(baseline)

    def compare_logits(self, sample: Batch, exact: torch.Tensor) -> None:
        outputs = self.tested.outputs(self.tested.save(sample))
        found = torch.stack([outputs["start_logits"], outputs["end_logits"]])
        real = sample["attention_mask"] == 1
        error, torch_error = (
            relative_error(logits[:, real], exact[:, real])
            for logits in (found, torch_logits(self.torch.model, sample))
        )
        verdict = (
            f"Kiln's logits differ from fp32 by {error:.2g}, and PyTorch's by {torch_error:.2g}."
        )
        if error > ERROR_FACTOR * torch_error:
            raise BenchError(verdict)
        self.notes.append(verdict)

    def kiln_seconds(self, repeats: int) -> float:
        if self.trains:
            return self.tested.train(self.tested.save(self.batch), repeats)[-1]["train_runtime"]
        inputs = self.tested.save({n: t.repeat(repeats, 1) for n, t in self.batch.items()})
        output = self.tested.directory / "outputs.safetensors"
        return seconds(lambda: self.tested.run(inputs, "--output_tensors", output))

    def kiln_rate(self) -> float:
        """The time is that of a long run minus that of a short one, which leaves out loading."""
        short = 3 if self.trains else 1
        elapsed = self.kiln_seconds(short + self.repeats) - self.kiln_seconds(short)
        return len(self.lengths) * self.repeats / elapsed

    def time_baselines(self, graphed: bool) -> None:
        for baseline, entry in self.baselines.items():
            if baseline.graphed == graphed and not entry.failure:
                with attempt(entry):
                    entry.rounds.append(self.torch.rate(baseline))

    def measure(self, rounds: int) -> Table:
        kiln = Entry("Kiln", "kiln")
        for number in range(rounds):
            log_progress(f"{self.workload.name}: round {number + 1}")
            kiln.rounds.append(self.kiln_rate())
            self.time_baselines(graphed=False)
        # These come last, because a failed capture can leave PyTorch unable to go on.
        for _ in range(rounds):
            self.time_baselines(graphed=True)
        targets = FULL_LENGTH_TARGETS if self.workload.is_full else TARGETS
        entries = [kiln, *self.baselines.values()]
        precision = self.tested.case.precision
        table = Table(self.workload.name, precision, "sequences/s", targets, entries, self.notes)
        table.add_rates(self.flops)
        return table
