"""The batch sizes and lengths for which an exported program holds."""

from collections.abc import Mapping
from typing import Any

import sympy
import torch

from kiln.exporting import Export, Tensors, input_nodes

# The values of the dynamic sizes, by their indices in `Export.dimensions`.
Sizes = Mapping[int, int]

# The compiler's default for `max_seq_length`.
DEFAULT_MAX_LENGTH = 512


class SymbolicSizes:
    """The dynamic sizes of a program's inputs, and the guards that the exporter put on them."""

    def __init__(self, export: Export) -> None:
        self.dimensions = export.dimensions
        nodes = dict(zip(export.dimensions, input_nodes(export.program), strict=True))
        self._static: dict[str, dict[int, int]] = {}
        self._environment: Any = None
        examples = {}
        for name, node in nodes.items():
            self._static[name] = {}
            for dimension, size in enumerate(node.meta["val"].shape):
                if dimension not in self.dimensions[name]:
                    self._static[name][dimension] = int(size)
                elif isinstance(size, torch.SymInt):
                    self._environment = size.node.shape_env
                    examples[size.node.hint] = self.dimensions[name][dimension]
        hints = self._environment.backed_var_to_val if self._environment else {}
        # The example's sizes differ, so its value tells which size a symbol stands for.
        self._symbols = {s: examples[int(v)] for s, v in hints.items() if int(v) in examples}
        self._others = {s: v for s, v in hints.items() if s not in self._symbols}
        self.example = {which: size for size, which in examples.items()}
        guards = self._environment.guards if self._environment else []
        self._guards = {self._environment.replace(guard.expr) for guard in guards}
        self._verdicts: dict[tuple[int, ...], bool] = {}

    def of(self, tensors: Tensors) -> Sizes | None:
        """The dynamic sizes of these inputs, or None if the program does not hold for them."""
        sizes: dict[int, int] = {}
        for name, tensor in tensors.items():
            for dimension, size in enumerate(tensor.shape):
                which = self.dimensions[name].get(dimension)
                static = self._static[name].get(dimension)
                if size != (static if which is None else sizes.setdefault(which, size)):
                    return None
        return sizes if self.allows(sizes) else None

    def allows(self, sizes: Sizes) -> bool:
        """The exporter assumes that no size is 1, so the guards say nothing about that size."""
        key = tuple(sizes[which] for which in sorted(sizes))
        if key not in self._verdicts:
            values = self._values({which: max(size, 2) for which, size in sizes.items()})
            self._verdicts[key] = 0 not in key and all(g.xreplace(values) for g in self._guards)
        return self._verdicts[key]

    def _values(self, sizes: Sizes) -> dict[Any, Any]:
        return self._others | {s: sympy.Integer(sizes[w]) for s, w in self._symbols.items()}

    def evaluate(self, size: Any, sizes: Sizes) -> int | None:
        """The value of a size in the program, or None if it depends on the data."""
        if isinstance(size, int):
            return size
        value = size.node.expr.xreplace(self._values(sizes))
        return int(value) if value.is_number else None

    def sizes_in(self, size: Any) -> set[int]:
        """The dynamic sizes that a size in the program depends on."""
        symbols = () if isinstance(size, int) else size.node.expr.free_symbols
        return {self._symbols[symbol] for symbol in symbols if symbol in self._symbols}

    def which(self, size: Any) -> int | None:
        """The dynamic size that a size in the program equals, if there is one."""
        return None if isinstance(size, int) else self._symbols.get(size.node.expr)

    def max_length_for(self, length: int, which: int) -> int | None:
        """A `max_seq_length` with room to grow, or None if the compiler's default is enough."""
        if length <= DEFAULT_MAX_LENGTH:
            return None
        limits = [
            self._environment.var_to_range[symbol].upper
            for symbol in self._symbols
            if self._symbols[symbol] == which and symbol not in self._environment.replacements
        ]
        return int(min([1 << (length - 1).bit_length(), *limits]))
