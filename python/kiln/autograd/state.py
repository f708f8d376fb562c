"""Records all that an export freezes of a module, so that a change leads to another export."""

from collections.abc import Container, Hashable
from typing import Any

import torch

from kiln.errors import BadInputError
from kiln.exporting import CONSTANT_TYPES, Tensors, configs_of

_CONSTANTS = frozenset(CONSTANT_TYPES)
# Saving a model or starting the Trainer writes these to its config. No `forward` reads them, except
# `use_cache`, which is always off.
_BOOKKEEPING = {"architectures", "dtype", "transformers_version", "_name_or_path", "use_cache"}


def _attributes(holder: Any, ignored: Container[str] = ()) -> Hashable:
    """Numbers and strings count by value, as do sequences of them, and functions by identity."""
    found: list[Hashable] = []
    for name, value in vars(holder).items():
        kind = type(value)
        if name in ignored:
            continue
        if kind in _CONSTANTS:
            found += name, value
        elif kind in (tuple, list) and _CONSTANTS.issuperset(map(type, value)):
            found += name, tuple(value)
        elif callable(value):
            found += name, id(value)
    return tuple(found)


def structure_of(module: Any, parameters: Tensors) -> Hashable:
    """The submodules with their attributes and hooks, and which parameters are tied or trained."""
    parts: list[Hashable] = [_attributes(config, _BOOKKEEPING) for config in configs_of(module)]
    for name, submodule in module.named_modules():
        parts += name, id(type(submodule)), _attributes(submodule)
        # The hooks of the module itself run outside the compiled `forward`.
        if submodule is not module:
            parts += tuple(submodule._forward_hooks), tuple(submodule._forward_pre_hooks)
            if submodule._backward_hooks or submodule._backward_pre_hooks:
                raise BadInputError(
                    f"`{name}` has a backward hook, which cannot run inside Kiln's backward pass. "
                    "Hooks on parameters do run"
                )
    first_names: dict[int, str] = {}
    for name, p in parameters.items():
        parts += name, first_names.setdefault(id(p), name), p.shape, p.requires_grad
    return tuple(parts)


def constants_of(module: Any) -> Tensors:
    """The buffers and the attributes that are tensors. They are constants in an artifact."""
    return {
        f"{path}.{name}": value
        for path, submodule in module.named_modules()
        for members in (submodule._buffers, vars(submodule))
        for name, value in members.items()
        if isinstance(value, torch.Tensor)
    }


def are_equal(first: Tensors, second: Tensors) -> bool:
    """Compares values, since DDP rewrites every buffer in every step without changing it."""

    def same(a: Any, b: Any) -> bool:
        if (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
            return False
        return bool(torch.equal(a, b) or torch.allclose(a, b, rtol=0, atol=0, equal_nan=True))

    return first.keys() == second.keys() and all(same(first[name], second[name]) for name in first)


def device_of(parameters: Tensors, inputs: Tensors) -> Any:
    """Refuses tensors whose memory Kiln cannot share."""
    devices = {tensor.device for tensor in (parameters or inputs).values()}
    if len(devices) != 1 or next(iter(devices)).type not in ("cpu", "cuda"):
        names = ", ".join(sorted(map(str, devices))) or "none"
        raise BadInputError(f"the module must be on the CPU or on one CUDA device, not on {names}")
    owners: dict[int, tuple[str, Any]] = {}
    for name, parameter in parameters.items():
        if type(parameter) not in (torch.nn.Parameter, torch.Tensor):
            raise BadInputError(f"`{name}` is a {type(parameter).__name__}, not a plain parameter")
        if parameter.dtype != torch.float32:
            raise BadInputError(
                f"`{name}` is {parameter.dtype}, but Kiln trains fp32 parameters. Call `float()` "
                'on the module, and use autocast or `precision="bf16"` for 16-bit arithmetic'
            )
        other, owner = owners.setdefault(parameter.data_ptr(), (name, parameter))
        if owner is not parameter and parameter.numel():
            raise BadInputError(
                f"`{other}` and `{name}` are two parameters with the same memory. To tie them, "
                "assign the same nn.Parameter to both"
            )
    return devices.pop()
