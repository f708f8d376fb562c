"""Weight decay reaches the parameters that it reaches in the Trainer of `transformers`."""

import numpy as np
import pytest
import safetensors.numpy
import transformers
from heads import PAIRS, Subject
from losses import decaying_names, weights_of
from trainee import usually

from harness.signals import save_vit


def assert_decay_follows_the_trainer(kiln, artifact, model, tensors, scratch):
    """One step with this decay halves a parameter, and without it hardly moves one."""
    safetensors.numpy.save_file(tensors, scratch / "batch.safetensors")
    step = ("--do_train", "--input_tensors", scratch / "batch.safetensors", "--max_steps", 1)
    rates = ("--learning_rate", 1e-6, "--weight_decay", 5e5)
    kiln("run", "-p", artifact, *step, *rates, "--output_dir", scratch / "out")
    before, after = weights_of(model), weights_of(type(model).from_pretrained(scratch / "out"))
    kept = {name: np.linalg.norm(after[name]) / np.linalg.norm(before[name]) for name in before}
    decaying = decaying_names(model)
    assert kept == pytest.approx({name: 0.5 if name in decaying else 1 for name in kept}, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "head"),
    usually(
        ("mpnet", "tags"), among=[pair for pair in PAIRS if pair[1] in ("classes", "tags", "mlm")]
    ),
)
def test_text_families(kiln, tmp_path, family, head):
    subject = Subject(kiln, family, head, tmp_path, layers=1)
    tensors = subject.inputs()
    tensors |= subject.labels(tensors["attention_mask"])
    assert_decay_follows_the_trainer(kiln, subject.compile(), subject.model, tensors, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize(
    "kind", [transformers.ViTForImageClassification, transformers.DeiTForImageClassification]
)
def test_image_families(kiln, tmp_path, kind):
    model = save_vit(tmp_path, kind.__name__, num_hidden_layers=1)
    kiln("compile", "--model_name_or_path", tmp_path, "-o", tmp_path / "a.pef")
    tensors = {"pixel_values": np.ones((2, 3, 21, 28), np.float32), "labels": np.array([0, 1])}
    assert_decay_follows_the_trainer(kiln, tmp_path / "a.pef", model, tensors, tmp_path)
