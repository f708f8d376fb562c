"""Builds a bundle that checks and times Kiln on a GPU, with neither MLIR nor a network."""

import argparse
import dataclasses
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmark.bench import BenchError, execute, log_progress
from gpu_check.cases import Plan

MAX_BYTES = 64 << 20
TOOLS = Path(__file__).resolve().parent.parent
# These are not bundled, because NVIDIA's libraries need the GPU machine's own versions.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


def copy_runtime(kiln: Path, directory: Path) -> None:
    shutil.copy(kiln, directory)
    (directory / "lib").mkdir()
    for name, path in re.findall(r"(\S+) => (/\S+)", execute(["ldd", kiln])):
        if not SYSTEM_LIBRARIES.match(name) and "ld-linux" not in name:
            shutil.copy(path, directory / "lib" / name)


def copy_scripts(directory: Path) -> None:
    shutil.copy(TOOLS / "gpu_check/check", directory)
    left_out = shutil.ignore_patterns("__pycache__", "pack.py", "check")
    shutil.copytree(TOOLS / "gpu_check", directory / "gpu_check", ignore=left_out)
    (directory / "benchmark/baselines").mkdir(parents=True)
    for name in ("__init__.py", "bench.py", "flops.py", "report.py", "baselines/__init__.py"):
        shutil.copy(TOOLS / "benchmark" / name, directory / "benchmark" / name)


def pack(kiln: Path, plan: Plan, output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch, "kiln-gpu-check")
        (directory / "artifacts").mkdir(parents=True)
        copy_runtime(kiln, directory)
        copy_scripts(directory)
        (directory / "plan.json").write_text(json.dumps(dataclasses.asdict(plan)))
        for case in plan.cases():
            log_progress(f"Compiling {case.name}")
            flags = case.compile_flags(case.model.write_config(Path(scratch, "model")), plan.target)
            execute([kiln, "compile", *flags, "-o", directory / "artifacts" / f"{case.name}.pef"])
        size = sum(path.stat().st_size for path in directory.rglob("*"))
        if size >= MAX_BYTES:
            raise BenchError(f"the bundle has {size >> 20} MiB, and may have {MAX_BYTES >> 20}")
        with tarfile.open(Path(scratch, "bundle"), "w:gz", compresslevel=6) as archive:
            archive.add(directory, directory.name)
        shutil.move(Path(scratch, "bundle"), output)
    print(f"Wrote {output}: {output.stat().st_size / 2**20:.1f} MiB, {size / 2**20:.1f} unpacked.")
    print(f"On a machine with a GPU: tar xf {output.name} && {directory.name}/check")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__)
    default = Path("kiln-gpu-check.tar.gz")
    parser.add_argument(
        "-o", type=Path, default=default, metavar="FILE", help=f"default: {default}"
    )
    parser.add_argument("--target", default="cuda:sm_80", help="default: cuda:sm_80")
    parser.add_argument("--brief", action="store_true", help="one small model, and no real timing")
    arguments = parser.parse_args()
    if not arguments.target.startswith("cuda:"):
        parser.error("--target must be a GPU's, such as cuda:sm_90")
    if not arguments.o.parent.is_dir() or arguments.o.is_dir():
        parser.error(f"-o: {arguments.o} is not a file in an existing directory")
    kiln = Path(os.environ["KILN_BIN"], "kiln").resolve()
    pack(kiln, Plan(arguments.target, arguments.brief), arguments.o)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        print(f"tools/gpu-check: error: {error}", file=sys.stderr)
        sys.exit(2)
