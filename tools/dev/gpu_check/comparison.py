"""How far results may be from their references. Errors are relative to a reference's norm."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_check.outcome import CaseError, Status
from gpu_check.workloads import Arrays

# The forward and backward passes of two layers round a few dozen times in sequence, and those
# errors add in quadrature, so 16 times the unit roundoff leaves room. In fp32 the long reductions
# and the approximate exponentials matter too.
TOLERANCE = {"fp32": 1e-4, "tf32": 16 * 2**-11, "fp16": 16 * 2**-11, "bf16": 16 * 2**-8}
# A deep model is held to PyTorch's own error in 16 bits. Kiln rounds in other places than PyTorch
# does, so their errors agree in size only.
ERROR_FACTOR = 2
# Two sketches differ by the norm of their tensors' difference, to within about 1 / sqrt(2 * this).
# It is prime, so that a column of a matrix is spread over all of the sums.
SKETCH_SIZE = 1021


class MismatchError(CaseError):
    """A result is further from its reference than rounding allows."""


def sketch(tensor: NDArray[Any]) -> NDArray[np.float64]:
    """A count sketch: a few sums, each element being in one of them with a random sign."""
    padded = np.pad(tensor.ravel(), (0, -tensor.size % SKETCH_SIZE)).reshape(-1, SKETCH_SIZE)
    # Unlike the newer generators, this one gives the same numbers in every version of NumPy.
    signs = np.random.RandomState(0).randint(2, size=padded.shape, dtype=np.int8) * 2 - 1
    return np.asarray((padded * signs).sum(0, dtype=np.float64))


def sketch_all(tensors: Mapping[str, NDArray[Any]]) -> Arrays:
    """Sketches each output, and each module's gradients together, since the gradient of some
    biases is only rounding noise. Gradients are named `grad.<parameter>`, as `kiln run` does."""
    groups: dict[str, list[NDArray[Any]]] = {}
    for name in sorted(tensors):
        module = name.removeprefix("grad.").rpartition(".")[0]
        group = f"gradient of {module}" if name.startswith("grad.") else name
        groups.setdefault(group, []).append(np.ravel(tensors[name]))
    with np.errstate(invalid="ignore"):
        return {group: sketch(np.concatenate(parts)) for group, parts in groups.items()}


def whole_gradient(sketches: Arrays) -> Arrays:
    """The same sketches, with the modules' gradients as one."""
    parts = {name: s for name, s in sorted(sketches.items()) if name.startswith("gradient of ")}
    others = {name: s for name, s in sketches.items() if name not in parts}
    return others | ({"gradient": np.concatenate(list(parts.values()))} if parts else {})


def relative_error(found: Any, expected: Any) -> float:
    with np.errstate(invalid="ignore", divide="ignore"):
        difference = np.linalg.norm(np.subtract(found, expected))
        error = float(difference and difference / np.linalg.norm(expected))
    return error if math.isfinite(error) else math.inf


def relative_errors(found: Arrays, expected: Arrays) -> dict[str, float]:
    if missing := expected.keys() - found.keys():
        raise CaseError(f"Kiln did not compute the {min(missing)}")
    return {name: relative_error(found[name], expected[name]) for name in expected}


def require_finite(results: Arrays, precision: str) -> None:
    for name, values in results.items():
        if not np.isfinite(values).all():
            status = Status.OVERFLOWED if precision == "fp16" else Status.FAILED
            raise CaseError(f"a value of the {name} is not finite in {precision}", status)


def require_within(errors: Mapping[str, float], allowed: Mapping[str, float] | float) -> str:
    """Describes the error that is closest to its limit. Raises that if it is beyond."""
    limits = allowed if isinstance(allowed, Mapping) else dict.fromkeys(errors, allowed)
    worst = max(errors, key=lambda name: errors[name] / limits[name])
    verdict = f"error {errors[worst]:.2g} of {limits[worst]:.2g} allowed, in the {worst}"
    if errors[worst] > limits[worst]:
        raise MismatchError(verdict)
    return verdict
