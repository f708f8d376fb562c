"""A random model whose sizes divide by 2 and 3, and what any mesh must make of it."""

import json
import tempfile
from pathlib import Path

import losses
import numpy as np
import pytest
from safetensors.numpy import load_file

from harness.answers import run_tensors
from harness.checkpoints import random_model, save_checkpoint

# A share of each tensor's norm. Ranks only sum in another order, which gives about 1e-6.
MESH_TOLERANCE = 1e-4
LENGTH = 48


def mesh_flags(tensor, data):
    return ("--tensor-parallel", tensor, "--data-parallel", "-ws", data)


class Sharer:
    """Dropout is on, since a mesh must not change its masks."""

    def __init__(self, kiln, directory, task, **settings):
        self.kiln, self.scratch, self.task = kiln, directory, task
        sizes = {"heads": 6, "inner": 132, "type_vocab_size": 6, "max_position_embeddings": LENGTH}
        self.model = random_model(task=task, **sizes | settings)
        self.directory = save_checkpoint(self.model, directory / "model")
        self.alone = self.compile()
        self.expected = self.outputs(self.alone)

    def new_directory(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def compile(self, *flags, decisions=None):
        directory = self.new_directory()
        (directory / "decisions.json").write_text(json.dumps(decisions or {}))
        files = ("--decisions", directory / "decisions.json", "-o", directory / "model.pef")
        self.kiln("compile", "--model_name_or_path", self.directory, "-O1", *files, *flags)
        return directory / "model.pef"

    def tensors(self):
        """Rows of unequal lengths and label counts, with the padding id among their tokens."""
        random, config = np.random.default_rng(0), self.model.config
        lengths = np.array([LENGTH, 3, 17, 1, 30])
        mask = (np.arange(LENGTH) < lengths[:, None]).astype(np.int64)
        ids, labels = random.integers(config.vocab_size, size=(2, *mask.shape))
        ids[:, 5::9], ids[:, 2], labels[:, 0] = 0, config.vocab_size - 1, config.vocab_size - 1
        inputs = {"input_ids": ids, "attention_mask": mask}
        inputs["token_type_ids"] = random.integers(config.type_vocab_size, size=mask.shape)
        if self.task == "squad":
            return inputs | {"start_positions": lengths // 3, "end_positions": lengths - 1}
        chosen = (mask == 1) & (random.random(mask.shape) < 0.5)
        return inputs | {"labels": np.where(chosen, labels, losses.IGNORED)}

    def outputs(self, artifact, *flags):
        """The logits, the loss and every gradient."""
        return run_tensors(self.kiln, artifact, self.tensors(), self.new_directory(), *flags)

    def assert_outputs(self, artifact, *flags):
        assert_same_tensors(self.outputs(artifact, *flags), self.expected)

    def train(self, artifact, *flags):
        """Each step's loss and gradient norm, the evaluation, and the saved weights."""
        directory = self.new_directory()
        output = ("--output_dir", directory, "--logging_steps", 1, "--save_strategy", "no")
        self.kiln("run", "-p", artifact, "--do_train", "--do_eval", *output, *flags)
        history = json.loads((directory / "trainer_state.json").read_text())["log_history"]
        log = [line[key] for line in history if "loss" in line for key in ("loss", "grad_norm")]
        scores = json.loads((directory / "eval_results.json").read_text())
        scores = {k: v for k, v in scores.items() if "runtime" not in k and "second" not in k}
        return log, scores, load_file(directory / "model.safetensors")


def assert_same_tensors(found, expected):
    """A gradient that vanishes, such as a key bias's, holds only rounding."""
    largest = max(losses.norm(t) for name, t in expected.items() if "logits" not in name)
    zero = {name for name, t in expected.items() if losses.norm(t) < MESH_TOLERANCE * largest}
    losses.assert_close(found, expected, MESH_TOLERANCE, zero)
    assert all(losses.norm(found[name]) < 2 * MESH_TOLERANCE * largest for name in zero)


def assert_same_training(found, expected):
    assert found[0] == pytest.approx(expected[0], rel=MESH_TOLERANCE)
    assert found[1] == pytest.approx(expected[1], rel=MESH_TOLERANCE)
    losses.assert_close(found[2], expected[2], MESH_TOLERANCE)
