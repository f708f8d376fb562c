"""A training run that is killed or interrupted, and resumed, ends as an unbroken one does."""

import json
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from harness.answers import write_lines
from harness.training import checkpoint_steps, labelled_questions, logged, read_json

FLAGS = ("--warmup_steps", 5, "--weight_decay", 0.1, "--logging_steps", 3, "--max_steps", 100)
RESUME = ("--resume_from_checkpoint", "True")


def start(kiln, *arguments):
    """The small pipe keeps the process from running far ahead of the messages that were read."""
    command = [kiln.path, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, pipesize=4096
    )


def read_until(process, words):
    return any(words in line for line in process.stderr)


def assert_same_run(directory, unbroken):
    for name in ["model.safetensors", "checkpoint-100/optimizer.safetensors"]:
        assert (directory / name).read_bytes() == (unbroken / name).read_bytes()
    for key in ["loss", "grad_norm", "learning_rate", "train_loss"]:
        assert logged(directory, key) == logged(unbroken, key)


@pytest.fixture(scope="module")
def unbroken(kiln, training_command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("unbroken")
    flags = ("--save_steps", 35, "--eval_steps", 2, "--output_dir", directory)
    kiln(*training_command, *FLAGS, *flags)
    return directory


def kill_at_random(process, incoming, draw):
    """Kills it while it starts, while it trains, or while it saves."""
    moment = draw.choice(["start", "step", "step", "save", "save"])
    if moment != "start":
        read_until(process, draw.choice(["training on", "saved"]))
    deadline = time.monotonic() + 1
    while moment == "save" and not incoming.exists() and time.monotonic() < deadline:
        pass
    time.sleep(draw.random() * (0.001 if moment == "save" else 0.02))
    process.kill()


def test_twenty_kills(kiln, training_command, unbroken, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    directory = tmp_path / "out"
    incoming = directory / ".kiln-incoming"
    flags = ("--save_steps", 2, "--save_total_limit", 2, "--report_to", "tensorboard")
    command = (*training_command, *FLAGS, *RESUME, *flags, "--output_dir", directory)
    whole = {path.name for path in (unbroken / "checkpoint-35").iterdir()}
    draw = random.Random(0)
    kills = kills_while_saving = 0
    while kills < 20 or kills_while_saving < 3:
        assert kills < 500
        with start(kiln, *command, "--threads", draw.randint(1, 3)) as process:
            kill_at_random(process, incoming, draw)
        assert process.returncode in (0, -signal.SIGKILL)
        kills += process.returncode != 0
        kills_while_saving += incoming.exists()
        for checkpoint in directory.glob("checkpoint-*"):
            assert {path.name for path in checkpoint.iterdir()} == whole
        # On a busy machine the kills may come late, and the run may get to its end.
        if (directory / "checkpoint-100").exists():
            kiln(*command)
            assert_same_run(directory, unbroken)
            shutil.rmtree(directory)

    kiln(*command)
    assert_same_run(directory, unbroken)
    assert checkpoint_steps(directory) == [98, 100]
    assert not [*directory.glob(".*"), *directory.rglob("*.tmp")]
    events = EventAccumulator(str(directory / "runs/kiln")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == list(range(3, 100, 3))


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM], ids=lambda s: s.name)
def test_an_interrupt_saves_and_stops(kiln, training_command, unbroken, tmp_path, interrupt):
    command = (*training_command, *FLAGS, *RESUME, "--eval_steps", 2, "--output_dir", tmp_path)
    with start(kiln, *command) as process:
        assert read_until(process, "starts from scratch")
        assert read_until(process, "step 6/100, epoch")
        os.kill(process.pid, interrupt)
        assert "--resume_from_checkpoint True" in process.stderr.read()
    assert process.returncode == 130
    (step,) = checkpoint_steps(tmp_path)
    assert 6 <= step < 100 and not (tmp_path / "model.safetensors").exists()
    kiln(*command)
    assert_same_run(tmp_path, unbroken)
    assert logged(tmp_path, "eval_f1") == logged(unbroken, "eval_f1")


def test_a_named_checkpoint_in_mid_epoch(kiln, training_command, unbroken, tmp_path):
    resume = ("--resume_from_checkpoint", unbroken / "checkpoint-35")
    kiln(*training_command, *FLAGS, *resume, "--output_dir", tmp_path)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("precision", [pytest.param("--bf16", marks=pytest.mark.full), "--fp16"])
def test_resuming_in_16_bits(kiln, training_command, tiny_bert, tmp_path, precision):
    artifact, first, second = tmp_path / "a.pef", tmp_path / "first", tmp_path / "second"
    kiln("compile", "--model_name_or_path", tiny_bert, precision, "-b", 4, "-o", artifact)
    command = (*training_command, *FLAGS, "-p", artifact, "--save_steps", 10)
    kiln(*command, "--output_dir", first)

    # A scale that is far too great: fp16 must skip steps and halve it, across a resume.
    path = first / "checkpoint-10/kiln_state.json"
    path.write_text(json.dumps(read_json(path) | {"loss_scale": 2.0**32}))
    kiln(*command, "--output_dir", first, "--resume_from_checkpoint", path.parent)
    kiln(*command, "--output_dir", second, "--resume_from_checkpoint", first / "checkpoint-20")
    assert_same_run(second, first)
    assert logged(first, "loss")[99] < logged(first, "loss")[3] / 4
    before, after = read_json(path), read_json(second / "checkpoint-100/kiln_state.json")
    skipped = 90 - (after["updates"] - before["updates"])
    assert skipped > 10 if precision == "--fp16" else skipped == 0
    assert after["loss_scale"] == 2**32 / 2**skipped


def test_other_flags_or_data_are_refused(kiln, training_command, unbroken, tiny_bert, tmp_path):
    checkpoint = shutil.copytree(unbroken / "checkpoint-35", tmp_path / "out/checkpoint-35")
    command = (*training_command, *FLAGS, *RESUME, "--output_dir", tmp_path / "out")
    other = write_lines(tmp_path / "other.jsonl", labelled_questions(30, seed=2))
    kiln.fails(*command, "--train_file", other, saying="training examples")
    kiln.fails(*command, "--seed", 1, "-b", 2, saying=["--seed: 42 then, 1 now", "batch size"])
    kiln.fails(*command, "--max_steps", 200, saying=["total steps", "--model_name_or_path"])
    kiln.fails(*command, "--resume_from_checkpoint", tiny_bert, saying="no kiln_state.json")
    os.truncate(checkpoint / "optimizer.safetensors", 100_000)
    kiln.fails(*command, saying="optimizer.safetensors")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["checkpoint-35"]
