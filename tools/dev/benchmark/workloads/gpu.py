"""Inference and fine-tuning of BERT-base and BERT-large on a GPU, as the GPU bundle times them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmark.bench import Bench, BenchError, execute, log_progress
from benchmark.report import Table
from gpu_check.cases import BASE, LARGE, SMALL, Case, list_workloads
from gpu_check.model_under_test import ModelUnderTest
from gpu_check.parity import check_parity
from gpu_check.timing import Timing


def run(bench: Bench) -> Iterator[Table]:
    if not torch.cuda.is_available():
        raise BenchError("the workload 'gpu' needs a GPU, and a PyTorch for CUDA in KILN_VENV")

    def prepare(case: Case, directory: str) -> ModelUnderTest:
        flags = case.compile_flags(case.model.write_config(Path(directory, "model")), "cuda:sm_80")
        execute(bench.kiln("compile", *flags, "-o", Path(directory, "model.pef")))
        return ModelUnderTest(case, bench.kiln(), Path(directory, "model.pef"), Path(directory))

    with tempfile.TemporaryDirectory(dir=bench.scratch) as directory:
        log_progress(f"gpu: {check_parity(prepare(Case(SMALL[1], 'bf16', 'exact'), directory))}")
    for workload in list_workloads([BASE] if bench.quick else [BASE, LARGE], "bf16"):
        # Each model would otherwise count as a recompilation of the one before.
        torch.compiler.reset()
        with tempfile.TemporaryDirectory(dir=bench.scratch) as directory:
            table = Timing(prepare(workload.case, directory), workload).measure(bench.rounds)
        table.notes.append(f"On {torch.cuda.get_device_name()}.")
        yield table
