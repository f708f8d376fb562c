"""Runs the program `kiln-compile`, so that this process never loads LLVM."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kiln.errors import BadInputError, KilnError

ERROR_PREFIX = "kiln: error: "

Flags = Mapping[str, Any]


def program() -> Path:
    path = Path(__file__).parent / "bin" / "kiln-compile"
    if not path.is_file():
        raise KilnError(
            f"this needs the compiler, but '{path}' is missing; "
            "install the wheel kiln in place of kiln-runtime"
        )
    return path


def cache_directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    path = os.environ.get("KILN_CACHE") or f"{base}/kiln"
    return Path(os.path.expandvars(path)).expanduser()


@functools.cache
def _cuda_targets() -> list[tuple[int, str]]:
    """Each GPU target's compute capability and suffix, oldest first. The compiler lists them when
    it refuses an unknown one."""
    try:
        run({"target": "cuda:", "inference": True, "exported_program": os.devnull, "o": "unused"})
    except BadInputError as error:
        if found := re.findall(r"cuda:sm_(\d+)(a?)", str(error)):
            return sorted((int(capability), suffix) for capability, suffix in found)
    raise KilnError("the compiler did not list its GPU targets")


def cuda_target(major: int, minor: int) -> str:
    """The newest target that a GPU of this compute capability runs. One with a suffix runs on no
    later GPU."""
    own, targets = 10 * major + minor, _cuda_targets()
    for capability, suffix in reversed(targets):
        if capability == own or (capability < own and not suffix):
            return f"cuda:sm_{capability}{suffix}"
    raise BadInputError(
        f"Kiln needs compute capability {targets[0][0] / 10}, and the GPU has {major}.{minor}"
    )


def values_of(flag: object) -> list[Any]:
    """A list repeats its flag, and None leaves it out."""
    items = flag if isinstance(flag, list | tuple) else [flag]
    return [item for item in items if item is not None]


def run(flags: Flags, *, quiet: bool = False) -> Path:
    """Returns the artifact, which goes to `o` or else to `artifact_cache`.

    Raises the compiler's error, and passes its warnings on to standard error unless `quiet`.
    """
    summary = output_of([program()], flags, quiet=quiet)
    return Path(flags.get("o") or os.fsdecode(summary.splitlines()[-1]))


def output_of(command: list[str | Path], flags: Flags, *, quiet: bool = False) -> bytes:
    """Runs one of Kiln's programs, and returns its standard output."""
    # The compiler exports an architecture that has no front end with this Python.
    environment = {"KILN_PYTHON": sys.executable, **os.environ}
    # The token goes in the environment, because any user of the machine can read a command line.
    if isinstance(token := flags.get("token"), str):
        environment["HF_TOKEN"] = token
        flags = {**flags, "token": bool(token)}
    if targets := values_of(flags.get("target")):
        flags = {**flags, "target": ",".join(targets)}
    arguments = [
        f"{'-' if len(name) == 1 else '--'}{name}={item}"
        for name, value in flags.items()
        for item in values_of(value)
    ]
    with tempfile.TemporaryFile() as summary:
        _execute([*command, *arguments], environment, summary.fileno(), quiet)
        summary.seek(0)
        return summary.read()


def _execute(
    command: list[str | Path], environment: Mapping[str, str], output: int, quiet: bool
) -> None:
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        env=environment,
        encoding="utf-8",
        errors="replace",
    ) as process:
        message = ""
        # Computing the cache key and compiling read the same files, so warnings come twice.
        shown: set[str] = set()
        try:
            for line in process.stderr or ():
                if message or line.startswith(ERROR_PREFIX):
                    message += line
                elif line not in shown and not (quiet and line.startswith("kiln: ")):
                    shown.add(line)
                    sys.stderr.write(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode != 0:
        kind = BadInputError if process.returncode == 2 else KilnError
        reason = message.removeprefix(ERROR_PREFIX).rstrip()
        raise kind(reason or f"the compiler ended with status {process.returncode}")
