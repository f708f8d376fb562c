"""Throughput on four clips of LibriSpeech, from FLAC files to text, with Wav2Vec2 and Whisper."""

import difflib
from collections.abc import Callable
from pathlib import Path

import soundfile

from benchmark.bench import Bench, data_file
from benchmark.flops import wav2vec2_flops, whisper_flops
from benchmark.inference.question_answering import Answer
from benchmark.inference.task import InferenceTask
from benchmark.inference.throughput import SearchSpace, Throughput
from benchmark.report import Table

TARGETS = (1.1, 1.3)


class SpeechRecognition(InferenceTask):
    SERVE = "benchmark.inference.serve_media"

    def agrees(self, given: Answer, right: Answer, tolerance: float) -> bool:
        """In fp32 the transcripts must be identical."""
        similarity = difflib.SequenceMatcher(None, given["text"], right["text"]).ratio()
        return similarity >= (1 if self.bench.precision == "fp32" else 1 - tolerance)


class Wav2Vec2(SpeechRecognition):
    MODEL = "facebook/wav2vec2-base-960h"


class Whisper(SpeechRecognition):
    MODEL = "openai/whisper-tiny"


def measure(
    task: SpeechRecognition, flops_of: Callable[[Path, int], int], search_space: SearchSpace
) -> Table:
    paths = sorted(data_file("speech/transcripts.txt").parent.glob("*.flac"))
    clips = [soundfile.info(path) for path in paths]
    flops = [flops_of(task.model, clip.frames) for clip in clips]
    throughput = Throughput(task, [{"audio": str(path)} for path in paths], flops, search_space)
    script = throughput.as_written("The pipeline as written", 1)
    table = throughput.run(f"speech, {type(task).__name__}", "clips", TARGETS, script)
    table.notes.append(f"They last {sum(clip.duration for clip in clips):.1f} s in all.")
    return table


def run(bench: Bench) -> list[Table]:
    return [
        measure(Wav2Vec2(bench), wav2vec2_flops, SearchSpace(4, [1], [1])),
        measure(Whisper(bench), lambda model, _: whisper_flops(model), SearchSpace(4, [1, 2], [4])),
    ]
