"""Compares a variant with the live module, in its results and in every gradient."""

from typing import TYPE_CHECKING, Any

import torch

from kiln.autograd.function import Passes
from kiln.exporting import Call, Tensors, resize
from kiln.live import checks, imported
from kiln.live.reference import WithoutDropout

if TYPE_CHECKING:
    from kiln.autograd.variant import Variant


def _gradients(results: list[Any], leaves: Tensors) -> checks.Results:
    """The gradients of a fixed random combination of the results."""
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(result.shape, generator=generator) for result in results]
    pairs = [(r, w.to(r)) for r, w in zip(results, weights, strict=True) if r.requires_grad]
    found = [None] * len(leaves)
    if pairs:
        outputs, seeds = zip(*pairs, strict=True)
        found = torch.autograd.grad(outputs, list(leaves.values()), seeds, allow_unused=True)
    return {
        f"gradient of `{name}`": imported.to_array(torch.zeros_like(leaf) if g is None else g)
        for (name, leaf), g in zip(leaves.items(), found, strict=True)
    }


def check_variant(
    variant: "Variant",
    passes: Passes,
    call: Call,
    parameters: Tensors,
    padded: bool,
    ones: frozenset[int],
) -> None:
    """`passes` is fp32 and has no dropout. The dynamic sizes in `ones` are 1 in the check."""
    module, signature, symbolic = variant.module, passes.signature, variant.symbolic
    trained = [name for name, p in module.named_parameters() if p.requires_grad]

    def reference(inputs: Tensors) -> list[Any]:
        with WithoutDropout():
            return imported.results_of(call, inputs)

    def leaves_of(inputs: Tensors, owner: Tensors) -> Tensors:
        given = {name: tensor for name, tensor in inputs.items() if tensor.requires_grad}
        return given | {name: owner[name] for name in trained}

    batches = signature.sample_batches(call.tensors, symbolic)
    batches = (resize(batch, symbolic.dimensions, dict.fromkeys(ones, 1)) for batch in batches)
    plain = imported.first_that_runs(module, filter(variant.accepts, batches), reference)
    passes.layout.place(parameters)
    # These share the parameters' memory, but not their hooks.
    aliases = {id(p): p.detach().requires_grad_(p.requires_grad) for p in parameters.values()}
    own = {name: aliases[id(parameter)] for name, parameter in parameters.items()}
    with torch.random.fork_rng(devices=[]):
        for inputs in signature.with_padding(plain), plain:
            torch.default_generator.manual_seed(0)
            results = variant.evaluate(passes, inputs, own, padded)
            if padded or not results.reads_padding:
                break
    padding = [results.padding.get(name) for name in results.tensors]
    imported.require_same_results(module, results.tensors, padding, lambda: reference(inputs))
    if not variant.has_gradients or not leaves_of(inputs, own):
        return

    def differentiate() -> checks.Results:
        copies = dict(module.named_parameters())
        for copy in copies.values():
            copy._backward_hooks = None
        on_host = imported.on_host(inputs)
        with torch.enable_grad():
            expected = imported.without_padding(reference(on_host), padding)
            return _gradients(expected, leaves_of(on_host, copies))

    found = _gradients(list(results.tensors.values()), leaves_of(inputs, own))
    scale = checks.typical_norm(found)
    checks.require_agreement(module, found, differentiate, scale, checks.import_mismatch_error)
