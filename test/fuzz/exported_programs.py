"""Small .pt2 files, and changes to their JSON that leave it well formed."""

import copy
import functools
import io
import json
import random
import zipfile

ODD_VALUES = [-1, 0, 1, 2, 3, 7, -7, 2**31, 2**40, 2**63 - 1, -(2**63), 0.5, None, "", [], {}, True]


def examples():
    """Modules that use many kinds of ops, each with its inputs and their dynamic dimensions."""
    import torch
    from torch import nn
    from torch.nn import functional

    class Text(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.positions = nn.Embedding(9, 4), nn.Embedding(16, 4)
            self.qkv, self.norm = nn.Linear(4, 12), nn.LayerNorm(4)

        def forward(self, ids, mask):
            x = self.words(ids) + self.positions(torch.arange(ids.shape[1]))
            q, k, v = (t.unflatten(2, (2, 2)).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
            scores = (q @ k.transpose(2, 3)).masked_fill(mask[:, None, None] == 0, -1e9)
            x = self.norm(x + (scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
            return x, x[:, 0].tanh()

    class Images(nn.Module):
        def __init__(self):
            super().__init__()
            self.patches = nn.Conv2d(1, 4, 2, stride=2)
            self.token = nn.Parameter(torch.ones(1, 1, 4))

        def forward(self, pixels):
            x = self.patches(pixels).flatten(2).transpose(1, 2)
            x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1)[:, None]
            x = functional.scaled_dot_product_attention(x, x, x)[:, 0]
            return functional.dropout(functional.gelu(x), 0.1).mean(1)

    class Audio(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = nn.Conv1d(1, 4, 3, stride=2)
            self.register_buffer("scale", torch.arange(4.0), persistent=False)

        def forward(self, samples):
            x = self.convolution(samples[:, None]).transpose(1, 2) * self.scale
            return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()

    torch.manual_seed(0)
    ids = torch.ones(3, 7, dtype=torch.long)
    yield Text(), (ids, ids.clone()), 2
    yield Images(), (torch.ones(3, 1, 4, 4),), 1
    yield Audio(), (torch.ones(3, 11),), 2


@functools.cache
def archives():
    import torch

    files = []
    for module, inputs, dynamic in examples():
        shapes = [dict.fromkeys(range(dynamic), torch.export.Dim.AUTO) for _ in inputs]
        program = torch.export.export(module, inputs, dynamic_shapes=shapes)
        program.example_inputs = None
        for node in program.graph.nodes:
            for key in "stack_trace", "from_node", "torch_fn":
                node.meta.pop(key, None)
        torch.export.save(program, file := io.BytesIO())
        files.append(file.getvalue())
    return files


def members_of(archive):
    """The files of an archive, without the byte that separates files in a fuzz target's input."""
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        return {name: files.read(name).replace(b"@", b"?") for name in files.namelist()}


def places_in(value):
    """Each container in a JSON value, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def damage_json(members, seed):
    """Drops or repeats a few values, or replaces them with odd ones or others of their kind."""
    draw = random.Random(seed)
    documents = {name: json.loads(data) for name, data in members.items() if name.endswith(".json")}
    places = [place for document in documents.values() for place in places_in(document)]
    for owner, key in draw.sample(places, draw.randint(1, 3)):
        action = draw.randrange(8)
        if key not in (owner if isinstance(owner, dict) else range(len(owner))):
            continue
        if action == 0:
            del owner[key]
        elif action == 1 and isinstance(owner, list):
            owner.insert(key, copy.deepcopy(owner[key]))
        elif action < 4:
            owner[key] = draw.choice(ODD_VALUES)
        else:
            alike = [o[k] for o, k in places if k == key and isinstance(o, dict) and k in o]
            owner[key] = copy.deepcopy(draw.choice(alike or ODD_VALUES))
    return members | {name: json.dumps(value).encode() for name, value in documents.items()}
