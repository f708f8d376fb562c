"""Runs `kiln` on the files of an unpacked bundle."""

import importlib.util
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file

from gpu_check.outcome import CaseError, Status
from gpu_check.workloads import Arrays

# The bundle's directory, when this module runs from inside one.
ROOT = Path(__file__).resolve().parent.parent


def library_path(root: Path) -> str:
    """PyTorch's wheels bring cuBLASLt, which a machine without the toolkit has nowhere else."""
    nvidia = importlib.util.find_spec("nvidia")
    packages = (nvidia and nvidia.submodule_search_locations) or ()
    wheels = [path for package in packages for path in sorted(Path(package).glob("*/lib"))]
    directories = [root / "lib", os.environ.get("LD_LIBRARY_PATH"), *wheels]
    return ":".join(str(directory) for directory in directories if directory)


@dataclass(frozen=True)
class Bundle:
    root: Path
    # For this case's own files, and for those that it shares with the other cases.
    scratch: Path
    shared: Path
    # The command that `kiln` runs under, if any.
    wrapper: Sequence[str] = ()

    def kiln(
        self,
        *arguments: object,
        environment: Mapping[str, str] | None = None,
        directory: Path | None = None,
    ) -> str:
        """Returns the standard output."""
        process = subprocess.run(
            [*self.wrapper, str(self.root / "kiln"), *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd=directory,
            env={**os.environ, "LD_LIBRARY_PATH": library_path(self.root), **(environment or {})},
        )
        # compute-sanitizer reports on the standard output.
        messages = f"{process.stdout[:2000]}{process.stderr[-2000:]}".strip()
        if process.returncode < 0:
            cause = f"kiln was killed ({signal.strsignal(-process.returncode)})"
            raise CaseError(f"{cause}\n{messages}".strip(), Status.CRASHED)
        if "needs FFmpeg's libraries" in messages:
            raise CaseError(messages.splitlines()[-1], Status.SKIPPED)
        if process.returncode:
            raise CaseError(messages or f"kiln ended with status {process.returncode}")
        return process.stdout

    def outputs(self, *arguments: object, environment: Mapping[str, str] | None = None) -> Arrays:
        """The tensors that `kiln run` writes."""
        file = self.scratch / "outputs.safetensors"
        self.kiln("run", *arguments, "--output_tensors", file, environment=environment)
        tensors = dict(load_file(file))
        file.unlink()
        return tensors
