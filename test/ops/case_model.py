"""Compiles a case as the encoder of a model, and runs it on one batch."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
from case import LENGTHS, MAX_LENGTH, TOKENS
from safetensors.numpy import save_file

from harness.answers import run_tensors
from harness.command import Kiln

# An odd number, so that the last shard of the classes is padded.
CLASSES = 5
REAL = np.arange(max(LENGTHS)) < np.array(LENGTHS)[:, None]


def spread(shape, random):
    """Evenly spaced values between -1 and 1 in a random order. Those of a tensor with up to 256
    elements are too far from zero and from each other for a finite difference to cross a kink."""
    count = np.prod(shape, dtype=int)
    values = np.linspace(-1, 1, count + count % 2)[:count]
    return random.permutation(values).reshape(shape).astype(np.float32)


class CaseModel:
    def __init__(self, backend, case, scratch):
        self.backend, self.case, self.scratch = backend, case, scratch
        self.head = "qa_outputs" if case.task == "squad" else "classifier"
        self.subject = "subject" if case.ir else self.head
        self.classes = 2 if case.task == "squad" else CLASSES
        random = np.random.default_rng(0)
        self.batch = self._draw_batch(random)
        self.weights = self._draw_weights(random)
        config = {
            "model_type": "bert",
            "vocab_size": TOKENS,
            "hidden_dropout_prob": 0,
            "id2label": {index: f"class{index}" for index in range(self.classes)},
            "problem_type": case.problem,
        }
        (scratch / "config.json").write_text(json.dumps(config))
        (scratch / "case.mlir").write_text(case.module())

    def _draw_batch(self, random):
        ids = np.zeros(REAL.shape, np.int64)
        ids[REAL] = np.arange(TOKENS)
        batch = {"input_ids": ids, "attention_mask": REAL.astype(np.int64)}
        if self.case.task == "squad":
            ends = np.array(LENGTHS) - 1
            return batch | {"start_positions": ends // 3, "end_positions": ends}
        if self.case.problem:
            targets = random.integers(2, size=(len(LENGTHS), CLASSES))
            return batch | {"labels": targets.astype(np.float32)}
        return batch | {"labels": np.where(REAL, random.integers(CLASSES, size=REAL.shape), -100)}

    def _draw_weights(self, random):
        width = self.case.width
        weights = {
            f"bert.{n}": spread(self.case.parameter_shape(n), random) for n in self.case.inputs
        }
        layers = {self.head: self.classes} | (
            {"bert.pooler.dense": width} if self.case.problem else {}
        )
        for name, outputs in layers.items():
            weights[f"{name}.weight"] = spread((outputs, width), random) / width**0.5
            weights[f"{name}.bias"] = spread((outputs,), random)
        return weights

    def expected_logits(self):
        def linear(name, x):
            return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

        hidden = self.case.hidden_states({n: self.weights[f"bert.{n}"] for n in self.case.inputs})
        if self.case.problem:
            hidden = np.tanh(linear("bert.pooler.dense", hidden[np.cumsum((0, *LENGTHS[:-1]))]))
        return linear(self.head, hidden)

    def compile(self, factor=None, decomposed=False, padded=False):
        """With `factor`, the ops under test are sharded over two ranks along that factor."""
        directory = Path(tempfile.mkdtemp(dir=self.scratch))
        source, decisions = self.scratch / "case.mlir", {"version": 1}
        if decomposed:
            options = ("--decompose=overrides", "--mlir-print-debuginfo")
            self._program("kiln-opt")(source, *options, "-o", directory / "case.mlir")
            source = directory / "case.mlir"
            if "attention" in self.case.ops:
                decisions["rules"] = [{"match": self.subject, "attention": "unfused"}]
        if padded:
            decisions["compiler"] = {"unpad": False}
        (directory / "decisions.json").write_text(json.dumps(decisions))
        process = self._program("kiln-compile-case")(
            *(source, self.subject, factor or 0, *self.backend.flags, "-O1"),
            *("--config_name", self.scratch / "config.json", "--task_name", self.case.task),
            *("--max_seq_length", MAX_LENGTH, "--decisions", directory / "decisions.json"),
            *(() if factor is None else ("--tensor-parallel", 2)),
            *("--dump-ir", directory, "-o", directory / "case.pef"),
        )
        return Artifact(self, directory, process.stdout)

    def _program(self, name):
        return Kiln(self.backend.path.with_name(name))


class Artifact:
    def __init__(self, model, directory, printed):
        self.model, self.directory = model, directory
        # With tensor parallelism, each op under test and how many of its factors the ranks divide.
        found = re.findall(r"factors of (\w+): (\d+) of (\d+)", printed)
        self.factors = [(op, int(usable)) for op, usable, _ in found]
        self.has_uneven_factors = any(usable != count for _, usable, count in found)

    def run(self, changed=None):
        """The logits of the real tokens, the loss and the gradients, with some weights changed."""
        model = self.model
        save_file(model.weights | (changed or {}), model.scratch / "model.safetensors")
        artifact, binding = self.directory / "case.pef", ("--model_name_or_path", model.scratch)
        outputs = run_tensors(model.backend, artifact, model.batch, self.directory, *binding)
        if "start_logits" in outputs:
            outputs["logits"] = np.stack([outputs.pop(f"{e}_logits") for e in ("start", "end")], -1)
        if not model.case.problem:
            outputs["logits"] = outputs["logits"][REAL]
        return outputs

    def ir_after(self, stage):
        (path,) = self.directory.glob(f"*-{stage}.mlir")
        return path.read_text()

    def ops_after(self, stage):
        """The name and the tensor types of each op in the IR, with whether it is under test."""
        text = self.ir_after(stage)
        own = re.findall(rf'^(#loc\d*) = loc\("{self.model.subject}"\)', text, re.M)
        # An op's location is the first after it that is not inside a region.
        region = r"(?:\n(?:     |    \^).*)*(?:\n    \})?"
        pattern = rf"^    %[^=]*= graph\.(\w+)(.*){region}.* loc\((#loc\d*)\)$"
        return [
            (name, re.findall(r"tensor<[^,>]*", rest), location in own)
            for name, rest, location in re.findall(pattern, text, re.M)
        ]
