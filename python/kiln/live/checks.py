"""Compares an fp32 artifact with a PyTorch module, and raises unless they agree up to rounding."""

import copy
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from kiln import tolerance
from kiln.errors import BadInputError
from kiln.live import sample_inputs, stock_class
from kiln.live.freezing import match_parameters
from kiln.live.reference import WithoutDropout, call, in_fp32, reporting_failure
from kiln.model import Model

Results = Mapping[str, Any]


def mismatch_error(module: Any, difference: str) -> BadInputError:
    return BadInputError(
        f"this {type(module).__name__} computes something other than the model that its config and "
        f"weights define, which is what Kiln compiles: {difference}. Look for a hook, a replaced "
        "submodule, a changed attribute, or a `forward` or loss of its own"
    )


def import_mismatch_error(module: Any, difference: str) -> BadInputError:
    return BadInputError(
        f"this {type(module).__name__} computes something other than the program that Kiln "
        f"imported from it: {difference}. Look for randomness other than dropout, state that "
        "`forward` changes, a backward pass of its own, or code that only runs outside torch.export"
    )


def norm(array: Any) -> float:
    return float(np.linalg.norm(np.asarray(array, dtype=np.float64)))


def typical_norm(gradients: Results) -> float:
    """The scale for gradients that are zero up to rounding, such as that of the keys' bias."""
    return norm([norm(gradient) for gradient in gradients.values()]) / math.sqrt(len(gradients))


def _evaluate(module: Any, run: Callable[[], Results], perturbation: float = 0) -> Results:
    with in_fp32(module, perturbation), reporting_failure(module):
        # A module that uses the RNG gets the same numbers in both runs, so that is not mistaken for
        # sensitivity to rounding.
        torch.default_generator.manual_seed(0)
        return run()


def require_agreement(
    module: Any,
    found: Results,
    run: Callable[[], Results],
    min_scale: float = 0,
    mismatch: Callable[[Any, str], BadInputError] = mismatch_error,
) -> None:
    """Raises unless the artifact's results, `found`, match those that `run` gets from the module.

    The keys name the results in messages. An error is relative to the norm of its result, or to
    `min_scale` if that is greater.
    """
    expected, perturbed = _evaluate(module, run), None
    for name, reference in expected.items():
        actual = found[name]
        if np.shape(actual) != np.shape(reference):
            raise mismatch(
                module, f"its {name} has shape {np.shape(reference)}, not {np.shape(actual)}"
            )
        scale = max(norm(actual), min_scale) or 1
        error = norm(np.subtract(actual, reference)) / scale
        if error <= tolerance.ROUNDING_ERROR:
            continue
        perturbed = perturbed or _evaluate(module, run, tolerance.PERTURBATION)
        allowed = tolerance.allowed_error(norm(perturbed[name] - reference) / scale)
        if not error <= allowed:
            raise mismatch(
                module, f"its {name} differs by {error:.1e}, where rounding explains {allowed:.1e}"
            )


def _output(module: Any, outputs: Mapping[str, Any], name: str) -> Any:
    if not isinstance(outputs.get(name), torch.Tensor):
        raise mismatch_error(module, f"it returns no `{name}`")
    return outputs[name]


def _stock_dropout_rates(model: Any, inputs: sample_inputs.Batch) -> list[float]:
    """The dropout rates of a new model with the same config. Kiln compiles these rates."""
    kind = stock_class(model)
    if kind.__name__.endswith("PreTrainedModel"):
        kind = type(model)
    with torch.device("meta"):
        fresh = kind(copy.deepcopy(model.config))
    fresh.to_empty(device="cpu").train()
    for tensor in [*fresh.parameters(), *fresh.buffers()]:
        tensor.zero_()
    dropout = WithoutDropout()
    with dropout:
        call(fresh, inputs, [])
    return dropout.rates


def check_outputs(artifact: Model, module: Any, model: Any, training: bool) -> None:
    """`model` is the `transformers` model that `module` is or wraps."""
    inputs = sample_inputs.inputs_for(module, model, artifact.info)
    outputs = artifact(**inputs)
    # Kiln's outputs are zero at padded positions.
    real = inputs["attention_mask"] == 1 if sample_inputs.has_token_outputs(artifact.info) else None

    def comparable(arrays: Results, mode: bool) -> Results:
        return {
            f"`{name}`" + " in training mode" * mode: (
                array[real] if real is not None and array.shape[:2] == real.shape else array
            )
            for name, array in arrays.items()
        }

    def run(mode: bool) -> Results:
        with WithoutDropout() as dropout:
            reference = call(module.train(mode), inputs, list(outputs))
        rates = _stock_dropout_rates(model, inputs) if mode else []
        if dropout.rates != rates:
            raise mismatch_error(
                module,
                f"it applies dropout {len(dropout.rates)} times at the rates "
                f"{sorted(set(dropout.rates))}, and not {len(rates)} times at {sorted(set(rates))}",
            )
        arrays = {
            name: _output(module, reference, name).detach().float().numpy() for name in outputs
        }
        return comparable(arrays, mode)

    for mode in [False, True] if training else [False]:
        require_agreement(module, comparable(outputs, mode), functools.partial(run, mode))


def check_gradients(artifact: Model, module: Any) -> None:
    """`artifact` must be compiled for training, without dropout."""
    batch = sample_inputs.with_labels(
        sample_inputs.inputs_for(module, module, artifact.info), artifact.info
    )
    results = artifact.native.differentiate(batch)
    names = artifact.info["trainable_parameters"]
    gradients = {f"gradient of `{name}`": results[f"grad.{name}"] for name in names}

    def loss() -> Any:
        with WithoutDropout():
            return _output(module, call(module.train(), batch, ["loss"]), "loss")

    def differentiate() -> Results:
        with torch.enable_grad():
            loss().backward()
        trained = match_parameters(artifact, module)
        known = set(trained.values())
        for name, parameter in module.named_parameters():
            if parameter not in known and parameter.grad is not None and parameter.grad.any():
                raise mismatch_error(module, f"it also trains `{name}`")
        return {
            f"gradient of `{name}`": (torch.zeros_like(p) if p.grad is None else p.grad).numpy()
            for name, p in trained.items()
            if p.requires_grad
        }

    found = {"`loss`": results["loss"].reshape(())}
    require_agreement(module, found, lambda: {"`loss`": loss().numpy()}, min_scale=1)
    require_agreement(module, gradients, differentiate, min_scale=typical_norm(gradients))


def check_texts(artifact: Model, module: Any) -> None:
    """For the models of sentence-transformers, whose modules also tokenize and pool."""
    options = {"show_progress_bar": False, "device": "cpu"}
    pairs = list(zip(reversed(sample_inputs.TEXTS), sample_inputs.TEXTS, strict=True))

    def encode() -> Results:
        return {"embedding": module.encode(sample_inputs.TEXTS, **options)}

    def predict() -> Results:
        scores = module.predict(pairs, **options)
        logits = module.predict(pairs, activation_fn=torch.nn.Identity(), **options)
        # With several classes, Kiln's `score` covers only the best one, so logits are compared.
        return (
            {"logits": logits[:, None], "score": scores} if logits.ndim == 1 else {"logits": logits}
        )

    if hasattr(module, "predict"):
        rows = [{"text": first, "text_pair": second} for first, second in pairs]
        run, fields = predict, ["logits", "score"]
    else:
        rows = [{"text": text} for text in sample_inputs.TEXTS]
        run, fields = encode, ["embedding"]
    answers = artifact.answer(rows)
    for answer in answers:
        if fields[0] not in answer:
            raise mismatch_error(module, answer.get("error", f"the artifact gives no {fields[0]}"))
    require_agreement(module, {name: [a.get(name) for a in answers] for name in fields}, run)
