"""Compiles a module in memory, and returns the artifact only if their outputs agree."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from kiln import compiler, exporter, exporting
from kiln.errors import BadInputError
from kiln.live import checks, freezing, preprocessors, stock_class
from kiln.live.checked_compile import PLAIN_FLAGS, compile_and_check, is_training
from kiln.live.reference import in_fp32
from kiln.live.unwrapping import has_adapters, plain_name, with_adapters_merged, without_wrappers
from kiln.model import Model

# For each text task, the suffixes of the `transformers` classes that have its head.
HEAD_SUFFIXES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["squad", "squad_v2", "question-answering"], ("ForQuestionAnswering",)),
    **dict.fromkeys(["fill-mask", "mlm"], ("ForMaskedLM",)),
    **dict.fromkeys(["causal-lm", "clm"], ("ForCausalLM", "LMHeadModel")),
    "text-classification": ("ForSequenceClassification",),
    "zero-shot-classification": ("ForSequenceClassification",),
    "token-classification": ("ForTokenClassification",),
}
# For images and audio, the auto class of the only head that each kind of input has.
MEDIA_AUTO_CLASSES = {
    "pixel_values": "AutoModelForImageClassification",
    "input_values": "AutoModelForCTC",
    "input_features": "AutoModelForSpeechSeq2Seq",
}


def _transformers_model(module: Any) -> Any:
    """Finds the `transformers` model: `module` itself, or the one that it wraps."""
    for submodule in module.modules():
        if isinstance(submodule, transformers.PreTrainedModel):
            return submodule
    return None


def _is_sentence_model(module: Any) -> bool:
    return any(c.__module__.startswith("sentence_transformers.") for c in type(module).__mro__)


def _save(module: Any, directory: Path) -> None:
    with exporting.preserved(module):
        # In a distributed job `transformers` saves on rank 0 alone, and each rank compiles.
        _transformers_model(module).should_save_on_this_rank = lambda _: True
        if _is_sentence_model(module):
            module.save_pretrained(str(directory), create_model_card=False)
            return
        tensors = {plain_name(name): tensor for name, tensor in module.state_dict().items()}
        module.save_pretrained(str(directory), state_dict=tensors)
    # The compiler takes the task from the name of the class.
    path = directory / "config.json"
    config = json.loads(path.read_bytes()) | {"architectures": [stock_class(module).__name__]}
    path.write_text(json.dumps(config, indent=2))


class LiveModule:
    """Saves a module in `root` and compiles it. `scratch` holds `root` and the check's files."""

    def __init__(self, module: Any, scratch: Path, root: Path, hub: compiler.Flags) -> None:
        self.model: Any = None
        # Set once the saved files have turned out not to define the module.
        self.exported_program: Path | None = None
        if isinstance(module, torch.nn.Module):
            module = without_wrappers(module)
            self.model = _transformers_model(module)
        if self.model is None or not hasattr(module, "save_pretrained"):
            raise BadInputError(
                f"Kiln compiles the models of `transformers`, PEFT and sentence-transformers, and "
                f"a {type(module).__name__} is none of them"
            )
        stock_generate = getattr(stock_class(self.model), "generate", None)
        generate = getattr(getattr(self.model, "generate", None), "__func__", None)
        if self.model.config.is_encoder_decoder and generate is not stock_generate:
            raise BadInputError("Kiln cannot compile a model that has a `generate` of its own")
        self.module, self.scratch, self.root, self.hub = module, scratch, root, hub
        self.subfolder = hub.get("subfolder", "")
        _save(
            with_adapters_merged(module) if has_adapters(module) else module, root / self.subfolder
        )

    def missing_preprocessors(self, given: Sequence[Any], has_tokenizer: bool) -> list[Any]:
        if _is_sentence_model(self.module):
            if given or has_tokenizer:
                raise BadInputError(f"a {type(self.module).__name__} has its own tokenizer")
            return [self.module.tokenizer]
        return preprocessors.load_missing(self.model, given, has_tokenizer, self.hub)

    def compile(self, flags: compiler.Flags) -> Path:
        """Compiles the saved files or, if they do not define this module, its exported graph."""
        try:
            return self._compile_checked(flags)
        except BadInputError as error:
            if is_training(flags) or _is_sentence_model(self.module) or not self._has_head(flags):
                raise
            refusal = error
        try:
            self.exported_program = self._export()
            return self._compile_checked({**flags, "exported_program": self.exported_program})
        except (BadInputError, exporting.ExportError) as error:
            if str(error) == str(refusal):
                raise refusal from None
            raise BadInputError(f"{refusal}. Kiln cannot import it either: {error}") from error

    def _export(self) -> Path:
        module = with_adapters_merged(self.module) if has_adapters(self.module) else self.module
        settings = self.root / self.subfolder / "preprocessor_config.json"
        processor = json.loads(settings.read_bytes()) if settings.exists() else None
        with in_fp32(module):
            for config in exporting.configs_of(module):
                config.return_dict = True
            inputs = exporter.example_inputs(self.model, processor=processor)
            exporting.export(module.eval(), inputs, self.scratch / "module.pt2")
        return self.scratch / "module.pt2"

    def _compile_checked(self, flags: compiler.Flags) -> Path:
        """If the artifact cannot be checked directly, an fp32 proxy for this machine is checked."""
        training = is_training(flags)
        if training and has_adapters(self.module):
            raise BadInputError(
                "Kiln trains a model's own weights, not adapters. Call `merge_and_unload()`, and "
                "`requires_grad_()` on what is to be trained"
            )
        is_plain = flags.keys() <= PLAIN_FLAGS | self.hub.keys()
        if is_plain and not training and self._has_head(flags):
            return compile_and_check(flags, self._check)
        self._check_proxy(flags, training)
        path = self.scratch / "requires_grad.json"
        if training and freezing.write_decisions(
            self.model, path, lambda rules: self._compile_training_proxy(flags, decisions=rules)
        ):
            flags = {**flags, "decisions": [path, *compiler.values_of(flags.get("decisions"))]}
        return compiler.run(flags)

    def _has_head(self, flags: compiler.Flags) -> bool:
        """Whether the module has the task's head. If not, Kiln uses only its base model."""
        task, name = flags.get("task_name"), stock_class(self.model).__name__
        is_bare = self.model.base_model is self.model
        if self.model.main_input_name in MEDIA_AUTO_CLASSES:
            return is_bare == (task == "image-feature-extraction")
        if task is None or (name.endswith("PreTrainedModel") and not is_bare):
            return True
        return name.endswith(HEAD_SUFFIXES[task]) if task in HEAD_SUFFIXES else is_bare

    def _check(self, artifact: Model, training: bool = False) -> None:
        with artifact:
            if _is_sentence_model(self.module):
                checks.check_texts(artifact, self.module)
            else:
                checks.check_outputs(artifact, self.module, self.model, training)

    def _compile_proxy(self, flags: compiler.Flags, **more: Any) -> Model:
        """Compiles the saved module in fp32 for this machine. It is cached if the artifact is."""
        given = {"model_name_or_path": self.root, "inference": True, "O": 1, **self.hub}
        given["exported_program"] = flags.get("exported_program")
        given["artifact_cache"] = flags.get("artifact_cache", self.scratch / "cache")
        return Model(compiler.run(given | {"scratch_dir": self.scratch} | more, quiet=True))

    @staticmethod
    def _head_flags(flags: compiler.Flags) -> dict[str, Any]:
        # Without `ignore_mismatched_sizes`, `num_labels` must describe the module's existing head.
        labels = None if flags.get("ignore_mismatched_sizes") else flags.get("num_labels")
        return {"task_name": flags.get("task_name"), "num_labels": labels}

    def _compile_training_proxy(self, flags: compiler.Flags, **more: Any) -> Model:
        """Dropout is turned off, because PyTorch would draw other masks."""
        config = self.model.config.to_dict()
        overrides = ",".join(f"{key}=0" for key in config if "dropout" in key and config[key])
        more |= {"config_overrides": overrides or None, "ignore_mismatched_sizes": True}
        return self._compile_proxy(flags, inference=False, **self._head_flags(flags), **more)

    def _check_proxy(self, flags: compiler.Flags, training: bool) -> None:
        if _is_sentence_model(self.module):
            self._check(self._compile_proxy(flags))
            if training:
                self._check_base_model(flags, training)
        elif not self._has_head(flags):
            self._check_base_model(flags, training)
        elif not training:
            self._check(self._compile_proxy(flags, **self._head_flags(flags)))
        else:
            with self._compile_training_proxy(flags) as artifact:
                checks.check_outputs(artifact, self.module, self.model, training)
                if any(parameter.requires_grad for parameter in self.module.parameters()):
                    checks.check_gradients(artifact, self.module)

    def _check_base_model(self, flags: compiler.Flags, training: bool) -> None:
        base = self.model.base_model
        more: dict[str, Any]
        if base.main_input_name not in MEDIA_AUTO_CLASSES:
            checked, more = base, {"task_name": "feature-extraction"}
        elif flags.get("task_name") == "image-feature-extraction":
            checked, more = base, {"task_name": "image-feature-extraction"}
        else:
            # These families have no task without a head, so the check adds a random one.
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                loader = getattr(transformers, MEDIA_AUTO_CLASSES[base.main_input_name])
                checked = loader.from_config(copy.deepcopy(base.config))
            setattr(checked, checked.base_model_prefix, base)
            checked.tie_weights()
            _save(checked, self.scratch / "with_head")
            more = {"model_name_or_path": self.scratch / "with_head", "subfolder": None}
        with self._compile_proxy(flags, **more) as artifact:
            checks.check_outputs(artifact, checked, checked, training)
