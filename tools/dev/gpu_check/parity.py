"""Compares Kiln's logits, gradients and training steps with PyTorch's, in fp64 on the CPU."""

import math
from typing import Any

import torch

from benchmark.bench import BenchError
from gpu_check.model_under_test import MAX_NORM, Batch, ModelUnderTest, random_batch

# Errors are relative to a tensor's norm. The forward and backward passes of two layers round a few
# dozen times in sequence, and those errors add in quadrature, so 16 times the unit roundoff leaves
# room. In fp32 the long reductions and the approximate exponentials matter too.
TOLERANCE = {"fp32": 1e-4, "tf32": 16 * 2**-11, "fp16": 16 * 2**-11, "bf16": 16 * 2**-8}
# Attention takes keys in blocks of 64: three blocks, exactly one, one and a key, and one token.
LENGTHS = (150, 64, 65, 1)
# A bucket is recorded as a graph at its second call, and replayed at its third.
STEPS = 4
RATE = 1e-4


def torch_backward(torch_model: Any, batch: Batch) -> tuple[Any, float]:
    """Runs each example unpadded, since Kiln's loss covers real tokens only."""
    torch_model.zero_grad()
    logits, loss = torch.zeros(2, *batch["input_ids"].shape, dtype=torch.float64), 0.0
    for i, length in enumerate(LENGTHS):
        example = {
            n: t[i : i + 1, :length] if t.ndim == 2 else t[i : i + 1] for n, t in batch.items()
        }
        output = torch_model(**example)
        (output.loss / len(LENGTHS)).backward()
        logits[:, i, :length] = torch.cat([output.start_logits, output.end_logits]).detach()
        loss += output.loss.item() / len(LENGTHS)
    return logits, loss


def relative_error(found: Any, expected: Any) -> float:
    error = float((found - expected).norm() / expected.norm())
    return error if math.isfinite(error) else math.inf


def gradient_errors(torch_model: Any, outputs: Batch) -> dict[str, float]:
    """One error for each module, since the gradient of some biases is only rounding noise."""
    errors = {}
    for path, module in torch_model.named_modules():
        if own := dict(module.named_parameters(path, recurse=False)):
            found = torch.cat([outputs[f"grad.{name}"].flatten() for name in own])
            expected = torch.cat([parameter.grad.flatten() for parameter in own.values()])
            errors[f"gradient of {path}"] = relative_error(found, expected)
    return errors


def check_parity(tested: ModelUnderTest) -> str:
    batch = random_batch(tested.case.model, LENGTHS, labelled=True)
    inputs, torch_model = tested.save(batch), tested.torch_model.double()
    outputs = tested.outputs(inputs)
    logits, _ = torch_backward(torch_model, batch)
    found = torch.stack([outputs["start_logits"], outputs["end_logits"]])
    errors = {"logits": relative_error(found, logits), **gradient_errors(torch_model, outputs)}

    optimizer = torch.optim.AdamW(torch_model.parameters(), RATE, weight_decay=0)
    log = tested.train(inputs, STEPS, "--learning_rate", RATE, "--logging_steps", 1)
    updates = 0
    for step, record in enumerate(log[:STEPS], 1):
        _, loss = torch_backward(torch_model, batch)
        errors[f"loss of step {step}"] = abs(record["loss"] - loss) / loss
        # In fp16 a step that overflows has no norm, and is skipped.
        if math.isfinite(record.get("grad_norm") or math.nan):
            norm = float(torch.nn.utils.clip_grad_norm_(torch_model.parameters(), MAX_NORM))
            errors[f"gradient norm of step {step}"] = abs(record["grad_norm"] - norm) / norm
            optimizer.step()
            updates += 1

    worst, tolerance = max(errors, key=errors.__getitem__), TOLERANCE[tested.case.precision]
    verdict = (
        f"the greatest error is {errors[worst]:.2g} of {tolerance:.2g} allowed, in the {worst}"
    )
    if errors[worst] > tolerance:
        raise BenchError(verdict)
    if updates == 0:
        raise BenchError("every step overflowed")
    return verdict
