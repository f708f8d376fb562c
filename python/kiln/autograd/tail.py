"""Runs the tail of a cut graph in PyTorch, and finds out whether it reads padded positions."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from kiln.autograd.cut import Cut
from kiln.autograd.dataflow import Dataflow, is_in_place, op_name, storages_of, tensors_of
from kiln.autograd.zeros import RecycledZeros
from kiln.exporting import Export, Tensors
from kiln.live.sizes import Sizes, SymbolicSizes

aten = torch.ops.aten

# A NaN that one of these reads reaches its result.
NAN_PROPAGATING_OPS = {"view", "reshape", "flatten", "transpose", "permute", "slice", "contiguous"}
NAN_PROPAGATING_OPS |= {"to", "cross_entropy_loss", "add", "sub", "mul", "div", "sum", "mean"}
NO_REDUCTION = 0


class _SelectRows(torch.autograd.Function):  # type: ignore[misc]
    """Unlike `index_select`, its backward pass reuses the memory of the last step."""

    @staticmethod
    def forward(context: Any, matrix: Any, rows: Any, zeros: RecycledZeros) -> Any:
        context.shape, context.rows, context.zeros = matrix.shape, rows, zeros
        return matrix.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None, None]:
        whole = context.zeros(context.shape.numel(), gradient.device).view(context.shape)
        return whole.index_copy_(0, context.rows, gradient.float()), None, None


def _cross_entropy(gradient_zeros: RecycledZeros) -> Callable[..., Any]:
    """A cross-entropy that computes the softmax only for the rows that have a label."""

    def loss(
        logits: Any,
        target: Any,
        weight: Any = None,
        reduction: int = 1,
        ignore_index: int = -100,
        label_smoothing: float = 0.0,
    ) -> Any:
        if reduction != NO_REDUCTION and logits.ndim > 1 and not target.is_floating_point():
            rows = (target.flatten() != ignore_index).nonzero()[:, 0]
            if len(rows) < target.numel():
                matrix = logits.movedim(1, -1).flatten(0, -2)
                logits = _SelectRows.apply(matrix, rows, gradient_zeros)
                target = target.flatten()[rows]
        return aten.cross_entropy_loss(
            logits, target, weight, reduction, ignore_index, label_smoothing
        )

    return loss


class Tail:
    """Computes a module's results from Kiln's outputs, the inputs and the module's tensors."""

    def __init__(self, export: Export, flow: Dataflow, cut: Cut, symbolic: SymbolicSizes) -> None:
        self._symbolic = symbolic
        self._sizes = {
            node.name: node.meta["val"]
            for node in cut.tail
            if op_name(node) in ("sym_size", "sym_numel") and not flow.sources[node]
        }
        given = [n for n in cut.tail if n.op == "placeholder" or n.name in self._sizes]
        given += cut.boundary
        self._arguments = [node.name for node in given]
        graph = torch.fx.Graph()
        copies = {node: graph.placeholder(f"argument_{i}") for i, node in enumerate(given)}
        steps = [node for node in cut.tail if node not in copies]
        written = {storage for node in filter(is_in_place, steps) for storage in storages_of(node)}
        intact = {node for node in cut.boundary if not storages_of(node) & written}
        for node in set(cut.boundary) - intact:
            copies[node] = graph.call_function(aten.clone.default, (copies[node],))
        replacements = {
            aten.cross_entropy_loss.default: _cross_entropy(RecycledZeros()),
            # Kiln's outputs may have other strides than the tensors that the exporter saw.
            aten.view.default: aten.reshape,
        }
        for node in steps:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            if node.op == "call_function":
                copies[node].target = replacements.get(node.target, node.target)
        self._module = torch.fx.GraphModule(export.program.graph_module, graph)
        results = dict(zip(export.output_names, flow.nodes[-1].args[0], strict=True))
        self._names = export.output_names
        self.is_empty = all(node.op == "output" for node in steps)
        # The results that are outputs of Kiln as they are, with their names there.
        self.direct = {name: node.name for name, node in results.items() if node in intact}
        self._computed = {
            name: [symbolic.which(size) for tensor in tensors_of(node) for size in tensor.shape]
            for name, node in results.items()
            if node in cut.dependents or (node in cut.boundary and node not in intact)
        }
        self._propagates_nan = all(op_name(n) in NAN_PROPAGATING_OPS for n in cut.dependents)

    def __call__(self, values: Mapping[str, Any], sizes: Sizes) -> Tensors:
        """`values` has Kiln's outputs and the placeholders, by their names in the graph."""
        known = {name: self._symbolic.evaluate(size, sizes) for name, size in self._sizes.items()}
        arguments = [known[name] if name in known else values[name] for name in self._arguments]
        return dict(zip(self._names, self._module(*arguments), strict=True))

    def padding_in_results(self, real: Any, batch: int | None, length: int | None) -> Tensors:
        """For each result of the tail that has a value per token, marks the padded positions."""
        padding = {}
        for name, shape in self._computed.items():
            if None not in (batch, length) and shape.count(batch) == shape.count(length) == 1:
                ordered = real if shape.index(batch) < shape.index(length) else real.T
                extents = {batch: real.shape[0], length: real.shape[1]}
                padding[name] = ~ordered.reshape([extents.get(which, 1) for which in shape])
        return padding

    def reads_padding(
        self, values: Mapping[str, Any], sizes: Sizes, padding: Tensors, ignored: Tensors
    ) -> bool:
        """Whether the results, except where `ignored` marks them, change with Kiln's outputs at
        the positions that `padding` marks."""
        if not self._computed or not padding:
            return False

        def run(replaced: Tensors) -> list[Any]:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                results = self({**values, **replaced}, sizes)
            return [
                results[name].masked_fill(ignored[name], 0) if name in ignored else results[name]
                for name in self._computed
            ]

        if self._propagates_nan:
            # These take no memory, however wide the logits are.
            probes = {
                name: torch.where(marks, torch.nan, 0.0).expand_as(values[name])
                for name, marks in padding.items()
            }
            if all(result.isfinite().all() for result in run(probes)):
                return False
        expected = run({})
        noise = {}
        for name in padding:
            value = values[name].detach()
            generator = torch.Generator(value.device).manual_seed(0)
            noise[name] = torch.empty_like(value).normal_(generator=generator)
            noise[name] *= 4 * (value.abs().max() + 1)
        # With both signs, the noise also passes a maximum or a clamp.
        for sign in 1, -1:
            noisy = {n: torch.where(padding[n], sign * noise[n], values[n]) for n in padding}
            # With other strides, PyTorch would sum in another order.
            found = run({name: tensor.contiguous() for name, tensor in noisy.items()})
            for a, b in zip(found, expected, strict=True):
                if a.shape != b.shape or not torch.allclose(a, b, rtol=0, atol=0, equal_nan=True):
                    return True
        return False
