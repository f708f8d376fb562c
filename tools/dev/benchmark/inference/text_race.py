"""What the workloads on short texts share."""

from benchmark.flops import encoder_flops
from benchmark.inference.serve_texts import load_tokenizer
from benchmark.inference.task import Contest
from benchmark.inference.throughput import Race, Screening

AS_WRITTEN_BATCH = 32


class TextContest(Contest):
    SERVE = "benchmark.inference.serve_texts"


class TextRace(Race):
    def __init__(self, contest: TextContest, texts: list[str], reads_one_row: bool) -> None:
        lengths = map(len, load_tokenizer(contest.model).encode_batch(texts))
        flops = [encoder_flops(contest.model, length, reads_one_row) for length in lengths]
        quick = contest.bench.quick
        screening = Screening(16, [8], [32]) if quick else Screening(64, [8, 16, 32], [32, 64])
        super().__init__(contest, [{"text": text} for text in texts], flops, screening)
