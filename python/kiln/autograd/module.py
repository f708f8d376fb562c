"""The module that `kiln.optimize` returns: the user's own, with another `forward`."""

import functools
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch

from kiln import compiler
from kiln.autograd.dispatcher import Dispatcher
from kiln.errors import BadInputError
from kiln.live.imported import ExampleInputs, arguments_of

OWN_FLAGS = {"autograd", "inference", "training", "no_weights", "exported_program", "o", "output"}
OWN_FLAGS |= {"model_name_or_path", "artifact_cache", "scratch_dir", "task", "task_name"}


class _Forward:
    """Acts as a method. What Accelerate assigns to it stays out of the shared `__dict__`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._assigned: Callable[..., Any] | None = None

    def __get__(self, instance: Any, _: type | None = None) -> Callable[..., Any]:
        if instance is None:
            return self._function
        return self._assigned or types.MethodType(self._function, instance)

    def __set__(self, _: Any, function: Callable[..., Any]) -> None:
        self._assigned = function


def _wrap(module: Any, flags: compiler.Flags, threads: int | None) -> Any:
    """Returns an instance of a subclass that shares the module's `__dict__`.

    The Trainer and `save_pretrained` inspect the class, its name and its `forward`'s signature.
    """
    dispatcher, kind = Dispatcher(module, flags, threads), type(module)

    @functools.wraps(kind.forward)
    def forward(_: Any, /, *args: Any, **kwargs: Any) -> Any:
        return dispatcher(args, kwargs)

    def refuse_replication(_: Any) -> NoReturn:
        raise BadInputError("DataParallel cannot run an optimized module; use DDP")

    def artifacts(_: Any) -> list[Path]:
        return [path for variant in dispatcher.variants for path in variant.artifacts]

    members = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__reduce_ex__": lambda *_: (_wrap, (module, flags, threads)),
        "_replicate_for_data_parallel": refuse_replication,
        "_kiln_original": property(lambda _: module),
        "kiln_artifacts": property(artifacts),
        "forward": _Forward(torch.compiler.disable(forward)),
    }
    optimized: Any = object.__new__(type(kind.__name__, (kind,), members))
    object.__setattr__(optimized, "__dict__", vars(module))
    return optimized


def optimize(
    module: Any, example_inputs: ExampleInputs | None, threads: int | None, flags: compiler.Flags
) -> Any:
    if not isinstance(module, torch.nn.Module):
        raise BadInputError(f"`optimize` takes an nn.Module, not a {type(module).__name__}")
    wrappers = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel
    if isinstance(module, wrappers) or "_orig_mod" in module._modules:
        raise BadInputError(
            f"optimize the module first, and then wrap it in {type(module).__name__}"
        )
    if own := flags.keys() & OWN_FLAGS:
        raise BadInputError(f"`{min(own)}` does not apply to `optimize`")
    if threads is not None and (type(threads) is not int or threads < 1):
        raise BadInputError("`threads` must be a positive integer")
    if hasattr(type(module), "_kiln_original"):
        module = module._kiln_original
    optimized = _wrap(module, flags, threads)
    if example_inputs is not None:
        args, kwargs = arguments_of(module, example_inputs)
        with torch.random.fork_rng(devices=[]):
            optimized.forward(*args, **kwargs)
    return optimized
