"""Builds a small transformer from a seed, in one of the many ways that people write them."""

import math
import random

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, MAX_LENGTH, CLASSES = 50, 64, 5
CHOICES = {
    "time_first": [False, True],
    "input": ["ids", "ids", "vectors"],
    "positions": ["learned", "buffer", "rotary", "none"],
    "attention": ["module", "sdpa", "matmul", "bmm", "einsum"],
    "projections": ["separate", "chunked", "unbound"],
    "mask_input": ["attention_mask", "padding_mask"],
    "mask": ["fill", "where", "added", "minimum"],
    "visible": ["all", "all", "causal", "window"],
    "norm": ["layer", "rms", "own layer", "own rms"],
    "pre_norm": [False, True],
    "activation": ["gelu", "silu", "own gelu", "own swish", "gated"],
    "pooling": ["none", "none", "first", "mean"],
    "heads": [1, 2, 3],
    "head_size": [8, 12],
    "bias": [False, True],
    "layers": [1, 1, 2],
}
ACTIVATIONS = {
    "gelu": functional.gelu,
    "silu": functional.silu,
    "own gelu": lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    "own swish": lambda x: x * torch.sigmoid(1.702 * x),
    "gated": lambda x: functional.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
}


class OwnNorm(nn.Module):
    def __init__(self, width, centers):
        super().__init__()
        self.gain, self.centers = nn.Parameter(torch.ones(width)), centers

    def forward(self, x):
        if self.centers:
            x = x - x.mean(-1, keepdim=True)
            return self.gain * x / torch.sqrt((x * x).mean(-1, keepdim=True) + 1e-5)
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.gain


def make_norm(style, width):
    if style["norm"].startswith("own"):
        return OwnNorm(width, centers=style["norm"] == "own layer")
    return (nn.LayerNorm if style["norm"] == "layer" else nn.RMSNorm)(width, eps=1e-5)


def rotate(x):
    """`x` is [batch, heads, length, head size]."""
    half = x.shape[-1] // 2
    angles = torch.arange(x.shape[2])[:, None] * 100.0 ** (-torch.arange(half) / half)
    angles = torch.cat([angles, angles], -1)
    return x * angles.cos() + torch.cat([-x[..., half:], x[..., :half]], -1) * angles.sin()


class Attention(nn.Module):
    def __init__(self, style, width):
        super().__init__()
        self.style, bias = style, style["bias"]
        if style["attention"] == "module":
            self.stock = nn.MultiheadAttention(
                width, style["heads"], bias=bias, batch_first=not style["time_first"]
            )
            return
        if style["projections"] == "separate":
            self.q, self.k, self.v = (nn.Linear(width, width, bias) for _ in range(3))
        else:
            self.qkv = nn.Linear(width, 3 * width, bias)
        self.out = nn.Linear(width, width, bias)

    def hidden_pairs(self, length):
        if self.style["visible"] == "causal":
            return torch.ones(length, length, dtype=torch.bool).triu(1)
        positions = torch.arange(length)
        return (positions[:, None] - positions[None, :]).abs() > 3

    def project(self, x):
        """Each result is [batch, heads, length, head size]."""
        if self.style["projections"] == "separate":
            parts = self.q(x), self.k(x), self.v(x)
        elif self.style["projections"] == "chunked":
            parts = self.qkv(x).chunk(3, -1)
        else:
            parts = self.qkv(x).view(*x.shape[:2], 3, -1).unbind(2)
        order = (1, 2, 0, 3) if self.style["time_first"] else (0, 2, 1, 3)
        return [p.reshape(*x.shape[:2], self.style["heads"], -1).permute(order) for p in parts]

    def masked(self, scores, hidden):
        # With -inf, a padded query whose window holds only padding would give NaN in PyTorch.
        lowest = -1e9 if self.style["visible"] == "window" else -math.inf
        match self.style["mask"]:
            case "fill":
                return scores.masked_fill(hidden, lowest)
            case "where":
                return torch.where(~hidden, scores, lowest)
            case "added":
                return scores + hidden.float() * -10000.0
        return scores + (1.0 - (~hidden).to(scores.dtype)) * torch.finfo(scores.dtype).min

    def forward(self, x, padding):
        style, (batch, length) = self.style, padding.shape
        pairs = None if style["visible"] == "all" else self.hidden_pairs(length)
        if style["attention"] == "module":
            return self.stock(x, x, x, padding, need_weights=False, attn_mask=pairs)[0]
        q, k, v = self.project(x)
        if style["positions"] == "rotary":
            q, k = rotate(q), rotate(k)
        hidden = padding[:, None, None, :] if pairs is None else padding[:, None, None, :] | pairs
        size = style["head_size"]
        match style["attention"]:
            case "sdpa":
                added = self.masked(torch.zeros(hidden.shape), hidden)
                mask = ~hidden if style["mask"] == "where" else added
                y = functional.scaled_dot_product_attention(q, k, v, mask)
            case "matmul":
                y = self.masked(q @ k.transpose(-1, -2) / math.sqrt(size), hidden).softmax(-1) @ v
            case "einsum":
                scores = self.masked(torch.einsum("bhqd,bhkd->bhqk", q, k) * size**-0.5, hidden)
                y = torch.einsum("bhqk,bhkd->bhqd", torch.softmax(scores, dim=3), v)
            case "bmm":
                q, k, v = (t.reshape(-1, length, size) for t in (q * size**-0.5, k, v))
                scores = torch.bmm(q, k.transpose(1, 2)).view(batch, -1, length, length)
                weights = functional.softmax(self.masked(scores, hidden).flatten(0, 1), dim=-1)
                y = torch.bmm(weights, v).view(batch, -1, length, size)
        order = (2, 0, 1, 3) if style["time_first"] else (0, 2, 1, 3)
        return self.out(y.permute(order).contiguous().view(x.shape))


class Layer(nn.Module):
    def __init__(self, style, width):
        super().__init__()
        self.style, self.attention = style, Attention(style, width)
        self.first, self.second = make_norm(style, width), make_norm(style, width)
        self.up = nn.Linear(width, 80 if style["activation"] == "gated" else 40, style["bias"])
        self.down = nn.Linear(40, width, style["bias"])

    def feed_forward(self, x):
        return self.down(ACTIVATIONS[self.style["activation"]](self.up(x)))

    def forward(self, x, padding):
        if self.style["pre_norm"]:
            x = x + self.attention(self.first(x), padding)
            return x + self.feed_forward(self.second(x))
        x = self.first(x + self.attention(x, padding))
        return self.second(x + self.feed_forward(x))


class RandomModule(nn.Module):
    """`style` says how it is written. Its mask is [batch, length] even if it is time-first."""

    def __init__(self, seed, **fixed):
        super().__init__()
        chooser = random.Random(seed)
        self.style = style = {name: chooser.choice(c) for name, c in CHOICES.items()} | fixed
        self.width = width = style["heads"] * style["head_size"]
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            is_text = style["input"] == "ids"
            self.embed = nn.Embedding(VOCABULARY, width) if is_text else nn.Linear(6, width)
            if style["positions"] == "learned":
                self.positions = nn.Embedding(MAX_LENGTH, width)
            elif style["positions"] == "buffer":
                self.register_buffer("positions", torch.randn(MAX_LENGTH, width))
            self.layers = nn.ModuleList(Layer(style, width) for _ in range(style["layers"]))
            self.head = nn.Linear(width, CLASSES)
            for parameter in self.parameters():
                parameter.data += 0.2 * torch.randn_like(parameter)

    def forward(self, x, attention_mask=None, padding_mask=None):
        style = self.style
        padding = attention_mask == 0 if padding_mask is None else padding_mask
        time, length = (0 if style["time_first"] else 1), padding.shape[1]
        x = self.embed(x)
        if style["positions"] == "learned":
            x = x + self.positions(torch.arange(length)).unsqueeze(1 - time)
        elif style["positions"] == "buffer":
            x = x + self.positions[:length].unsqueeze(1 - time)
        for layer in self.layers:
            x = layer(x, padding)
        if style["pooling"] == "first":
            x = x.select(time, 0)
        elif style["pooling"] == "mean":
            real = (~padding).to(x.dtype).movedim(1, time).unsqueeze(-1)
            x = (x * real).sum(time) / real.sum(time)
        return self.head(x)

    def batch(self, lengths, seed=0):
        """The arguments for sequences of these lengths, and a mask of the real results."""
        generator = torch.Generator().manual_seed(seed)
        real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        ordered = real.T if self.style["time_first"] else real
        if self.style["input"] == "ids":
            x = torch.randint(VOCABULARY, ordered.shape, generator=generator)
        else:
            x = torch.randn(*ordered.shape, 6, generator=generator)
        name = self.style["mask_input"]
        inputs = {"x": x, name: real.long() if name == "attention_mask" else ~real}
        return inputs, ordered[..., None] if self.style["pooling"] == "none" else torch.tensor(True)
