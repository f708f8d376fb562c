"""Cuts an exported graph into the part that Kiln runs and the tail that PyTorch runs after it.

Kiln runs each sequence alone, so whatever mixes the batch, such as a loss, belongs to the tail.
"""

import dataclasses
import math
import re
from collections.abc import Container
from typing import Any

import torch

from kiln.autograd.dataflow import (
    Dataflow,
    Node,
    argument,
    is_in_place,
    is_item_of_tuple,
    op_name,
    place_of,
    storages_of,
    tensors_of,
    with_nested,
)
from kiln.errors import BadInputError
from kiln.exporting import Export, input_nodes
from kiln.live.sizes import SymbolicSizes

ATTENTION = "scaled_dot_product_attention"
LAYER_OPS = {"linear", "bilinear", "conv1d", "conv2d", "conv3d", "convolution", ATTENTION}
MATMUL_OPS = {"matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "tensordot"}
LOSS_PREFIXES = "binary_cross_entropy", "kl_div", "nll_loss"
# These keep their input's shape, but combine the elements along their argument `dim` or `dims`.
ALONG_DIMENSION_OPS = {"softmax", "log_softmax", "cumsum", "cumprod", "sort", "argsort"}
ALONG_DIMENSION_OPS |= {"flip", "roll", "cat", "concat"}
PADDING_MASK = re.compile("attention_mask|pad(ding)?_mask")


@dataclasses.dataclass
class Cut:
    # Kiln's outputs.
    boundary: list[Node]
    # What PyTorch evaluates, in order. That includes the boundary and the placeholders it reads.
    tail: list[Node]
    # The nodes of the tail that depend on Kiln's outputs.
    dependents: set[Node]


def _is_matmul(node: Node) -> bool:
    return any(op_name(inner) in LAYER_OPS | MATMUL_OPS for inner in with_nested(node))


def _is_dropout(node: Node) -> bool:
    return op_name(node) in ("dropout", "dropout_") and bool(argument(node, "train"))


class _Cutter:
    def __init__(self, export: Export, flow: Dataflow, symbolic: SymbolicSizes) -> None:
        self.flow, self.symbolic = flow, symbolic
        self.outputs: list[Node] = list(flow.nodes[-1].args[0])
        self.live = flow.upstream(flow.nodes[-1:], lambda _: False)
        inputs = set(input_nodes(export.program))
        self.varying = flow.downstream(inputs.__contains__, data_only=True)
        names = export.program.graph_signature.inputs_to_parameters
        learned = flow.downstream(lambda node: node.name in names, data_only=True)
        self.weights = learned - self.varying

    def _is_proportional(self, tensor: Any, batch: int) -> bool:
        """Whether the tensor has the same number of elements for each sequence."""
        counts = []
        for rows in 64, 128:
            sizes = self.symbolic.example | {batch: rows}
            shape = [self.symbolic.evaluate(size, sizes) for size in tensor.shape]
            counts.append(math.prod(math.nan if size is None else size for size in shape))
        return counts[1] == 2 * counts[0]

    def _mixes(self, node: Node, batch: int | None) -> bool:
        name = op_name(node)
        if name.endswith("_loss") or name.startswith(LOSS_PREFIXES):
            return True
        if node not in self.varying or node.op != "call_function":
            return False
        if batch is None:
            return any(tensor.ndim == 0 for tensor in tensors_of(node))

        def has_batch(*sizes: Any) -> bool:
            return any(batch in self.symbolic.sizes_in(size) for size in sizes)

        sources = [source for source in self.flow.data_sources[node] if source in self.varying]
        if not any(has_batch(*t.shape) for source in sources for t in tensors_of(source)):
            return False
        results = tensors_of(node)
        if not results or not all(self._is_proportional(tensor, batch) for tensor in results):
            return True
        if name in ALONG_DIMENSION_OPS:
            dims = argument(node, "dims" if name in ("flip", "roll") else "dim")
            dims = dims if isinstance(dims, list) else [dims]
            return not dims or has_batch(*(results[0].shape[dim] for dim in dims))
        if name == ATTENTION:
            return has_batch(tensors_of(node.args[1])[0].shape[-2])
        return name == "batch_norm" and bool(argument(node, "training"))

    def mixed(self, batch: int | None, exempt: Container[Node] = ()) -> set[Node]:
        def is_seed(node: Node) -> bool:
            return node in self.live and node not in exempt and self._mixes(node, batch)

        return self.flow.downstream(is_seed) & self.live

    def up_to_last_layer(self) -> set[Node]:
        """A matmul of two activations is no layer: it may be part of a contrastive loss."""

        def is_layer(node: Node) -> bool:
            has_weight = not self.weights.isdisjoint(node.all_input_nodes)
            return op_name(node) == ATTENTION or (has_weight and _is_matmul(node))

        return self.flow.upstream(filter(is_layer, self.live & self.varying), lambda _: False)

    def cut(self, mixed: set[Node]) -> Cut:
        def is_anchor(node: Node) -> bool:
            is_layer = _is_matmul(node) or op_name(node) == "embedding"
            return (is_layer and node in self.varying) or _is_dropout(node)

        def is_float(node: Node) -> bool:
            return any(tensor.is_floating_point() for tensor in tensors_of(node))

        # Kiln's outputs are fp32, and have the same rank for a batch of one as for any other.
        tail = mixed | {
            node
            for node in self.outputs
            if not is_float(node) or node.target is torch.ops.aten.squeeze.default
        }
        results = {n for n in self.outputs if n in self.varying and n.op != "placeholder"} - tail
        # The tail computes again whatever it needs of the other nodes, such as shifted labels.
        owned = self.flow.downstream(lambda n: n not in tail and (is_anchor(n) or n in results))
        users: dict[Node, list[Node]] = {node: [] for node in self.flow.nodes}
        for node in self.live:
            for source in self.flow.sources[node]:
                users[source].append(node)
        # After the last layer, what only the tail reads joins it. So labels never reach Kiln.
        for node in reversed(self.flow.nodes):
            if node in self.live and not is_anchor(node) and tail.issuperset(users[node]):
                tail |= {node} if users[node] else set()
        tail -= {n for n in tail if is_item_of_tuple(n) and n.args[0] in owned - tail}
        owned -= tail
        needed = self.flow.upstream(self.flow.nodes[-1:], owned.__contains__)
        read = {a for n in needed - owned if self.flow.sources[n] for a in n.all_input_nodes}
        boundary = [node for node in self.flow.nodes if node in owned and node in read]
        if not boundary:
            raise BadInputError("this module has no layer for Kiln to compute")
        kept = (needed - owned) | set(boundary)
        dependents = (self.flow.downstream(owned.__contains__) & kept) - owned
        return Cut(boundary, [node for node in self.flow.nodes if node in kept], dependents)


def _require_no_writes(flow: Dataflow) -> None:
    state = {s: n for n in flow.nodes if n.op == "placeholder" for s in storages_of(n)}
    for node in flow.nodes:
        for inner in filter(is_in_place, with_nested(node)):
            for storage in storages_of(inner) & state.keys():
                raise BadInputError(
                    f"{place_of(inner)} writes to `{state[storage].name}`, but a compiled "
                    "`forward` cannot change a parameter, a buffer or an input"
                )


def find_cut(export: Export, flow: Dataflow, symbolic: SymbolicSizes) -> Cut:
    """Takes as the batch that dynamic size which leaves the fewest matmuls to the tail."""
    cutter = _Cutter(export, flow, symbolic)
    batches: list[int | None] = [] if export.has_batch_of_one else [*sorted(symbolic.example)]
    batch = min(batches or [None], key=lambda which: sum(map(_is_matmul, cutter.mixed(which))))
    _require_no_writes(flow)
    # No layer is left to PyTorch. If an op before one does mix the batch, the importer refuses it.
    return cutter.cut(cutter.mixed(batch, exempt=cutter.up_to_last_layer()))


def remove_tail(program: Any, flow: Dataflow, cut: Cut) -> None:
    """Makes the program return the boundary, and drops its unused nodes and inputs."""
    kept = flow.upstream(cut.boundary, lambda _: False)
    # The boundary's values are those after Kiln's last in-place op on them.
    written = {storage for node in cut.boundary for storage in storages_of(node)}
    kept |= {n for n in flow.nodes if is_in_place(n) and storages_of(n) & written} - set(cut.tail)
    for node in reversed(flow.nodes):
        if node in kept:
            kept.update(node.all_input_nodes, flow.sources[node])
    # A causal model need not read its padding mask. A mask that only the loss reads must go, or the
    # importer could take it for the padding mask.
    unused = {n for n in set(input_nodes(program)) - kept if not PADDING_MASK.search(n.name)}
    flow.nodes[-1].args = (tuple(cut.boundary),)
    for node in reversed(flow.nodes[:-1]):
        if node not in kept and (node.op != "placeholder" or node in unused):
            program.graph.erase_node(node)
    specs, signature = torch.export.graph_signature, program.graph_signature
    gone = {node.name for node in unused}
    signature.input_specs[:] = [s for s in signature.input_specs if s.arg.name not in gone]
    # `SymbolicSizes` has kept these guards, and checks them on each call.
    program._guards_code = [g for g in program._guards_code if not any(f"'{n}'" in g for n in gone)]
    signature.output_specs[:] = [
        specs.OutputSpec(specs.OutputKind.USER_OUTPUT, specs.TensorArgument(node.name), None)
        for node in cut.boundary
    ]
    call, structure = program.module_call_graph[0].signature, torch.utils._pytree.tree_structure
    call.forward_arg_names = list(signature.user_inputs)
    call.in_spec = structure(((), dict.fromkeys(signature.user_inputs, 0)))
    call.out_spec = structure(dict.fromkeys(signature.user_outputs, 0))
    program.graph_module.recompile()
