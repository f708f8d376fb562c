"""Decides whether rounding explains the difference between an artifact's results and a module's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from kiln.errors import BadInputError
from kiln.live.reference import in_fp32, reporting_failure

Results = Mapping[str, Any]

# The relative error of an fp32 sum of 4096 terms, with the margin of 4 that `kiln verify` has.
ROUNDING = 4 * 2**-24 * 4096**0.5
# A model may amplify that. How much shows when its weights move by a unit in the last place, which
# is less than the rounding of their sums by about this factor.
MARGIN = 16
# An error of bf16's size or more is a difference, however sensitive the model is.
LIMIT = 2**-8


def refusal(module: Any, difference: str) -> BadInputError:
    return BadInputError(
        f"this {type(module).__name__} computes something other than the model that its config and "
        f"weights define, which is what Kiln compiles: {difference}. Look for a hook, a replaced "
        "submodule, a changed attribute, or a `forward` or loss of its own"
    )


def norm(array: Any) -> float:
    return float(np.linalg.norm(np.asarray(array, dtype=np.float64)))


def _evaluate(module: Any, run: Callable[[], Results], perturbation: float = 0) -> Results:
    with in_fp32(module), reporting_failure(module):
        torch.default_generator.manual_seed(0)
        for parameter in module.parameters() if perturbation else ():
            parameter.addcmul_(parameter, torch.randn_like(parameter), value=perturbation)
        # A module that draws noise draws the same in both runs, so it is not taken for rounding.
        torch.default_generator.manual_seed(0)
        return run()


def require_agreement(
    module: Any, found: Results, run: Callable[[], Results], least_scale: float = 0
) -> None:
    """`run` gives the module's results, named for a message. `found` has the artifact's.

    An error is relative to the norm of its result, or to `least_scale` if that is greater.
    """
    expected, perturbed = _evaluate(module, run), None
    for name, theirs in expected.items():
        ours = found[name]
        if np.shape(ours) != np.shape(theirs):
            raise refusal(module, f"its {name} has shape {np.shape(theirs)}, not {np.shape(ours)}")
        scale = max(norm(ours), least_scale) or 1
        error = norm(np.subtract(ours, theirs)) / scale
        if error <= ROUNDING:
            continue
        perturbed = perturbed or _evaluate(module, run, perturbation=2**-23)
        allowed = min(LIMIT, ROUNDING + MARGIN * norm(perturbed[name] - theirs) / scale)
        if not error <= allowed:
            raise refusal(
                module, f"its {name} differs by {error:.1e}, where rounding explains {allowed:.1e}"
            )
