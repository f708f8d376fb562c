"""PyTorch, running the `transformers` model one operator at a time."""

from typing import Any

from benchmark.baselines import Array, Forward, Inputs, Setup, Transcribe, load_checkpoint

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

    def forward(inputs: Inputs) -> list[Array]:
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        tensors = {n: t.to(model.dtype) if t.is_floating_point() else t for n, t in tensors.items()}
        # A single unpadded sequence needs no mask, and attention is faster without one.
        if (mask := inputs.get("attention_mask")) is not None and len(mask) == 1 and mask.all():
            tensors["attention_mask"] = None
        with torch.inference_mode():
            return [tensor.float().numpy() for tensor in model(**tensors).values()]

    return forward


def transcriber_of(model: Any) -> Transcribe:
    import torch

    def transcribe(features: Array) -> list[list[int]]:
        with torch.inference_mode():
            # Given features, `generate` would encode them twice: for the language, and the text.
            encoded = model.model.encoder(torch.from_numpy(features).to(model.dtype))
            return list(model.generate(encoder_outputs=encoded, num_beams=1).tolist())

    return transcribe


def transcriber(setup: Setup) -> Transcribe:
    return transcriber_of(load_model(setup))


def load(setup: Setup) -> Forward:
    return forward_of(load_model(setup))
