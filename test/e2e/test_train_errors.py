"""Bad input to `kiln run --do_train` is named, and harms no earlier result."""

import json
import resource
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness.training import checkpoint_steps, read_json, weights


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--num_train_epochs 0", "nothing to train"),
        ("--adam_beta2 1", "below 1"),
        ("--logging_steps 1.5", "whole number"),
        ("--do_predict", "--test_file"),
        ("--input -", "for answering lines"),
        ("--load_best_model_at_end", "--eval_strategy"),
        ("--load_best_model_at_end --eval_steps 2 --save_steps 3", "a multiple of"),
        ("--metric_for_best_model f2 --eval_steps 2", "eval_f1"),
        ("--train_file empty.jsonl", "empty.jsonl"),
        ("--do_eval --validation_file absent.jsonl", "absent.jsonl"),
        ("--output_dir empty.jsonl/out", "cannot write to --output_dir"),
    ],
)
def test_mistakes_show_before_the_first_step(kiln, training_command, tmp_path, flags, saying):
    (tmp_path / "empty.jsonl").touch()
    process = kiln.fails(*training_command, *flags.split(), saying=saying, cwd=tmp_path)
    assert "training on" not in process.stderr


def test_an_inference_artifact(kiln, training_command, tiny_artifact, tiny_bert):
    remedy = f"kiln compile --model_name_or_path {tiny_bert} -o new.pef"
    kiln.fails(*training_command, "-p", tiny_artifact, saying=["for inference", remedy])


def test_a_checkpoint_with_other_dropout(kiln, training_command, tiny_bert, tmp_path):
    directory = shutil.copytree(tiny_bert, tmp_path / "other")
    config = read_json(directory / "config.json") | {"hidden_dropout_prob": 0.37}
    (directory / "config.json").write_text(json.dumps(config))
    flags = ("--model_name_or_path", directory, "--output_dir", tmp_path / "out")
    kiln.fails(*training_command, *flags, saying=["hidden_dropout_prob", "kiln compile"])


def test_a_directory_that_is_not_empty(kiln, training_command, tiny_bert, tmp_path):
    directory = shutil.copytree(tiny_bert, tmp_path / "out")
    (directory / "tokenizer.json").write_text("of another model")
    command = (*training_command, "--max_steps", 1, "--output_dir", directory)
    kiln.fails(*command, saying="--overwrite_output_dir")
    kiln.fails(*command, "--resume_from_checkpoint", "True", saying="--overwrite_output_dir")
    assert weights(directory) == weights(tiny_bert)
    kiln(*command, "--overwrite_output_dir")
    assert weights(directory) != weights(tiny_bert) and not (directory / "tokenizer.json").exists()


def test_a_loss_that_is_not_finite(kiln, training_command, tmp_path):
    flags = ("--learning_rate", 1e9, "--weight_decay", 1, "--save_steps", 1)
    kiln.fails(*training_command, *flags, "--output_dir", tmp_path, saying="not finite")
    assert checkpoint_steps(tmp_path) and not (tmp_path / "model.safetensors").exists()
    for file in tmp_path.rglob("*.safetensors"):
        assert all(np.isfinite(tensor).all() for tensor in load_file(file).values())


def test_a_disk_that_fills_while_saving(kiln, training_command, tmp_path):
    command = [*training_command, "--max_steps", 4, "--save_steps", 2, "--output_dir", tmp_path]
    kiln(*command)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    # The weights fit, and the moments do not.
    limit = len(weights(tmp_path)) * 3 // 2
    process = subprocess.run(
        [kiln.path, *map(str, command), "--overwrite_output_dir", "--save_total_limit=1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert f"cannot save '{tmp_path}/checkpoint-2'" in process.stderr
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
