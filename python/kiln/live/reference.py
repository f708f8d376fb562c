"""Runs a module as the reference: in fp32, on the CPU, and without modifying it."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from kiln.errors import BadInputError, KilnError
from kiln.exporting import configs_of, plain_execution

functional = torch.nn.functional


def _fp32_copy(tensor: Any, perturbation: float) -> Any:
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    if not isinstance(tensor, torch.nn.Parameter):
        return tensor.detach().to("cpu", dtype, copy=True)
    # Unlike buffers, parameters are only read, so they may share their memory.
    copy = tensor.detach().to("cpu", dtype, copy=tensor.is_inference())
    if perturbation:
        copy = copy.addcmul(copy, torch.randn_like(copy), value=perturbation)
    parameter = torch.nn.Parameter(copy, tensor.requires_grad)
    for hook in (tensor._backward_hooks or {}).values() if tensor.requires_grad else ():
        parameter.register_hook(hook)
    return parameter


@contextlib.contextmanager
def in_fp32(module: Any, perturbation: float = 0) -> Iterator[None]:
    """Swaps fp32 CPU copies in for the module's tensors. The copies also receive the gradients.

    `perturbation` is the relative size of noise to add to the parameters.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(plain_execution(module))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.device("cpu"))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            stack.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
        torch.default_generator.manual_seed(0)
        copies = {t: _fp32_copy(t, perturbation) for t in [*module.parameters(), *module.buffers()]}
        for submodule in module.modules():
            for tensors in submodule._parameters, submodule._buffers:
                tensors.update({name: copies[t] for name, t in tensors.items() if t is not None})
        yield


class WithoutDropout(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Turns dropout off in training mode, and lists the rates that the module asked for."""

    # The rate's position and keyword in each function.
    RATES: Mapping[object, tuple[int, str]] = {
        functional.dropout: (1, "p"),
        functional.scaled_dot_product_attention: (4, "dropout_p"),
        functional.multi_head_attention_forward: (10, "dropout_p"),
        torch.dropout: (1, "p"),
    }

    def __init__(self) -> None:
        super().__init__()
        self.rates: list[float] = []

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = list(args), dict(kwargs or {})
        if function in self.RATES and kwargs.get("training", True):
            position, keyword = self.RATES[function]
            if position < len(args):
                rate, args[position] = args[position], 0.0
            else:
                rate, kwargs[keyword] = kwargs.get(keyword, 0.0), 0.0
            self.rates += [rate] if rate else []
        return function(*args, **kwargs)


@contextlib.contextmanager
def reporting_failure(module: Any) -> Iterator[None]:
    """The user's code may raise anything."""
    try:
        yield
    except KilnError:
        raise
    except Exception as error:
        raise BadInputError(
            f"Kiln cannot check this {type(module).__name__}, because running it in fp32 on the "
            f"CPU raised {type(error).__name__}: {error}"
        ) from error


def call(module: Any, batch: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """The module's outputs. `names` are their keys if `forward` returns no dictionary."""
    for config in configs_of(module):
        config.return_dict = True
    result = module(**{name: torch.tensor(array) for name, array in batch.items()})
    if isinstance(result, Mapping):
        return dict(result)
    return dict(zip(names, result if isinstance(result, tuple | list) else [result], strict=False))
