"""The random models expose the usual mistakes, and PyTorch's own rounding passes the tolerance."""

import pytest
import torch
from oracle import FP32_TOLERANCE, SHORT, distance, torch_logits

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
