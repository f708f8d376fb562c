"""Trains a module through `kiln.optimize`, and compares it with eager PyTorch in fp64.

The bundle has no compiler. So packing runs the same training on the CPU, and saves an artifact for
each compile that it asks for. On the GPU, `kiln.optimize` gets those in place of new ones, and
everything else is the package's own code, including its export and its check of the artifact.
"""

import copy
import importlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import nn

from gpu_check import comparison
from gpu_check.baselines import HALF_TYPES
from gpu_check.bundle import Bundle
from gpu_check.cases import Optimized
from gpu_check.outcome import CaseError, Status
from gpu_check.parity import STEPS
from gpu_check.workloads import Arrays

HEADS, WIDTH, VOCABULARY, TAGS = 2, 128, 211, 7
LENGTHS = (70, 64, 17, 1)
RATE = 0.05

Flags = Mapping[str, Any]


class Tagger(nn.Module):  # type: ignore[misc]
    """One layer of a transformer. It is written out, so that every PyTorch exports it alike."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.norm = nn.Embedding(VOCABULARY, WIDTH), nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.dense = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.head = nn.Linear(WIDTH, TAGS)

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        x = self.embedding(input_ids)
        projections = self.query, self.key, self.value
        heads = [layer(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in projections]
        mask = attention_mask.bool()[:, None, None, :]
        mixed = nn.functional.scaled_dot_product_attention(*heads, attn_mask=mask)
        x = self.norm(x + mixed.transpose(1, 2).flatten(2))
        return self.head(nn.functional.gelu(self.dense(x)))


def train(module: Any, device: str, autocast: Any = None) -> Arrays:
    """Sketches of each step's logits and gradients. Each step has other tokens and weights."""
    optimizer = torch.optim.SGD(module.parameters(), RATE)
    real = (torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]).to(device)
    generator = torch.Generator().manual_seed(0)
    results: Arrays = {}
    for step in range(1, STEPS + 1):
        ids = torch.randint(VOCABULARY, real.shape, generator=generator).to(device)
        with torch.autocast(device, autocast, enabled=autocast is not None):
            logits = module(ids, real.long())[real]
        nn.functional.cross_entropy(logits, ids[real] % TAGS).backward()
        tensors = {f"grad.{n}": p.grad for n, p in module.named_parameters()} | {"logits": logits}
        sketches = comparison.sketch_all({n: t.detach().cpu().numpy() for n, t in tensors.items()})
        results |= {f"{name} in step {step}": sketch for name, sketch in sketches.items()}
        optimizer.step()
        optimizer.zero_grad()
    return results


def compare(case: Optimized, device: str, compile_: Callable[[Flags], Path], **flags: str) -> str:
    """Trains in fp32 and then under autocast. `compile_` takes the place of the compiler."""
    kiln = importlib.import_module("kiln")
    torch.manual_seed(0)
    module = Tagger()
    expected, verdicts = train(copy.deepcopy(module).double(), "cpu"), []
    with mock.patch.object(kiln.compiler, "run", lambda given, **_: compile_(given)):
        for precision in "fp32", case.precision:
            optimized = kiln.optimize(copy.deepcopy(module).to(device), **flags)
            found = train(optimized, device, HALF_TYPES.get(precision))
            comparison.require_finite(found, precision)
            errors = comparison.relative_errors(found, expected)
            verdict = comparison.require_within(errors, comparison.TOLERANCE[precision])
            verdicts.append(f"{precision}: {verdict}")
    return "; ".join(verdicts)


def artifact_for(flags: Flags, root: Path, device: str) -> Path:
    padding = "padded" if flags["decisions"] else "unpadded"
    name = f"{device}-{flags.get('precision', 'fp32')}-O{flags.get('O', 2)}-{padding}.pef"
    return root / "optimize" / name


def write_artifacts(case: Optimized, root: Path, target: str) -> None:
    """Those for the CPU serve this run and a rehearsal."""
    run = importlib.import_module("kiln.compiler").run

    def compile_both(flags: Flags) -> Path:
        uncached = {**flags, "artifact_cache": None, "scratch_dir": None}
        for device, name in ("cuda", target), ("cpu", "generic"):
            if not (artifact := artifact_for(flags, root, device)).exists():
                run({**uncached, "target": name, "o": artifact}, quiet=True)
        return artifact

    (root / "optimize").mkdir()
    compare(case, "cpu", compile_both)


def check_optimized(bundle: Bundle, case: Optimized, device: str, target: str) -> str:
    tag = str(sys.implementation.cache_tag)
    if not any((bundle.root / "python/kiln").glob(f"_native.{tag}-*")):
        raise CaseError(f"the bundle's Python package was not built for {tag}", Status.SKIPPED)
    sys.path.insert(0, str(bundle.root / "python"))
    flags = {"target": target} if device == "cuda" else {}
    return compare(case, device, lambda given: artifact_for(given, bundle.root, device), **flags)
