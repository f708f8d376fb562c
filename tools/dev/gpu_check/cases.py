"""The models and artifacts of the bundle. `pack` imports this, so it must not need PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path

NO_DROPOUT = "hidden_dropout_prob=0.0,attention_probs_dropout_prob=0.0"


@dataclass(frozen=True)
class Model:
    """A BERT for question answering."""

    name: str
    hidden: int
    heads: int
    layers: int
    inner: int
    vocabulary: int
    length: int

    @property
    def config(self) -> dict[str, object]:
        return {
            "model_type": "bert",
            "architectures": ["BertForQuestionAnswering"],
            "hidden_size": self.hidden,
            "num_attention_heads": self.heads,
            "num_hidden_layers": self.layers,
            "intermediate_size": self.inner,
            "vocab_size": self.vocabulary,
        }

    def write_config(self, directory: Path) -> Path:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "config.json").write_text(json.dumps(self.config))
        return directory


# One for each head size of fused attention, long enough for several blocks of keys.
SMALL = [Model(f"head{size}", 2 * size, 2, 2, 136, 211, 200) for size in (32, 64, 128)]
# Two layers of BERT-large, whose rows take several warps. The interpreter is too slow for it.
WIDE = Model("wide", 1024, 16, 2, 4096, 30522, 384)
BASE = Model("bert-base", 768, 12, 12, 3072, 30522, 384)
LARGE = Model("bert-large", 1024, 16, 24, 4096, 30522, 384)
# Replaces those two when the timing code is only being tested.
TINY = Model("tiny", 32, 1, 1, 40, 211, 24)


@dataclass(frozen=True)
class Case:
    model: Model
    precision: str
    # "exact" trains without dropout, "train" with it, and "infer" does not train.
    mode: str

    @property
    def name(self) -> str:
        return f"{self.model.name}-{self.precision}-{self.mode}"

    def compile_flags(self, config: Path, target: str) -> list[object]:
        modes = {"exact": ["--config_overrides", NO_DROPOUT], "train": [], "infer": ["--inference"]}
        sizes = ["--max_seq_length", self.model.length, "-b", 32]
        code = ["--target", target, "--precision", self.precision, "--no-weights"]
        return ["--config_name", config, *modes[self.mode], *sizes, *code]


@dataclass(frozen=True)
class Workload:
    """A timed case. Its sequences have SQuAD's lengths, or with `is_full` the model's greatest."""

    case: Case
    is_full: bool = False

    @property
    def name(self) -> str:
        model, task = self.case.model, "finetune" if self.case.mode == "train" else "squad"
        return f"gpu {task}, {model.name}" + (f" at {model.length} tokens" if self.is_full else "")


def list_workloads(models: list[Model], precision: str) -> list[Workload]:
    """Each model on SQuAD's lengths, and the last one also at its full length."""
    shapes = [*((model, False) for model in models), (models[-1], True)]
    return [
        Workload(Case(model, precision, mode), is_full)
        for model, is_full in shapes
        for mode in ("infer", "train")
    ]


@dataclass(frozen=True)
class Plan:
    """What a bundle holds. A brief one checks one small model and times only TINY."""

    target: str
    brief: bool

    @property
    def half_precisions(self) -> list[str]:
        """The 16-bit precisions that the target supports, with the usual one first."""
        return ["fp16"] if self.target == "cuda:sm_75" else ["bf16", "fp16"]

    def parity(self, rehearsal: bool) -> list[Case]:
        if self.brief:
            return [Case(SMALL[0], self.half_precisions[0], "exact")]
        full_precisions = ["fp32"] if self.target == "cuda:sm_75" else ["fp32", "tf32"]
        cases = [Case(SMALL[0], precision, "exact") for precision in full_precisions]
        models = SMALL if rehearsal else [*SMALL, WIDE]
        return cases + [
            Case(m, precision, "exact") for m in models for precision in self.half_precisions
        ]

    def sanitized(self) -> list[Case]:
        return (
            [] if self.brief else [Case(model, self.half_precisions[0], "train") for model in SMALL]
        )

    def timed(self, rehearsal: bool) -> list[Workload]:
        models = [TINY] if rehearsal or self.brief else [BASE, LARGE]
        return list_workloads(models, self.half_precisions[0])

    def cases(self) -> list[Case]:
        timed = [workload.case for workload in self.timed(True) + self.timed(False)]
        return list(dict.fromkeys([*self.parity(False), *self.sanitized(), *timed]))
