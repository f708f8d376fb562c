"""Embedding long texts of WikiText-2 with ModernBERT-base: one of 8,192 tokens, and 8 of 2,048."""

from collections.abc import Iterator
from contextlib import closing

from benchmark.bench import Bench, data_file
from benchmark.flops import encoder_flops
from benchmark.inference.serve_texts import load_tokenizer
from benchmark.inference.throughput import SearchSpace, Throughput
from benchmark.report import MEMORY, Table
from benchmark.server import Server
from benchmark.workloads.embed import SentenceEmbedding

# The number of texts, their length, and the target for the speed-up.
SHAPES = [(1, 8192, 2.5), (8, 2048, 1.6)]
PEAK_FRACTION = 0.8
WARM_UP_CHARACTERS = 2000


class LongEmbedding(SentenceEmbedding):
    MODEL, ARCHITECTURE = "answerdotai/ModernBERT-base", "ModernBertModel"
    FLAGS = ("--pooling", "mean", "--normalize")


class LongThroughput(Throughput):
    def run_once(self, server: Server, batch_size: int, streams: int) -> None:
        """A baseline takes minutes for a whole text, so it warms up on the start of one."""
        start = {"text": self.requests[0]["text"][:WARM_UP_CHARACTERS]}
        with server.running():
            server.ask({"requests": [start] * batch_size * streams, "batch_size": batch_size})

    def kiln_memory_mib(self) -> float:
        with closing(Server(self.task.command("kiln"))) as server:
            server.ask(self.requests[0])
            return server.peak_memory_mib()


def cut_texts(task: LongEmbedding, count: int, length: int) -> Iterator[str]:
    """Consecutive texts of `length` tokens, the two special ones included."""
    rest, tokenizer = data_file("wikitext2/test.txt").read_text(), load_tokenizer(task.model)
    for _ in range(count):
        end = tokenizer.encode(rest[: 20 * length]).offsets[length - 2][1]
        yield rest[:end]
        rest = rest[end:]


def run(bench: Bench) -> Iterator[Table]:
    task = LongEmbedding(bench)
    for count, whole_length, target in SHAPES:
        length = whole_length // (8 if bench.quick else 1)
        texts = list(cut_texts(task, count, length))
        lengths = map(len, load_tokenizer(task.model).encode_batch(texts))
        flops = [encoder_flops(task.model, tokens) for tokens in lengths]
        search_space = SearchSpace(1, [1] if count > 1 else [], [1])
        throughput = LongThroughput(task, [{"text": text} for text in texts], flops, search_space)
        table = throughput.run(f"long {count} x {length}", "texts", (target,), [])
        table.peak_fractions = (PEAK_FRACTION,)
        if kiln := table.best("kiln"):
            kiln.details[MEMORY] = throughput.kiln_memory_mib()
        yield table
