"""Builds the bundle of tools/gpu-check, unpacks it, and runs it on the stand-in CUDA libraries."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import heads
import pytest
from safetensors.numpy import load_file, save_file

from gpu_check import cases
from gpu_check.outcome import Status
from gpu_check.scheduler import Job, Scheduler
from harness.standins import StandIns

HANGS = "parity/bert-states-bf16-head64-infer"
CRASHES = "parity/xlm-roberta-score-bf16-head32-infer"
OVERFLOWS = "parity/distilbert-spans-fp16-head64-train"
IS_WRONG = "parity/qwen3-classes-fp32-infer"
IS_RIGHT = "parity/deit-classes-fp32-infer"
SANITIZED = "sanitizer/memcheck-bf16-head32"
TIMED = "timing/tiny-bert-squad-train"
TUNED = "tuning/tiny-bert-24-infer/"
QUICK = [HANGS, CRASHES, OVERFLOWS, IS_WRONG, IS_RIGHT, SANITIZED, TIMED, f"{TUNED}streams-1"]


def choosing(*patterns):
    return [word for pattern in patterns for word in ("--case", pattern)]


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def pack(kiln, repository, directory, *flags):
    env = os.environ | {"KILN_BIN": kiln.path.parent, "KILN_VENV": sys.prefix}
    archive = directory / "bundle.tar.gz"
    subprocess.run([repository / "tools/gpu-check", "-o", archive, *flags], env=env, check=True)
    return archive


class Unpacked:
    """A bundle on a machine that has neither the checkout nor the compiler."""

    def __init__(self, kiln, archive, directory):
        self.gpu = StandIns(kiln, directory / "log")
        subprocess.run(["tar", "xf", archive], cwd=directory, check=True)
        self.directory, self.root = directory, directory / "kiln-gpu-check"
        (directory / "bin").mkdir()
        path = f"{directory / 'bin'}:{Path(sys.executable).parent}:{os.defpath}"
        self.env = {"PATH": path, "HOME": directory, **self.gpu.env}
        write_script(directory / "bin/compute-sanitizer", "echo Device not supported; exit 1")

    def intercept(self, script):
        """Runs `script` before each command of `kiln`, which it may run itself as $kiln."""
        (self.root / "kiln").rename(self.root / "real")
        write_script(self.root / "kiln", f'kiln={self.root}/real\n{script}\nexec $kiln "$@"')

    def check(self, *flags, status):
        """Returns the cases of the JSON file by their names."""
        command = [self.root / "check", "--rehearse", *map(str, flags)]
        assert subprocess.run(command, cwd=self.directory, env=self.env).returncode == status
        report = json.loads((self.directory / "gpu-check.json").read_text())
        return {case["name"]: case for case in report["cases"]}


def statuses(results):
    return {name: case["status"] for name, case in results.items()}


@pytest.fixture(scope="module")
def archive(kiln, repository, tmp_path_factory):
    return pack(kiln, repository, tmp_path_factory.mktemp("bundle"), *choosing(*QUICK))


@pytest.fixture
def bundle(kiln, archive, tmp_path):
    return Unpacked(kiln, archive, tmp_path)


def test_each_planted_fault_is_reported_and_the_rest_finish(bundle):
    weights = bundle.root / OVERFLOWS / "checkpoint/model.safetensors"
    save_file({n: t * (1e6 if "lin1" in n else 1) for n, t in load_file(weights).items()}, weights)
    expected = bundle.root / IS_WRONG / "expected.safetensors"
    save_file({name: 1.001 * tensor for name, tensor in load_file(expected).items()}, expected)
    child = bundle.directory / "child"
    hang = f"*{HANGS}*) sleep 3600 & echo $! >{child}; wait;;"
    bundle.intercept(f'case "$*" in {hang} *{CRASHES}*) kill -SEGV $$;; esac')

    results = bundle.check("--only", "parity", "--only", "sanitizer", "--timeout", 15, status=1)
    assert statuses(results) == {
        HANGS: "timed out",
        CRASHES: "crashed",
        OVERFLOWS: "overflowed",
        IS_WRONG: "failed",
        IS_RIGHT: "passed",
        SANITIZED: "skipped",
    }
    assert "Segmentation fault" in results[CRASHES]["detail"]
    assert "error 0.001 of 0.0001" in results[IS_WRONG]["detail"]
    assert "refuses" in results[SANITIZED]["detail"]
    assert not is_alive(child.read_text().strip())


def test_the_deadline_stops_the_run_and_results_are_written_before_it(bundle):
    seen = bundle.directory / "seen.json"
    hang = f"*{HANGS}*) cp gpu-check.json {seen}; sleep 3600;;"
    bundle.intercept(f'case "$*" in {hang} *) kill -SEGV $$;; esac')
    chosen = choosing(OVERFLOWS, HANGS, IS_RIGHT, TUNED)
    results = bundle.check(*chosen, "--jobs", 1, "--deadline", 6, status=1)
    assert list(statuses(results).values()) == ["crashed", "timed out", *["not run"] * 3]
    assert json.loads(seen.read_text())["cases"][0] == results[OVERFLOWS]


def test_timing_and_tuning(bundle):
    results = bundle.check("--only", "timing", "--only", "tuning", status=0)
    assert statuses(results) == dict.fromkeys([TIMED, f"{TUNED}default", QUICK[-1]], "passed")
    assert "gradient" in results[TIMED]["detail"]
    assert not any("step_ms" in case for case in results.values())
    assert any(kernel["mma"] for kernel in bundle.gpu.events("kernel"))
    assert bundle.gpu.events("graph")


@pytest.mark.full
def test_a_timed_model_that_disagrees_fails(bundle):
    """Kiln is given an artifact that has dropout where PyTorch has none."""
    artifacts = (bundle.root / "models/tiny-bert").glob("*.pef")
    # The two for training have the most code, and dropout adds to it.
    shutil.copy(*sorted(artifacts, key=lambda path: -path.stat().st_size)[:2])
    result = bundle.check("--case", TIMED, status=1)[TIMED]
    assert result["status"] == "failed"
    assert "disagrees with PyTorch" in result["detail"]


def test_a_case_that_is_not_in_the_bundle_is_refused(bundle):
    for flags in ("--case", "modernbert"), ("--only", "optimize"):
        command = [bundle.root / "check", "--rehearse", *flags]
        process = subprocess.run(command, env=bundle.env, capture_output=True, text=True)
        assert process.returncode == 2
        assert flags[1] in process.stderr.splitlines()[-1]


def test_nothing_else_runs_during_a_turn(tmp_path):
    """A job that is still at work after half of the run's time is stopped for the turn."""
    busy = f"echo $$ >{tmp_path}/pid; until [ -e {tmp_path}/state ]; do sleep 0.1; done"
    # The state is `T` once the signal has arrived.
    watch = f"until grep -q ') T' /proc/$(cat {tmp_path}/pid)/stat; do sleep 0.1; done"
    measuring = f"touch $0/ready; read turn; {watch}; touch {tmp_path}/state"
    outcome = json.dumps({"status": "passed", "detail": "", "data": {}})
    finish = f"; echo '{outcome}' >$0/partial; mv $0/partial $0/outcome.json"
    scripts = {"busy": busy, "measuring": measuring}
    jobs = [Job(n, ["sh", "-c", s + finish], os.environ, 60, 60) for n, s in scripts.items()]
    ended = []
    Scheduler(tmp_path, 6, lambda name, end, _: ended.append((name, end.status))).run(jobs, 2)
    assert ended == [("measuring", Status.PASSED), ("busy", Status.PASSED)]


def test_a_slow_compile_does_not_hold_up_the_late_jobs(tmp_path):
    outcome = json.dumps({"status": "passed", "detail": "", "data": {}})
    finish = f"; echo '{outcome}' >$0/partial; mv $0/partial $0/outcome.json"
    slow = f"until [ -e {tmp_path}/tuned ]; do sleep 0.1; done"
    late = f"touch $0/ready; read turn; touch {tmp_path}/tuned"
    jobs = [
        Job("slow", ["sh", "-c", slow + finish], os.environ, 60, 60, takes_slot=False),
        Job("late", ["sh", "-c", late + finish], os.environ, 60, 60, is_late=True),
    ]
    ended = []
    Scheduler(tmp_path, 6, lambda name, end, _: ended.append((name, end.status))).run(jobs, 2)
    assert ended == [("late", Status.PASSED), ("slow", Status.PASSED)]


def test_the_cases_cover_every_family_head_and_head_size():
    names = [case.name for case in cases.list_cases("cuda:sm_90")]
    assert len(names) == len(set(names))
    signals = {"vit", "deit", "wav2vec2", "whisper"}
    assert {case.family for case in cases.PARITY} >= heads.FAMILIES.keys() | signals
    assert {case.head for case in cases.PARITY} >= heads.HEADS.keys()
    trained = {(case.precision, case.head_size) for case in cases.PARITY if case.trains}
    assert trained >= {(half, size) for half in ("bf16", "fp16") for size in (32, 64, 128)}
    assert {precision for precision, _ in trained} >= {"fp32", "tf32"}


@pytest.mark.full
def test_a_brief_bundle_checks_one_model(kiln, repository, tmp_path):
    archive = pack(kiln, repository, tmp_path, "--brief")
    results = Unpacked(kiln, archive, tmp_path).check(status=0)
    assert statuses(results) == {cases.PARITY[0].name: "passed"}


@pytest.mark.full
def test_the_whole_bundle(kiln, repository, tmp_path):
    archive = pack(kiln, repository, tmp_path)
    assert archive.stat().st_size < 30 << 20
    with tarfile.open(archive) as contents:
        assert not any(name.endswith("kiln-compile") for name in contents.getnames())
    limits = "--deadline", 3600, "--timeout", 900
    results = statuses(Unpacked(kiln, archive, tmp_path).check(*limits, status=0))
    assert {name.partition("/")[0] for name in results} == set(cases.STAGES)
    assert results == {n: "skipped" if n.startswith("sanitizer") else "passed" for n in results}
