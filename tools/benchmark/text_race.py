"""What the workloads on short texts share."""

import json
from contextlib import closing

from benchmark.contest import EAGER, Contest
from benchmark.race import Race, Screening
from benchmark.report import Entry
from benchmark.serve_texts import load_tokenizer
from benchmark.server import Server

AS_WRITTEN_BATCH = 32


class TextContest(Contest):
    SERVE = "benchmark.serve_texts"


class TextRace(Race):
    def __init__(self, contest: TextContest, texts: list[str], reads_one_row: bool) -> None:
        """With `reads_one_row`, the last layer's useful work is that which [CLS] needs."""
        config = json.loads((contest.model / "config.json").read_text())
        keys = ("hidden_size", "intermediate_size", "num_hidden_layers")
        width, inner, layers = (
            config[key] for key in (("dim", "hidden_dim", "n_layers") if "dim" in config else keys)
        )

        def layer_flops(keys: int, queries: int) -> int:
            return int(4 * width * (keys * width + queries * (width + inner + keys)))

        lengths = map(len, load_tokenizer(contest.model).encode_batch(texts))
        flops = [
            (layers - 1) * layer_flops(n, n) + layer_flops(n, 1 if reads_one_row else n)
            for n in lengths
        ]
        quick = contest.bench.quick
        screening = Screening(16, [8], [32]) if quick else Screening(64, [8, 16, 32], [32, 64])
        super().__init__(contest, [{"text": text} for text in texts], flops, screening)

    def as_written(self, name: str) -> Entry:
        """One pass of the usual script."""
        script = Entry(name, "as written", f"batches of {AS_WRITTEN_BATCH}")
        options = {"batch_size": AS_WRITTEN_BATCH, "as_written": True}
        with script.attempt(), closing(Server(self.contest.command(EAGER))) as server:
            self.seconds(server, self.everything[:2], **options)
            script.rounds.append(
                len(self.requests) / self.seconds(server, self.everything, **options)
            )
        return script
