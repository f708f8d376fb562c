"""Builds a bundle that checks and times Kiln on a GPU, with neither MLIR nor a network."""

import argparse
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmark.bench import BenchError, execute, log_progress
from gpu_check.bundle import Bundle
from gpu_check.cases import (
    Case,
    Optimized,
    Parity,
    Sanitized,
    add_selection_flags,
    list_cases,
    select,
)
from gpu_check.compiling import Compiler
from gpu_check.timed_artifact import compile_variant, compile_workload
from gpu_check.variants import Trial
from gpu_check.workloads import Workload

# The limit on the archive.
MAX_BYTES = 30 << 20
TOOLS = Path(__file__).resolve().parent.parent
# These are not bundled, because NVIDIA's libraries need the GPU machine's own versions.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


def copy_libraries(binary: Path, root: Path) -> None:
    (root / "lib").mkdir(exist_ok=True)
    for name, path in re.findall(r"(\S+) => (/\S+)", execute(["ldd", binary])):
        if not SYSTEM_LIBRARIES.match(name) and "ld-linux" not in name:
            shutil.copy(path, root / "lib" / name)


def copy_programs(kiln: Path, root: Path) -> None:
    shutil.copy(kiln, root)
    copy_libraries(kiln, root)
    shutil.copy(TOOLS / "gpu_check/check", root)
    # Whole packages, so that no import can be missing.
    for package in "gpu_check", "benchmark":
        shutil.copytree(
            TOOLS / package, root / package, ignore=shutil.ignore_patterns("__pycache__")
        )


def copy_python_package(package: Path, root: Path) -> None:
    """Takes each extension that has been built, for whichever version of Python."""
    shutil.copytree(
        package, root / "python/kiln", ignore=shutil.ignore_patterns("__pycache__", "bin")
    )
    for extension in package.glob("_native*.so"):
        copy_libraries(extension, root)


def write_cases(cases: Sequence[Case], root: Path, scratch: Path, compiler: Compiler) -> None:
    """The timed models come first, so that they compile while the references are computed."""
    for case in cases:
        if isinstance(case, Workload):
            compile_workload(case, root, compiler)
        elif isinstance(case, Trial):
            compile_variant(case.workload, case.variant, root, compiler)
    needed = [case.parity if isinstance(case, Sanitized) else case for case in cases]
    for name, case in {case.name: case for case in needed}.items():
        if isinstance(case, Parity | Optimized):
            log_progress(f"Preparing {name}")
            if not list((package := compiler.kiln.parents[1] / "python/kiln").glob("_native*.so")):
                raise BenchError(f"{package} is missing: build the target kiln-python")
            # These import PyTorch, which takes too long to do before the flags are checked.
            from gpu_check import optimize, references

            if isinstance(case, Parity):
                own = Path(tempfile.mkdtemp(dir=scratch))
                references.write_case(case, Bundle(root, own, scratch), compiler)
            else:
                copy_python_package(package, root)
                optimize.write_artifacts(case, root, compiler.target)
    compiler.finish()


def pack(kiln: Path, target: str, cases: Sequence[Case], output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, Compiler(kiln, target) as compiler:
        root, archive = Path(scratch, "kiln-gpu-check"), Path(scratch, "archive")
        root.mkdir()
        copy_programs(kiln, root)
        write_cases(cases, root, Path(scratch), compiler)
        plan = {"target": target, "cases": [case.name for case in cases]}
        (root / "plan.json").write_text(json.dumps(plan))
        with tarfile.open(archive, "w:gz", compresslevel=6) as writer:
            writer.add(root, root.name)
        size, unpacked = archive.stat().st_size, sum(p.stat().st_size for p in root.rglob("*"))
        if size >= MAX_BYTES:
            raise BenchError(
                f"the bundle has {size >> 20} MiB, and must be under {MAX_BYTES >> 20}"
            )
        shutil.move(archive, output)
    print(f"Wrote {output}: {size / 2**20:.1f} MiB, {unpacked / 2**20:.1f} unpacked.")
    print(f"On a machine with a GPU: tar xf {output.name} && {root.name}/check")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__)
    default = Path("kiln-gpu-check.tar.gz")
    parser.add_argument(
        "-o", type=Path, default=default, metavar="FILE", help=f"default: {default}"
    )
    parser.add_argument("--target", default="cuda:sm_80", help="default: cuda:sm_80")
    parser.add_argument("--brief", action="store_true", help="only the first case of parity")
    add_selection_flags(parser)
    arguments = parser.parse_args()
    if arguments.brief and (arguments.only or arguments.case):
        parser.error("--brief chooses the case itself, so drop --only and --case")
    if not arguments.target.startswith("cuda:"):
        parser.error("--target must be a GPU's, such as cuda:sm_90")
    if not arguments.o.parent.is_dir() or arguments.o.is_dir():
        parser.error(f"-o: {arguments.o} is not a file in an existing directory")
    kiln = Path(os.environ["KILN_BIN"], "kiln").resolve()
    cases = select(list_cases(arguments.target), parser, arguments)
    pack(kiln, arguments.target, cases[:1] if arguments.brief else cases, arguments.o)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        print(f"tools/gpu-check: error: {error}", file=sys.stderr)
        sys.exit(2)
