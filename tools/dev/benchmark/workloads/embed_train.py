"""Training all-MiniLM-L6-v2 on SQuAD's questions and contexts, with in-batch negatives."""

import json
import random
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from benchmark import machine
from benchmark.bench import Bench, BenchError, data_file, hub_model, log_progress
from benchmark.report import MEMORY, Entry, Table
from benchmark.server import Server
from benchmark.training.kiln_trainer import Run, require_same_steps, train, without_dropout

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH, LARGE_BATCH = 64, 4096
# Memory counts as flat if the large batch takes at most this many times that of the usual one.
FLAT_MEMORY = 1.15
# The library's own two losses, and a loop that sorts each column by length.
CONFIGURATIONS = {
    ("plain", 0): "MultipleNegativesRankingLoss",
    **{("cached", size): f"the cached loss, in mini-batches of {size}" for size in (8, 32)},
    **{("sorted", size): f"sorted micro-batches of {size}" for size in (2, 4, 8, 16)},
}


def write_pairs(path: Path, count: int) -> Path:
    """No text occurs twice, so that one batch takes them all. Once the contexts run out, they are
    used again with a number in front."""
    articles = json.loads(data_file("squad/train-v1.1.json").read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    contexts = {one["qas"][0]["question"]: one["context"] for one in paragraphs}
    pairs = [(question, text) for text, question in {t: q for q, t in contexts.items()}.items()]
    random.Random(0).shuffle(pairs)
    with path.open("w") as file:
        for index in range(count):
            turn, place = divmod(index, len(pairs))
            anchor, positive = (f"{turn} {text}" if turn else text for text in pairs[place])
            print(json.dumps({"anchor": anchor, "positive": positive}), file=file)
    return path


def take_step(bench: Bench, artifact: Path, pairs: Path, count: int) -> Run:
    run = train(bench, artifact, "--train_file", pairs, "-b", count, "--max_steps", 1)
    rates = run.results["train_samples_per_second"] / run.results["train_steps_per_second"]
    if round(rates) != count:
        raise BenchError(f"the step had {round(rates)} pairs, not {count}")
    return run


def record(entry: Entry, seconds: float, memory: float) -> None:
    entry.rounds.append(BATCH / seconds)
    entry.details[MEMORY] = max(memory, entry.details.get(MEMORY, 0))


def run(bench: Bench) -> list[Table]:
    model = hub_model(MODEL)
    pairs, few = (write_pairs(bench.scratch / f"{count}.jsonl", count) for count in (BATCH, 16))
    kiln, baseline = Entry("Kiln", "kiln"), Entry("sentence-transformers", "peer")
    script = Entry("sentence-transformers as written", "as written", CONFIGURATIONS["plain", 0])
    entries = [kiln, baseline, script] if bench.times_script else [kiln, baseline]
    table = Table("embed-train", bench.precision, "pairs/s", (2,), entries, peak_fractions=())
    command = [sys.executable, "-m", "benchmark.training.sentence_trainer", model, machine.cores()]

    def ask(file: Path, method: str, size: int, **options: object) -> dict[str, float]:
        job = {"file": str(file), "method": method, "size": size, "precision": bench.precision}
        with server.running():
            reply: dict[str, float] = server.ask(job | options)[0]
        return reply

    def time_baseline(entry: Entry, method: str, size: int) -> None:
        reply = entry.run_round(lambda: ask(pairs, method, size))
        record(entry, reply["seconds"], server.peak_memory_mib())

    with baseline.attempt(), ExitStack() as servers:
        server = servers.enter_context(closing(Server(command)))
        log_progress("embed-train: comparing losses")
        expected = [ask(few, "plain", 0, dropout=False, precision="fp32") for _ in range(2)]
        with kiln.attempt():
            exact = bench.compile(model, "--loss", "mnrl", *without_dropout(model))
            steps = ("--train_file", few, "-b", 16, "--max_steps", len(expected))
            require_same_steps(bench, train(bench, exact, *steps), expected)
            artifact = bench.compile(model, "--loss", "mnrl", "-b", BATCH)
        log_progress(f"embed-train: tuning {baseline.name}")
        best = min(CONFIGURATIONS, key=lambda choice: ask(pairs, *choice)["seconds"])
        baseline.configuration = f"{CONFIGURATIONS[best]}, fused AdamW"
        # The heap that the other trials left must not count as its memory.
        servers.close()
        server = servers.enter_context(closing(Server(command)))
        ask(pairs, *best)
        for round_number in range(bench.rounds):
            log_progress(f"embed-train: round {round_number + 1}")
            if not kiln.failure:
                with kiln.attempt():
                    step = kiln.run_round(lambda: take_step(bench, artifact, pairs, BATCH))
                    record(kiln, step.results["train_runtime"], step.peak_memory_mib)
            time_baseline(baseline, *best)
        if bench.times_script:
            time_baseline(script, "plain", 0)

    table.notes.append(f"A round is one step on {BATCH} pairs.")
    if kiln.figure and not bench.quick:
        log_progress(f"embed-train: one step on {LARGE_BATCH} pairs")
        artifact = bench.compile(model, "--loss", "mnrl", "-b", LARGE_BATCH)
        many = write_pairs(bench.scratch / "many.jsonl", LARGE_BATCH)
        step = take_step(bench, artifact, many, LARGE_BATCH)
        growth = step.peak_memory_mib / kiln.details[MEMORY]
        table.notes.append(
            f"At a batch of {LARGE_BATCH}, Kiln trains on "
            f"{step.results['train_samples_per_second']:.3g} pairs/s in {growth:.2f} times the "
            f"memory. Target: {FLAT_MEMORY:g} {'met' if growth <= FLAT_MEMORY else 'MISSED'}."
        )
    return [table]
