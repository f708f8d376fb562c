"""The wheels of tools/wheel work on a system that has glibc 2.28 and nothing else, and pip can
build one from a git URL. A first run builds Kiln twice."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harness.answers import random_questions
from harness.command import Kiln
from harness.signals import save_wav2vec2, sound, write_sound

pytestmark = pytest.mark.full

ROWS = random_questions(4)
ANSWER = """
import json, sys, kiln
model = kiln.load(sys.argv[1]) if sys.argv[1].endswith(".pef") else kiln.compile(sys.argv[1])
print(json.dumps(model.answer(json.loads(sys.argv[2]))))
"""


def run(*command):
    """The build's package, on the tests' PYTHONPATH, must not hide the installed one."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(list(map(str, command)), text=True, env=environment)


@pytest.fixture(scope="module")
def conda():
    client = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if not client or not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap, and micromamba, mamba or conda")
    return client


@pytest.fixture(scope="module")
def wheels(conda, repository, tmp_path_factory):
    """Each wheel's path, by its name."""
    directory = tmp_path_factory.mktemp("wheels")
    run(repository / "tools/wheel", directory)
    return {path.name.split("-")[0]: path for path in directory.iterdir()}


class OldSystem:
    """A Python with one wheel, in a root that has only the libraries that manylinux promises.
    It has no network, and of this system's files it sees only the tests' temporary directory."""

    def __init__(self, conda, toolchain, temporary, version, wheel):
        home = temporary.mktemp("old_system")
        prefix, libraries = home / "prefix", home / "lib64"
        channel = ("--override-channels", "--channel", "conda-forge")
        run(conda, "create", "-qy", "--prefix", prefix, *channel, f"python={version}", "pip")
        run(prefix / "bin/python", "-m", "pip", "install", "--only-binary", ":all:", wheel)
        shutil.copytree(toolchain / "x86_64-conda-linux-gnu/sysroot/lib64", libraries)
        for name in "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1":
            shutil.copy(toolchain / "lib" / name, libraries)

        shared = temporary.getbasetemp()
        root = f"--ro-bind {libraries} /lib64 --proc /proc --dev /dev --ro-bind /sys /sys"
        root += f" --tmpfs /tmp --bind {shared} {shared} --unshare-net"
        root += f" --clearenv --setenv HOME {home}"
        for name in "kiln", "python":
            (home / name).write_text(f'#!/bin/sh\nexec bwrap {root} {prefix}/bin/{name} "$@"\n')
            (home / name).chmod(0o755)
        self.kiln, self.python = Kiln(home / "kiln"), Kiln(home / "python")
        assert "2.28" in self.python("-c", "import os; print(os.confstr(2))").stdout

    def answer_in_python(self, model, rows):
        return json.loads(self.python("-c", ANSWER, model, json.dumps(rows)).stdout)


@pytest.fixture(scope="module")
def old_system(conda, repository, tmp_path_factory):
    return lambda *what: OldSystem(conda, repository / ".manylinux", tmp_path_factory, *what)


@pytest.fixture(scope="module", params=["3.11", "3.14"])
def complete(old_system, wheels, request):
    return old_system(request.param, f"{wheels['kiln']}[arrow]")


@pytest.fixture(scope="module")
def runtime(old_system, wheels):
    return old_system("3.12", wheels["kiln_runtime"])


@pytest.fixture(scope="module")
def expected(kiln, tiny_artifact):
    """The answers of the ordinary build."""
    answers = kiln.answer(tiny_artifact, ROWS)
    return [answer | {"score": pytest.approx(answer["score"], rel=1e-4)} for answer in answers]


@pytest.mark.parametrize("name", ["kiln", "kiln_runtime"])
def test_auditwheel_accepts_it(wheels, repository, name):
    assert wheels[name].name.endswith("-cp311-abi3-manylinux_2_28_x86_64.whl")
    report = run(repository / ".manylinux/bin/auditwheel", "show", wheels[name])
    assert 'platform tag: "manylinux_2_28_x86_64"' in " ".join(report.split())


def test_it_compiles_and_answers(complete, tiny_bert, expected, tmp_path):
    artifact = complete.kiln.compile(tiny_bert, tmp_path / "a.pef")
    assert complete.kiln.answer(artifact, ROWS) == expected
    assert complete.answer_in_python(tiny_bert, ROWS) == expected


@pytest.mark.parametrize("target", ["aarch64", "cuda:sm_80"])
def test_it_compiles_for_other_machines(complete, tiny_bert, tmp_path, target):
    artifact = complete.kiln.compile(tiny_bert, tmp_path / "a.pef", "--target", target)
    assert target.removeprefix("cuda:") in complete.kiln("inspect", "-p", artifact).stdout


def test_parquet_needs_the_extra(complete, runtime, classifier_artifact, tmp_path):
    import pandas as pd

    pd.DataFrame({"text": ["ada"]}).to_parquet(tmp_path / "a.parquet")
    command = ("run", "-p", classifier_artifact, "--input")
    assert "label" in json.loads(complete.kiln(*command, tmp_path / "a.parquet").stdout)
    runtime.kiln.fails(*command, tmp_path / "a.parquet", saying="pyarrow", status=1)
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-20])
    complete.kiln.fails(*command, tmp_path / "cut.parquet", saying="cut.parquet")


def test_the_runtime_answers_and_names_the_compiler(runtime, tiny_bert, tiny_artifact, expected):
    assert runtime.kiln.answer(tiny_artifact, ROWS) == expected
    assert runtime.answer_in_python(tiny_artifact, ROWS) == expected
    advice = "the wheel kiln in place of kiln-runtime"
    runtime.kiln.fails("serve", tiny_bert, saying=advice, status=1)
    assert advice in runtime.python("-c", ANSWER, tiny_bert, status=1).stderr


def test_audio_needs_nothing_else(kiln, runtime, tmp_path):
    save_wav2vec2(tmp_path, num_hidden_layers=1)
    artifact = kiln.compile(tmp_path, tmp_path / "a.pef", "-O1")
    write_sound(tmp_path / "a.wav", sound(0.5))
    rows = []
    for suffix in "flac", "mp3", "ogg", "opus", "m4a", "aiff":
        path = tmp_path / f"a.{suffix}"
        run("ffmpeg", "-v", "error", "-i", tmp_path / "a.wav", "-ar", 48000, path)
        rows.append({"audio": str(path)})
    texts = [answer["text"] for answer in kiln.answer(artifact, rows)]
    assert all(texts)
    assert [answer["text"] for answer in runtime.kiln.answer(artifact, rows)] == texts

    (tmp_path / "cut.flac").write_bytes((tmp_path / "a.flac").read_bytes()[:20])
    rows.append({"audio": str(tmp_path / "cut.flac")})
    *answers, damaged = runtime.answer_in_python(artifact, rows)
    assert [answer["text"] for answer in answers] == texts
    assert "damaged" in damaged["error"]


def test_the_hub_names_its_library(complete, tmp_path):
    command = ("compile", "--model_name_or_path", "kiln/absent", "-o", tmp_path / "a.pef")
    complete.kiln.fails(*command, saying="libcurl4", status=1)


def test_pip_builds_from_a_git_url(repository, tiny_bert, expected, tmp_path):
    """This builds the last commit, without the changes since."""
    if (repository / ".toolchain").exists():
        pytest.skip("a clone does not have this checkout's conda toolchain")
    run(sys.executable, "-m", "venv", tmp_path)
    commit = run("git", "-C", repository, "rev-parse", "HEAD").strip()
    run(tmp_path / "bin/pip", "install", f"git+file://{repository}@{commit}")
    installed = Kiln(tmp_path / "bin/kiln")
    artifact = installed.compile(tiny_bert, tmp_path / "a.pef", env={"PYTHONPATH": None})
    answers = run(tmp_path / "bin/python", "-c", ANSWER, artifact, json.dumps(ROWS))
    assert json.loads(answers) == expected
