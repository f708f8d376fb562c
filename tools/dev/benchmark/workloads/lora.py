"""The step of `finetune`, with LoRA of rank 8 on the queries and the values."""

import dataclasses

from benchmark.bench import Bench
from benchmark.report import Table
from benchmark.training.step import measure_step
from benchmark.workloads import finetune

MEMORY_TARGET = 0.5


def run(bench: Bench) -> list[Table]:
    workload = dataclasses.replace(finetune.workload(bench), name="lora", targets=(1.6,), lora=True)
    table = measure_step(bench, workload)
    table.peak_fractions = ()
    table.compare_memory("peer", "PEFT's", MEMORY_TARGET)
    return [table]
