"""The random models expose the usual mistakes, and PyTorch's own rounding passes the tolerance."""

import losses
import pytest
import torch
from oracle import FP32_TOLERANCE, SHORT, distance, of_lengths, torch_logits
from trainee import HEADS

from harness.checkpoints import random_model


def logits(model):
    return torch_logits(model, SHORT.tensors(model.config))


@pytest.mark.parametrize(
    "mistake",
    [{"hidden_act": "gelu_new"}, {"layer_norm_eps": 1e-5}, {"is_decoder": True}],
    ids=lambda mistake: next(iter(mistake)),
)
def test_a_wrong_setting_lies_far_outside_the_tolerance(mistake):
    assert distance(logits(random_model(**mistake)), logits(random_model())) > 4 * FP32_TOLERANCE


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_every_parameter_matters(family):
    model = random_model(family)
    right = logits(model)
    for name, parameter in model.named_parameters():
        # A key's bias shifts all the scores of a query alike, which softmax undoes.
        if not name.endswith(("key.bias", "k_lin.bias")):
            kept, parameter.data = parameter.data, torch.zeros_like(parameter)
            assert distance(logits(model), right) > 100 * FP32_TOLERANCE, name
            parameter.data = kept


def test_rounding_takes_little_of_the_tolerance():
    model = random_model(hidden=776, heads=8, inner=264)
    assert distance(logits(model), logits(model.double())) < FP32_TOLERANCE / 4


@pytest.mark.parametrize("head", HEADS)
def test_without_padding_the_loss_is_the_model_s_own(trainee_for, head):
    trainee = trainee_for(head)
    tensors = trainee.tensors(of_lengths([19] * 3))
    if trainee.task == "squad":
        tensors["start_positions"][:2] = -1, 30
    own = trainee.model(**{name: torch.from_numpy(value) for name, value in tensors.items()}).loss
    assert losses.torch_loss(trainee.model, tensors).item() == pytest.approx(own.item(), rel=1e-6)


def test_the_wrong_gelu_lies_outside_the_tolerance_of_gradients(trainee_for):
    trainee = trainee_for("bert-qa")
    right = trainee.expected()[1]
    wrong = losses.torch_gradients(random_model(hidden_act="gelu_new"), trainee.tensors())[1]
    errors = losses.errors(wrong, right, losses.vanishing(right))
    assert max(errors.values()) > 3 * losses.GRADIENT_TOLERANCE
