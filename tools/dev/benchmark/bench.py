"""What a workload is given: Kiln, the precision, the data, and a cache for slow preparations."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


class BenchError(Exception):
    """A contestant failed, or something that the benchmark needs is missing."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def failure(messages: str, status: int) -> BenchError:
    """The error of a process that ended badly: its last words."""
    return BenchError(messages.strip().rpartition("\n")[2][:200] or f"exit status {status}")


def execute(command: Sequence[object]) -> str:
    """Runs a command to its end and returns its output."""
    try:
        process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
    if process.returncode:
        raise failure(process.stderr, process.returncode)
    return process.stdout


def cached(name: str, key: object, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` writes once for each `key`, and that later runs find again."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln" / "bench"
    folder = root / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
    if not folder.exists():
        say(f"Preparing {folder}")
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
    return folder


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


def data_file(name: str) -> Path:
    folder = os.environ.get("KILN_DATA")
    if not folder or not Path(folder, name).is_file():
        raise BenchError(f"set KILN_DATA to a folder that holds {name}")
    return Path(folder, name)


@dataclass(frozen=True)
class Bench:
    programs: Path
    scratch: Path
    precision: str
    peak_gflops: float | None
    quick: bool
    # From --rounds or --quick.
    chosen_rounds: int | None
    # Whether to time the script as written too, which in training is the slowest part.
    times_script: bool

    @property
    def rounds(self) -> int:
        return self.chosen_rounds or 3

    def kiln(self, *arguments: object) -> list[object]:
        return [self.programs / "kiln", *arguments]

    def compile(self, model: Path, *flags: object) -> Path:
        artifact = self.scratch / "model.pef"
        source = ("--model_name_or_path", model, "--precision", self.precision)
        execute(self.kiln("compile", *source, "-o", artifact, *flags))
        return artifact
