"""Turns `requires_grad` into the `freeze` rules of a decision file."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kiln.errors import BadInputError
from kiln.live.unwrapping import plain_name
from kiln.model import Model


def match_parameters(artifact: Model, model: Any) -> dict[str, Any]:
    """Maps each trainable parameter of the artifact to the model's. A new head has no match."""
    own = {plain_name(name): p for name, p in model.named_parameters(remove_duplicate=False)}
    if model.base_model is model:
        own = {f"{model.base_model_prefix}.{name}": p for name, p in own.items()}
    return {
        name: own[alias]
        for name, aliases in artifact.info["trainable_parameters"].items()
        for alias in [*aliases, name]
        if alias in own
    }


def _rules(names: list[str], frozen: set[str]) -> list[dict[str, Any]]:
    """A rule also covers its module's submodules, so parents must come before their children."""
    modules = {name.rpartition(".")[0]: name in frozen for name in names}
    return [{"match": path, "freeze": modules[path]} for path in sorted(modules)]


def write_decisions(model: Any, path: Path, compile_with: Callable[[Path | None], Model]) -> bool:
    """Writes rules that freeze exactly the model's frozen parameters, if it needs any.

    `compile_with` compiles a training artifact with a decision file, to check the rules' effect.
    """
    if all(parameter.requires_grad for parameter in model.parameters()):
        return False
    with compile_with(None) as artifact:
        names = list(artifact.info["trainable_parameters"])
        frozen = {n for n, p in match_parameters(artifact, model).items() if not p.requires_grad}
    if not frozen:
        return False
    if len(frozen) == len(names):
        raise BadInputError("no parameter has `requires_grad`, so nothing could be trained")

    def inexact(name: str) -> BadInputError:
        return BadInputError(
            f"Kiln cannot follow `requires_grad={name not in frozen}` on `{name}`: it freezes the "
            "parameters of a layer together, with any that are tied to them. Give them one value"
        )

    rules = _rules(names, frozen)
    freezes = {rule["match"]: rule["freeze"] for rule in rules}
    for name in names:
        if freezes[name.rpartition(".")[0]] != (name in frozen):
            raise inexact(name)
    path.write_text(json.dumps({"version": 1, "rules": rules}, indent=1))
    with compile_with(path) as artifact:
        if wrong := (set(names) - frozen) ^ set(artifact.info["trainable_parameters"]):
            raise inexact(min(wrong))
    return True
