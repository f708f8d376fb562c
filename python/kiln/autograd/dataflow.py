"""What the nodes of an exported graph compute, and which depend on which."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

Node = Any

# These read only the shape and the type of their first argument.
SHAPE_ONLY_OPS = {"sym_size", "sym_numel", "sym_stride", "_assert_tensor_metadata"}
SHAPE_ONLY_OPS |= {f"new_{fill}" for fill in ("zeros", "ones", "full", "empty")}
SHAPE_ONLY_OPS |= {f"{fill}_like" for fill in ("zeros", "ones", "full", "empty")}
# These read the data of their first argument alone.
FIRST_ONLY_OPS = {"type_as", "expand_as", "view_as", "reshape_as"}


def op_name(node: Node) -> str:
    """The operator without its namespace and overload, such as `linear`."""
    if node.op != "call_function":
        return ""
    return str(getattr(node.target, "overloadpacket", node.target).__name__)


def argument(node: Node, name: str) -> Any:
    """An ATen operator's argument, or None if it has none of this name."""
    for index, formal in enumerate(node.target._schema.arguments):
        if formal.name == name:
            given = node.args[index:]
            return given[0] if given else node.kwargs.get(name, formal.default_value)
    return None


def tensors_of(node: Node) -> list[Any]:
    """The fake tensors that stand for the node's results."""
    value = node.meta.get("val")
    values = value if isinstance(value, tuple | list) else [value]
    return [item for item in values if isinstance(item, torch.Tensor)]


def with_nested(node: Node) -> Iterator[Node]:
    """The node and, if it is a region such as `torch.no_grad()`, all the nodes inside it."""
    yield node
    for source in node.all_input_nodes:
        if source.op == "get_attr":
            for inner in getattr(node.graph.owning_module, source.target).graph.nodes:
                yield from with_nested(inner)


def is_in_place(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return bool(schema and schema.is_mutable and op_name(node) != "detach_")


def storages_of(node: Node) -> set[int]:
    """Views share their storage with the tensor that they were made from."""
    return {tensor.untyped_storage()._cdata for tensor in tensors_of(node)}


def place_of(node: Node) -> str:
    """Names the op, its module and the user's source line for a message."""
    path = [*node.meta.get("nn_module_stack", {}).values(), ("", "")][-2:][0][0]
    frames = [
        line.strip()
        for line in node.meta.get("stack_trace", "").splitlines()
        if line.lstrip().startswith("File ")
        and "/torch/" not in line
        and "exporting.py" not in line
    ]
    module = f" in `{path}`" if path else ""
    return f"`{op_name(node)}`{module}" + (f" ({frames[-1]})" if frames else "")


class Dataflow:
    """A node depends on its arguments, and on earlier in-place ops that wrote to their memory."""

    def __init__(self, graph: Any) -> None:
        self.nodes: list[Node] = list(graph.nodes)
        self.sources: dict[Node, list[Node]] = {}
        self.data_sources: dict[Node, list[Node]] = {}
        writes: dict[int, list[Node]] = defaultdict(list)

        def with_writes(arguments: list[Node]) -> list[Node]:
            return arguments + [w for a in arguments for s in storages_of(a) for w in writes[s]]

        for node in self.nodes:
            name, arguments = op_name(node), node.all_input_nodes
            count = 0 if name in SHAPE_ONLY_OPS else 1 if name in FIRST_ONLY_OPS else None
            self.data_sources[node] = with_writes(arguments[:count])
            # A size is computed from the inputs' sizes, and so needs no tensor.
            is_size = name in ("sym_size", "sym_numel") and _is_backed(node.meta["val"])
            self.sources[node] = [] if is_size else with_writes(arguments)
            for storage in storages_of(node) if is_in_place(node) else ():
                writes[storage].append(node)

    def downstream(self, is_seed: Callable[[Node], bool], *, data_only: bool = False) -> set[Node]:
        """The seeds and all that depends on them."""
        found: set[Node] = set()
        sources = self.data_sources if data_only else self.sources
        for node in self.nodes:
            if node.op != "output" and (is_seed(node) or not found.isdisjoint(sources[node])):
                found.add(node)
        return found

    def upstream(self, seeds: Iterable[Node], stops: Callable[[Node], bool]) -> set[Node]:
        """The seeds and all that they depend on, without going beyond a node that `stops`."""
        found = set(seeds)
        for node in reversed(self.nodes):
            if node in found and not stops(node):
                found.update(self.sources[node])
        return found

    def gradient_leaves(self, output: Node) -> set[str]:
        """The placeholders to which autograd would carry a gradient from `output`."""
        found = {output}
        for node in reversed(self.nodes):
            is_float = any(tensor.is_floating_point() for tensor in tensors_of(node))
            name = op_name(node)
            is_detached = name in ("detach", "detach_") or (
                name == "wrap_with_set_grad_enabled" and not node.args[0]
            )
            if node in found and is_float and not is_detached:
                found.update(self.data_sources[node])
        return {node.name for node in found if node.op == "placeholder"}


def _is_backed(size: Any) -> bool:
    return isinstance(size, int) or size.node.has_hint()


def is_item_of_tuple(node: Node) -> bool:
    return node.target is operator.getitem
