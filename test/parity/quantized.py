"""What PyTorch computes when it rounds as int8 and int16 do, and how close Kiln must come."""

import copy

import numpy as np
import torch
from oracle import SHORT, torch_logits

# A value near a tie may round the other way than in PyTorch, and later ones follow it. But a wrong
# formula would differ from the right one as much as either does from fp32.
SHARE_OF_NOISE = 0.5


def narrow_peaks(weight):
    """For each row, the greatest sum of one sign in a set that a tile adds in 16 bits."""
    padded = torch.nn.functional.pad(weight, (0, -weight.shape[1] % 8))
    eights = padded.unflatten(1, (-1, 2, 2, 2))
    sums = torch.stack([eights, -eights]).clamp(min=0).sum((3, 5))
    return sums.amax((0, 2, 3))[:, None]


def polynomial_gelu(x):
    """The form of a GELU that only an int8 layer reads."""
    coefficients = [0.397871306, -0.0645575646, 0.0087661743, -0.000812977645]
    coefficients += [4.78809154e-05, -1.59686753e-06, 2.27948445e-08]
    clamped = x.double().clamp(-3.9, 3.9)
    terms = [factor * clamped ** (2 * power + 1) for power, factor in enumerate(coefficients)]
    return x * (0.5 + sum(terms)).to(x.dtype)


def in_int8(model, smoothing=None, narrow_sums=False):
    """A copy whose layers round their operands as Kiln does. `smoothing` is for all of them."""
    model = copy.deepcopy(model)
    for layer in model.bert.encoder.layer if model.config.hidden_act == "gelu" else []:
        layer.intermediate.intermediate_act_fn.forward = polynomial_gelu
    for linear in model.bert.encoder.modules():
        if not isinstance(linear, torch.nn.Linear):
            continue
        factors = torch.ones(linear.in_features)
        for channel, factor in (smoothing or {}).items():
            factors[int(channel)] = factor
        weight = linear.weight.data * factors
        step = narrow_peaks(weight) / 126 if narrow_sums else weight.abs().amax(1, True) / 127
        linear.weight.data = (weight / step).round() * step

        def round_tokens(_, inputs, factors=factors):
            x = inputs[0] / factors
            step = (x.amax(-1, True).clamp(min=0) - x.amin(-1, True).clamp(max=0)) / 254
            return (x / step).round() * step

        linear.register_forward_pre_hook(round_tokens)
    return model


def round_to_int16(rows):
    """Rounds each row to the steps that its norm gives, with the margins of docs/precision.md."""
    k = rows.shape[-1]
    norm = (46340 - k**0.5 / 2) * (1 - (k + 8) * 2**-24)
    step = torch.maximum(rows.norm(2, -1, True) / norm, rows.abs().amax(-1, True) / 32767)
    return (rows / step).round() * step


def round_heads(projection, count, mask, is_values):
    """Attention rounds each head of a token, in sequences of more than 48 tokens."""
    heads = projection.unflatten(-1, (count, -1))
    step = heads.abs().amax(-1, True) / 4096 if is_values else heads.norm(2, -1, True) / 32767
    is_long = torch.from_numpy(mask.sum(1) > 48)[:, None, None]
    return torch.where(is_long, ((heads / step).round() * step).flatten(2), projection)


def in_int16(model, mask=None):
    """A copy that rounds as Kiln does. Its attention does so only if the `mask` is given."""
    model = copy.deepcopy(model)
    for linear in model.modules():
        if isinstance(linear, torch.nn.Linear):
            linear.weight.data = round_to_int16(linear.weight.data)
            linear.register_forward_pre_hook(lambda _, inputs: round_to_int16(inputs[0]))
    for layer in model.bert.encoder.layer if mask is not None else []:
        own = layer.attention.self
        for linear in (own.query, own.key, own.value):
            settings = (own.num_attention_heads, mask, linear is own.value)
            linear.register_forward_hook(lambda _, __, out, s=settings: round_heads(out, *s))
    return model


def size_of(errors):
    return np.sqrt(np.mean(errors**2))


def assert_int8(oracle, artifact, *flags, model=None, smoothing=None, narrow_sums=True):
    model, tensors = model or oracle.model, SHORT.tensors(oracle.model.config)
    rounded = torch_logits(in_int8(model, smoothing, narrow_sums), tensors)
    noise = size_of(rounded - torch_logits(model, tensors))
    assert size_of(oracle.run(artifact, SHORT, *flags) - rounded) <= SHARE_OF_NOISE * noise


def assert_int16_noise(found, exact, rounded):
    """A step is so fine that fp32's own errors make many activations round the other way than in
    PyTorch. So the two errors agree only in size, and in the part that the weights cause."""
    noise = size_of(rounded - exact)
    assert noise / 2 <= size_of(found - exact) <= 1.5 * noise
    assert size_of(found - rounded) <= noise


def assert_int16(oracle, artifact, *flags, model=None, is_fused=True):
    model, tensors = model or oracle.model, SHORT.tensors(oracle.model.config)
    exact = torch_logits(model, tensors)
    rounded = torch_logits(in_int16(model, SHORT.mask if is_fused else None), tensors)
    assert_int16_noise(oracle.run(artifact, SHORT, *flags), exact, rounded)
