"""Reads an imported model's signature, to find the padding in its inputs and outputs."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from kiln.exporting import Tensors, resize
from kiln.live.sample_inputs import IGNORED, MAX_TOKENS
from kiln.live.sizes import SymbolicSizes


class Signature:
    """`description` is that of an artifact, with the fields `signature` and `max_seq_length`."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        signature = description["signature"]
        self.inputs = {operand["name"]: operand for operand in signature["inputs"]}
        self.outputs = {operand["name"]: operand for operand in signature["outputs"]}
        self.mask: str | None = signature.get("mask")
        self.real_value: int = signature.get("real_value", 1)
        self.computes_padding = bool(signature.get("padding_reason"))
        self.max_length: int = description["max_seq_length"]

    def dimension(self, name: str, kind: str) -> int | None:
        axes = self.inputs[name]["axes"]
        return next((axis["dimension"] for axis in axes if axis["kind"] == kind), None)

    def which(self, kind: str, symbolic: SymbolicSizes) -> int | None:
        """The dynamic size that is the "batch" or the "length"."""
        for name in self.inputs:
            dimension = self.dimension(name, kind)
            if dimension is not None and dimension in symbolic.dimensions[name]:
                return symbolic.dimensions[name][dimension]
        return None

    def real_tokens(self, tensors: Tensors) -> Any:
        """A boolean [batch, length] tensor, or None if the batch has no padding."""
        if self.mask is None:
            return None
        real = tensors[self.mask] == self.real_value
        real = real.movedim(self.dimension(self.mask, "batch") or 0, 0).flatten(1)
        return None if real.all() else real

    def can_skip_padding(self, tensors: Tensors, real: Any) -> bool:
        """Whether every sequence has real tokens first, and then only padding."""
        mask = tensors[self.mask or ""]
        is_binary = ((mask == 0) | (mask == 1)).all()
        return bool(is_binary and real[:, 0].all() and (real[:, 1:] <= real[:, :-1]).all())

    def padding_in(self, output: str, real: Any) -> Any:
        """A boolean tensor that broadcasts to the output, or None if that has no padding."""
        operand = self.outputs[output]
        axes = operand["axes"]
        kinds = [axis["kind"] for axis in axes]
        if real is None or not {"batch", "length"} <= set(kinds):
            return None
        length = axes[kinds.index("length")]
        if (length["offset"], length["divisor"]) != (0, 1):
            rows = (real.sum(1, keepdim=True) + length["offset"]) // length["divisor"]
            count = (real.shape[1] + length["offset"]) // length["divisor"]
            real = torch.arange(count, device=real.device) < rows
        dynamic = {"batch": real.shape[0], "length": real.shape[1]}
        shared = {axis["dimension"] for axis in axes if axis["kind"] in dynamic}
        extents = [
            dynamic.get(axis["kind"], axis["size"] if axis["dimension"] in shared else 1)
            for axis in axes
        ]
        shape = [
            math.prod(e for e, axis in zip(extents, axes, strict=True) if axis["dimension"] == d)
            for d in range(len(operand["shape"]))
        ]
        padding = ~real if kinds.index("batch") < kinds.index("length") else ~real.T
        return padding.reshape([dynamic.get(k, 1) for k in kinds]).expand(extents).reshape(shape)

    def sample_batches(self, tensors: Tensors, symbolic: SymbolicSizes) -> Iterator[Tensors]:
        """Small batches without padding that are cut from the example, the best for a check first.

        The module may reject one, for example because a label points past its end.
        """
        given = dict(symbolic.of(tensors) or {})
        batch, length = self.which("batch", symbolic), self.which("length", symbolic)
        rows = [{}] if batch is None else [{batch: n} for n in (3, 2, 4) if n != given[batch]]
        lengths: list[dict[int, int]] = [{}]
        if length is not None:
            n = given[length]
            # Far shorter audio would leave too few frames after its convolutions.
            short = [MAX_TOKENS] if MAX_TOKENS < n <= 64 * MAX_TOKENS else []
            candidates = [*short, n + 3, n * 2 // 3, n - 1, n // 2, 2 * n, n]
            lengths = [{length: c} for c in candidates if 1 < c <= self.max_length or c == n]
        for sizes in [*(given | r | n for n in lengths for r in rows[:1]), given]:
            if symbolic.allows(sizes):
                yield self._without_padding(resize(tensors, symbolic.dimensions, sizes))

    def _without_padding(self, tensors: Tensors) -> Tensors:
        if self.mask is None:
            return tensors
        return tensors | {self.mask: torch.full_like(tensors[self.mask], self.real_value)}

    def with_padding(self, tensors: Tensors) -> Tensors:
        """Pads all sequences but the first. Labels that mark tokens to ignore mark those too."""
        if self.mask is None:
            return tensors
        mask = tensors[self.mask].clone()
        rows = mask.movedim(self.dimension(self.mask, "batch") or 0, 0)
        for index, row in enumerate(rows):
            row.view(-1)[math.ceil(row.numel() / (1 + index / 2)) :] = 1 - self.real_value
        padding = mask != self.real_value
        labels = {
            name: tensor.masked_fill(padding, IGNORED)
            for name, tensor in tensors.items()
            if tensor.shape == mask.shape and tensor.dtype == torch.int64 and IGNORED in tensor
        }
        return tensors | labels | {self.mask: mask}
