"""PyTorch, running the `transformers` model one operator at a time."""

from typing import Any

from benchmark.peers import Forward, Logits, Setup, Tokens, join_outputs, load_checkpoint

NAME = "PyTorch"
PRECISIONS = ("fp32", "bf16")
EXPORT = None


def load_model(setup: Setup) -> Any:
    import torch

    torch.set_num_threads(setup.threads_per_stream)
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[setup.precision]
    return load_checkpoint(setup.model, dtype=dtype)


def forward_of(model: Any) -> Forward:
    import torch

    def forward(ids: Tokens, mask: Tokens) -> Logits:
        with torch.inference_mode():
            # A lone unpadded window needs no mask, and attention is faster without one.
            padding = None if len(mask) == 1 and mask.all() else torch.from_numpy(mask)
            output = model(input_ids=torch.from_numpy(ids), attention_mask=padding)
        return join_outputs([tensor.float().numpy() for tensor in output.values()])

    return forward


def load(setup: Setup) -> Forward:
    return forward_of(load_model(setup))
