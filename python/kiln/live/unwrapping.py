"""Finds the model inside the wrappers of PyTorch and PEFT."""

import copy
import sys
from typing import Any

import torch

from kiln.errors import BadInputError


def plain_name(name: str) -> str:
    """A parameter's name without the parts that `torch.compile` adds."""
    return name.replace("_orig_mod.", "")


def without_wrappers(module: Any) -> Any:
    """Removes `torch.compile` and data parallelism, which change no result.

    It also undoes `kiln.optimize`.
    """
    parallel = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel
    while True:
        inner = module.module if type(module) in parallel else module._modules.get("_orig_mod")
        if inner is None:
            return module._kiln_original if hasattr(type(module), "_kiln_original") else module
        if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks:
            raise BadInputError(
                f"this {type(module).__name__} has a hook, which Kiln cannot compile; remove it"
            )
        module = inner


def has_adapters(module: Any) -> bool:
    if "peft" not in sys.modules:
        return False
    import peft

    kinds = peft.PeftModel, peft.tuners.tuners_utils.BaseTunerLayer
    return any(isinstance(submodule, kinds) for submodule in module.modules())


def _merge(module: Any) -> Any:
    import peft

    if isinstance(module, peft.PeftModel):
        if module.active_peft_config.is_prompt_learning:
            raise BadInputError("Kiln cannot compile a PEFT model that learns a prompt")
        return _merge(module.get_base_model())
    if isinstance(module, peft.utils.other.AuxiliaryTrainingWrapper):
        if module.disable_adapters:
            return module.original_module
        return module.unload_and_optionally_merge_module(True, False, None)
    if isinstance(module, peft.tuners.tuners_utils.BaseTunerLayer):
        if not module.disable_adapters and not module.merged:
            module.merge()
        return module.get_base_layer()
    for name, child in module.named_children():
        setattr(module, name, _merge(child))
    # Otherwise `save_pretrained` writes the adapter alone.
    vars(module).pop("_hf_peft_config_loaded", None)
    return module


def with_adapters_merged(module: Any) -> Any:
    """A copy in fp32, so that the merge rounds nothing away."""
    with torch.no_grad():
        return _merge(copy.deepcopy(module).to("cpu", torch.float32))
