"""Compares a timed model's logits and gradients with PyTorch's in fp32, on the timed batch."""

import math
from typing import Any

import numpy as np
import torch

from gpu_check import comparison
from gpu_check.baselines import HALF_TYPES, load_model
from gpu_check.bundle import Bundle
from gpu_check.timed_artifact import TimedArtifact, without_dropout
from gpu_check.workloads import Arrays, Workload

ENDS = "start", "end"
LOGITS = [f"{end}_logits" for end in ENDS]
# PyTorch computes this many of the sequences, evenly spaced, and this many at a time.
COMPARED_SEQUENCES, CHUNK = 64, 8
# As GradScaler would, this keeps small gradients from vanishing in fp16.
LOSS_SCALE = 1024


def torch_results(model: Any, batch: Arrays, autocast: Any = None) -> Arrays:
    """Sketches of the logits, and with labels of the loss and the gradients, without dropout. As
    in Kiln, padded positions have zeros for logits and no part in the loss."""
    count, trains = len(batch["input_ids"]), "start_positions" in batch
    parts: dict[str, list[Any]] = {name: [] for name in LOGITS}
    total = 0.0
    for first in range(0, count, CHUNK):
        inputs = {
            n: torch.tensor(t[first : first + CHUNK]).to(model.device) for n, t in batch.items()
        }
        labels = [inputs.pop(f"{end}_positions") for end in ENDS if trains]
        padding = inputs["attention_mask"] == 0
        rounding = torch.autocast(model.device.type, autocast, enabled=autocast is not None)
        with rounding, torch.set_grad_enabled(trains):
            output = model.eval()(**inputs)
        logits = [output[name].float() for name in LOGITS]
        for name, values in zip(LOGITS, logits, strict=True):
            parts[name].append(values.detach().masked_fill(padding, 0).cpu().numpy())
        if trains:
            masked = torch.cat([values.masked_fill(padding, -math.inf) for values in logits])
            loss = torch.nn.functional.cross_entropy(masked, torch.cat(labels), reduction="sum")
            (LOSS_SCALE * loss / (2 * count)).backward()
            total += loss.item() / (2 * count)
    results: Arrays = {name: np.concatenate(values) for name, values in parts.items()}
    if trains:
        results["loss"] = np.array(total)
        for name, parameter in model.named_parameters():
            results[f"grad.{name}"] = (parameter.grad / LOSS_SCALE).cpu().numpy()
        model.zero_grad()
    return comparison.sketch_all(results)


def check_accuracy(bundle: Bundle, workload: Workload, device: str) -> str:
    """Kiln's errors may be about those of PyTorch in the same precision."""
    batch, timed = workload.batch(), TimedArtifact(bundle, workload)
    rows = slice(None, None, math.ceil(workload.count / COMPARED_SEQUENCES))
    exact = TimedArtifact(bundle, workload, without_dropout(workload))
    outputs = exact.outputs(batch)
    if exact.variant != timed.variant:
        outputs |= timed.outputs({n: t for n, t in batch.items() if t.ndim == 2})
    found = comparison.sketch_all(outputs | {name: outputs[name][rows] for name in LOGITS})
    del outputs
    comparison.require_finite(found, workload.precision)

    sample, half = {name: t[rows] for name, t in batch.items()}, HALF_TYPES[workload.precision]
    model = load_model(timed.checkpoint, torch.float32, device)
    expected = torch_results(model, sample)
    if workload.trains:
        rounded = torch_results(model, sample, half)
    else:
        rounded = torch_results(load_model(timed.checkpoint, half, device), sample)
    for results in found, expected, rounded:
        results |= comparison.whole_gradient(results)

    errors, theirs = (comparison.relative_errors(r, expected) for r in (found, rounded))
    tolerance, allowed = comparison.TOLERANCE[workload.precision], {}
    for name, error in theirs.items():
        limit = comparison.ERROR_FACTOR * error if math.isfinite(error) else tolerance
        # PyTorch's error in a single number or a small module may be small by chance.
        is_large = name in (*LOGITS, "gradient") and not workload.model.is_tiny
        allowed[name] = limit if is_large else max(limit, tolerance)
    verdict = comparison.require_within(errors, allowed)
    shown = [name for name in (LOGITS[0], "gradient") if name in errors]
    pairs = ", ".join(f"{name} {errors[name]:.2g} ({theirs[name]:.2g})" for name in shown)
    return f"Kiln's errors against fp32 (and PyTorch's): {pairs}. Closest to its limit: {verdict}."
