"""Chooses the variant for each call of a module, and makes a new one if none can take it."""

import dataclasses
import enum
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch

from kiln import compiler
from kiln.autograd import state
from kiln.autograd.variant import Variant
from kiln.errors import BadInputError
from kiln.exporting import CONSTANT_TYPES, Call, ExportError, Slot, Tensors, map_leaves

# Each variant holds an arena and a thread pool, so the least recently used ones are dropped.
MAX_VARIANTS = 16
AUTOCAST_PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "fp16"}


@dataclasses.dataclass
class _Entry:
    key: Hashable
    constants: Tensors
    variant: Variant


def _require_supported(path: str, leaf: Any) -> None:
    if not isinstance(leaf, (Slot, enum.Enum, *CONSTANT_TYPES)):
        raise BadInputError(
            f"the argument `{path}` is a {type(leaf).__name__}. Kiln takes tensors, numbers and "
            "strings, and containers of them"
        )
    if path == "use_cache" and leaf:
        raise BadInputError("an optimized module has no KV cache, so `use_cache` must be false")


class Dispatcher:
    def __init__(self, module: Any, flags: compiler.Flags, threads: int | None) -> None:
        self.module, self.flags, self.threads = module, flags, threads
        self._forward = module.forward
        self._entries: list[_Entry] = []
        # A number becomes a tensor once it has had two values, unless the module needs the number.
        self._first_values: dict[str, object] = {"num_items_in_batch": None}
        self._varying: set[str] = set()
        self._fixed: set[str] = set()

    def _flags_for(self, device: Any) -> dict[str, Any]:
        flags = dict(self.flags)
        if device.type == "cuda" and "target" not in flags:
            flags["target"] = compiler.cuda_target(*torch.cuda.get_device_capability(device))
        if str(flags.get("target", "")).startswith("cuda") != (device.type == "cuda"):
            raise BadInputError(f"the target {flags['target']} cannot run a module on {device}")
        if torch.is_autocast_enabled(device.type) and not flags.keys() & {
            "precision",
            "bf16",
            "fp16",
        }:
            flags["precision"] = AUTOCAST_PRECISIONS.get(torch.get_autocast_dtype(device.type))
        return flags

    def _with_numbers_as_tensors(self, call: Call) -> Call:
        numbers = {n: v for n, v in call.arguments.items() if type(v) in (int, float)}
        self._varying |= {n for n, v in numbers.items() if self._first_values.setdefault(n, v) != v}
        lifted = {n: v for n, v in numbers.items() if n in self._varying - self._fixed}
        return dataclasses.replace(
            call,
            arguments=call.arguments | {name: Slot(name) for name in lifted},
            tensors=call.tensors | {name: torch.tensor(value) for name, value in lifted.items()},
            numbers=frozenset(lifted),
        )

    def _run(self, call: Call) -> Any:
        parameters = dict(self.module.named_parameters(remove_duplicate=False))
        device = state.device_of(parameters, call.tensors)
        flags = self._flags_for(device)
        threads = self.threads or (torch.get_num_threads() if device.type == "cpu" else None)
        has_gradients = torch.is_grad_enabled()
        key = (
            repr((call.arguments, call.positional, flags, threads, device, has_gradients)),
            tuple((t.dtype, t.ndim, t.device, t.requires_grad) for t in call.tensors.values()),
            state.structure_of(self.module, parameters),
        )
        constants = state.constants_of(self.module)
        for index, entry in enumerate(self._entries):
            is_same = entry.key == key and entry.variant.accepts(call.tensors)
            if is_same and state.are_equal(entry.constants, constants):
                self._entries.insert(0, self._entries.pop(index))
                return entry.variant(call, parameters)
        try:
            variant = Variant(self.module, call, device, flags, threads)
        except ExportError as error:
            raise BadInputError(str(error)) from error
        if not variant.accepts(call.tensors):
            shapes = ", ".join(f"{n} {list(t.shape)}" for n, t in call.tensors.items())
            raise BadInputError(
                f"this {type(self.module).__name__} does not export with a dynamic batch size for "
                f"inputs of the shapes {shapes}"
            )
        result = variant(call, parameters)
        copies = {name: tensor.detach().clone() for name, tensor in constants.items()}
        self._entries.insert(0, _Entry(key, copies, variant))
        if len(self._entries) > MAX_VARIANTS:
            del self._entries[-1]
            warnings.warn(
                f"Kiln has compiled more than {MAX_VARIANTS} variants of this module. Look for an "
                "attribute, a buffer or a static size that changes from call to call",
                stacklevel=1,
            )
        return result

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given = Call.of(self._forward, args, kwargs)
        map_leaves(given.arguments, _require_supported)
        if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
            given.tensors = {
                name: tensor.float() if tensor.dtype in AUTOCAST_PRECISIONS else tensor
                for name, tensor in given.tensors.items()
            }
        call = self._with_numbers_as_tensors(given)
        has_gradients = torch.is_grad_enabled()
        # What a variant creates outlives the call, and so must not be an inference tensor.
        with torch.inference_mode(False), torch.set_grad_enabled(has_gradients):
            try:
                return self._run(call)
            except BadInputError:
                if not call.numbers:
                    raise
            result = self._run(given)
            self._fixed |= call.numbers
            return result

    @property
    def variants(self) -> list[Variant]:
        """The most recently used comes first."""
        return [entry.variant for entry in self._entries]
