"""Predicts from one measured batch, and then measures what was predicted."""

from statistics import median
from typing import Any

from profile_check.kiln import DISTILBERT, MINILM, ROBERTA, Kiln

CAUSAL = "--task_name causal-lm --config_overrides is_decoder=true --max_seq_length 512"
CLASSIFIER = "--task_name text-classification --max_seq_length 256"
# The flags of the compile, the batch that is measured, and those that are predicted.
CASES = {
    "MiniLM, inference": (f"{MINILM} --inference", "8x256", "1x32,2x128,32x256"),
    "DistilBERT, inference": (f"{DISTILBERT} --inference", "4x384", "1x32,2x128,12x384"),
    "RoBERTa, inference": (f"{ROBERTA} --inference {CLASSIFIER}", "4x256", "1x32,2x128,8x256"),
    "MiniLM, training": (f"{MINILM} {CLASSIFIER}", "8x256", "1x32,2x128,16x256"),
    "DistilBERT, training": (DISTILBERT, "2x384", "1x32,2x128,8x384"),
    "RoBERTa, training": (f"{ROBERTA} {CAUSAL}", "2x512", "1x32,2x128,3x512"),
}
MESH_CASES = {
    "MiniLM, training": (f"{MINILM} {CLASSIFIER}", "8x128"),
    "DistilBERT, training": (DISTILBERT, "4x128"),
}
SECONDS_PER_RUN = 1.0


def batch_flags(batch: str) -> str:
    size, tokens = batch.split("x")
    return f"-b {size} --max_seq_length {tokens}"


def steps_for(prediction: dict[str, Any]) -> int:
    return max(2, round(SECONDS_PER_RUN * 1e3 / float(prediction["step_ms"])))


def report_errors(
    name: str, pairs: list[tuple[dict[str, Any], dict[str, Any]]], limit: float
) -> bool:
    """Prints the errors of each round's (prediction, measurement). Returns whether they pass."""
    speed, memory = "samples_per_second", "peak_memory_bytes"
    # Other work on the machine only ever slows a round, so the verdict takes each side's best.
    best = max(p[speed] for p, _ in pairs) / max(m[speed] for _, m in pairs) - 1
    typical = median(p[speed] / m[speed] - 1 for p, m in pairs)
    worst_memory = max((p[memory] / m[memory] - 1 for p, m in pairs), key=abs)
    passed = bool(abs(best) <= limit and abs(worst_memory) <= 0.05)
    print(
        f"{name:44} throughput {best:+6.1%} (median of the rounds {typical:+.1%}), "
        f"memory {worst_memory:+.1%}{'' if passed else '  MISSED'}",
        flush=True,
    )
    return passed


def check_batches(kiln: Kiln, rounds: int, only: str) -> bool:
    verdicts = []
    for name, (flags, base, others) in CASES.items():
        if only not in name:
            continue
        artifact = kiln.compile(f"--model_name_or_path {flags}")
        pairs: dict[str, list[Any]] = {batch: [] for batch in others.split(",")}
        for _ in range(rounds):
            profile = kiln.profile(
                artifact, f"{batch_flags(base)} --steps 3 --predict-batch {others}"
            )
            for batch, predicted in zip(pairs, profile["predictions"], strict=True):
                flags = f"{batch_flags(batch)} --steps {steps_for(predicted)}"
                pairs[batch].append((predicted, kiln.profile(artifact, flags)))
        verdicts += [report_errors(f"{name}, {base} -> {b}", pairs[b], 0.10) for b in pairs]
    return all(verdicts)


def check_ranks(kiln: Kiln, rounds: int, only: str) -> bool:
    verdicts = []
    for name, (flags, batch) in MESH_CASES.items():
        if only not in name:
            continue
        one_rank = kiln.compile(f"--model_name_or_path {flags}")
        mesh = kiln.compile(f"--model_name_or_path {flags} --data-parallel -ws 2")
        pairs = []
        for _ in range(rounds):
            (predicted,) = kiln.profile(
                one_rank, f"{batch_flags(batch)} --steps 3 --predict-devices 2"
            )["predictions"]
            pairs.append((predicted, kiln.profile(mesh, f"{batch_flags(batch)} --steps 3")))
        verdicts.append(report_errors(f"{name}, {batch}, two ranks", pairs, 0.15))
    return all(verdicts)


def check_overhead(kiln: Kiln, rounds: int, only: str) -> bool:
    verdicts = []
    for name, (flags, base, _) in CASES.items():
        if only not in name:
            continue
        artifact = kiln.compile(f"--model_name_or_path {flags}")
        for batch, steps in (("1x32", 10 * rounds), (base, rounds)):
            profile = kiln.profile(artifact, f"{batch_flags(batch)} --overhead --steps {steps}")
            attributed = sum(module["ms"] for module in profile["modules"]) / profile["step_ms"]
            verdicts.append(abs(attributed - 1) <= 0.03 and profile["overhead"] <= 0.03)
            print(
                f"{name + ', ' + batch:36} modules {attributed:.2%} of the step, "
                f"overhead {profile['overhead']:+.1%}{'' if verdicts[-1] else '  MISSED'}",
                flush=True,
            )
    return all(verdicts)
