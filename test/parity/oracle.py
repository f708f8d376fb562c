"""What PyTorch computes for a checkpoint, and how close Kiln must come."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
import transformers

# Logits are about 3 in size, and each of a few dozen fp32 steps adds a relative error near
# 2^-24 * sqrt(776), so a correct program stays within about 5e-5. test_oracle.py shows that the
# usual mistakes lie well outside.
FP32_TOLERANCE = 2e-4
# Kiln rounds to bf16 at other places than autocast does, so the errors agree in size only.
BF16_FACTOR = 2


class Batch:
    """Random tokens under an attention mask, whose rows are written as strings of 0 and 1."""

    def __init__(self, rows, seed=0):
        width = max(map(len, rows))
        self.mask = np.array([[int(c) for c in row.ljust(width, "0")] for row in rows])
        self.draws = np.random.default_rng(seed).integers(1 << 30, size=(2, *self.mask.shape))

    def tensors(self, config):
        """The arguments of `forward`. Masked positions hold real ids too, which must not matter."""
        tensors = {"input_ids": self.draws[0] % config.vocab_size, "attention_mask": self.mask}
        if getattr(config, "type_vocab_size", 0):
            tensors["token_type_ids"] = self.draws[1] % config.type_vocab_size
        return tensors


def of_lengths(lengths):
    return Batch(["1" * length for length in lengths])


SHORT = Batch(
    [
        "1",
        "11",
        "1" * 7,
        "1" * 16,
        "1" * 67,
        "0" * 50 + "1" * 17,  # left padding
        "0" * 66 + "1",
        "0",  # fully masked
        "1101" * 8 + "0" * 20 + "1",  # holes
        "1" * 33,
    ]
)
LONG = Batch(["1" * 512, "0" * 211 + "1" * 301])


def kiln_logits(kiln, artifact, tensors, *flags):
    """Start and end logits as [2, batch, length], through `kiln run`."""
    with tempfile.TemporaryDirectory() as directory:
        given, written = Path(directory, "in.safetensors"), Path(directory, "out.safetensors")
        safetensors.numpy.save_file({k: np.ascontiguousarray(v) for k, v in tensors.items()}, given)
        kiln("run", "-p", artifact, "--input_tensors", given, "--output_tensors", written, *flags)
        outputs = safetensors.numpy.load_file(written)
    logits = np.stack([outputs["start_logits"], outputs["end_logits"]])
    assert logits.dtype == np.float32
    assert logits.shape[1:] == tensors["input_ids"].shape
    assert np.isfinite(logits).all()
    assert not logits[:, tensors["attention_mask"] == 0].any()
    return logits


def torch_logits(model, tensors, autocast=False):
    """Start and end logits as [2, batch, length], with zeros at masked positions as Kiln has."""
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        outputs = model(**{name: torch.from_numpy(value) for name, value in tensors.items()})
    logits = torch.stack([outputs.start_logits, outputs.end_logits]).double().numpy()
    return np.where(tensors["attention_mask"] == 1, logits, 0)


def distance(a, b):
    return np.abs(a - b).max()


class Oracle:
    """A checkpoint directory as `transformers` loads it."""

    def __init__(self, kiln, directory, dtype=torch.float32):
        self.kiln, self.directory = kiln, directory
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(
            directory, dtype=dtype, attn_implementation="eager"
        )
        self.expected = functools.cache(self._expected)
        self.compile = functools.cache(self._compile)

    def _expected(self, batch, autocast=False):
        return torch_logits(self.model, batch.tensors(self.model.config), autocast)

    def _compile(self, *flags):
        """Compiles beside the directory, for sequences as long as the model allows."""
        artifact = Path(tempfile.mkdtemp(dir=self.directory.parent)) / "model.pef"
        length = ("--max_seq_length", self.model.config.max_position_embeddings)
        return self.kiln.compile(self.directory, artifact, *length, *flags)

    def run(self, artifact, batch, *flags):
        return kiln_logits(self.kiln, artifact, batch.tensors(self.model.config), *flags)

    def assert_fp32(self, artifact, batches=(SHORT,)):
        for batch in batches:
            assert distance(self.run(artifact, batch), self.expected(batch)) <= FP32_TOLERANCE

    def assert_bf16(self, artifact, batch=SHORT):
        error = distance(self.run(artifact, batch), self.expected(batch))
        assert error <= BF16_FACTOR * distance(self.expected(batch, True), self.expected(batch))
        assert error > FP32_TOLERANCE, "nothing was rounded to bf16"
