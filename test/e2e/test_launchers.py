"""Two ranks give the answers of one under Open MPI and MPICH, and `srun` also starts lone jobs."""

import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness.answers import random_questions, write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.ranks import (
    MPIRUN,
    finish,
    process_of_rank,
    read_until,
    start,
    status_field,
    wait_until,
)
from harness.texts import assert_same
from harness.training import checkpoint_steps, logged

ROWS = random_questions(6)


@pytest.fixture(params=["Open MPI", "MPICH"])
def mpi(request, tmp_path):
    """The start of a launcher's command, and a PATH on which `mpirun` is that launcher."""
    if request.param == "Open MPI":
        return MPIRUN, os.environ["PATH"]
    if not (hydra := shutil.which("mpiexec.hydra")):
        pytest.skip("MPICH is not installed")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mpirun").symlink_to(hydra)
    return (hydra,), f"{tmp_path / 'bin'}:{os.environ['PATH']}"


@pytest.fixture(scope="module")
def undropped(kiln, tmp_path_factory):
    """A model without dropout, compiled for training on one rank and on two meshes of two."""
    directory = tmp_path_factory.mktemp("undropped")
    settings = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = save_checkpoint(random_model(heads=4, layers=1, **settings), directory / "model")
    meshes = {"one": (), "tensor": ("--n-chips", 2), "data": ("-ws", 2, "--shard-optimizer")}
    for name, flags in meshes.items():
        kiln(
            "compile", "--model_name_or_path", model, "-O1", *flags, "-o", directory / f"{name}.pef"
        )
    return {name: directory / f"{name}.pef" for name in meshes}


def launch(*command):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_two_ranks_answer_as_one(kiln, undropped, mpi, tmp_path):
    launcher, path = mpi
    expected = kiln.answer(undropped["one"], ROWS)
    command = ("run", "-p", undropped["tensor"], "--input", write_lines(tmp_path / "a.jsonl", ROWS))
    for lines in (
        launch(*launcher, "-n", 2, kiln.path, *command),
        kiln(*command, env={"PATH": path}).stdout,
    ):
        assert_same(list(map(json.loads, lines.splitlines())), expected, 1e-4)
    process = kiln.fails(*command, "--input", tmp_path / "none", env={"PATH": path}, saying="none")
    assert process.stderr.count("kiln: error") == 1


@pytest.mark.parametrize(("mesh", "batch"), [("tensor", 4), ("data", 2)])
def test_two_ranks_train_as_one(kiln, training_command, undropped, mpi, tmp_path, mesh, batch):
    command = (*training_command, "--max_steps", 5, "--logging_steps", 1, "--adam_epsilon", 1e-4)
    kiln(*command, "-p", undropped["one"], "-b", 4, "--output_dir", tmp_path / "one")
    two = ("-p", undropped[mesh], "-b", batch, "--output_dir", tmp_path / "two")
    assert "train_loss" in json.loads(launch(*mpi[0], "-n", 2, kiln.path, *command, *two))
    assert logged(tmp_path / "two", "loss") == pytest.approx(
        logged(tmp_path / "one", "loss"), rel=1e-4
    )
    found, expected = (load_file(tmp_path / name / "model.safetensors") for name in ("two", "one"))
    for name, tensor in expected.items():
        assert np.allclose(found[name], tensor, atol=1e-4), name


@pytest.mark.parametrize("stop", ["interrupt", "death", "death after an interrupt"])
def test_a_job_that_kiln_launched_stops_cleanly(
    kiln, training_command, undropped, mpi, tmp_path, monkeypatch, stop
):
    monkeypatch.setenv("PATH", mpi[1])
    output = tmp_path / "out"
    flags = (
        "-p",
        undropped["tensor"],
        "--max_steps",
        2000,
        "--logging_steps",
        1,
        "--output_dir",
        output,
    )
    with start(kiln.path, *training_command, *flags) as job:
        assert read_until(job, "step 3/")
        if stop == "interrupt":
            job.send_signal(signal.SIGINT)
        elif stop == "death":
            os.kill(process_of_rank(1, output), signal.SIGKILL)
        else:
            leader = process_of_rank(0, output)
            os.kill(leader, signal.SIGSTOP)
            wait_until(lambda: status_field(leader, "State") == "T")
            job.send_signal(signal.SIGINT)
            # The launcher has passed the interrupt on once a signal is pending.
            wait_until(lambda: int(status_field(leader, "ShdPnd"), 16))
            os.kill(leader, signal.SIGKILL)
        messages = finish(job, output)
    if stop == "interrupt":
        assert job.returncode == 130 and len(checkpoint_steps(output)) == 1, messages
    else:
        rank = 1 if stop == "death" else 0
        assert job.returncode == 1 and f"kiln: error: rank {rank}" in messages, messages


def test_srun_starts_independent_jobs_of_a_one_rank_artifact(kiln, tiny_artifact):
    expected = kiln.answer(tiny_artifact, ROWS)
    for task in range(4):
        slurm = {"SLURM_PROCID": task, "SLURM_STEP_NUM_TASKS": 4, "PMI_RANK": task, "PMI_SIZE": 4}
        assert kiln.answer(tiny_artifact, ROWS[task:], env=slurm) == expected[task:]


def test_the_documented_mpirun_command_uses_all_cores(kiln, tiny_artifact, repository):
    (flags,) = re.findall(r"^mpirun (.*?) -n ", (repository / "docs/sharding.md").read_text(), re.M)
    command = (kiln.path, "profile", tiny_artifact, "--steps", 1, "--json", "-")
    launched = json.loads(launch(*MPIRUN, *flags.split(), "-n", 1, *command))
    assert launched["machine"]["threads"] == json.loads(launch(*command))["machine"]["threads"]
