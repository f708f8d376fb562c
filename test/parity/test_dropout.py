"""With dropout on, gradients are those of the loss, and masks have the right rate and scale."""

import copy
import shutil

import losses
import numpy as np
import pytest
import torch
from oracle import of_lengths
from safetensors.numpy import save_file
from trainee import ATTENTION_DROPOUT, HIDDEN_DROPOUT, assert_same_gradients, slow

# A central difference that moves the loss by this much each way. The loss's rounding, about 1e-6,
# and its third derivative then each stay well below the tolerance. A backward pass with another
# mask, or none, is off by tenths.
LOSS_STEP, SLOPE_TOLERANCE = 2e-3, 1e-2

# The biases that come just before a dropout, in the order of the forward pass.
SITES = {
    "bert": [
        "embeddings.LayerNorm",
        *(
            f"encoder.layer.{layer}.{module}"
            for layer in range(2)
            for module in ("attention.self.value", "attention.output.dense", "output.dense")
        ),
    ],
    "distilbert": [
        "embeddings.LayerNorm",
        *(f"transformer.layer.{i}.{m}" for i in range(2) for m in ("attention.v_lin", "ffn.lin2")),
    ],
}


@pytest.mark.parametrize(
    ("head", "flags"),
    [
        ("distilbert-qa", ()),
        *(slow(head, ()) for head in ("bert-qa", "bert-mlm", "distilbert-mlm", "bert-clm")),
        *(slow(head, ("-O0",)) for head in ("distilbert-qa", "bert-clm")),
    ],
)
def test_finite_differences(trainee_for, tmp_path, head, flags):
    trainee = trainee_for(head, dropout=True)
    artifact, tensors = trainee.compile(*flags), trainee.tensors(of_lengths([103, 9, 30]))
    loss, gradients = trainee.gradients(artifact, tensors)
    assert trainee.gradients(artifact, tensors, "--seed", 1)[0] != pytest.approx(loss, rel=1e-4)
    moved = shutil.copytree(trainee.directory, tmp_path / "moved")

    def loss_with(name, step):
        weights = trainee.weights | {name: trainee.weights[name] + step}
        save_file(
            {n: t.astype(np.float32) for n, t in weights.items()}, moved / "model.safetensors"
        )
        return trainee.gradients(artifact, tensors, "--model_name_or_path", moved)[0]

    slopes = {}
    for name in gradients.keys() - losses.vanishing(trainee.expected()[1]):
        direction = gradients[name].astype(np.float64)
        if "word_embeddings" in name:
            # The look-up gives the padding row no gradient, though the loss depends on it.
            direction[0] = 0
        step = LOSS_STEP * direction / losses.norm(direction) ** 2
        slopes[name] = (loss_with(name, step) - loss_with(name, -step)) / (2 * LOSS_STEP)
    assert not {n: slope for n, slope in slopes.items() if not abs(slope - 1) <= SLOPE_TOLERANCE}


def kept_columns(trainee, tokens, seed):
    """Kiln's result for one sequence, and at each site the columns, or the heads of attention,
    that some token kept. A bias has no gradient where every token dropped its column."""
    tensors = trainee.tensors(of_lengths([tokens]), labelled=1)
    result = trainee.gradients(trainee.compile(), tensors, "--seed", seed)
    family, masks = trainee.model.config.model_type, []
    for site in SITES[family]:
        kept = result[1][f"{family}.{site}.bias"] != 0
        heads = trainee.model.config.num_attention_heads
        masks.append(kept.reshape(heads, -1).any(1) if site.endswith(("value", "v_lin")) else kept)
    return tensors, result, masks


def assert_rate(events, rate):
    """Within four standard deviations."""
    assert abs(np.mean(events) - rate) <= 4 * (rate * (1 - rate) / np.size(events)) ** 0.5


@pytest.mark.parametrize("head", ["bert-mlm", slow("distilbert-mlm")])
def test_keep_rate(trainee_for, head):
    trainee = trainee_for(head, dropout=True)
    draws = [kept_columns(trainee, 1, seed)[2] for seed in range(80)]
    sites = [np.array(masks) for masks in zip(*draws, strict=True)]
    hidden = [site for site in sites if site.shape[1] == trainee.model.config.hidden_size]
    for site in hidden:
        assert_rate(site, 1 - HIDDEN_DROPOUT)
    assert_rate([site for site in sites if site.shape != hidden[0].shape], 1 - ATTENTION_DROPOUT)

    # Sites, columns, seeds and tokens are independent.
    both = HIDDEN_DROPOUT**2
    assert_rate(~hidden[1] & ~hidden[-1], both)
    assert_rate(~hidden[0][:, ::2] & ~hidden[0][:, 1::2], both)
    assert_rate(~hidden[0][::2] & ~hidden[0][1::2], both)
    assert_rate([~kept_columns(trainee, 2, seed)[2][-1] for seed in range(20)], both)


@pytest.mark.parametrize("head", ["bert-mlm", slow("distilbert-mlm")])
@pytest.mark.parametrize("seed", range(3))
def test_pytorch_agrees_given_the_same_masks(trainee_for, monkeypatch, head, seed):
    trainee = trainee_for(head, dropout=True)
    tensors, found, masks = kept_columns(trainee, 1, seed)

    def replay(values, p, *_, **__):
        return values * torch.from_numpy(masks.pop(0)).reshape(values.shape) / (1 - p)

    monkeypatch.setattr(torch.nn.functional, "dropout", replay)
    expected = losses.torch_gradients(copy.deepcopy(trainee.model).train(), tensors)
    assert not masks
    assert_same_gradients(found, expected)
