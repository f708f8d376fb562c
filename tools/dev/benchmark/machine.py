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


def read_cpu_fields() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def int16_targets(with_vnni: float, with_avx2: float) -> tuple[float, ...]:
    """The speed-up over fp32 that this CPU should reach. Others than these two have no target."""
    flags = read_cpu_fields().get("flags", "").split()
    if "avx512_vnni" in flags or "avx_vnni" in flags:
        return (with_vnni,)
    return (with_avx2,) if "avx2" in flags and "avx512f" not in flags else ()


def cpu_name() -> str:
    fields = read_cpu_fields()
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
