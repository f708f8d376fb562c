"""Times Kiln alone on a variant of a workload, after comparing its results with the default's."""

import dataclasses
import fcntl
from collections.abc import Callable

from safetensors.numpy import load_file, save_file

from gpu_check import comparison
from gpu_check.bundle import Bundle
from gpu_check.outcome import Outcome, Status
from gpu_check.timed_artifact import TimedArtifact
from gpu_check.variants import DEFAULT, Trial
from gpu_check.workloads import Arrays


def results_of(bundle: Bundle, trial: Trial) -> Arrays:
    """Every variant draws the same dropout masks, so their gradients can be compared."""
    outputs = TimedArtifact(bundle, trial.workload, trial.variant).outputs(trial.workload.batch())
    results = comparison.whole_gradient(comparison.sketch_all(outputs))
    comparison.require_finite(results, trial.variant.precision or trial.workload.precision)
    return results


def default_results(bundle: Bundle, trial: Trial) -> Arrays:
    """The first trial of a workload that needs them computes them."""
    file = bundle.shared / f"{trial.workload.label}.safetensors"
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            save_file(results_of(bundle, trial.default), file)
        return dict(load_file(file))


def run_trial(bundle: Bundle, trial: Trial, wait_for_turn: Callable[[], None]) -> Outcome:
    workload, is_default = trial.workload, trial.variant == DEFAULT
    if is_default:
        default_results(bundle, trial)
        verdict = "its results are finite"
    else:
        found = results_of(bundle, trial)
        errors = comparison.relative_errors(found, default_results(bundle, trial))
        precisions = workload.precision, trial.variant.precision or workload.precision
        tolerance = max(comparison.TOLERANCE[precision] for precision in precisions)
        verdict = comparison.require_within(errors, tolerance)

    wait_for_turn()
    profile = TimedArtifact(bundle, workload, trial.variant).profile()
    if workload.model.is_tiny:
        return Outcome(Status.PASSED, f"too small to time; {verdict}")
    lines = [f"{profile.step_ms:.2f} ms for {workload.count} sequences; {verdict}"]
    lines += [profile.format_kernels()] if is_default else []
    return Outcome(Status.PASSED, "\n".join(lines), dataclasses.asdict(profile))
