"""Compares Kiln's logits, gradients and training steps with PyTorch's, in fp64 on the processor."""

import math
from typing import Any

import torch

from benchmark.bench import BenchError
from gpu_check.model_under_test import MAX_NORM, Batch, Subject, random_batch

# Errors are shares of a tensor's norm. Two layers, forward and backward, put a few dozen roundings
# in a row, whose errors add as squares, so sixteen units of rounding leave room. In fp32 the long
# sums and the approximate exponentials count too.
TOLERANCE = {"fp32": 1e-4, "tf32": 16 * 2**-11, "fp16": 16 * 2**-11, "bf16": 16 * 2**-8}
# Three blocks of keys, exactly one, one and a row, and a lone token.
LENGTHS = (150, 64, 65, 1)
# A bucket is recorded as a graph at its second call, and replayed at its third.
STEPS = 4
RATE = 1e-4


def differentiate(network: Any, batch: Batch) -> tuple[Any, float]:
    """Runs each example unpadded, since Kiln's loss covers real tokens only."""
    network.zero_grad()
    logits, loss = torch.zeros(2, *batch["input_ids"].shape, dtype=torch.float64), 0.0
    for i, length in enumerate(LENGTHS):
        example = {
            n: t[i : i + 1, :length] if t.ndim == 2 else t[i : i + 1] for n, t in batch.items()
        }
        output = network(**example)
        (output.loss / len(LENGTHS)).backward()
        logits[:, i, :length] = torch.cat([output.start_logits, output.end_logits]).detach()
        loss += output.loss.item() / len(LENGTHS)
    return logits, loss


def relative_error(found: Any, expected: Any) -> float:
    error = float((found - expected).norm() / expected.norm())
    return error if math.isfinite(error) else math.inf


def gradient_errors(network: Any, outputs: Batch) -> dict[str, float]:
    """A module's parameters count together, since some biases have no gradient but rounding."""
    errors = {}
    for path, module in network.named_modules():
        if own := dict(module.named_parameters(path, recurse=False)):
            found = torch.cat([outputs[f"grad.{name}"].flatten() for name in own])
            expected = torch.cat([parameter.grad.flatten() for parameter in own.values()])
            errors[f"gradient of {path}"] = relative_error(found, expected)
    return errors


def check_parity(subject: Subject) -> str:
    batch = random_batch(subject.case.model, LENGTHS, labelled=True)
    inputs, network = subject.save(batch), subject.network.double()
    outputs = subject.outputs(inputs)
    logits, _ = differentiate(network, batch)
    found = torch.stack([outputs["start_logits"], outputs["end_logits"]])
    errors = {"logits": relative_error(found, logits), **gradient_errors(network, outputs)}

    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0)
    log = subject.train(inputs, STEPS, "--learning_rate", RATE, "--logging_steps", 1)
    updates = 0
    for step, record in enumerate(log[:STEPS], 1):
        _, loss = differentiate(network, batch)
        errors[f"loss of step {step}"] = abs(record["loss"] - loss) / loss
        # In fp16 a step that overflows has no norm, and is skipped.
        if math.isfinite(record["grad_norm"] or math.nan):
            norm = float(torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_NORM))
            errors[f"gradient norm of step {step}"] = abs(record["grad_norm"] - norm) / norm
            optimizer.step()
            updates += 1

    worst, tolerance = max(errors, key=errors.__getitem__), TOLERANCE[subject.case.precision]
    verdict = (
        f"the greatest error is {errors[worst]:.2g} of {tolerance:.2g} allowed, in the {worst}"
    )
    if errors[worst] > tolerance:
        raise BenchError(verdict)
    if updates == 0:
        raise BenchError("every step overflowed")
    return verdict
