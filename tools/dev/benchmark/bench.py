"""What every workload needs: the run's settings, models, data, subprocesses and a disk cache."""

import hashlib
import importlib.metadata
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path


class BenchError(Exception):
    """Kiln or a baseline failed, or something that the benchmark needs is missing."""


def log_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def process_error(messages: str, status: int) -> BenchError:
    """The error for a failed process, with the signal that killed it or its last message."""
    if status < 0:
        return BenchError(f"the process was killed ({signal.strsignal(-status)})")
    return BenchError(messages.strip().rpartition("\n")[2][:200] or f"exit status {status}")


def execute(command: Sequence[object]) -> str:
    """Runs a command to its end and returns its output."""
    try:
        process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
    if process.returncode:
        raise process_error(process.stderr, process.returncode)
    return process.stdout


def cached(name: str, key: object, fill: Callable[[Path], object]) -> Path:
    """Returns the cache directory for `key`, and calls `fill` to write it if it is missing."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln" / "bench"
    directory = root / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
    if not directory.exists():
        log_progress(f"Preparing {directory}")
        partial = directory.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(directory)
    return directory


def hub_model(name: str) -> Path:
    import huggingface_hub

    files = ["config.json", "tokenizer*.json", "vocab.txt", "model.safetensors"]
    files += ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]
    files += ["preprocessor_config.json", "generation_config.json", "vocab.json", "merges.txt"]
    files += ["special_tokens_map.json", "added_tokens.json", "normalizer.json"]
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    except OSError as error:
        raise BenchError(f"cannot download {name}: {error}") from error


def model_with_head(source: Path, architecture: str) -> Path:
    """The checkpoint as this class of `transformers`, with any new weights drawn from one seed."""
    saving = ["-m", "benchmark.save_checkpoint", source, architecture]
    key = (saving, (source / "config.json").read_text(), importlib.metadata.version("torch"))
    return cached("model", key, lambda to: execute([sys.executable, *saving, to]))


def data_file(name: str) -> Path:
    directory = os.environ.get("KILN_DATA")
    if not directory or not Path(directory, name).is_file():
        raise BenchError(f"set KILN_DATA to a directory that holds {name}")
    return Path(directory, name)


def measure_peaks(programs: Path, *precisions: str) -> dict[str, float]:
    return dict(json.loads(execute([programs / "kiln-peak", *precisions])))


@dataclass(frozen=True)
class Bench:
    """The settings of one run in one precision."""

    programs: Path
    scratch: Path
    precision: str
    quick: bool
    # From --rounds or --quick.
    chosen_rounds: int | None
    # Whether to time the untuned PyTorch script too, which is the slowest part in training.
    times_script: bool

    @property
    def rounds(self) -> int:
        return self.chosen_rounds or 3

    def in_fp32(self) -> "Bench":
        """For a precision in which Kiln is compared with itself."""
        return replace(self, precision="fp32")

    def measure_peak(self) -> float | None:
        """The CPU's peak in GFLOP/s, if it has instructions for this precision."""
        return measure_peaks(self.programs, self.precision).get(self.precision)

    def kiln(self, *arguments: object) -> list[object]:
        return [self.programs / "kiln", *arguments]

    def compile(self, model: Path, *flags: object) -> Path:
        artifact = self.scratch / f"{self.precision}.pef"
        source = ("--model_name_or_path", model, "--precision", self.precision)
        execute(self.kiln("compile", *source, "-o", artifact, *flags))
        return artifact
