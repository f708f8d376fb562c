"""Runs clang-tidy on the fewest translation units of build/ that cover every new C++ file.

Most of clang-tidy's time goes on headers, so a unity build, where a library is one unit, is checked
many times faster than its files would be one by one.
"""

import argparse
import functools
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUILD = Path("build").resolve()
INCLUDE_ROOTS = Path(), Path("test/unit/fixtures")
INCLUDE = re.compile(r'^\s*#\s*include "([^"]+)"', re.MULTILINE)
# With no branch to compare with, the commits this close to HEAD count as one piece of work.
RECENT_SECONDS = 6 * 3600


def git(*arguments: str) -> str:
    """Returns what git prints, or nothing if it fails."""
    process = subprocess.run(["git", *arguments], capture_output=True, text=True)
    return process.stdout.strip() if process.returncode == 0 else ""


def base_commit() -> str:
    """The last commit that is not new, or nothing if all are."""
    fork = git("merge-base", "HEAD", "origin/main")
    if fork and fork != git("rev-parse", "HEAD"):
        return fork
    head_time = int(git("show", "--no-patch", "--format=%ct", "HEAD") or 0)
    return git("rev-list", "-1", f"--min-age={head_time - RECENT_SECONDS}", "HEAD")


def changed_files(base: str) -> set[Path]:
    """The files of the working tree that differ from commit `base`; all of them without a base."""
    tracked = git("diff", "-z", "--name-only", base) if base else git("ls-files", "-z")
    untracked = git("ls-files", "-z", "--others", "--exclude-standard")
    paths = (Path(name).resolve() for name in f"{tracked}\0{untracked}".split("\0"))
    return {path for path in paths if path.is_file()}


@dataclass(frozen=True)
class Unit:
    source: Path
    # The flags of a unit that CMake's compilation database lacks.
    flags: tuple[str, ...] = ()


@functools.cache
def files_in(source: Path) -> frozenset[Path]:
    """`source` and all that it includes from this project."""
    found, pending = {source}, [source]
    while pending:
        file = pending.pop()
        for name in INCLUDE.findall(file.read_text()):
            for path in ((root / name).resolve() for root in (file.parent, *INCLUDE_ROOTS)):
                if path.is_file() and path not in found:
                    found.add(path)
                    pending.append(path)
    return frozenset(found)


def library_units() -> list[Unit]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    sources = {Path(entry["file"]).resolve() for entry in entries}
    return [Unit(source) for source in sorted(sources) if not source.name.startswith("cmake_pch")]


def freestanding_units() -> list[Unit]:
    """The kernels and their tests, which custom commands compile."""
    edges = json.loads(subprocess.check_output(["ninja", "-C", BUILD, "-t", "compdb"]))
    units = []
    for command in (part for edge in edges for part in edge["command"].split(" && ")):
        words = shlex.split(command) if "-ffreestanding" in command else []
        sources = [word for word in words if word.endswith(".cpp")]
        flags = tuple(word for word in words[1:] if word not in sources)
        units += [Unit(Path(source).resolve(), flags) for source in sources]
    return units


def cover(files: set[Path], units: list[Unit]) -> tuple[list[Unit], set[Path]]:
    """Greedily picks units that include `files`. Also returns the files that no unit includes."""
    chosen: list[Unit] = []
    left = set(files)
    while True:
        best = max(units, key=lambda unit: len(left & files_in(unit.source)))
        if not left & files_in(best.source):
            return chosen, left
        chosen.append(best)
        left -= files_in(best.source)


def is_tidy(unit: Unit) -> bool:
    flags = ["--", *unit.flags] if unit.flags else ["-p", str(BUILD)]
    command = ["clang-tidy-22", "--quiet", "--config-file=.clang-tidy", str(unit.source), *flags]
    process = subprocess.run(command, capture_output=True, text=True)
    verdict = f"FAILED\n{process.stdout}{process.stderr}" if process.returncode else "ok"
    print(f"{os.path.relpath(unit.source)}: {verdict}", flush=True)
    return process.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="check old code too")
    files = changed_files("" if parser.parse_args().all else base_commit())
    if Path(".clang-tidy").resolve() in files:
        files = changed_files("")
    files = {file for file in files if file.suffix in (".cpp", ".h")}

    units, unbuilt = cover(files, library_units() + freestanding_units())
    print(f"{len(files)} files in {len(units)} translation units", flush=True)
    for file in sorted(unbuilt):
        print(f"{os.path.relpath(file)}: not checked, because this build does not compile it")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(is_tidy, units))) else 1


if __name__ == "__main__":
    sys.exit(main())
