"""Throughput on four clips of LibriSpeech, from FLAC files to text, with Wav2Vec2 and Whisper."""

import difflib
from collections.abc import Callable
from pathlib import Path

import soundfile

from benchmark.bench import Bench, data_file
from benchmark.flops import wav2vec2_flops, whisper_flops
from benchmark.inference.question_answering import Answer
from benchmark.inference.task import Contest
from benchmark.inference.throughput import Race, Screening
from benchmark.report import Table

TARGETS = (1.1, 1.3)


class Recordings(Contest):
    SERVE = "benchmark.inference.serve_media"

    def agrees(self, given: Answer, right: Answer, tolerance: float) -> bool:
        """Letter for letter in fp32."""
        likeness = difflib.SequenceMatcher(None, given["text"], right["text"]).ratio()
        return likeness >= (1 if self.bench.precision == "fp32" else 1 - tolerance)


class Wav2Vec2(Recordings):
    MODEL = "facebook/wav2vec2-base-960h"


class Whisper(Recordings):
    MODEL = "openai/whisper-tiny"


def run_race(
    contest: Recordings, flops_of: Callable[[Path, int], int], screening: Screening
) -> Table:
    paths = sorted(data_file("speech/transcripts.txt").parent.glob("*.flac"))
    sounds = [soundfile.info(path) for path in paths]
    flops = [flops_of(contest.model, sound.frames) for sound in sounds]
    race = Race(contest, [{"audio": str(path)} for path in paths], flops, screening)
    script = race.as_written("The pipeline as written", 1)
    table = race.run(f"speech, {type(contest).__name__}", "clips", TARGETS, script)
    table.notes.append(f"They last {sum(sound.duration for sound in sounds):.1f} s in all.")
    return table


def run(bench: Bench) -> list[Table]:
    return [
        run_race(Wav2Vec2(bench), wav2vec2_flops, Screening(4, [1], [1])),
        run_race(Whisper(bench), lambda model, _: whisper_flops(model), Screening(4, [1, 2], [4])),
    ]
