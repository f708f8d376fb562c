"""Installs the embedding server infinity, and gives the commands that start its engines."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from benchmark.bench import cached, execute

PROJECT = Path(__file__).resolve().parents[4] / "pyproject.toml"
EXPORT = Path(__file__).with_name("export_onnx.py")
BATCH_SIZES = (4, 8, 16, 32)
OFFLINE = ("HF_HUB_OFFLINE=1", "DO_NOT_TRACK=1")
ONE_THREAD = ("OMP_NUM_THREADS=1", "ORT_INTRA_OP_NUM_THREADS=1", "TOKENIZERS_PARALLELISM=false")
FLAGS = ["--device", "cpu", "--dtype", "float32", "--pooling-method", "mean", "--url-prefix", "/v1"]
FLAGS += ["--no-model-warmup", "--log-level", "error"]
# Optimum's fused attention is over 10 % slower than what a session makes of the plain graph.
FLAGS += ["--onnx-disable-optimize"]


class Variant(NamedTuple):
    """Engines that can share a process, which saves most of the time to start them."""

    # Each one's name in the tables, and its value of --engine.
    engines: dict[str, str]
    # The dependency group, if any, whose packages replace the usual ones.
    overlay: str = ""


VARIANTS = [
    Variant({"PyTorch": "torch", "CTranslate2": "ctranslate2", "ONNX Runtime": "optimum"}),
    Variant({"OpenVINO": "optimum"}, "infinity-openvino"),
]


def served_name(engine: str, batch_size: int) -> str:
    return f"{engine} {batch_size}"


def install(group: str, *flags: object) -> None:
    # uv does not read pip's choice of index.
    asking = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    configured = subprocess.run(asking, capture_output=True, text=True).stdout.strip()
    index = os.environ.get("PIP_INDEX_URL", configured)
    chosen = ["--default-index", index] if index else []
    execute([sys.executable, "-m", "uv", "pip", "install", "--group", group, *chosen, *flags])


class Infinity:
    def __init__(self, model: Path, scratch: Path) -> None:
        self.model, self.scratch = model, scratch
        groups = tomllib.loads(PROJECT.read_text())["dependency-groups"]
        overlays = [variant.overlay for variant in VARIANTS if variant.overlay]

        def create_environment(directory: Path) -> None:
            execute([sys.executable, "-m", "venv", "--without-pip", directory])
            install(f"{PROJECT}:infinity", "--python", directory)
            for name in overlays:
                place = ("--python", directory, "--target", directory / name)
                install(f"{PROJECT}:{name}", "--no-deps", *place)

        key = (sys.version, [groups[name] for name in ["infinity", *overlays]])
        self.environment = cached("infinity", key, create_environment)
        self.python = self.environment / "bin" / "python"
        self.export = cached(
            "infinity-onnx",
            (key, str(model), EXPORT.read_text()),
            lambda to: execute(["env", *OFFLINE, self.python, "-I", EXPORT, model, to]),
        )

    def version(self) -> str:
        printing = "from importlib.metadata import version; print(version('infinity-emb'))"
        return execute([self.python, "-c", printing]).strip()

    def commands(self, variant: Variant, process_per_core: bool) -> list[list[object]]:
        """Each process serves the model with every engine and batch size, under `served_name`."""
        command: list[object] = [self.python, "-m", "infinity_emb.cli", "v2", *FLAGS]
        for name, engine in variant.engines.items():
            for size in BATCH_SIZES:
                command += ["--model-id", "." if engine == "optimum" else self.model]
                command += ["--engine", engine, "--batch-size", size]
                command += ["--served-model-name", served_name(name, size)]
        overlay = self.environment / variant.overlay if variant.overlay else ""

        def in_environment(*prefix: object) -> list[object]:
            # Each process converts the model for CTranslate2, and fails if another does so there.
            home = tempfile.mkdtemp(dir=self.scratch)
            settings = [
                *OFFLINE,
                f"HF_HOME={home}",
                f"HF_HUB_CACHE={home}",
                f"PYTHONPATH={overlay}",
            ]
            # infinity finds a local ONNX file only in the current directory.
            return ["env", "-C", self.export, *settings, *prefix, *command]

        if not process_per_core:
            return [in_environment()]
        cores = sorted(os.sched_getaffinity(0))
        return [in_environment(*ONE_THREAD, "taskset", "-c", core) for core in cores]
