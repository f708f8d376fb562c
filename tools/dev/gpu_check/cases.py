"""The cases that compare small models with references, and the list of all cases."""

import argparse
import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from gpu_check.variants import Trial, list_trials
from gpu_check.workloads import Workload, half_precision, list_workloads

STAGES = ("parity", "timing", "optimize", "sanitizer", "tuning")
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
# The head size of a model that is not meant for the tensor cores. It is a multiple of no vector.
ODD_HEAD = 18
SMOOTHED_LORA = ("--use_peft", "--lora_dropout", "0.1", "--label_smoothing_factor", "0.1")


@dataclass(frozen=True)
class Parity:
    """A small model whose results were computed when the bundle was packed."""

    family: str
    # For text, a key of HEADS in test/parity/heads.py. With "answers" or "rows", the task.
    head: str
    precision: str
    head_size: int = ODD_HEAD
    # "train" compares outputs, gradients and steps, and "dropout" does so with dropout. "infer"
    # and "imported" compare outputs. "answers" goes from rows of input to lines of output, and
    # "rows" from a training file to steps.
    mode: Literal["train", "dropout", "infer", "imported", "answers", "rows"] = "train"
    # A word for the case's name, settings for its config, and flags for its compile.
    label: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = ()

    @property
    def trains(self) -> bool:
        return self.mode in ("train", "dropout")

    @property
    def name(self) -> str:
        size = "" if self.head_size == ODD_HEAD else f"head{self.head_size}"
        parts = self.family, self.head, self.precision, size, self.mode, self.label
        return "parity/" + "-".join(filter(None, parts))


@dataclass(frozen=True)
class Sanitized:
    """Runs a parity case under a tool of compute-sanitizer."""

    parity: Parity
    tool: str

    @property
    def name(self) -> str:
        return f"sanitizer/{self.tool}-{self.parity.precision}-head{self.parity.head_size}"


@dataclass(frozen=True)
class Optimized:
    """Trains a module through `kiln.optimize`."""

    precision: str
    name: ClassVar[str] = "optimize/tagger"


Case = Parity | Workload | Optimized | Sanitized | Trial

# A covering set, with the code that most users run first. Each 16-bit precision meets each head
# size that uses the tensor cores, and so does dropout.
PARITY = [
    Parity("bert", "spans", "bf16", 64),
    Parity("bert", "spans", "fp32"),
    Parity("bert", "classes", "bf16", 64, "dropout"),
    Parity("distilbert", "spans", "fp16", 64),
    Parity("bert", "states", "bf16", 64, "infer"),
    Parity("bert", "tags", "bf16", 64, "infer", "fast", flags=("--decisions", "fast_gpu.json")),
    Parity("modernbert", "mlm", "bf16", 32),
    Parity("modernbert", "tags", "fp16", 64),
    Parity("roberta", "clm", "fp16", 64),
    Parity("deberta-v2", "classes", "bf16", 64, "infer"),
    Parity("roberta", "clm", "bf16", 32, "dropout"),
    Parity("qwen3", "clm", "bf16", 128, "dropout"),
    Parity("gemma3_text", "classes", "fp16", 128, settings={"query_pre_attn_scalar": 144}),
    Parity("deberta-v2", "tags", "fp16", 32),
    Parity("mpnet", "tags", "bf16", 32),
    Parity("xlm-roberta", "score", "bf16", 32, "infer"),
    Parity("camembert", "several", "tf32", 32),
    Parity("bert", "tags", "tf32", 64, "dropout"),
    Parity("electra", "mlm", "fp32", mode="dropout"),
    Parity("nomic_bert", "tags", "fp16", 32, "infer"),
    Parity("gte", "scores", "fp32", label="recomputed", flags=("--gradient_checkpointing",)),
    Parity("qwen3", "classes", "fp32", mode="infer"),
    Parity("roberta", "mlm", "bf16", label="vocabulary", settings={"vocab_size": 4099}),
    Parity("bert", "tags", "fp32", label="unfused", flags=("-O0",)),
    Parity("vit", "classes", "bf16", 32),
    Parity("deit", "classes", "fp32", mode="infer"),
    Parity("wav2vec2", "ctc", "fp16", 32, "infer"),
    Parity("whisper", "tokens", "bf16", 32, "infer"),
    Parity("llama", "", "bf16", mode="imported"),
    Parity("t5", "", "fp32", mode="imported"),
    Parity("dinov2", "", "fp16", mode="imported"),
    Parity("bert", "feature-extraction", "fp32", mode="answers"),
    Parity("bert", "fill-mask", "fp32", mode="answers"),
    Parity("bert", "zero-shot-classification", "fp32", mode="answers"),
    Parity("vit", "image-feature-extraction", "fp32", mode="answers"),
    Parity("whisper", "automatic-speech-recognition", "fp32", 32, "answers"),
    Parity("bert", "text-classification", "bf16", 64, "rows", "lora", flags=SMOOTHED_LORA),
    Parity("bert", "feature-extraction", "fp32", mode="rows"),
]


def list_cases(target: str) -> list[Case]:
    """All cases, in the order in which they start."""
    half = half_precision(target)
    # Before Ampere there is neither bf16 nor tf32.
    lacking = {"bf16": "fp16", "tf32": "fp32"} if half == "fp16" else {}
    parity = [replace(c, precision=lacking.get(c.precision, c.precision)) for c in PARITY]
    parity = [c for c in parity if half == "bf16" or "fast_gpu.json" not in c.flags]
    # A step that fp16 skips would use up its batch, and leave nothing to compare.
    parity = [c for c in parity if (c.mode, c.precision) != ("rows", "fp16")]
    dropping = [c for c in parity if c.mode == "dropout" and c.head_size != ODD_HEAD]
    sanitized = [Sanitized(case, tool) for tool in SANITIZER_TOOLS for case in dropping]
    return [*parity, *list_workloads(half), Optimized(half), *sanitized, *list_trials(half)]


def add_selection_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", choices=STAGES, action="append", help="only this stage; may repeat"
    )
    parser.add_argument(
        "--case",
        action="append",
        metavar="PATTERN",
        help="only the cases whose names contain this, with * for any text; may repeat",
    )


def select(
    cases: Sequence[Case], parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> list[Case]:
    """A variant brings its workload's default, which it is compared with."""
    for stage in arguments.only or ():
        if not any(case.name.startswith(f"{stage}/") for case in cases):
            parser.error(f"--only: there is no case of the stage '{stage}'")
    names = [c.name for c in cases if c.name.partition("/")[0] in (arguments.only or STAGES)]
    chosen: set[str] = set()
    for pattern in arguments.case or [""]:
        if not (matches := fnmatch.filter(names, f"*{pattern}*")):
            parser.error(f"--case: no case matches '{pattern}'")
        chosen.update(matches)
    chosen |= {c.default.name for c in cases if isinstance(c, Trial) and c.name in chosen}
    return [case for case in cases if case.name in chosen]
