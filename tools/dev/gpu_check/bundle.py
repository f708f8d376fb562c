"""Finds `kiln`, its libraries and the artifacts in an unpacked bundle."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers

from gpu_check.cases import Case
from gpu_check.model_under_test import ModelUnderTest

BUNDLE = Path(__file__).resolve().parent.parent


@contextmanager
def prepare(case: Case, *wrapper: str) -> Iterator[ModelUnderTest]:
    transformers.logging.disable_progress_bar()
    # PyTorch's wheels bring cuBLASLt, which a machine without the toolkit has nowhere else.
    wheels = Path(torch.__file__).parent.parent.glob("nvidia/*/lib")
    directories = [BUNDLE / "lib", os.environ.get("LD_LIBRARY_PATH"), *wheels]
    libraries = ":".join(str(directory) for directory in directories if directory)
    with tempfile.TemporaryDirectory() as directory:
        kiln = ["env", f"LD_LIBRARY_PATH={libraries}", *wrapper, BUNDLE / "kiln"]
        yield ModelUnderTest(case, kiln, BUNDLE / "artifacts" / f"{case.name}.pef", Path(directory))
