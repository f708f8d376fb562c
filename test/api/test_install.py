"""What `cmake --install` puts in place serves a C program and the command line, from anywhere."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.answers import random_questions
from harness.command import Kiln


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture(scope="module")
def prefix(kiln, tmp_path_factory):
    """An installation that has been moved."""
    directory = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", kiln.path.parents[1], "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved")


def test_the_c_example_builds_and_answers_on_eight_threads(
    kiln, prefix, repository, tiny_artifact, tmp_path
):
    environment = os.environ | {"CC": "clang-22", "CFLAGS": "-std=c99 -pedantic -Wall -Werror"}
    source, found = repository / "examples/c", f"-DCMAKE_PREFIX_PATH={prefix}"
    run("cmake", "-GNinja", "-S", source, "-B", tmp_path, found, env=environment)
    run("cmake", "--build", tmp_path)
    rows = random_questions(8)
    lines = run(tmp_path / "answer", tiny_artifact, *map(json.dumps, rows)).splitlines()
    assert list(map(json.loads, lines)) == kiln.answer(tiny_artifact, rows)


def test_no_program_looks_for_libraries_in_the_current_directory(kiln, prefix):
    for directory in [Path(kiln.path).parent, prefix / "bin"]:
        for name in ["kiln", "kiln-compile"]:
            (paths,) = re.findall(r"path: \[(.*)\]", run("readelf", "--dynamic", directory / name))
            assert all(path.startswith(("/", "$ORIGIN/")) for path in paths.split(":")), paths


def test_the_installed_runtime_finds_arrow(prefix, classifier_artifact, tmp_path):
    import pandas as pd

    pd.DataFrame({"text": ["ada"]}).to_parquet(tmp_path / "a.parquet")
    command = ("run", "-p", classifier_artifact, "--input", tmp_path / "a.parquet")
    assert "label" in json.loads(Kiln(prefix / "bin/kiln")(*command).stdout)


def test_the_installed_compiler_starts(prefix, tmp_path):
    command = ("compile", "--model_name_or_path", tmp_path, "-o", tmp_path / "a.pef")
    Kiln(prefix / "bin/kiln").fails(*command, saying="config.json")


def test_the_library_exports_its_header_and_nothing_else(prefix):
    (library,) = prefix.glob("lib*/**/libkiln.so")
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    header = (prefix / "include/kiln/kiln.h").read_text()
    assert "kilnLoad" in exported
    assert [name for name in exported if f"{name}(" not in header] == []
