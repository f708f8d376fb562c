"""Any set of `shard` rules is accepted on a model whose sizes divide, and changes no result."""

import functools
import random

import pytest
import torch
from meshes import Sharer

SETS, QUICK_SETS = 200, 3


@pytest.fixture(scope="module")
def sharer_for(kiln, tmp_path_factory):
    return functools.cache(
        lambda task: Sharer(kiln, tmp_path_factory.mktemp(task), task, layers=1, vocab_size=132)
    )


def draw_decisions(draw, model, ranks):
    """A weight without a rule is left to propagation."""
    weighted = (torch.nn.Linear, torch.nn.Embedding)
    paths = [path for path, module in model.named_modules() if isinstance(module, weighted)]
    rules = [
        {"match": path, "shard": draw.choice(["replicate", "column", "row", "vocab"])}
        for path in draw.sample(paths, draw.randint(1, len(paths)))
    ]
    if draw.random() < 0.25:
        rules.append({"match": "**.self", "attention": "unfused"})
    if draw.random() < 0.25:
        rules.append({"match": "**.layer.*", "recompute": True})
    compiler = {"unpad": draw.random() < 0.8, "prune": draw.random() < 0.8}
    return {"compiler": compiler, "mesh": {"tensor": ranks}, "rules": rules}


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=pytest.mark.full if seed >= QUICK_SETS else ())
        for seed in range(SETS)
    ],
)
def test_random_rules(sharer_for, seed):
    draw = random.Random(seed)
    # The two outputs of the head for questions divide by two alone.
    task, ranks = draw.choice([("squad", 2), ("fill-mask", 2), ("fill-mask", 3)])
    sharer = sharer_for(task)
    decisions = draw_decisions(draw, sharer.model, ranks)
    sharer.assert_outputs(sharer.compile(decisions=decisions))
