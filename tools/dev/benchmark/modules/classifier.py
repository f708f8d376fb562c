"""Compiles a text classifier with Kiln's importer, its front end or AOTInductor, and runs it."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from benchmark import machine
from benchmark.baselines import load_checkpoint
from benchmark.modules import serve

MAX_LENGTH = 512

# From `input_ids` and `attention_mask` to the logits.
Forward = Callable[[Any, Any], Any]


class Classifier:
    """`kind` is "importer", "front end" or "aotinductor"."""

    def __init__(self, kind: str, scratch: str) -> None:
        self.kind, self.scratch = kind, Path(scratch)
        self.forward: Forward
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.scratch / "inductor")
        # What happens only once, such as imports and Inductor's probing of the CPU, is not timed.
        tiny = torch.nn.Embedding(2, 2), {"input": torch.ones(3, 4).long()}
        if kind == "aotinductor":
            self._compile_ahead(*tiny)
        elif kind == "importer":
            self._compile_kiln("", *tiny)

    def is_ready(self) -> bool:
        return True

    def _compile_ahead(self, module: Any, example: dict[str, Any]) -> Any:
        sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
        with torch.no_grad():
            program = torch.export.export(
                module, (), example, dynamic_shapes=dict.fromkeys(example, sizes)
            )
            package = torch._inductor.aoti_compile_and_package(
                program,
                package_path=str(self.scratch / f"{type(module).__name__}.pt2"),
                inductor_configs={"freezing": True, "cpp.dynamic_threads": True},
            )
        return torch._inductor.aoti_load_package(package, num_runners=machine.cores())

    def _compile_kiln(self, directory: str, module: Any, example: dict[str, Any]) -> Any:
        import kiln

        if self.kind == "importer":
            model = kiln.compile(module, example_inputs=example, max_seq_length=MAX_LENGTH)
        else:
            model = kiln.compile(directory, max_seq_length=MAX_LENGTH)
        return kiln.load(model)

    def compile(self, directory: str, file: str) -> dict[str, Any]:
        """The seconds from the module in memory to a loaded model, and PyTorch's own logits."""
        module, batch = load_checkpoint(Path(directory)), load_file(file)
        example = {name: batch[name][:8].clone() for name in ("input_ids", "attention_mask")}
        start = time.perf_counter()
        if self.kind == "aotinductor":
            model = self._compile_ahead(module, example)
        else:
            model = self._compile_kiln(directory, module, example)
        seconds = time.perf_counter() - start
        self.forward = lambda ids, mask: model(input_ids=ids, attention_mask=mask)["logits"]
        with torch.inference_mode():
            return {"seconds": seconds, "logits": module(**example).logits.tolist()}

    def run(self, file: str, size: int = 0, streams: int = 1) -> dict[str, Any]:
        """With `size`, runs sorted batches that are padded only to their own longest text."""
        batch = load_file(file)
        ids, mask = batch["input_ids"], batch["attention_mask"]
        logits: dict[int, list[float]] = {}

        def run_batch(rows: Any) -> None:
            width = mask[rows].sum(1).max()
            found = self.forward(ids[rows, :width], mask[rows, :width])
            logits.update(zip(rows.tolist(), found.tolist(), strict=True))

        torch.set_num_threads(machine.cores() // streams)
        start = time.perf_counter()
        if not size:
            logits.update(enumerate(self.forward(ids.numpy(), mask.numpy()).tolist()))
        else:
            batches = mask.sum(1).argsort(descending=True).split(size)
            with ThreadPoolExecutor(streams) as pool:
                list((pool.map if streams > 1 else map)(run_batch, batches))
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "logits": [logits[row] for row in range(len(ids))]}


if __name__ == "__main__":
    serve(Classifier)
