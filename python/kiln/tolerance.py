"""How far an fp32 artifact may differ from PyTorch. Errors are relative to a result's norm."""

# The relative error of an fp32 sum of 4096 terms, with the margin of 4 that `kiln verify` has.
ROUNDING_ERROR = 4 * 2**-24 * 4096**0.5
# A model may amplify rounding errors. Perturbing its weights by one ulp measures by how much, and
# the rounding error of a sum is about `PERTURBATION_FACTOR` times as large as that perturbation.
PERTURBATION = 2**-23
PERTURBATION_FACTOR = 16
# An error as large as bf16's rounding is a real difference, however sensitive the model is.
MAX_ERROR = 2**-8


def allowed_error(sensitivity: float) -> float:
    """`sensitivity` is the error that perturbing the weights by `PERTURBATION` causes."""
    return float(min(MAX_ERROR, ROUNDING_ERROR + PERTURBATION_FACTOR * sensitivity))
