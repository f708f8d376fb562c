"""A random model with one of the heads that train, and the runs of Kiln that train it."""

import functools
import json
import tempfile
from pathlib import Path

import losses
import numpy as np
import pytest
from oracle import Batch
from safetensors.numpy import load_file, save_file

from harness.answers import run_tensors
from harness.checkpoints import random_model, save_checkpoint

# The large vocabulary is no multiple of any tile, and takes several blocks of columns.
HEADS = {
    "bert-qa": {},
    "distilbert-qa": {"family": "distilbert"},
    "bert-mlm": {"task": "fill-mask", "vocab_size": 5003},
    "distilbert-mlm": {"family": "distilbert", "task": "fill-mask"},
    "bert-clm": {"task": "causal-lm", "is_decoder": True},
    "bert-clm-bidirectional": {"task": "causal-lm"},
}
# They differ, so that one cannot pass for the other.
HIDDEN_DROPOUT, ATTENTION_DROPOUT = 0.2, 0.4
DROPOUT_KEYS = {
    "bert": (["hidden_dropout_prob"], "attention_probs_dropout_prob"),
    "distilbert": (["dropout", "qa_dropout", "seq_classif_dropout"], "attention_dropout"),
    "modernbert": (["embedding_dropout", "mlp_dropout", "classifier_dropout"], "attention_dropout"),
    "qwen3": (["classifier_dropout"], "attention_dropout"),
    "gemma3_text": ([], "attention_dropout"),
}

RAGGED = Batch(["1" * n for n in (1, 2, 7, 16, 131)] + ["0" * 50 + "1" * 17, "1101" * 8 + "001"])
LONGEST = Batch(["1" * n for n in (512, 257, 383, 101)])


def dropout_keys(family):
    """The config's keys of the dropouts outside attention, and that of the one inside."""
    return DROPOUT_KEYS.get(family, DROPOUT_KEYS["bert"])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def usually(*chosen, among):
    """A compile takes seconds, so most cases wait for --full."""
    return [case if case in chosen else slow(*case) for case in among]


class Trainee:
    def __init__(self, kiln, head, dropout, directory):
        self.kiln, self.scratch = kiln, directory
        settings = HEADS[head]
        self.task = settings.get("task", "squad")
        hidden, attention = dropout_keys(settings.get("family", "bert"))
        rates = dict.fromkeys(hidden, HIDDEN_DROPOUT * dropout)
        self.model = random_model(**settings, **rates, **{attention: ATTENTION_DROPOUT * dropout})
        self.directory = save_checkpoint(self.model, directory / "model")
        self.weights = losses.weights_of(self.model)
        self.expected = functools.cache(self._expected)
        self.expected_steps = functools.cache(
            lambda frozen=(): losses.torch_steps(self.model, self.tensors(), frozen)
        )
        self._compiled = functools.cache(self._compile)

    def new_directory(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def compile(self, *flags, **decisions):
        """Each set of flags and decisions is compiled once."""
        return self._compiled(flags, json.dumps({"version": 1, **decisions}))

    def _compile(self, flags, decisions):
        directory = self.new_directory()
        (directory / "decisions.json").write_text(decisions)
        model = ("--model_name_or_path", self.directory, "--max_seq_length", 512)
        files = ("--decisions", directory / "decisions.json", "-o", directory / "model.pef")
        self.kiln("compile", *model, *files, *flags)
        return directory / "model.pef"

    def tensors(self, batch=RAGGED, labelled=0.4):
        """Inputs and labels. Some real tokens have the padding id, and some labels do."""
        tensors, random = batch.tensors(self.model.config), np.random.default_rng(1)
        shape, pad = batch.mask.shape, self.model.config.pad_token_id
        tensors["input_ids"][:, 5::9] = pad
        if self.task == "squad":
            ends = np.array([random.choice(np.flatnonzero(row), 2) for row in batch.mask]).T
            return tensors | {"start_positions": ends[0].copy(), "end_positions": ends[1].copy()}
        labels = random.integers(self.model.config.vocab_size, size=shape)
        labels[:, 3::11] = pad
        chosen = (batch.mask == 1) & (random.random(shape) < labelled)
        if self.task == "causal-lm":
            # A label that a masked position would predict is an error.
            chosen[:, 1:] &= batch.mask[:, :-1] == 1
        return tensors | {"labels": np.where(chosen, labels, losses.IGNORED)}

    def _expected(self, batch=RAGGED, labelled=0.4, autocast=None):
        return losses.torch_gradients(self.model, self.tensors(batch, labelled), autocast)

    def gradients(self, artifact, tensors, *flags):
        """The loss and each parameter's gradient, from Kiln."""
        outputs = run_tensors(self.kiln, artifact, tensors, self.scratch, *flags)
        found = {n.removeprefix("grad."): t for n, t in outputs.items() if n.startswith("grad.")}
        return outputs["loss"].item(), found

    def assert_gradients(self, artifact, batch=RAGGED, labelled=0.4):
        found = self.gradients(artifact, self.tensors(batch, labelled))
        assert_same_gradients(found, self.expected(batch, labelled))

    def train(self, artifact, *flags):
        """The results, each step's loss and gradient norm, and the saved weights."""
        directory = self.new_directory()
        output = ("--output_dir", directory, "--logging_steps", 1, "--save_strategy", "no")
        self.kiln("run", "-p", artifact, "--do_train", *output, *flags)
        history = json.loads((directory / "trainer_state.json").read_text())["log_history"]
        log = np.array([(line["loss"], line["grad_norm"]) for line in history if "loss" in line])
        results = json.loads((directory / "all_results.json").read_text())
        return results, log, load_file(directory / "model.safetensors")

    def take_steps(self, artifact, *flags):
        """The log and the weights after the steps of `losses.torch_steps`."""
        file = self.new_directory() / "batch.safetensors"
        save_file(self.tensors(), file)
        steps = ("--max_steps", losses.STEPS, *losses.STEP_FLAGS)
        return self.train(artifact, "--input_tensors", file, *steps, *flags)[1:]

    def change(self, weights):
        return {name: tensor - self.weights[name] for name, tensor in weights.items()}


def assert_same_gradients(found, expected):
    """Takes two pairs of a loss and gradients. A vanishing gradient may hold only rounding."""
    assert found[0] == pytest.approx(expected[0], rel=losses.LOSS_TOLERANCE)
    zero = losses.vanishing(expected[1])
    losses.assert_close(found[1], expected[1], losses.GRADIENT_TOLERANCE, zero)
    largest = max(map(losses.norm, expected[1].values()))
    for name in zero:
        assert losses.norm(found[1][name]) <= losses.GRADIENT_TOLERANCE * largest, name
