"""What the workloads on short texts share."""

from benchmark.contest import Contest
from benchmark.flops import encoder_flops
from benchmark.race import Race, Screening
from benchmark.serve_texts import load_tokenizer

AS_WRITTEN_BATCH = 32


class TextContest(Contest):
    SERVE = "benchmark.serve_texts"


class TextRace(Race):
    def __init__(self, contest: TextContest, texts: list[str], reads_one_row: bool) -> None:
        lengths = map(len, load_tokenizer(contest.model).encode_batch(texts))
        flops = [encoder_flops(contest.model, length, reads_one_row) for length in lengths]
        quick = contest.bench.quick
        screening = Screening(16, [8], [32]) if quick else Screening(64, [8, 16, 32], [32, 64])
        super().__init__(contest, [{"text": text} for text in texts], flops, screening)
