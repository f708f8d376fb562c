"""`BertLMHeadModel` at BERT-large's size, with fresh weights: 8 blocks of 512."""

from benchmark.bench import Bench, data_file
from benchmark.report import Table
from benchmark.training import batches
from benchmark.training.step import PEAK_TARGET, Workload, measure_step


def run(bench: Bench) -> list[Table]:
    workload = Workload(
        name="lm-large",
        source=data_file("bert-large-uncased/config.json").parent,
        architecture="BertLMHeadModel",
        targets=(1.3, 1.5),
        examples=8,
        make_batch=lambda model, count: batches.blocks(model, count, 512, masked=False),
        as_written_size=2,
        sizes=(1, 2),
        peak_target=PEAK_TARGET,
        # A third would take the workload past ten minutes on two cores.
        rounds=2,
    )
    return [measure_step(bench, workload)]
