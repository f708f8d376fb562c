"""`finetune` with data and tensor parallelism on two ranks of one core, against one such rank."""

import math
import sys
from functools import partial

from benchmark.bench import Bench, BenchError, execute, log_progress
from benchmark.report import Entry, Table
from benchmark.training.kiln_trainer import TOLERANCES, train
from benchmark.training.step import StepBenchmark
from benchmark.workloads import finetune

TARGETS = (1.7, 1.85)
# The compile flags of each mesh, and its number of data-parallel replicas.
MESHES: dict[str, tuple[tuple[object, ...], int]] = {
    "one Kiln rank": ((), 1),
    "Kiln by data": (("--data-parallel", "-ws", 2), 2),
    "Kiln by tensor": (("--tensor-parallel", 2), 1),
}


def time_meshes(training: StepBenchmark, entries: dict[str, Entry]) -> None:
    """Every mesh has the same dropout masks, so the timed steps' losses must agree."""
    artifacts = {}
    for name, (flags, _) in MESHES.items():
        artifacts[name] = training.compile(*flags).rename(training.bench.scratch / f"{name}.pef")
    for round_number in range(training.bench.rounds):
        log_progress(f"scale: round {round_number + 1}")
        first: dict[str, float] = {}
        for name, (_, replicas) in MESHES.items():
            with entries[name].attempt():
                step = ("--per_device_train_batch_size", len(training.batch) // replicas)
                flags = (*training.batch.flags, *step, "--max_steps", 1, "--threads", 1)
                take_step = partial(train, training.bench, artifacts[name], *flags)
                results, log, _ = entries[name].run_round(take_step)
                first = first or log[0]
                for key in ("loss", "grad_norm"):
                    if not math.isclose(
                        log[0][key], first[key], rel_tol=TOLERANCES[training.bench.precision]
                    ):
                        raise BenchError(f"{key} is {log[0][key]}, not {first[key]}")
                entries[name].rounds.append(len(training.batch) / results["train_runtime"])


def time_ddp(training: StepBenchmark) -> Entry:
    ddp = Entry("PyTorch DDP", "as written", "sorted micro-batches of 2, fused AdamW")
    log_progress(f"scale: {ddp.name}")
    with ddp.attempt():
        program = [sys.executable, "-m", "benchmark.training.torch_ddp"]
        seconds = execute(
            [
                *program,
                training.model,
                training.small_batch,
                training.full_batch,
                training.bench.precision,
            ]
        )
        ddp.rounds.append(len(training.batch) / float(seconds.split()[-1]))
    return ddp


def run(bench: Bench) -> list[Table]:
    training = StepBenchmark(bench, finetune.workload(bench))
    entries = {
        name: Entry(name, "kiln" if flags else "peer") for name, (flags, _) in MESHES.items()
    }
    time_meshes(training, entries)
    script = [time_ddp(training)] if bench.times_script else []
    one_rank, *pairs = entries.values()
    return [
        Table(
            pair.name.replace("Kiln", "scale"),
            bench.precision,
            "sequences/s",
            TARGETS,
            [pair, one_rank, *script],
        )
        for pair in pairs
    ]
