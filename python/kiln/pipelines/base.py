"""The base class of the pipelines, which handles default parameters and batches of inputs."""

import abc
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from kiln.arguments import require
from kiln.errors import BadInputError
from kiln.model import Model, Row

# Turns a list of inputs into the list of their results.
Runner = Callable[[list[Any]], list[Any]]

# A list goes to Kiln in chunks of this size, which bounds the memory of its encoded images.
CHUNK_SIZE = 256


def answers_to(model: Model, rows: Iterable[Row], **options: Any) -> list[dict[str, Any]]:
    """Raises for the first bad row."""
    answers = model.answer(rows, **options)
    for answer in answers:
        if "error" in answer:
            raise BadInputError(answer["error"])
    return answers


def _chunks(inputs: Iterable[Any], size: int) -> Iterator[list[Any]]:
    rest = iter(inputs)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def _is_stream(inputs: object) -> bool:
    """True for a generator or a data set. An array is one image or audio clip, not a stream."""
    if isinstance(inputs, str | bytes | Mapping | os.PathLike) or hasattr(inputs, "__dlpack__"):
        return False
    return hasattr(inputs, "__iter__") or hasattr(inputs, "__getitem__")


class Pipeline(abc.ABC):
    """One input gets one result, a list a list, and a generator or a data set an iterator."""

    default_model: ClassVar[str]
    # Default flags for the compiler.
    flags: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        task: str,
        model: Model,
        rebuild: Callable[..., Model] | None,
        defaults: Mapping[str, Any],
        keeps_length: bool = True,
    ) -> None:
        """`keeps_length` says that the user chose the model's `max_seq_length`."""
        self.task = task
        self.model = model
        self.info = model.info
        self._rebuild = rebuild
        self._defaults = defaults
        self._keeps_length = keeps_length
        self._by_length: dict[int | None, Model] = {None: model, self.info["max_seq_length"]: model}
        self._resolve_parameters({})

    def __getstate__(self) -> dict[str, Any]:
        """A pickled pipeline keeps its compiled models, but cannot compile one for longer texts."""
        return self.__dict__ | {"_rebuild": None}

    @abc.abstractmethod
    def runner(self, *_: Any, **parameters: Any) -> Runner:
        """Checks the parameters of a call, and returns the function that runs it."""

    def model_for(self, length: int | None) -> Model:
        """The model that truncates its sequences to this many tokens."""
        if length is not None and length not in self._by_length:
            if self._rebuild and length > self.info["compiled_length"]:
                self._by_length[length] = self._rebuild(max_seq_length=length)
            else:
                options = self.model.options | {"max_seq_length": length}
                self._by_length[length] = Model(self.model, **options)
        return self._by_length[length]

    def model_for_truncation(
        self, truncation: object = None, max_length: int | None = None, padding: object = None
    ) -> Model:
        """The model for these arguments of a tokenizer. Kiln never computes padding."""
        require("truncation", truncation, None, False, True, "longest_first")
        truncates = truncation or (truncation is None and not padding)
        if truncates and max_length is not None:
            return self.model_for(max_length)
        if self._keeps_length:
            return self.model
        return self.model_for(self.info["model_max_length" if truncation else "positions"])

    def _resolve_parameters(self, given: Mapping[str, Any]) -> tuple[Runner, int]:
        parameters = {**self._defaults, **given}
        # Neither changes a result, and Kiln packs batches and starts threads by itself.
        parameters.pop("num_workers", None)
        batch_size = parameters.pop("batch_size", None) or 1
        return self.runner(**parameters), batch_size

    def __call__(self, inputs: Any, **parameters: Any) -> Any:
        run, batch_size = self._resolve_parameters(parameters)
        if isinstance(inputs, list | tuple):
            return [result for chunk in _chunks(inputs, CHUNK_SIZE) for result in run(chunk)]
        if _is_stream(inputs):
            # A generator may wait for one result before it gives its next input.
            return (result for chunk in _chunks(inputs, batch_size) for result in run(chunk))
        return run([inputs])[0]
