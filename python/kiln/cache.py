"""Where artifacts are kept, each under a digest of all that went into it."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kiln import compiler

# The flags whose values may be files or folders that the compiler reads.
PATH_FLAGS = {"model_name_or_path", "config_name", "tokenizer_name", "train_file"}
PATH_FLAGS |= {"decisions", "mac_human_decision"}


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("KILN_CACHE") or Path(base, "kiln"))


def _processor() -> str:
    """Machines that share a home folder may differ in their instructions."""
    with Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def _files(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and file.suffix not in (".pef", ".lock")]


def _stamp(path: Path) -> object:
    return [(f.absolute(), f.stat().st_size, f.stat().st_mtime_ns) for f in _files(path)]


def _contents(path: Path) -> Iterator[tuple[Path, str]]:
    for file in _files(path):
        with file.open("rb") as stream:
            yield file.relative_to(path), hashlib.file_digest(stream, "sha256").hexdigest()


def path_for(flags: Mapping[str, Any], scratch: Path) -> Path:
    """Local files count by size and time, but those just saved in `scratch` by their contents."""
    facts: list[object] = [_stamp(compiler.program()), _processor(), os.environ.get("HF_ENDPOINT")]
    for name, value in sorted(flags.items()):
        for item in value if isinstance(value, list | tuple) else [value]:
            if item == scratch:
                facts.append((name, list(_contents(scratch))))
            elif item is not None:
                facts.append((name, str(item), name in PATH_FLAGS and _stamp(Path(item))))
    return folder() / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.pef"


@contextlib.contextmanager
def claim(artifact: Path) -> Iterator[None]:
    """Processes that want the same artifact wait here for the one that compiles it."""
    artifact.parent.mkdir(parents=True, exist_ok=True)
    with artifact.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
