"""Exports a PyTorch module in the form that Kiln's importer reads.

This file imports nothing from Kiln, so that the command line's exporter can use it with only
PyTorch installed.
"""

import contextlib
import copy
import dataclasses
import inspect
import io
import logging
import re
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

Tensors = dict[str, Any]
# For each input, maps a dimension to the index of the dynamic size that it has: 0 or 1. The two are
# the batch and the length, in the order in which the first input has them.
Dimensions = dict[str, dict[int, int]]

CONSTANT_TYPES = type(None), bool, int, float, str, torch.dtype, torch.device


class ExportError(ValueError):
    """The module cannot be exported. The message gives the cause."""


@dataclasses.dataclass(frozen=True)
class Slot:
    """Stands for the tensor of this name in a structure of arguments or results."""

    name: str


def map_leaves(value: Any, function: Callable[[str, Any], Any], path: str = "") -> Any:
    """Copies nested containers, and replaces each leaf with `function(its path, the leaf)`."""

    def child(key: object, item: Any) -> Any:
        return map_leaves(item, function, f"{path}_{key}" if path else str(key))

    if isinstance(value, Mapping):
        items = {key: child(key, item) for key, item in value.items()}
        if dataclasses.is_dataclass(value):
            return type(value)(**items)
        result: Any = copy.copy(value) if hasattr(value, "update") else {}
        result.update(items)
        return result
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(child, value._fields, value))
    if isinstance(value, tuple | list):
        return type(value)([child(index, item) for index, item in enumerate(value)])
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, Slot | type)
    if is_record or isinstance(value, types.SimpleNamespace):
        result = copy.copy(value)
        for key in getattr(value, "__dict__", None) or value.__dataclass_fields__:
            object.__setattr__(result, key, child(key, getattr(value, key)))
        return result
    return function(path, value)


def take_tensors(value: Any, prefix: str = "") -> tuple[Any, Tensors]:
    """Returns `value` with a Slot in place of each tensor, and the tensors by their names."""
    tensors: Tensors = {}

    def take(path: str, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor | torch.SymInt):
            return leaf
        name = re.sub(r"\W", "_", path, flags=re.ASCII)
        name = name if name[:1].isalpha() else f"{prefix}_{name}".strip("_")
        while name in tensors:
            name += "_"
        tensors[name] = leaf
        return Slot(name)

    return map_leaves(value, take), tensors


def put_tensors(structure: Any, tensors: Mapping[str, Any]) -> Any:
    return map_leaves(structure, lambda _, x: tensors[x.name] if isinstance(x, Slot) else x)


@dataclasses.dataclass
class Call:
    """The arguments of a call of `forward`, with each tensor named after its parameter."""

    forward: Callable[..., Any]
    arguments: dict[str, Any]
    positional: int
    tensors: Tensors
    # The tensors that stand for arguments which were Python numbers.
    numbers: frozenset[str] = frozenset()

    @staticmethod
    def of(forward: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Call":
        """`forward` may also be a module, which is then called with its hooks."""
        signature = inspect.signature(getattr(forward, "forward", forward))
        names = [
            name
            for name, p in signature.parameters.items()
            if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        names += [f"args_{index}" for index in range(len(args))]
        if twice := kwargs.keys() & names[: len(args)]:
            raise TypeError(f"forward() got multiple values for argument '{min(twice)}'")
        order = [*(name for name in signature.parameters if name in kwargs), *sorted(kwargs)]
        given = dict(zip(names, args, strict=False)) | {name: kwargs[name] for name in order}
        arguments, tensors = take_tensors(given, "input")
        return Call(forward, arguments, len(args), tensors)

    def run(self, tensors: Mapping[str, Any]) -> Any:
        items = list(put_tensors(self.arguments, tensors).items())
        # `__call__` would make the tracer look for the module among its own submodules.
        function = getattr(self.forward, "_call_impl", self.forward)
        return function(*(v for _, v in items[: self.positional]), **dict(items[self.positional :]))


@dataclasses.dataclass
class Export:
    """`program` takes the call's tensors in order, and returns a dictionary of tensors."""

    program: Any
    # What `forward` returns, with a Slot for each entry of that dictionary.
    result: Any
    output_names: list[str]
    dimensions: Dimensions
    # If so, the program has a static 1 in the `dimensions` of the batch.
    has_batch_of_one: bool = False


def configs_of(module: Any) -> list[Any]:
    """The `transformers` configs of the module and its submodules."""
    found = (vars(submodule).get("config") for submodule in module.modules())
    return list({id(c): c for c in found if hasattr(c, "_attn_implementation")}.values())


@contextlib.contextmanager
def preserved(module: Any) -> Iterator[None]:
    """Restores the attributes of the submodules and their configs, and the RNG.

    Even a stock model changes itself: saving rewrites its config, and so does a classifier's loss.
    """
    states = [vars(holder) for holder in [*module.modules(), *configs_of(module)]]
    states += [tensors for m in module.modules() for tensors in (m._parameters, m._buffers)]
    copies = [dict(state) for state in states]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for state, saved in zip(states, copies, strict=True):
            for name in state.keys() - saved.keys():
                del state[name]
            state.update(saved)


@contextlib.contextmanager
def plain_execution(module: Any) -> Iterator[None]:
    """Turns off what changes how the module runs but not its results, such as its KV cache."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(preserved(module))
        for device in "cpu", "cuda":
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        mha = torch.backends.mha
        stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        for submodule in module.modules():
            if getattr(submodule, "gradient_checkpointing", False):
                submodule.gradient_checkpointing = False
        for config in configs_of(module):
            if getattr(config, "use_cache", False):
                config.use_cache = False
            if any(kernel in str(config._attn_implementation) for kernel in ("flash", "flex")):
                config._attn_implementation = "eager"
        yield


def resize(tensors: Tensors, dimensions: Dimensions, sizes: Mapping[int, int]) -> Tensors:
    """Gives the dynamic dimensions new sizes, by cutting or repeating the tensors."""
    resized = {}
    for name, tensor in tensors.items():
        result = tensor.detach()
        for dimension, which in dimensions[name].items():
            if which in sizes:
                index = torch.arange(sizes[which], device=tensor.device) % tensor.shape[dimension]
                result = result.index_select(dimension, index)
        # A copy, because the exporter takes a tensor that is passed twice for a single input.
        result = result.clone(memory_format=torch.contiguous_format)
        resized[name] = result.requires_grad_(tensor.requires_grad)
    return resized


def _is_mask(name: str) -> bool:
    return "mask" in name or "pad" in name


def _dynamic_dimensions(tensors: Tensors) -> tuple[list[int], list[Dimensions]]:
    """The sizes of the batch and the length, and the ways in which the inputs may have them.

    They are the first two dimensions of the first input that has two. Images have only a batch.
    There is more than one way only if the two sizes are equal.
    """

    def is_image(name: str) -> bool:
        return tensors[name].ndim > 3 and tensors[name].is_floating_point() and not _is_mask(name)

    main = min(tensors, key=lambda name: (-min(tensors[name].ndim, 2), is_image(name)))
    sizes = list(tensors[main].shape[: 1 if is_image(main) else 2])

    def assign(name: str, order: list[int]) -> dict[int, int]:
        tensor, found = tensors[name], dict[int, int]()
        is_mask = _is_mask(name) or tensor.dtype == torch.bool
        count = None if is_mask else 1 if is_image(name) else 2
        for dimension, size in enumerate(tensor.shape[:count]):
            matches = [which for which in order if sizes[which] == size]
            unused = [which for which in matches if which not in found.values()]
            if unused or (matches and size > 1):
                found[dimension] = unused[0] if unused else matches[-1]
        return found

    straight = list(range(len(sizes)))
    ways = [{name: assign(name, straight) for name in tensors}]
    for swapped in list(filter(_is_mask, tensors)), list(tensors):
        way = ways[0] | {name: assign(name, straight[::-1]) for name in swapped if name != main}
        ways += [] if way in ways else [way]
    return sizes, ways


class _WithoutLayerDrop(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Answers `torch.rand([]) < 0`, by which many models skip layers, without reading the draw."""

    def __init__(self) -> None:
        super().__init__()
        self._draw = None

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        compares = function in (torch.Tensor.lt, torch.Tensor.__lt__) and args[0] is self._draw
        if compares and isinstance(args[1], int | float) and args[1] <= 0:
            return False
        result = function(*args, **(kwargs or {}))
        if function is torch.rand and result.ndim == 0:
            self._draw = result
        return result


class _FlatModule(torch.nn.Module):  # type: ignore[misc]
    """Has the members of a module under the same names, but takes and returns only tensors."""

    def __init__(self, module: Any, function: Callable[[Tensors], Tensors]) -> None:
        super().__init__()
        for members in "_modules", "_parameters", "_buffers", "_non_persistent_buffers_set":
            object.__setattr__(self, members, getattr(module, members))
        self._function = function

    # PyTorch 2.11 cannot export `**tensors` with dynamic shapes.
    def forward(self, tensors: Tensors) -> Tensors:
        return self._function(tensors)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """PyTorch prints the partial graph of a failed export, and warns about its own internals."""
    previous = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(previous)


def _equate_mask_sizes(inputs: Tensors, dimensions: Dimensions) -> None:
    """Gives the masks the symbols of the other inputs, which keeps the graph's sizes simple."""
    first: dict[int, Any] = {}
    for name in sorted(inputs, key=_is_mask):
        for dimension, which in dimensions[name].items():
            size = inputs[name].shape[dimension]
            if first.setdefault(which, size) is not size and _is_mask(name):
                # The exporter records a comparison that is evaluated.
                bool(first[which] == size)


def _trace(module: Any, call: Call, tensors: Tensors, dimensions: Dimensions) -> Export:
    export = Export(None, None, [], {})

    def require_constant(path: str, leaf: Any) -> None:
        if not isinstance(leaf, (Slot, *CONSTANT_TYPES)):
            raise ExportError(f"its result `{path}` is a {type(leaf).__name__}, not a tensor")

    def function(inputs: Tensors) -> Tensors:
        _equate_mask_sizes(inputs, dimensions)
        with _WithoutLayerDrop():
            export.result, outputs = take_tensors(call.run(inputs), "output")
        map_leaves(export.result, require_constant)
        export.output_names = list(outputs)
        return outputs

    shapes = {name: dict.fromkeys(dimensions[name], torch.export.Dim.AUTO) for name in tensors}
    # The artifact records the name of the class.
    flat = type(type(module).__name__, (_FlatModule,), {})(module, function)
    with plain_execution(module), _quiet():
        export.program = torch.export.export(
            flat, (tensors,), dynamic_shapes=[shapes], strict=False
        )
    _restore_input_names(export.program, list(tensors))
    export.dimensions = _still_dynamic(export.program, dimensions)
    return export


def _restore_input_names(program: Any, names: list[str]) -> None:
    """The exporter writes names in lower case, and changes those that other nodes have."""

    def rename(node: Any, name: str) -> None:
        program.graph_signature.replace_all_uses(node.name, name)
        node.name = name
        node.target = name if node.op == "placeholder" else node.target

    inputs = input_nodes(program)
    for node in program.graph.nodes:
        if node.name in names:
            rename(node, f"{node.name}__0")
    for node, name in zip(inputs, names, strict=True):
        rename(node, name)


def input_nodes(program: Any) -> list[Any]:
    names = set(program.graph_signature.user_inputs)
    return [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]


def _still_dynamic(program: Any, dimensions: Dimensions) -> Dimensions:
    """Leaves out the dimensions that the exporter specialized."""
    shapes = [node.meta["val"].shape for node in input_nodes(program)]
    return {
        name: {
            dimension: which
            for dimension, which in found.items()
            if isinstance(size := shape[dimension], torch.SymInt) and not size.node.expr.is_number
        }
        for shape, (name, found) in zip(shapes, dimensions.items(), strict=True)
    }


def _cause(error: Exception) -> str:
    """The start of the message, and the last line of the user's code that was running."""
    text = str(error).strip().partition("\n\n")[0]
    place, frame = "", error.__traceback__
    while frame:
        file = Path(frame.tb_frame.f_code.co_filename)
        if file.is_file() and file.parent != Path(__file__).parent and "torch" not in file.parts:
            place = f" (at {file}:{frame.tb_lineno})"
        frame = frame.tb_next
    return text if isinstance(error, ExportError) else f"{type(error).__name__}: {text}{place}"


def export_call(module: Any, call: Call) -> Export:
    """Exports with a dynamic batch and length, or else with a batch of one.

    The module is left unchanged. Its training mode and PyTorch's grad mode apply.
    """
    if not any(tensor.ndim for tensor in call.tensors.values()):
        raise ExportError("the inputs must include a tensor with a batch dimension")
    if empty := [name for name, tensor in call.tensors.items() if tensor.numel() == 0]:
        raise ExportError(f"the input `{empty[0]}` is empty")
    given, ways = _dynamic_dimensions(call.tensors)
    # The exporter specializes on a size of one, and the importer takes equal sizes for one size.
    sizes: dict[int, int] = {}
    for which, size in reversed(list(enumerate(given))):
        size = max(size, 2)
        sizes[which] = size + (size in sizes.values())
    errors: list[Exception] = []
    specialized = None
    for dimensions in ways:
        try:
            export = _trace(module, call, resize(call.tensors, dimensions, sizes), dimensions)
        except Exception as error:
            errors.append(error)
            continue
        if any(0 in found.values() for found in export.dimensions.values()):
            return export
        specialized = export
        break
    single = resize(call.tensors, ways[0], sizes | {0: 1})
    lengths = {name: {d: w for d, w in found.items() if w} for name, found in ways[0].items()}
    try:
        export = _trace(module, call, single, lengths)
    except Exception as error:
        if specialized:
            return specialized
        raise ExportError(
            f"torch.export cannot export this {type(module).__name__}: {_cause(errors[0])}"
        ) from error
    for name, found in ways[0].items():
        export.dimensions[name] |= {d: w for d, w in found.items() if not w}
    export.has_batch_of_one = True
    return export


def save(program: Any, path: Path) -> None:
    """Leaves out what differs between equal exports, so that the artifact cache recognizes them."""
    program.example_inputs = None
    for graph_module in program.graph_module.modules():
        for node in graph_module.graph.nodes:
            node.meta.pop("from_node", None)
    try:
        with _quiet():
            torch.export.save(program, path)
    except RuntimeError as error:
        raise ExportError(f"torch.export cannot save the program: {_cause(error)}") from error


def export(module: Any, inputs: Mapping[str, Any] | Sequence[Any], path: Path) -> Export:
    """Writes the program of `module(**inputs)` or `module(*inputs)` to a .pt2 file."""
    args, kwargs = ((), inputs) if isinstance(inputs, Mapping) else (inputs, {})
    result = export_call(module, Call.of(module, args, kwargs))
    save(result.program, path)
    return result
