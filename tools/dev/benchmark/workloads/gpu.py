"""Inference and fine-tuning on a GPU, as the GPU bundle times them."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmark.bench import Bench, BenchError
from benchmark.report import Table
from gpu_check.bundle import Bundle
from gpu_check.compiling import Compiler
from gpu_check.timed_artifact import compile_workload
from gpu_check.timing import Timing
from gpu_check.workloads import BASE, Workload, list_workloads


def measure(bench: Bench, workload: Workload, target: str, device: str) -> Table:
    # Each model would otherwise count as a recompilation of the one before.
    torch.compiler.reset()
    with tempfile.TemporaryDirectory(dir=bench.scratch) as directory:
        root = Path(directory)
        (root / "kiln").symlink_to(bench.programs / "kiln")
        with Compiler(bench.programs / "kiln", target) as compiler:
            compile_workload(workload, root, compiler)
            compiler.finish()
        timing = Timing(Bundle(root, scratch=root, shared=bench.scratch), workload, device)
        if timing.mismatch:
            raise BenchError(f"{workload.title}: {timing.verdict}")
        timing.measure(bench.rounds)
    table = timing.table()
    table.notes.append(timing.profile.format_kernels())
    return table


def run(bench: Bench) -> Iterator[Table]:
    if not torch.cuda.is_available():
        raise BenchError("the workload 'gpu' needs a GPU, and a PyTorch for CUDA in KILN_VENV")
    sys.path.insert(0, str(bench.programs.parent / "python"))
    from kiln.compiler import cuda_target

    target = cuda_target(*torch.cuda.get_device_capability())
    for workload in list_workloads(bench.precision):
        if workload.model == BASE or not (bench.quick or workload.model.is_tiny):
            table = measure(bench, workload, target, "cuda")
            table.notes.append(f"On {torch.cuda.get_device_name()}, compiled for {target}.")
            yield table
