"""An artifact's forward and backward passes as one node of PyTorch's autograd graph."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from kiln import _native
from kiln.autograd.memory import Layout
from kiln.exporting import Tensors
from kiln.live.signature import Signature


@dataclasses.dataclass(frozen=True)
class Settings:
    """How one forward pass runs."""

    seed: int
    keeps_padding: bool
    keeps_activations: bool
    # For each output, the names of the inputs and parameters that get a gradient from it.
    leaves: Mapping[str, set[str]]


def _to_host(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).contiguous().numpy()


class Passes:
    """A loaded artifact. It holds no weights, and reads the parameters' own memory on each call."""

    def __init__(self, path: Path, device: Any, threads: int | None) -> None:
        options = {"threads": threads, "device": device.index if device.type == "cuda" else None}
        given = {name: value for name, value in options.items() if value is not None}
        self.path, self.device = path, device
        self.native = _native.Autograd(path, json.dumps(given))
        description = json.loads(self.native.describe())
        self.signature = Signature(description)
        self.layout = Layout(description, device)

    def synchronize(self) -> None:
        """Kiln has streams of its own, so PyTorch's work on the shared memory must be finished."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def __call__(self, inputs: Tensors, parameters: Tensors, settings: Settings) -> Tensors:
        addresses = self.layout.place(parameters)
        tensors = [inputs[name] for name in self.signature.inputs]
        tensors += [parameters[name] for name in self.layout.names]
        outputs = _Function.apply(self, settings, addresses, *tensors)
        return dict(zip(self.signature.outputs, outputs, strict=True))


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, passes: Passes, settings: Settings, addresses: list[int], *tensors: Any
    ) -> tuple[Any, ...]:
        names = list(passes.signature.inputs)
        inputs = dict(zip(names, map(_to_host, tensors), strict=False))
        passes.synchronize()
        arrays, context.activations = passes.native.forward(
            inputs, addresses, settings.seed, settings.keeps_padding, settings.keeps_activations
        )
        context.passes, context.leaves, context.addresses = passes, settings.leaves, addresses
        context.shapes = [tensor.shape for tensor in tensors]
        # These keep the addresses valid if a parameter gets other memory before the backward pass.
        context.memory = [tensor.untyped_storage() for tensor in tensors[len(names) :]]
        context.save_for_backward(*tensors[len(names) :])
        context.set_materialize_grads(False)
        outputs = {
            n: torch.from_numpy(arrays[n]).to(passes.device) for n in passes.signature.outputs
        }
        context.mark_non_differentiable(*(t for n, t in outputs.items() if not settings.leaves[n]))
        return tuple(outputs.values())

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        # This raises if a parameter has been changed in place, or if the graph has been freed.
        _ = context.saved_tensors
        passes: Passes = context.passes
        given = {
            name: _to_host(gradient)
            for name, gradient in zip(passes.signature.outputs, gradients, strict=True)
            if gradient is not None and context.leaves[name]
        }
        addresses, of_parameters = passes.layout.new_gradients()
        passes.synchronize()
        arrays = passes.native.backward(context.activations, given, context.addresses, addresses)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            context.activations = context.memory = None
        of_inputs = {name: torch.from_numpy(a).to(passes.device) for name, a in arrays.items()}
        # What no gradient reaches gets None rather than zeros, so that optimizers skip it.
        reached = set().union(*(context.leaves[name] for name in given))
        found = [of_inputs.get(n) if n in reached else None for n in passes.signature.inputs]
        found += [of_parameters.get(n) if n in reached else None for n in passes.layout.names]
        pairs = zip(found, context.shapes, strict=True)
        return None, None, None, *(g if g is None else g.view(shape) for g, shape in pairs)
