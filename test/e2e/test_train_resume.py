"""A training run that is killed or interrupted, and resumed, ends as an unbroken one does."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from harness.answers import write_lines
from harness.training import checkpoint_steps, labelled_questions, logged, read_json, weights

FLAGS = ("--warmup_steps", 5, "--weight_decay", 0.1, "--logging_steps", 3, "--max_steps", 100)
RESUME = ("--resume_from_checkpoint", "True")


def start(kiln, *arguments):
    command = [kiln.path, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def read_until(process, words):
    assert any(words in line for line in process.stderr), f"it never said '{words}'"


def assert_same_run(folder, unbroken):
    assert weights(folder) == weights(unbroken)
    for name in ["optimizer.safetensors", "kiln_state.json"]:
        last = f"checkpoint-100/{name}"
        assert (folder / last).read_bytes() == (unbroken / last).read_bytes()
    for key in ["loss", "grad_norm", "learning_rate", "train_loss"]:
        assert logged(folder, key) == logged(unbroken, key)


@pytest.fixture(scope="module")
def unbroken(kiln, training_command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    flags = ("--save_steps", 35, "--eval_steps", 2, "--output_dir", folder)
    kiln(*training_command, *FLAGS, *flags)
    return folder


def test_twenty_kills(kiln, training_command, unbroken, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    flags = ("--save_steps", 2, "--save_total_limit", 2, "--report_to", "tensorboard")
    command = (*training_command, *FLAGS, *RESUME, *flags, "--output_dir", tmp_path)
    incoming = tmp_path / ".kiln-incoming"
    draw = random.Random(0)
    kills = kills_while_saving = 0
    while kills < 20 or kills_while_saving < 5:
        with start(kiln, *command, "--threads", draw.randint(1, 3)) as process:
            if draw.random() < 0.8:
                read_until(process, "training on")
                if draw.random() < 0.5:
                    read_until(process, "saved")
            aims_at_a_save = kills % 2 == 1
            while aims_at_a_save and process.poll() is None and not incoming.exists():
                pass
            time.sleep(draw.random() * (0.001 if aims_at_a_save else 0.01))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        kills += 1
        kills_while_saving += incoming.exists()
        for step in checkpoint_steps(tmp_path):
            found = {path.name for path in (tmp_path / f"checkpoint-{step}").iterdir()}
            assert found == {path.name for path in (unbroken / "checkpoint-35").iterdir()}

    assert "resuming from" in kiln(*command).stderr
    assert_same_run(tmp_path, unbroken)
    assert checkpoint_steps(tmp_path) == [98, 100]
    assert not [*tmp_path.glob(".*"), *tmp_path.rglob("*.tmp")]
    events = EventAccumulator(str(tmp_path / "runs/kiln")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == list(range(3, 100, 3))


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM], ids=lambda s: s.name)
def test_an_interrupt_saves_and_stops(kiln, training_command, unbroken, tmp_path, interrupt):
    command = (*training_command, *FLAGS, *RESUME, "--eval_steps", 2, "--output_dir", tmp_path)
    with start(kiln, *command) as process:
        read_until(process, "starts afresh")
        read_until(process, "step 6/100, epoch")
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


@pytest.mark.parametrize("precision", ["--bf16", "--fp16"])
def test_resuming_in_16_bits(kiln, training_command, tiny_bert, tmp_path, precision):
    artifact, first, second = tmp_path / "a.pef", tmp_path / "first", tmp_path / "second"
    kiln("compile", "--model_name_or_path", tiny_bert, precision, "-b", 4, "-o", artifact)
    command = (*training_command, *FLAGS, "-p", artifact, "--save_steps", 35)
    kiln(*command, "--output_dir", first)
    kiln(*command, "--output_dir", second, "--resume_from_checkpoint", first / "checkpoint-35")
    assert_same_run(second, first)
    assert logged(first, "loss")[99] < logged(first, "loss")[3] / 4

    # Each step that overflows is skipped, and halves the scale.
    state = read_json(first / "checkpoint-100/kiln_state.json")
    skipped = state["step"] - state["updates"]
    assert (skipped > 0) == (precision == "--fp16")
    assert state["loss_scale"] == 65536 / 2**skipped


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
