"""Describes the CPU and the software that a measurement was taken with."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmark.bench import execute, measure_peaks

PACKAGES = ["torch", "transformers", "tokenizers", "onnxruntime", "openvino", "ctranslate2"]


def cores() -> int:
    return len(os.sched_getaffinity(0))


def cpu_name() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    if "model name" not in fields:
        return platform.machine()
    # Virtual machines often give a name as vague as "AMD EPYC".
    return (
        f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    )


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"


def describe(programs: Path) -> dict[str, Any]:
    return {
        "processor": cpu_name(),
        "cores": cores(),
        "peak_gflops": measure_peaks(programs),
        "versions": {
            "kiln": execute([programs / "kiln", "--version"]).split()[1].rstrip(","),
            "python": platform.python_version(),
            **{package: version(package) for package in PACKAGES},
        },
    }
