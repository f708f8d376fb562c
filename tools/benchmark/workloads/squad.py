"""Throughput on every 40th question of SQuAD's development set, from text to answers."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from benchmark import machine
from benchmark.answering import Request, load_tokenizer, split_into_windows
from benchmark.bench import Bench, data_file, execute, say
from benchmark.contest import EAGER, Contest
from benchmark.report import Entry, Table
from benchmark.server import Server

TARGETS = (1.1, 1.25)
AS_WRITTEN_BATCH = 32
# How many peers run in the first full round, and in each later one: the best so far.
FINALISTS = (3, 2)

# One pass over all the questions, which returns questions per second.
Pass = Callable[[], float]


def read_questions(step: int) -> list[Request]:
    articles = json.loads(data_file("squad/dev-v1.1.json").read_bytes())["data"]
    return [
        {"question": question["question"], "context": paragraph["context"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ][::step]


class Race:
    def __init__(self, bench: Bench, stack: ExitStack) -> None:
        self.bench, self.stack = bench, stack
        self.requests = read_questions(400 if bench.quick else 40)
        self.contest = Contest(bench)
        self.expected = self.contest.oracle(self.requests)
        self.everything = list(range(len(self.requests)))

        config = json.loads((self.contest.model / "config.json").read_text())
        width, inner, layers = config["dim"], config["hidden_dim"], config["n_layers"]
        self.windows = split_into_windows(load_tokenizer(self.contest.model), self.requests)
        # Four projections, two feed-forward products and attention's two, on real tokens.
        self.flops = [
            sum(layers * 2 * len(w) * width * (4 * width + 2 * inner + 2 * len(w)) for w in group)
            for group in self.windows
        ]
        # Questions of like length, so that their batches hold as little padding as a full pass's.
        count = min((4 if bench.quick else 8) * machine.cores(), len(self.requests))
        first = (len(self.requests) - count) // 2
        self.sample = sorted(self.everything, key=self.flops.__getitem__)[first : first + count]

    def seconds(self, server: Server, chosen: list[int], **options: object) -> float:
        with server.turn():
            job = {"requests": [self.requests[i] for i in chosen], **options}
            answers, seconds = server.ask(job)
        self.contest.compare(answers, [self.expected[i] for i in chosen])
        return seconds

    def rate(self, server: Server, chosen: list[int], batch_size: int) -> float:
        """Questions per second, scaled by FLOPs from the chosen questions to all."""
        share = sum(self.flops[i] for i in chosen) / sum(self.flops)
        return share * len(self.requests) / self.seconds(server, chosen, batch_size=batch_size)

    def screen(self, peer: str, entry: Entry) -> Pass:
        """Finds the peer's best configuration on the sample."""
        search = {machine.cores(): [1, 2, 4], 1: [2, 8]}
        if self.bench.quick:
            search = {machine.cores(): [1], 1: [4]}
        trials = []
        for streams, sizes in search.items():
            server = self.stack.enter_context(closing(Server(self.contest.command(peer, streams))))
            # Warms every stream. torch.compile compiles anew for a batch of more than one.
            for size in {min(size, 2) for size in sizes}:
                self.seconds(server, self.sample[-size * streams :], batch_size=size)
            trials += [(self.rate(server, self.sample, n), streams, n, server) for n in sizes]
        entry.estimate, streams, size, server = max(trials, key=lambda trial: trial[0])
        threads = "a stream per core" if streams > 1 else "all cores on each operation"
        entry.configuration = f"{threads}, sorted batches of {size}"
        return lambda: self.rate(server, self.everything, size)

    def as_written(self) -> float:
        """Every padded window costs the same, so one batch stands for all."""
        chosen = [i for i in self.everything if len(self.windows[i]) == 1][:AS_WRITTEN_BATCH]
        with closing(Server(self.contest.command(EAGER))) as server:
            self.seconds(server, chosen[:2], batch_size=AS_WRITTEN_BATCH, as_written=True)
            seconds = self.seconds(server, chosen, batch_size=AS_WRITTEN_BATCH, as_written=True)
        return len(self.requests) / (seconds / len(chosen) * sum(map(len, self.windows)))

    def kiln(self) -> float:
        """A whole command, loading included."""
        lines = self.bench.scratch / "questions.jsonl"
        lines.write_text("".join(json.dumps(request) + "\n" for request in self.requests))
        start = time.perf_counter()
        output = execute(self.bench.kiln("run", "-p", self.contest.artifact, "--input", lines))
        seconds = time.perf_counter() - start
        self.contest.compare([json.loads(line) for line in output.split("\n")[:-1]], self.expected)
        return len(self.requests) / seconds


def run(bench: Bench) -> list[Table]:
    with ExitStack() as stack:
        race = Race(bench, stack)
        entries = race.contest.peers(compiling=not bench.quick)
        passes: dict[str, Pass] = {}
        for peer, entry in entries.items():
            say(f"squad: screening {entry.name}")
            with entry.attempt():
                passes[peer] = race.screen(peer, entry)
        script = Entry("PyTorch as written", "as written", "batches of 32, padded to 384")
        with script.attempt():
            script.estimate = race.as_written()

        ranking = list(passes)
        entries["kiln"], passes["kiln"] = Entry("Kiln", "kiln"), race.kiln
        for round_number in range(bench.rounds):
            ranking.sort(key=lambda peer: entries[peer].figure or 0, reverse=True)
            for name in ["kiln", *ranking[: FINALISTS[round_number > 0]]]:
                say(f"squad: round {round_number + 1}, {entries[name].name}")
                with entries[name].attempt():
                    entries[name].rounds.append(passes[name]())

    table = Table("squad", bench.precision, "questions/s", TARGETS, [*entries.values(), script])
    table.add_rates(sum(race.flops) / len(race.flops), bench.peak_gflops)
    table.notes += [
        f"{len(race.requests)} questions. Peers were screened on {len(race.sample)} of them, and "
        "only the closest ran full rounds.",
        "An estimate is scaled from the screening or, as written, from one batch.",
    ]
    return [table]
