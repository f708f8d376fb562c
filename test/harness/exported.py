"""Small PyTorch modules that are exported as .pt2 files, and padded batches for them."""

import importlib
import json

import torch
from torch import nn

from harness.signals import randomize

WIDTH, VOCABULARY = 16, 700
# For an output this wide, the backward pass takes only the rows that have a gradient.
CLASSES = 4096


class Tagger(nn.Module):
    """Attention over ids and features. It returns logits for each token, and a pooled vector."""

    def __init__(self, dropout=0.0, classes=CLASSES):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.norm, self.dropout = nn.LayerNorm(WIDTH), nn.Dropout(dropout)
        self.head = nn.Linear(WIDTH, classes)
        randomize(self)

    def forward(self, input_ids, features, attention_mask):
        x = self.dropout(self.embedding(input_ids) + features)
        heads = [
            layer(x).unflatten(-1, (2, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        ]
        mask = attention_mask.bool()[:, None, None, :]
        mixed = nn.functional.scaled_dot_product_attention(*heads, attn_mask=mask)
        x = self.norm(x + mixed.transpose(1, 2).flatten(2))
        return {"logits": self.head(x), "pooled": x[:, 0].tanh()}


def padded_batch(lengths, seed=0):
    generator = torch.Generator().manual_seed(seed)
    shape = len(lengths), max(lengths)
    return {
        "input_ids": torch.randint(VOCABULARY, shape, generator=generator),
        "features": torch.randn(*shape, WIDTH, generator=generator),
        "attention_mask": (torch.arange(shape[1]) < torch.tensor(lengths)[:, None]).long(),
    }


def compile_module(kiln, module, inputs, artifact, *flags, **decisions):
    """Returns `artifact`, beside which the .pt2 file stays. `decisions` are the compiler's.

    The package `kiln` must be importable.
    """
    exported, rules = artifact.with_suffix(".pt2"), artifact.with_suffix(".json")
    importlib.import_module("kiln.exporting").export(module, inputs, exported)
    rules.write_text(json.dumps({"version": 1, "compiler": decisions}))
    kiln("compile", "--exported_program", exported, "--decisions", rules, "-o", artifact, *flags)
    return artifact
