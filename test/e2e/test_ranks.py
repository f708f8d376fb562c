"""Starting, stopping and resuming a job of several ranks, and all that can go wrong with one."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness.answers import write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.ranks import MPIRUN, await_exits, finish, process_of_rank, read_until, start
from harness.training import checkpoint_steps, labelled_questions, logged, weights

STEPS = 200
FLAGS = ("--max_steps", STEPS, "--logging_steps", 1, "--adam_epsilon", 1e-6, "-b", 2)
RESUME = ("--resume_from_checkpoint", "True")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_checkpoint(
        random_model(heads=6, layers=1, inner=132), tmp_path_factory.mktemp("model")
    )


@pytest.fixture(scope="module")
def compiled(kiln, model, tmp_path_factory):
    def compile_model(*flags):
        artifact = tmp_path_factory.mktemp("artifact") / "a.pef"
        kiln("compile", "--model_name_or_path", model, "-O1", *flags, "-o", artifact)
        return artifact

    return compile_model


@pytest.fixture(scope="module")
def pair(compiled):
    return compiled("--tensor-parallel", 2)


@pytest.fixture(scope="module")
def training(training_command, pair):
    """The arguments that train on two ranks, less the output directory."""
    return (*training_command, *FLAGS, "-p", pair, "--save_steps", 10)


@pytest.fixture(scope="module")
def unbroken(kiln, training, tmp_path_factory):
    directory = tmp_path_factory.mktemp("unbroken")
    process = kiln(*training, "--output_dir", directory)
    assert process.stderr.count("training on") == 1
    assert "train_loss" in json.loads(process.stdout)
    return directory


@pytest.mark.parametrize("victim", [0, 1, "launcher"])
def test_a_death_ends_the_job_and_it_resumes(kiln, training, unbroken, tmp_path, victim):
    command = (*training, *RESUME, "--output_dir", tmp_path)
    with start(kiln.path, *command) as job:
        assert read_until(job, "saved")
        os.kill(job.pid if victim == "launcher" else process_of_rank(victim, tmp_path), 9)
        messages = finish(job, tmp_path)
    if victim != "launcher":
        assert job.returncode == 1 and f"kiln: error: rank {victim} was killed" in messages
    assert 10 <= checkpoint_steps(tmp_path)[-1] < STEPS
    kiln(*command)
    assert weights(tmp_path) == weights(unbroken)


def test_a_launcher_that_is_late_to_look_names_the_rank_that_died_first(kiln, training, tmp_path):
    with start(kiln.path, *training, "--output_dir", tmp_path) as job:
        assert read_until(job, "step 3/")
        job.send_signal(signal.SIGSTOP)
        os.kill(process_of_rank(1, tmp_path), signal.SIGKILL)
        try:
            await_exits(tmp_path, but=[job.pid])
        finally:
            job.send_signal(signal.SIGCONT)
        assert "rank 1 was killed" in finish(job, tmp_path)


@pytest.mark.parametrize("receivers", [["launcher"], [1], ["launcher", 0, 1]], ids=str)
def test_an_interrupt_saves_and_stops(kiln, training, tmp_path, receivers):
    with start(kiln.path, *training, "--save_steps", STEPS, "--output_dir", tmp_path) as job:
        assert read_until(job, "step 3/")
        for pid in [
            job.pid if r == "launcher" else process_of_rank(r, tmp_path) for r in receivers
        ]:
            os.kill(pid, signal.SIGTERM)
        assert "--resume_from_checkpoint True" in finish(job, tmp_path)
    (step,) = checkpoint_steps(tmp_path)
    assert job.returncode == 130 and 3 <= step < STEPS


def test_a_checkpoint_moves_between_meshes(kiln, training_command, compiled, tmp_path):
    meshes = {1: compiled(), 2: compiled("--n-chips", 2, "-ws", 2, "--shard-optimizer")}
    command = (*training_command, *FLAGS, "--max_steps", 12, "--save_steps", 5)
    for replicas, artifact in meshes.items():
        batch = ("-b", 4 // replicas)
        whole, resumed = tmp_path / f"whole{replicas}", tmp_path / f"resumed{replicas}"
        kiln(*command, *batch, "-p", artifact, "--output_dir", whole)
        resume = ("--resume_from_checkpoint", whole / "checkpoint-5", "--output_dir", resumed)
        assert "keeps its 4" in kiln(*command, *batch, "-p", meshes[3 - replicas], *resume).stderr
        assert logged(resumed, "loss") == pytest.approx(logged(whole, "loss"), rel=1e-4)
        for file in ["model.safetensors", "checkpoint-10/optimizer.safetensors"]:
            found, expected = load_file(resumed / file), load_file(whole / file)
            assert found.keys() == expected.keys()
            for name in (name for name in expected if "key.bias" not in name):
                error = np.linalg.norm(found[name] - expected[name])
                assert error <= 1e-3 * np.linalg.norm(expected[name]) + 1e-7, name


def test_a_pipe_gets_each_answer_and_the_status_of_bad_lines(kiln, pair):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([kiln.path, "run", "-p", pair, "--input", "-"], **pipes) as job:
        for line, key in [('{"question": "who", "context": "ada"}', "answer"), ("{", "error")]:
            print(line, file=job.stdin, flush=True)
            assert key in json.loads(job.stdout.readline())
    assert job.returncode == 2


def test_an_error_is_reported_once(kiln, training, tmp_path):
    process = kiln.fails(*training, "--train_file", tmp_path / "none", "--output_dir", tmp_path)
    assert process.stderr.count("kiln: error") == 1


def test_without_mpi(kiln, training, tiny_artifact):
    kiln.fails(*training, saying="needs Open MPI", status=1, env={"PATH": "/nowhere"})
    assert kiln.answer(tiny_artifact, [{"question": "a", "context": "b"}], env={"PATH": "/nowhere"})


def test_flags_must_agree_with_the_mesh(kiln, training):
    kiln.fails(*training, "--tensor-parallel", 4, saying=["contradicts", "--tensor_parallel 4"])


@pytest.mark.parametrize(
    "fault",
    ["count", "data", *(pytest.param(f, marks=pytest.mark.full) for f in ("artifact", "flag"))],
)
def test_ranks_that_do_not_belong_together(kiln, training, compiled, tmp_path, fault):
    rank = ("-n", 1, kiln.path, *training, "--output_dir", tmp_path / "out")
    other = write_lines(tmp_path / "other.jsonl", labelled_questions(30, seed=2))
    second, saying = {
        "count": lambda: ((":", *rank), "the launcher started 3"),
        "artifact": lambda: (("-p", compiled("--n-chips", 2, "--bf16")), "rank 1: the artifact"),
        "data": lambda: (("--train_file", other), "rank 1: --train_file is not the same"),
        "flag": lambda: (("--seed", 1), "rank 1: --seed is not the same"),
    }[fault]()
    with start(*MPIRUN, *rank, ":", *rank, *second) as job:
        messages = finish(job, tmp_path)
    assert job.returncode == 2 and saying in messages and messages.count("kiln: error") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "rules", "saying"),
    [
        (("--n-chips", 4), [], ["--tensor-parallel: ", "self.query", "6 heads", "4 ranks"]),
        (("--n-chips", 3), [{"match": "qa_outputs", "shard": "column"}], ["d.json:1: qa_outputs"]),
        (("--data-parallel",), [], "needs -ws N"),
    ],
)
def test_an_impossible_mesh(kiln, model, tmp_path, flags, rules, saying):
    (tmp_path / "d.json").write_text(json.dumps({"rules": rules}))
    files = ("--decisions", tmp_path / "d.json", "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--model_name_or_path", model, *flags, *files, saying=saying)


def test_explain_and_dumped_decisions(kiln, model, pair, tmp_path):
    text = kiln("inspect", pair, "--explain").stdout
    assert "self.query.weight [72, 72]: dimension 0 sharded, [36, 72] on each rank" in text
    assert f"all_reduce over tensor, {2048 * 72 * 4} bytes: bert.encoder.layer.0.output" in text
    kiln("inspect", pair, "--dump-decisions", tmp_path / "d.json")
    again = ("--decisions", tmp_path / "d.json", "-o", tmp_path / "a.pef")
    kiln("compile", "--model_name_or_path", model, *again)
    first, second = (json.loads(kiln("inspect", "--json", p).stdout) for p in (pair, again[-1]))
    assert first["segments"] == second["segments"]


@pytest.fixture
def two_hosts(tmp_path):
    """The start of an `mpirun` command for two network namespaces that only a cable joins."""
    names = [f"kiln{os.getpid()}{side}" for side in "ab"]

    def ip(*words):
        return subprocess.run(["ip", *words], capture_output=True).returncode == 0

    if not shutil.which("ip") or not ip("netns", "add", names[0]):
        pytest.skip("network namespaces cannot be made here")
    try:
        assert ip("netns", "add", names[1])
        far_end = ("peer", "cable", "netns", names[1])
        assert ip("-n", names[0], "link", "add", "cable", "type", "veth", *far_end)
        for number, name in enumerate(names, 1):
            assert ip("-n", name, "address", "add", f"192.0.2.{number}/24", "dev", "cable")
            assert all(ip("-n", name, "link", "set", link, "up") for link in ("cable", "lo"))
        # In place of ssh. MPI tells machines apart by their names.
        agent = tmp_path / "agent"
        agent.write_text(
            f'#!/bin/sh\nshift\nexec ip netns exec {names[1]} unshare -u sh -c "hostname far; $*"\n'
        )
        agent.chmod(0o755)
        settings = (
            "--mca",
            "plm_rsh_agent",
            agent,
            "--mca",
            "btl",
            "self,tcp",
            "--mca",
            "pml",
            "ob1",
        )
        hosts = ("--bind-to", "none", "--host", "192.0.2.1,192.0.2.2")
        yield ("ip", "netns", "exec", names[0], *MPIRUN[:2], *settings, *hosts)
    finally:
        for name in names:
            ip("netns", "delete", name)


def test_two_hosts_over_tcp(kiln, training, unbroken, two_hosts, tmp_path):
    directory = tmp_path / "out"
    command = (*two_hosts, kiln.path, *training, *RESUME, "--output_dir", directory)
    with start(*command) as job:
        assert read_until(job, "saved")
        ranks = [process_of_rank(rank, directory) for rank in (0, 1)]
        assert len({os.stat(f"/proc/{pid}/ns/net").st_ino for pid in ranks}) == 2  # noqa: PTH116
        os.kill(ranks[1], signal.SIGKILL)
        finish(job, directory)
    assert job.returncode != 0 and checkpoint_steps(directory)[-1] < STEPS
    with start(*command) as job:
        assert "resuming from" in job.stderr.read()
    assert job.returncode == 0 and weights(directory) == weights(unbroken)
