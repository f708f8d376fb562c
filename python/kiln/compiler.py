"""Runs the program `kiln-compile`, so that this process never loads LLVM."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from kiln.errors import BadInputError, KilnError

ERROR_MARK = "kiln: error: "


def program() -> Path:
    path = Path(__file__).parent / "bin" / "kiln-compile"
    if not path.is_file():
        raise KilnError(f"'{path}' is missing: this Kiln was built without its compiler")
    return path


def words_of(flags: Mapping[str, Any]) -> list[str]:
    """A list repeats its flag, and None leaves it out."""
    return [
        f"{'-' if len(name) == 1 else '--'}{name}={item}"
        for name, value in flags.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]


def run(flags: Mapping[str, Any], token: str | None = None) -> None:
    """Passes the compiler's progress and warnings on to standard error, and raises its error."""
    with subprocess.Popen(
        [program(), *words_of(flags)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | ({"HF_TOKEN": token} if token else {}),
        encoding="utf-8",
        errors="replace",
    ) as process:
        message = ""
        try:
            for line in process.stderr or ():
                if message or line.startswith(ERROR_MARK):
                    message += line
                else:
                    sys.stderr.write(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode != 0:
        kind = BadInputError if process.returncode == 2 else KilnError
        reason = message.removeprefix(ERROR_MARK).rstrip()
        raise kind(reason or f"the compiler ended with status {process.returncode}")


def main() -> NoReturn:
    """The script `kiln-compile` of a wheel, which `kiln` finds beside itself."""
    os.execv(program(), ["kiln-compile", *sys.argv[1:]])
