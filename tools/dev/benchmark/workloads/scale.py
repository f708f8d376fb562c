"""`finetune` on two ranks of one core each, by data and by tensor, against one such rank."""

import math
import sys

from benchmark.bench import Bench, BenchError, execute, say
from benchmark.report import Entry, Table
from benchmark.training.step import AGREEMENT, Race
from benchmark.workloads import finetune

TARGETS = (1.7, 1.85)
# Each contestant's flags, and its replicas.
MESHES: dict[str, tuple[tuple[object, ...], int]] = {
    "one Kiln rank": ((), 1),
    "Kiln by data": (("--data-parallel", "-ws", 2), 2),
    "Kiln by tensor": (("--tensor-parallel", 2), 1),
}


def time_meshes(race: Race, entries: dict[str, Entry]) -> None:
    """A mesh drops what one rank drops, so the timed steps themselves must agree."""
    artifacts = {}
    for name, (flags, _) in MESHES.items():
        artifacts[name] = race.compile(*flags).rename(race.bench.scratch / f"{name}.pef")
    for round_number in range(race.bench.rounds):
        say(f"scale: round {round_number + 1}")
        first: dict[str, float] = {}
        for name, (_, replicas) in MESHES.items():
            with entries[name].attempt():
                step = ("--per_device_train_batch_size", len(race.batch) // replicas)
                flags = (*race.batch.flags, *step, "--max_steps", 1, "--threads", 1)
                results, log, _ = race.train(artifacts[name], *flags)
                first = first or log[0]
                for key in ("loss", "grad_norm"):
                    if not math.isclose(
                        log[0][key], first[key], rel_tol=AGREEMENT[race.bench.precision]
                    ):
                        raise BenchError(f"{key} is {log[0][key]}, not {first[key]}")
                entries[name].rounds.append(len(race.batch) / results["train_runtime"])


def time_ddp(race: Race) -> Entry:
    ddp = Entry("PyTorch DDP", "as written", "sorted micro-batches of 2, fused AdamW")
    say(f"scale: {ddp.name}")
    with ddp.attempt():
        program = [sys.executable, "-m", "benchmark.training.torch_ddp"]
        seconds = execute([*program, race.model, race.small, race.whole, race.bench.precision])
        ddp.rounds.append(len(race.batch) / float(seconds.split()[-1]))
    return ddp


def run(bench: Bench) -> list[Table]:
    race = Race(bench, finetune.describe(bench))
    entries = {
        name: Entry(name, "kiln" if flags else "peer") for name, (flags, _) in MESHES.items()
    }
    time_meshes(race, entries)
    script = [time_ddp(race)] if bench.times_script else []
    alone, *pairs = entries.values()
    return [
        Table(
            pair.name.replace("Kiln", "scale"),
            bench.precision,
            "sequences/s",
            TARGETS,
            [pair, alone, *script],
        )
        for pair in pairs
    ]
