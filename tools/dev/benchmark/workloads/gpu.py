"""Inference and fine-tuning of BERT-base and BERT-large on a GPU, as the GPU bundle times them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmark.bench import Bench, BenchError, execute, say
from benchmark.report import Table
from gpu_check.cases import BASE, LARGE, SMALL, Case
from gpu_check.model_under_test import Subject
from gpu_check.parity import check_parity
from gpu_check.timing import time_subject


def run(bench: Bench) -> Iterator[Table]:
    if not torch.cuda.is_available():
        raise BenchError("the workload 'gpu' needs a GPU, and a PyTorch for CUDA in KILN_VENV")

    def subject_of(case: Case, folder: str) -> Subject:
        flags = case.compile_flags(case.model.write_config(Path(folder, "model")), "cuda:sm_80")
        execute(bench.kiln("compile", *flags, "-o", Path(folder, "model.pef")))
        return Subject(case, bench.kiln(), Path(folder, "model.pef"), Path(folder))

    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        say(f"gpu: {check_parity(subject_of(Case(SMALL[1], 'bf16', 'exact'), folder))}")
    for model in [BASE] if bench.quick else [BASE, LARGE]:
        for use in ("infer", "train"):
            with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
                table = time_subject(subject_of(Case(model, "bf16", use), folder), bench.rounds)
            table.notes.append(f"On {torch.cuda.get_device_name()}.")
            yield table
