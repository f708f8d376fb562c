"""One artifact with a random checkpoint for it, which both Kiln and PyTorch can run."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

from benchmark.bench import BenchError
from gpu_check.cases import Case, Model

Batch = dict[str, Any]

# The Trainer's default, which is Kiln's.
MAX_NORM = 1.0
# Far above any honest run on a GPU or the stand-ins. It turns a hang into a failure.
TIMEOUT_SECONDS = 600


def random_batch(model: Model, lengths: Sequence[int], labelled: bool) -> Batch:
    generator = torch.Generator().manual_seed(0)
    counts, shape = torch.tensor(lengths), (len(lengths), model.length)
    batch = {
        "input_ids": torch.randint(model.vocabulary, shape, generator=generator),
        "token_type_ids": torch.randint(2, shape, generator=generator),
        "attention_mask": (torch.arange(model.length) < counts[:, None]).long(),
    }
    if labelled:
        batch |= {"start_positions": counts // 3, "end_positions": counts // 2}
    return batch


def random_torch_model(case: Case, directory: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(case.model.write_config(directory))
    if case.mode == "exact":
        config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
    torch.manual_seed(0)
    torch_model = transformers.BertForQuestionAnswering(config)
    # The model's own zero biases and small weights would hide mistakes.
    for name, parameter in torch_model.named_parameters():
        if case.mode == "exact" and parameter.ndim == 1:
            parameter.data += 0.3 * torch.randn_like(parameter)
        elif case.mode == "exact" and "embeddings" not in name:
            parameter.data.normal_(0, parameter.shape[1] ** -0.5)
    return torch_model


class ModelUnderTest:
    def __init__(self, case: Case, kiln: Sequence[object], artifact: Path, directory: Path) -> None:
        """`kiln` is the command up to its first argument. `directory` takes scratch files."""
        self.case, self.kiln, self.artifact, self.directory = case, kiln, artifact, directory
        self.torch_model = random_torch_model(case, directory / "model")
        self.torch_model.save_pretrained(directory / "model")

    def save(self, batch: Batch, name: str = "inputs") -> Path:
        file = self.directory / f"{name}.safetensors"
        save_file({key: tensor.contiguous() for key, tensor in batch.items()}, file)
        return file

    def run(self, inputs: Path, *flags: object) -> None:
        files = ["-p", self.artifact, "--model_name_or_path", self.directory / "model"]
        command = [*self.kiln, "run", *files, "--input_tensors", inputs, *flags]
        try:
            process = subprocess.run(
                list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"kiln did not finish in {TIMEOUT_SECONDS} seconds") from error
        if process.returncode:
            raise BenchError(f"{process.stdout[:2000]}{process.stderr[-2000:]}".strip())

    def outputs(self, inputs: Path) -> Batch:
        self.run(inputs, "--output_tensors", self.directory / "outputs.safetensors")
        return dict(load_file(self.directory / "outputs.safetensors"))

    def train(self, inputs: Path, steps: int, *flags: object) -> list[dict[str, float]]:
        """The log of `steps` steps on one batch, which ends with the results."""
        output = ["--output_dir", self.directory / "trained", "--overwrite_output_dir"]
        schedule = ["--max_steps", steps, "--lr_scheduler_type", "constant"]
        self.run(inputs, "--do_train", *output, *schedule, "--save_strategy", "no", *flags)
        state = json.loads((self.directory / "trained/trainer_state.json").read_text())
        return list(state["log_history"])
