"""Compiles an artifact so that it reaches its destination only if it passes a check."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from kiln import compiler
from kiln.errors import BadInputError
from kiln.model import Model

# With only these flags, an artifact is fp32 for this machine and can be checked directly.
PLAIN_FLAGS = {"model_name_or_path", "tokenizer_name", "task_name", "inference", "max_seq_length"}
PLAIN_FLAGS |= {"exported_program", "b", "batch_size", "seed", "o", "artifact_cache", "scratch_dir"}


def is_training(flags: compiler.Flags) -> bool:
    return str(flags.get("inference", False)).lower() in ("false", "0")


@contextlib.contextmanager
def _staged(output: Path) -> Iterator[Path]:
    """Yields a temporary path, and moves it to `output` unless the body raises."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".kiln-", dir=output.parent) as directory:
            yield Path(directory, output.name)
            Path(directory, output.name).replace(output)
    except OSError as error:
        raise BadInputError(f"cannot write '{output}': {error.strerror}") from error


def compile_and_check(flags: compiler.Flags, check: Callable[[Model], None]) -> Path:
    if "o" not in flags:
        artifact = compiler.run(flags)
        check(Model(artifact))
        return artifact
    with _staged(Path(flags["o"])) as staged:
        check(Model(compiler.run({**flags, "o": staged})))
    return Path(flags["o"])
