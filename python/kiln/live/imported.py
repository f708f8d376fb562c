"""Compiles any module through the importer, and checks the artifact against that module."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kiln import compiler, exporting
from kiln.errors import BadInputError
from kiln.exporting import Call, Tensors
from kiln.live import checks
from kiln.live.checked_compile import PLAIN_FLAGS, compile_and_check, is_training
from kiln.live.reference import in_fp32, reporting_failure
from kiln.live.signature import Signature
from kiln.live.sizes import SymbolicSizes
from kiln.live.unwrapping import without_wrappers
from kiln.model import Model

ExampleInputs = Mapping[str, Any] | Sequence[Any]


def arguments_of(module: Any, inputs: ExampleInputs) -> tuple[Sequence[Any], Mapping[str, Any]]:
    if isinstance(inputs, torch.Tensor):
        inputs = (inputs,)
    if not isinstance(inputs, Mapping | tuple | list):
        raise BadInputError(
            f"`example_inputs` must be a dictionary or a tuple, not a {type(inputs).__name__}"
        )
    args, kwargs = ((), dict(inputs)) if isinstance(inputs, Mapping) else (inputs, {})
    try:
        inspect.signature(module.forward).bind(*args, **kwargs)
    except TypeError as error:
        raise BadInputError(f"`example_inputs` do not fit `forward`: {error}") from error
    return args, kwargs


def on_host(tensors: Tensors) -> Tensors:
    """The tensors on the CPU, with floating-point ones in fp32."""
    return {
        name: t
        if t.is_cpu and (t.dtype == torch.float32 or not t.is_floating_point())
        else (
            t.detach()
            .to("cpu", torch.float32 if t.is_floating_point() else t.dtype)
            .requires_grad_(t.requires_grad)
        )
        for name, t in tensors.items()
    }


def to_array(tensor: Any) -> Any:
    """NaN and the infinities become numbers, so that they can be compared."""
    array = torch.as_tensor(tensor).detach().to("cpu", torch.float32).numpy()
    return array if np.isfinite(array).all() else np.nan_to_num(array, nan=0.5, posinf=1, neginf=-1)


def results_of(call: Call, tensors: Tensors) -> list[Any]:
    """Runs the module on copies of the inputs, since it may write to them."""
    given = {n: t.item() if n in call.numbers else t.clone() for n, t in on_host(tensors).items()}
    return list(exporting.take_tensors(call.run(given))[1].values())


def without_padding(results: Sequence[Any], padding: Sequence[Any]) -> list[Any]:
    return [
        result if mask is None else result.masked_fill(mask.cpu(), 0)
        for result, mask in zip(results, padding, strict=True)
    ]


def first_that_runs(
    module: Any, batches: Iterable[Tensors], run: Callable[[Tensors], object]
) -> Tensors:
    failure: Exception = ValueError("no batch has sizes for which the exported program holds")
    with in_fp32(module), reporting_failure(module):
        for batch in batches:
            try:
                run(batch)
            except Exception as error:
                failure = error
            else:
                return batch
        raise failure


def require_same_results(
    module: Any, found: Tensors, padding: Sequence[Any], run: Callable[[], list[Any]]
) -> None:
    """`padding` has a mask or None for each result. Padded positions are not compared."""

    def arrays(results: Sequence[Any]) -> checks.Results:
        if len(results) != len(found):
            raise checks.import_mismatch_error(
                module, f"it returns {len(results)} tensors, not {len(found)}"
            )
        real = without_padding([torch.as_tensor(r).cpu() for r in results], padding)
        return {f"`{name}`": to_array(r) for name, r in zip(found, real, strict=True)}

    actual = arrays(list(found.values()))
    checks.require_agreement(module, actual, lambda: arrays(run()), 0, checks.import_mismatch_error)


def profile_flags(module: Any, inputs: ExampleInputs, artifact: Model) -> dict[str, int]:
    """The batch size and the length of the inputs, as flags of `kiln profile`."""
    if not isinstance(module, torch.nn.Module):
        raise BadInputError("`example_inputs` are for an nn.Module")
    module = without_wrappers(module)
    tensors = Call.of(module, *arguments_of(module, inputs)).tensors
    signature, flags = Signature(artifact.info), {}
    for kind, flag in ("batch", "b"), ("length", "max_seq_length"):
        for name in signature.inputs:
            if (dimension := signature.dimension(name, kind)) is not None:
                flags[flag] = tensors[name].shape[dimension]
    return flags


class ImportedModule:
    """Exports a module for inference into the directory `scratch`, and compiles it."""

    def __init__(self, module: Any, inputs: ExampleInputs, scratch: Path) -> None:
        if not isinstance(module, torch.nn.Module):
            raise BadInputError(f"`example_inputs` are for an nn.Module, not for {module!r:.80}")
        self.module = module = without_wrappers(module)
        self._scratch, self.exported_program = scratch, scratch / "module.pt2"
        self._call = Call.of(module, *arguments_of(module, inputs))
        self._call.tensors = {n: t.detach() for n, t in on_host(self._call.tensors).items()}
        try:
            with in_fp32(module):
                module.eval()
                export = exporting.export_call(module, self._call)
                exporting.save(export.program, self.exported_program)
        except exporting.ExportError as error:
            raise BadInputError(str(error)) from error
        self._symbolic = SymbolicSizes(export)
        self._output_names = export.output_names
        self._sizes = self._symbolic.of(self._call.tensors) or {}

    def _check(self, artifact: Model) -> None:
        def run(inputs: Tensors) -> list[Any]:
            self.module.eval()
            return results_of(self._call, inputs)

        with artifact:
            signature = Signature(artifact.info)
            batches = signature.sample_batches(self._call.tensors, self._symbolic)
            inputs = first_that_runs(self.module, map(signature.with_padding, batches), run)
            outputs = artifact(**{name: inputs[name].numpy() for name in signature.inputs})
        real = signature.real_tokens(inputs)
        found = {name: outputs[name] for name in self._output_names}
        padding = [signature.padding_in(name, real) for name in found]
        require_same_results(self.module, found, padding, lambda: run(inputs))

    def compile(self, flags: compiler.Flags) -> Path:
        if is_training(flags):
            raise BadInputError("to train a module with `example_inputs`, use `kiln.optimize`")
        own: dict[str, Any] = {"exported_program": self.exported_program}
        if len(self._sizes) == 2 and "max_seq_length" not in flags:
            which = max(self._sizes, key=self._sizes.__getitem__)
            if length := self._symbolic.max_length_for(self._sizes[which], which):
                own["max_seq_length"] = length
        flags = {**flags, **own}
        if flags.keys() <= PLAIN_FLAGS:
            return compile_and_check(flags, self._check)
        proxy = {name: flags[name] for name in flags.keys() & PLAIN_FLAGS - {"o"}}
        proxy.setdefault("artifact_cache", self._scratch / "cache")
        self._check(Model(compiler.run(proxy | {"O": 1}, quiet=True)))
        return compiler.run(flags)
