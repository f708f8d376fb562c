"""Models, tokenizers and processors in memory. Only this package imports `transformers`."""

from typing import Any


def stock_class(instance: object) -> Any:
    """The class of `transformers` that the object is an instance of, or derives from."""
    return next(
        (c for c in type(instance).__mro__ if c.__module__.startswith("transformers.")), None
    )
