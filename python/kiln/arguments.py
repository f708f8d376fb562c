"""Reads the arguments that Kiln's classes share with their namesakes in other libraries."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from kiln.errors import BadInputError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

HUB_KWARGS = "cache_dir", "local_files_only", "revision", "subfolder", "token"
PRECISIONS = {"auto": None, "float32": None, "bfloat16": "bf16", "float16": "fp16"}
# The oldest GPU target, which every later GPU runs too.
GPU_TARGET = "cuda:sm_80"


def require(name: str, value: object, *supported: object) -> None:
    """Raises unless a parameter has one of the values that Kiln supports."""
    if value not in supported:
        choices = " or ".join(map(repr, supported))
        raise BadInputError(f"Kiln takes {name} only as {choices}, not as {value!r}")


def require_positive(**counts: object) -> None:
    """Raises unless each count is None or a whole number above zero."""
    for name, count in counts.items():
        if count is None:
            continue
        if not isinstance(count, int | np.integer) or isinstance(count, bool) or count <= 0:
            raise BadInputError(f"{name} must be a positive integer, not {count!r}")


def gpu_of(device: object) -> int | None:
    kind, _, number = str(device).partition(":")
    if kind in ("None", "cpu", "-1"):
        return None
    number = (number or "0") if kind == "cuda" else kind
    if not number.isdigit():
        raise BadInputError(f"the device must be 'cpu', 'cuda:N' or a number, not {device!r}")
    return int(number)


def precision_of(dtype: object) -> str | None:
    name = str(dtype or "auto").removeprefix("torch.")
    require("dtype", name, *PRECISIONS)
    return PRECISIONS[name]


def renamed(
    **new_names: str,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A decorator that accepts keyword arguments under their earlier names too."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            for old in kwargs.keys() & new_names.keys():
                if new_names[old] in kwargs:
                    raise BadInputError(f"give either {old} or {new_names[old]}")
                kwargs[new_names[old]] = kwargs.pop(old)
            return function(*args, **kwargs)

        return call

    return decorate
