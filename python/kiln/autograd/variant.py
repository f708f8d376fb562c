"""One export of a module, with the artifacts that are compiled from it as batches need them."""

import dataclasses
from pathlib import Path
from typing import Any

import torch

from kiln import compiler, exporting
from kiln.autograd import check
from kiln.autograd.cut import find_cut, remove_tail
from kiln.autograd.dataflow import Dataflow
from kiln.autograd.function import Passes, Settings
from kiln.autograd.program_file import ProgramFile
from kiln.autograd.tail import Tail
from kiln.errors import BadInputError
from kiln.exporting import Call, Tensors
from kiln.live.sizes import Sizes, SymbolicSizes


@dataclasses.dataclass
class Results:
    tensors: Tensors
    # For each tensor that has padded positions, a mask of them. The tensor is zero there.
    padding: Tensors
    # Whether the tail read padded positions. Unless they were computed, the tensors are then wrong.
    reads_padding: bool


class Variant:
    """Serves the calls that differ from `call` only in their data, batch size and length."""

    def __init__(
        self, module: Any, call: Call, device: Any, flags: compiler.Flags, threads: int | None
    ) -> None:
        self.module, self._device, self._flags, self._threads = module, device, flags, threads
        self.has_gradients = torch.is_grad_enabled()
        export = exporting.export_call(module, call)
        self.result, self._has_batch_of_one = export.result, export.has_batch_of_one
        self.symbolic = SymbolicSizes(export)
        flow = Dataflow(export.program.graph)
        cut = find_cut(export, flow, self.symbolic)
        self._tail = Tail(export, flow, cut, self.symbolic)
        self._read_placeholders(export, call)
        self._leaves = {
            node.name: self._trained(flow.gradient_leaves(node)) for node in cut.boundary
        }
        remove_tail(export.program, flow, cut)
        self._file = ProgramFile(export.program, self.has_gradients)
        self._max_length = flags.get("max_seq_length")
        self._passes: dict[bool, Passes] = {}
        self._checked: set[tuple[bool, frozenset[int]]] = set()
        self._expects_padding_read = False

    def _read_placeholders(self, export: exporting.Export, call: Call) -> None:
        program, signature = export.program, export.program.graph_signature
        # Both are keyed by the placeholders' names.
        self._parameters: dict[str, str] = dict(signature.inputs_to_parameters)
        self._constants = {}
        stored = {**program.state_dict, **program.constants}
        targets = signature.inputs_to_buffers | signature.inputs_to_lifted_tensor_constants
        for name, target in targets.items():
            if self.has_gradients and stored[target].requires_grad:
                raise BadInputError(f"`{target}` requires a gradient, so make it an nn.Parameter")
            self._constants[name] = stored[target].detach().clone()
        # The artifact may know a tied parameter by any of its names.
        parameters = dict(self.module.named_parameters(remove_duplicate=False))
        names: dict[int, set[str]] = {}
        for name, parameter in parameters.items():
            names.setdefault(id(parameter), set()).add(name)
        self._trained_names = {
            placeholder: names[id(parameters[name])]
            for placeholder, name in self._parameters.items()
            if parameters[name].requires_grad
        } | {name: {name} for name, tensor in call.tensors.items() if tensor.requires_grad}

    def _trained(self, placeholders: set[str]) -> set[str]:
        return {name for p in placeholders for name in self._trained_names.get(p, ())}

    @property
    def artifacts(self) -> list[Path]:
        return [passes.path for passes in self._passes.values()]

    def accepts(self, inputs: Tensors) -> bool:
        sizes = self.symbolic.of(inputs)
        # Kiln runs any batch as batches of one, but the tail cannot.
        is_single = self._has_batch_of_one and not self._tail.is_empty
        return sizes is not None and (not is_single or sizes[0] == 1)

    def _load(self, flags: compiler.Flags, *, padded: bool, dropout: bool = True) -> Passes:
        flags = {**flags, "max_seq_length": self._max_length}
        path = self._file.compile(flags, padded=padded, dropout=dropout)
        return Passes(path, self._device, self._threads)

    def _grow(self, sizes: Sizes) -> None:
        """Raises `max_seq_length` for a longer batch, unless the caller has set it."""
        if self._flags.get("max_seq_length") is not None:
            return
        if loaded := next(iter(self._passes.values()), None):
            which = loaded.signature.which("length", self.symbolic)
            if which is None or sizes[which] <= loaded.signature.max_length:
                return
        elif len(self.symbolic.example) == 2 or self._has_batch_of_one:
            which = max(sizes, key=sizes.__getitem__)
        else:
            return
        self._max_length = self.symbolic.max_length_for(sizes[which], which)
        self._passes.clear()

    def _checked_passes(
        self, call: Call, parameters: Tensors, sizes: Sizes, *, padded: bool
    ) -> Passes:
        if padded not in self._passes:
            self._passes[padded] = self._load(self._flags, padded=padded)
        passes = self._passes[padded]
        # The exporter does not notice code that treats a size of 1 specially.
        ones = frozenset(which for which, size in sizes.items() if size == 1)
        if unchecked := {(padded, frozenset[int]()), (padded, ones)} - self._checked:
            exact = {"target": self._flags.get("target") if self._device.type == "cuda" else None}
            is_exact = not self._file.has_dropout and all(
                value == exact.get(name) for name, value in self._flags.items()
            )
            proxy = (
                passes if is_exact else self._load(exact | {"O": 1}, padded=padded, dropout=False)
            )
            with torch.autocast(self._device.type, enabled=False):
                for _, fixed in unchecked:
                    check.check_variant(self, proxy, call, parameters, padded, fixed)
            self._checked |= unchecked
        return passes

    def evaluate(
        self, passes: Passes, inputs: Tensors, parameters: Tensors, padded: bool, seed: int = 0
    ) -> Results:
        """`padded` says that `passes` was compiled with padding."""
        signature, sizes = passes.signature, self.symbolic.of(inputs) or {}
        recomputes = any(getattr(m, "gradient_checkpointing", False) for m in self.module.modules())
        keeps_activations = self.has_gradients and any(self._leaves.values()) and not recomputes
        settings = Settings(seed, signature.computes_padding, keeps_activations, self._leaves)
        outputs = passes(inputs, parameters, settings)
        values = self._constants | {n: parameters[p] for n, p in self._parameters.items()}
        values |= inputs | outputs
        real = signature.real_tokens(inputs)
        # A model that depends on its padding may have taken another kind of mask for it.
        if real is None or (signature.computes_padding and not padded):
            return Results(self._tail(values, sizes), {}, False)
        marks = {name: signature.padding_in(name, real) for name in outputs}
        marks = {name: mask for name, mask in marks.items() if mask is not None}
        padding = self._tail.padding_in_results(
            real, signature.which("batch", self.symbolic), signature.which("length", self.symbolic)
        )
        reads_padding = self._tail.reads_padding(values, sizes, marks, padding)
        tensors = self._tail(values, sizes)
        direct = {name: marks[own] for name, own in self._tail.direct.items() if own in marks}
        for name, mask in (padding | direct if padded else padding).items():
            tensors[name] = tensors[name].masked_fill(mask, 0)
        return Results(tensors, padding | direct, reads_padding)

    def __call__(self, call: Call, parameters: Tensors) -> Any:
        inputs = call.tensors
        sizes = self.symbolic.of(inputs) or {}
        self._grow(sizes)
        passes = self._checked_passes(call, parameters, sizes, padded=False)
        seed = int(torch.randint(2**62, (), device="cpu")) if self._file.has_dropout else 0
        signature = passes.signature
        real = None if signature.computes_padding else signature.real_tokens(inputs)
        if real is None or (
            signature.can_skip_padding(inputs, real) and not self._expects_padding_read
        ):
            results = self.evaluate(passes, inputs, parameters, False, seed)
            if not results.reads_padding:
                return exporting.put_tensors(self.result, results.tensors)
            del results
        passes = self._checked_passes(call, parameters, sizes, padded=True)
        results = self.evaluate(passes, inputs, parameters, True, seed)
        self._expects_padding_read = results.reads_padding
        return exporting.put_tensors(self.result, results.tensors)
