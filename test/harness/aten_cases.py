"""Small functions that exercise the importer's ops. Each takes a `Case`, x [batch, length, 8] and a
boolean mask [batch, length] of the real tokens."""

import math

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn

WIDTH, HEADS = 8, 2


class Case(nn.Module):
    """Returns the result of each function, and has parameters for all of them."""

    def __init__(self, functions):
        super().__init__()
        torch.manual_seed(0)
        self.functions = functions
        self.first, self.qkv = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        shapes = {"w": [WIDTH], "b": [WIDTH], "matrix": [WIDTH, WIDTH], "heads": [HEADS, 4, 4]}
        shapes |= {"taps": [WIDTH, WIDTH // 2, 3], "table": [600, WIDTH], "scalar": []}
        shapes |= {"relative": [9, HEADS], "pairs": [HEADS, 64, 64], "filters": [4, 2, 2, 2]}
        for name, shape in shapes.items():
            setattr(self, name, nn.Parameter(torch.randn(shape)))
        self.register_buffer("triangle", torch.ones(64, 64).tril())
        self.register_buffer("sinusoids", torch.randn(64, WIDTH))
        self.norm = nn.BatchNorm1d(WIDTH).eval()

    def forward(self, x, mask):
        x = self.first(x)
        return {name: function(self, x, mask) for name, function in self.functions.items()}

    def split(self, x):
        return self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)

    def attend(self, x, mask, modify=lambda s: s, weigh=lambda s: s.softmax(-1)):
        q, k, v = self.split(x)
        scores = modify(q @ k.mT).masked_fill(~mask[:, None, None], -1e9)
        return (weigh(scores) @ v).transpose(1, 2).flatten(2)


def positions(x):
    return torch.arange(x.shape[1])


def distances(x):
    return positions(x)[:, None] - positions(x)


def through_views(m, x, mask):
    y = (x * 2).mT.contiguous().mT
    early = y[..., 2:6]
    y[..., :4] *= 2
    y.transpose(1, 2)[:, 7] = 3
    y[:, 1:, 5] += x[:, :-1, 0]
    return y + early.repeat(1, 1, 2)


def without_gradient(m, x, mask):
    with torch.no_grad():
        scale = (x * m.w).sum(-1, keepdim=True)
    return x * scale + (x * m.b).detach()


def assigned(m, x, mask):
    y = x.clone()
    y[x[..., 0] > 0] = 0.5
    return y


def rotate(m, x, mask):
    angles = positions(x)[:, None] / 100 ** (torch.arange(0, 4, 2) / 4)
    angles = torch.cat([angles, angles], -1)
    q = m.split(x)[0]
    low, high = q.chunk(2, -1)
    return (angles.sin() * torch.cat([-high, low], -1) + q * angles.cos()).transpose(1, 2)


def manual_softmax(scores):
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


def linear_attention(m, x, mask):
    q, k, v = m.split(x)
    summary = torch.einsum("bhld,bhle->bhde", k.sigmoid() * mask[:, None, :, None], v)
    return torch.einsum("...ld,...de->...le", q, summary).transpose(1, 2)


def as_image(x):
    return torch.cat([x, x * x, x.sin(), -x], -1).unflatten(-1, (2, 4, 4)).flatten(0, 1)


def per_token(y, x):
    return y.reshape(x.shape[0], x.shape[1], -1)


ELEMENTWISE = {
    "arithmetic": lambda m, x, _: (
        torch.addcmul(1 - x, x, m.w, value=2) / (x.square() + 1) + m.scalar
    ),
    "alpha": lambda m, x, _: torch.sub(torch.add(x, m.w, alpha=3), m.b, alpha=0.5),
    "powers": lambda m, x, _: (
        x**3 + (x.abs() + 1) ** -1.5 + 2**x + (x * 0.5) ** 9 + (x.abs() + 1) ** x
    ),
    "rounding": lambda m, x, _: (
        x * (x.floor() + x.ceil() * 2 + x.trunc() * 3 + x.long() + x.sign())
    ),
    "division": lambda m, x, _: x % 0.7 + x.fmod(0.7) + x.div(0.3, rounding_mode="floor"),
    "integers": lambda m, x, _: x * ((positions(x) - 3) // 2 + (positions(x) - 3) % 3)[:, None],
    "transcendental": lambda m, x, _: x.expm1() + x.abs().log1p() + x.erf() + x.sin() * x.cos(),
    "clamps": lambda m, x, _: x.clamp(-0.3, 0.4) + x.clamp_min(0.1) + torch.minimum(x, m.w),
    "logic": lambda m, x, _: torch.where(((x > 0) & (x <= 0.5)) | ~(x >= -0.5) ^ (x != 0), x, -x),
    "activations": lambda m, x, _: F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + x.relu(),
    "more activations": lambda m, x, _: F.elu(x) + F.leaky_relu(x) + F.softplus(x) + F.mish(x),
    "hard activations": lambda m, x, _: (
        F.hardswish(x) + F.hardtanh(x) + F.relu6(x) + F.logsigmoid(x)
    ),
    "saturated": lambda m, x, _: (x * 300).sigmoid() * 0.01 + (x * 300).tanh() * 0.01,
    "round": lambda m, x, _: x * ((positions(x)[:, None] / 2).round() + (x * 3).round()),
    "extreme arguments": lambda m, x, _: (
        (x - 200).exp()
        + (x + 200).exp().clamp(max=2).detach()
        + (x * 0).log().clamp(min=-3).detach()
    ),
    "glu": lambda m, x, _: F.glu(x),
    "boolean output": lambda m, x, _: x > 0,
    "without gradient": without_gradient,
}
SHAPES = {
    "identity": lambda m, x, _: x,
    "identity again": lambda m, x, _: x.contiguous(),
    "regrouped": lambda m, x, _: (
        x[..., :6].unflatten(-1, (2, 3)).mT.reshape(*x.shape[:2], 2, 3) * m.w[:3]
    ),
    "strided": lambda m, x, _: x[..., 1::2] * x[..., ::2] + x[..., 1::3].sum(-1, keepdim=True),
    "flipped": lambda m, x, _: x.flip(-1) + x.roll(3, -1),
    "split": lambda m, x, _: torch.cat(x.split([1, 3, 4], -1)[::-1] + x.chunk(3, -1)[1:], -1),
    "stacked": lambda m, x, _: torch.stack([x, m.w.expand_as(x), torch.ones_like(x)], 2),
    "padded": lambda m, x, _: F.pad(x, (2, -1), value=0.5),
    "repeated": lambda m, x, _: x.repeat(1, 1, 2) * x.tile(2) + x.repeat_interleave(2, -1),
    "indexed": lambda m, x, _: x[..., [7, 0, -2]] + x.index_select(-1, torch.tensor([1, 1, 4])),
    "gathered": lambda m, x, _: x.gather(-1, x.argmin(-1, keepdim=True)),
    "gathered widely": lambda m, x, _: F.linear(x, m.table).gather(-1, x.argmax(-1, keepdim=True)),
    "grids": lambda m, x, _: x @ torch.sub(*torch.meshgrid(m.w, m.b[:3], indexing="xy")).T,
    "one-hot": lambda m, x, _: F.one_hot(x.argmax(-1), WIDTH) * x,
    "by position": lambda m, x, _: x + m.table[: x.shape[1]] + m.sinusoids[positions(x)],
    "shifted": lambda m, x, _: F.pad(x[:, :-1], (0, 0, 1, 0)),
    "first token": lambda m, x, _: x[:, 0, None] * x,
    "through views": through_views,
    "assigned": assigned,
    "rotated": rotate,
}
REDUCTIONS = {
    "moments": lambda m, x, _: x.mean(-1) + x.var(-1) + x.std(-1, correction=0) + x.norm(dim=-1),
    "extremes": lambda m, x, _: (
        x.max(-1).values + x.min(-1)[0] * x.max(-1).indices + x.logsumexp(-1)
    ),
    "any and all": lambda m, x, _: x * ((x > 1).any(-1, True) + 2 * (x > -1).all(-1, True)),
    "middle": lambda m, x, _: (
        x.unflatten(-1, (2, 4)).sum(2) + x.unflatten(-1, (2, 4)).softmax(2)[:, :, 0]
    ),
    "softmax": lambda m, x, _: (
        x.softmax(-1) + x.log_softmax(-1) + x.cumsum(-1) + F.normalize(x, dim=-1)
    ),
    "norms": lambda m, x, _: F.layer_norm(x, [WIDTH]) + F.rms_norm(x, [WIDTH], m.w, 1e-3),
    "norm of heads": lambda m, x, _: F.layer_norm(x.unflatten(-1, (2, 4)), [4], m.w[:4], m.b[4:]),
    "unbiased norm": lambda m, x, _: (
        m.w * (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-6)
    ),
    "batch norm": lambda m, x, _: m.norm(x.mT).mT,
    "group norm": lambda m, x, _: F.group_norm(x.flatten(0, 1), 2, m.w, m.b).view_as(x),
    "products": lambda m, x, _: x @ m.matrix + (x @ m.w)[..., None] + x @ (m.matrix @ m.matrix.T),
    "by heads": lambda m, x, _: torch.einsum("blhd,hde->blhe", x.unflatten(-1, (2, 4)), m.heads),
    "for each head": lambda m, x, _: x.unflatten(-1, (2, 4)) @ m.heads[0],
    "running sum": lambda m, x, _: x.cumsum(1),
    "causal convolution": lambda m, x, _: F.conv1d(F.pad(x.mT, (4, 0)), m.taps, m.b, 1, 0, 2, 2).mT,
    "images": lambda m, x, _: per_token(F.conv2d(as_image(x), m.filters, padding=1), x),
    "pooled images": lambda m, x, _: per_token(
        F.max_pool2d(as_image(x), 3, 2, 1)
        + F.avg_pool2d(as_image(x), 3, 2, 1, count_include_pad=False)
        + F.avg_pool2d(as_image(x), 2)
        + F.adaptive_avg_pool2d(as_image(x), (2, 1)),
        x,
    ),
    "resized": lambda m, x, _: per_token(F.interpolate(as_image(x), (3, 6), mode="bilinear"), x),
    "mean pooling": lambda m, x, r: (x * r[..., None]).sum(1) / r.sum(1, keepdim=True).clamp(min=1),
    "max pooling": lambda m, x, r: x.masked_fill(~r[..., None], -1e9).max(1).values,
    "attention pooling": lambda m, x, r: (
        (x @ m.w).masked_fill(~r, -math.inf).softmax(1)[:, None] @ x
    ),
    "linear attention": linear_attention,
}
FUSED_ATTENTIONS = {
    "plain": lambda m, x, r: m.attend(x, r),
    "soft cap": lambda m, x, r: m.attend(x, r, lambda s: (s / 2).tanh() * 2),
    "learned temperature": lambda m, x, r: m.attend(x, r, lambda s: s * m.w[:HEADS, None, None]),
    "alibi": lambda m, x, r: m.attend(
        x, r, lambda s: s - torch.tensor([0.5, 0.1])[:, None, None] * distances(x).abs()
    ),
    "relative bias": lambda m, x, r: m.attend(
        x, r, lambda s: s + m.relative[distances(x).clamp(-4, 4) + 4].permute(2, 0, 1)
    ),
    "window": lambda m, x, r: m.attend(x, r, lambda s: s - 1e4 * (distances(x).abs() > 2)),
    "lopsided window": lambda m, x, r: m.attend(
        x, r, lambda s: s.masked_fill((distances(x) > 3) | (distances(x) < -1), -1e9)
    ),
    "dilated": lambda m, x, r: m.attend(x, r, lambda s: s.masked_fill(distances(x) % 2 == 1, -1e9)),
    "causal buffer": lambda m, x, r: m.attend(
        x, r, lambda s: s.masked_fill(m.triangle[: x.shape[1], : x.shape[1]] == 0, -1e9)
    ),
    "prefix": lambda m, x, r: m.attend(
        x, r, lambda s: s.masked_fill((distances(x) < 0) & (positions(x) > 2), -1e9)
    ),
    "blocks": lambda m, x, r: m.attend(
        x, r, lambda s: s.masked_fill(positions(x)[:, None] // 4 != positions(x) // 4, -1e9)
    ),
    "manual softmax": lambda m, x, r: m.attend(x, r, weigh=manual_softmax),
    "chosen keys": lambda m, x, r: m.attend(
        x,
        r,
        lambda s: s.masked_fill((distances(x) != 0) & (x[:, None, None, :, 0].ceil() != 2), -1e9),
    ),
    "no key at all": lambda m, x, r: F.scaled_dot_product_attention(
        *m.split(x), (distances(x) > 0) & (distances(x) < 3) & r[:, None, None]
    ).transpose(1, 2),
    "gated keys": lambda m, x, r: m.attend(x, r, lambda s: s + x[:, None, None, :, 0]),
}
OTHER_ATTENTIONS = {
    "learned pairs": lambda m, x, r: m.attend(
        x, r, lambda s: s + m.pairs[:, : x.shape[1], : x.shape[1]]
    ),
    "sigmoid": lambda m, x, r: m.attend(x, r, weigh=torch.sigmoid),
    "softmax plus one": lambda m, x, r: m.attend(
        x, r, weigh=lambda s: s.exp() / (1 + s.exp().sum(-1, keepdim=True))
    ),
    "head mask": lambda m, x, r: m.attend(
        x, r, weigh=lambda s: s.softmax(-1) * m.w[:2, None, None]
    ),
}
# The result of each at a real token depends on the padding.
PADDED = {
    "unmasked mean": lambda m, x, r: x.mean(1),
    "unmasked sum": lambda m, x, r: (x * r[..., None] + 1).sum(1),
    "masked sum over the padded length": lambda m, x, r: (x * r[..., None]).mean(1),
    "maximum with zeros": lambda m, x, r: (x * r[..., None]).amax(1),
    "unmasked attention": lambda m, x, r: m.attend(x, torch.ones_like(r)),
    "weakly masked attention": lambda m, x, r: m.attend(
        x, torch.ones_like(r), lambda s: s - 3 * ~r[:, None, None]
    ),
    "last token": lambda m, x, r: x[:, -1],
    "third token": lambda m, x, r: x[:, 2],
    "next token": lambda m, x, r: F.pad(x[:, 1:], (0, 0, 0, 1)),
    "reversed": lambda m, x, r: x.flip(1),
    "scaled by the length": lambda m, x, r: x / x.shape[1],
    "convolution": lambda m, x, r: F.conv1d(x.mT, m.taps, padding="same", groups=2).mT,
    "mask of the third token": lambda m, x, r: x * r[:, 2, None, None],
    "count of a value": lambda m, x, r: x * (x[..., 0].ceil() == 2).sum(1)[:, None, None],
    "padding count": lambda m, x, r: x * (~r).sum(1)[:, None, None],
}
