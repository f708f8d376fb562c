"""An embedding server's throughput for 32 clients, and its latency for queries while it indexes."""

import csv
import itertools
import json
import random
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmark.bench import Bench, data_file, log_progress
from benchmark.inference.serve_texts import load_tokenizer
from benchmark.inference.throughput import BASELINES_PER_ROUND
from benchmark.report import Entry, Table
from benchmark.serving import infinity
from benchmark.serving.deployment import Deployment
from benchmark.serving.traffic import Exchange, Request, send_traffic
from benchmark.workloads.embed import SentenceEmbedding

PRECISIONS = ("fp32",)
THROUGHPUT_TARGET, LATENCY_TARGET = 2, 10

CLIENTS = 32
# 32 texts are the most that TEI accepts in a request by default.
BULK_CLIENTS, BULK_TEXTS, DOCUMENTS = 4, 32, 256
QUERIES_PER_SECOND, QUERIES = 50, 500
# Longer documents are left out, because infinity's engines do not all cut them alike.
MAX_TOKENS = 256
WARM_UP_SECONDS, TRIAL_SECONDS, ROUND_SECONDS, IDLE_SECONDS, BULK_SECONDS = 0.2, 0.8, 4, 2, 7


class Endpoint(NamedTuple):
    deployment: Deployment
    model: str
    configuration: str = ""


class Latencies(NamedTuple):
    """One round's queries in milliseconds, and the documents that it indexed per second."""

    idle: list[float]
    busy: list[float]
    document_rate: float


def rate(exchanges: list[Exchange]) -> float:
    """Texts per second, until the last reply."""
    return sum(len(e.request.texts) for e in exchanges) / max(e.answered for e in exchanges)


class Load:
    """The same texts and times of arrival for every server, whose every answer is checked."""

    def __init__(self, task: SentenceEmbedding) -> None:
        self.task, draw = task, random.Random(0)
        with data_file("stsb/dev.csv").open(newline="") as file:
            self.sentences = [text for row in csv.reader(file) for text in row[:2]]
        draw.shuffle(self.sentences)
        articles = json.loads(data_file("squad/dev-v1.1.json").read_text())["data"]
        pages = [page for article in articles for page in article["paragraphs"]]
        self.queries = draw.sample([q["question"] for page in pages for q in page["qas"]], QUERIES)
        tokenizer = load_tokenizer(task.model)
        contexts = [
            p["context"] for p in pages if len(tokenizer.encode(p["context"])) <= MAX_TOKENS
        ]
        self.documents = draw.sample(contexts, DOCUMENTS)
        gaps = [draw.expovariate(QUERIES_PER_SECOND) for _ in self.queries]
        self.arrival_times = list(itertools.accumulate(gaps))
        texts = self.sentences + self.queries + self.documents
        answers = task.reference_answers([{"text": text} for text in texts])
        self.expected = dict(zip(texts, answers, strict=True))

    def check(self, exchanges: list[Exchange]) -> None:
        answers = [{"embedding": row} for e in exchanges for row in e.embeddings()]
        expected = [self.expected[text] for e in exchanges for text in e.request.texts]
        self.task.check_answers(answers, expected)

    def throughput(self, endpoint: Endpoint, seconds: float) -> float:
        requests = [Request.of(endpoint.model, [text]) for text in self.sentences]
        with endpoint.deployment.running():
            send_traffic(endpoint.deployment.ports, WARM_UP_SECONDS, CLIENTS, requests[::-1])
            exchanges, _ = send_traffic(endpoint.deployment.ports, seconds, CLIENTS, requests)
        self.check(exchanges)
        return rate(exchanges)

    def latencies(self, endpoint: Endpoint) -> Latencies:
        ports = endpoint.deployment.ports
        queries = [Request.of(endpoint.model, [text]) for text in self.queries]
        arrivals = list(zip(self.arrival_times, queries, strict=True))
        bulk = [
            Request.of(endpoint.model, self.documents[first : first + BULK_TEXTS])
            for first in range(0, DOCUMENTS, BULK_TEXTS)
        ]
        with endpoint.deployment.running():
            send_traffic(ports, WARM_UP_SECONDS, 1, queries[::-1])
            _, idle = send_traffic(ports, IDLE_SECONDS, arrivals=arrivals)
            indexed, busy = send_traffic(ports, BULK_SECONDS, BULK_CLIENTS, bulk, arrivals)
        self.check(idle + busy + indexed)
        times = ([1000 * (e.answered - e.sent) for e in exchanges] for exchanges in (idle, busy))
        return Latencies(next(times), next(times), rate(indexed))


def tune_infinity(
    peer: infinity.Infinity, load: Load, entries: dict[str, Entry], stack: ExitStack
) -> dict[str, Endpoint]:
    """Adds an entry for each engine, and returns the best configurations of those that work."""
    best = {}
    for variant in infinity.VARIANTS:
        log_progress(f"serve: tuning infinity with {', '.join(variant.engines)}")
        layouts = {
            layout: stack.enter_context(Deployment(peer.commands(variant, per_core)))
            for layout, per_core in {"one process": False, "a process per core": True}.items()
        }
        for engine in variant.engines:
            entry = entries[engine] = Entry(f"infinity, {engine}", "peer")
            with entry.attempt():
                for deployment in layouts.values():
                    deployment.wait_until_healthy()
                candidates = [
                    Endpoint(deployment, infinity.served_name(engine, n), f"{name}, batches of {n}")
                    for name, deployment in layouts.items()
                    for n in infinity.BATCH_SIZES
                ]
                rates = {c: load.throughput(c, TRIAL_SECONDS) for c in candidates}
                best[engine], entry.estimate = max(rates.items(), key=lambda trial: trial[1])
                entry.configuration = best[engine].configuration
    return best


def fastest_peers(entries: dict[str, Entry], count: int) -> list[str]:
    peers = [name for name, entry in entries.items() if entry.role == "peer" and entry.figure]
    return sorted(peers, key=lambda n: (not entries[n].rounds, -(entries[n].figure or 0)))[:count]


def latency_table(bench: Bench, load: Load, servers: Sequence[tuple[Entry, Endpoint]]) -> Table:
    """The first of `servers` is Kiln."""
    entries = [Entry(entry.name, entry.role, entry.configuration) for entry, _ in servers]
    rounds: list[list[Latencies]] = [[] for _ in servers]
    for number in range(bench.rounds):
        log_progress(f"serve: queries during indexing, round {number + 1}")
        for entry, (_, endpoint), measured in zip(entries, servers, rounds, strict=True):
            if not entry.failure:
                with entry.attempt():
                    measured.append(entry.run_round(partial(load.latencies, endpoint)))
    table = Table("serve, queries during indexing", bench.precision, "ms", (), entries)
    for entry, measured in zip(entries, rounds, strict=True):
        if entry.failure:
            continue
        idle = [time for latencies in measured for time in latencies.idle]
        busy = [time for latencies in measured for time in latencies.busy]
        entry.rounds = [statistics.median(latencies.busy) for latencies in measured]
        entry.details = {
            "99th percentile": float(np.percentile(busy, 99)),
            "idle median": statistics.median(idle),
            "idle 99th percentile": float(np.percentile(idle, 99)),
            "documents/s": statistics.median(latencies.document_rate for latencies in measured),
        }
        if entry.role == "kiln":
            ratio = entry.details["99th percentile"] / entry.details["idle median"]
            verdict = "met" if ratio <= LATENCY_TARGET else "MISSED"
            table.notes.append(
                f"Kiln's 99th percentile of {len(busy)} queries, relative to its idle median: "
                f"{ratio:.2f}. Target: {LATENCY_TARGET} {verdict}."
            )
    return table


def run(bench: Bench) -> list[Table]:
    task = SentenceEmbedding(bench)
    load, peer = Load(task), infinity.Infinity(task.model, bench.scratch)
    entries = {"Kiln": Entry("Kiln", "kiln")}
    with ExitStack() as stack:
        kiln = stack.enter_context(Deployment([bench.kiln("serve", "-p", task.artifact)]))
        kiln.wait_until_healthy()
        endpoints = {"Kiln": Endpoint(kiln, "kiln"), **tune_infinity(peer, load, entries, stack)}
        for number in range(bench.rounds):
            log_progress(f"serve: {CLIENTS} clients, round {number + 1}")
            for name in ["Kiln", *fastest_peers(entries, BASELINES_PER_ROUND[number > 0])]:
                with (entry := entries[name]).attempt():
                    measure = partial(load.throughput, endpoints[name], ROUND_SECONDS)
                    entry.rounds.append(entry.run_round(measure))
        servers = [(entries[n], endpoints[n]) for n in ["Kiln", *fastest_peers(entries, 1)]]
        latency = latency_table(bench, load, servers)
    throughput = Table(
        f"serve, {CLIENTS} clients",
        bench.precision,
        "requests/s",
        (THROUGHPUT_TARGET,),
        list(entries.values()),
        [f"The version of infinity is {peer.version()}."],
    )
    return [throughput, latency]
