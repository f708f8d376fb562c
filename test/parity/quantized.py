"""What PyTorch computes when it rounds as int8 does, and how close Kiln must come."""

import copy

import numpy as np
import torch

# A value near a tie may round the other way than in PyTorch, and later ones follow it. But a wrong
# formula would differ from the right one as much as either does from fp32.
SHARE_OF_NOISE = 0.5


def in_int8(model, smoothing=None):
    """A copy whose layers round their operands as Kiln does. `smoothing` is for all of them."""
    model = copy.deepcopy(model)
    for linear in model.bert.encoder.modules():
        if not isinstance(linear, torch.nn.Linear):
            continue
        factors = torch.ones(linear.in_features)
        for channel, factor in (smoothing or {}).items():
            factors[int(channel)] = factor
        weight = linear.weight.data * factors
        step = weight.abs().amax(1, keepdim=True) / 127
        linear.weight.data = (weight / step).round() * step

        def round_tokens(_, inputs, factors=factors):
            x = inputs[0] / factors
            step = (x.amax(-1, True).clamp(min=0) - x.amin(-1, True).clamp(max=0)) / 254
            return (x / step).round() * step

        linear.register_forward_pre_hook(round_tokens)
    return model


def size_of(errors):
    return np.sqrt(np.mean(errors**2))
