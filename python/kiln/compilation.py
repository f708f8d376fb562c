"""`kiln.compile`: turns a checkpoint or a model in memory into an artifact."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from kiln import compiler
from kiln.errors import BadInputError
from kiln.model import Model, StrPath

if TYPE_CHECKING:
    from kiln.live.imported import ExampleInputs, ImportedModule
    from kiln.live.module import LiveModule

HUB_FLAGS = "revision", "model_revision", "subfolder", "cache_dir", "token", "local_files_only"


class Saveable(Protocol):
    """A model, tokenizer or processor of `transformers`."""

    def save_pretrained(self, directory: str, /) -> object: ...


class Module(Protocol):
    """A `torch.nn.Module`."""

    def named_modules(self) -> object: ...


Source = StrPath | Saveable
AnyModule = TypeVar("AnyModule", bound=Module)


def _is_live(source: object) -> bool:
    return source is not None and not isinstance(source, str | os.PathLike)


def _require_saveable(model: Any) -> None:
    """This comes before any import of `transformers`, which a plain module does not need."""
    if hasattr(model, "_modules"):
        from kiln.live.unwrapping import without_wrappers

        if not hasattr(without_wrappers(model), "save_pretrained"):
            raise BadInputError(
                f"a {type(model).__name__} is no model of `transformers`, PEFT or "
                "sentence-transformers, so give `example_inputs` for its `forward`"
            )


def _remove(directory: Path, owner: int) -> None:
    """Only the process that made the directory removes it, and not a forked child."""
    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)


class Checkpoint:
    """A model's files and flags for the compiler. Objects in memory are saved at construction."""

    def __init__(
        self,
        model: Source | Module | None,
        tokenizer: Source | None,
        processors: Sequence[Saveable],
        flags: compiler.Flags,
        example_inputs: "ExampleInputs | None" = None,
    ) -> None:
        if flags.keys() & {"o", "pef", "pef_name", "output_folder"}:
            raise BadInputError("give the artifact's path as `output`")
        if processors and not _is_live(model):
            raise BadInputError("`processor` is for a model in memory; a checkpoint has its own")
        if _is_live(model) and flags.get("exported_program") is not None:
            raise BadInputError("give either a model in memory or `exported_program`")
        if model is not None and flags.get("model_name_or_path") is not None:
            raise BadInputError("give either `model` or `model_name_or_path`")
        self._scratch = Path(tempfile.mkdtemp(prefix="kiln-"))
        self.close = weakref.finalize(self, _remove, self._scratch, os.getpid())
        self._flags: dict[str, Any] = {"model_name_or_path": model, "tokenizer_name": tokenizer}
        self._flags |= {name: value for name, value in flags.items() if value is not None}
        self._unchecked: LiveModule | ImportedModule | None = None
        if example_inputs is not None:
            self._export(model, example_inputs, has_preprocessor=bool(tokenizer or processors))
        elif _is_live(model) or _is_live(tokenizer):
            self._save(model, tokenizer, processors)

    def _export(self, model: Any, inputs: "ExampleInputs", has_preprocessor: bool) -> None:
        from kiln.live.imported import ImportedModule

        if has_preprocessor or "task_name" in self._flags:
            raise BadInputError(
                "with `example_inputs` the model takes tensors, and has no task, tokenizer or "
                "processor. Leave them out to compile a `transformers` model with those"
            )
        self._flags["model_name_or_path"] = None
        self._unchecked = ImportedModule(model, inputs, self._scratch)

    def _save(self, model: Any, tokenizer: Any, processors: Sequence[Saveable]) -> None:
        _require_saveable(model)
        from kiln.live import preprocessors

        hub = {name: self._flags[name] for name in HUB_FLAGS if name in self._flags}
        root = self._scratch / "model"
        # The compiler looks for every file in the subfolder.
        directory = root / hub.get("subfolder", "")
        if not directory.resolve().is_relative_to(root.resolve()):
            raise BadInputError(f"the subfolder '{hub['subfolder']}' is not inside the model")
        parts = [*processors, tokenizer] if _is_live(tokenizer) else list(processors)
        if _is_live(tokenizer):
            self._flags["tokenizer_name"] = root
        if _is_live(model):
            from kiln.live.module import LiveModule

            self._flags["model_name_or_path"] = root
            self._unchecked = LiveModule(model, self._scratch, root, hub)
            has_tokenizer = self._flags["tokenizer_name"] is not None
            parts += self._unchecked.missing_preprocessors(parts, has_tokenizer)
        for part in parts:
            preprocessors.save(part, directory)

    def compile(self, output: StrPath | None = None, **more: Any) -> Model:
        """For a model in memory, the first compile is checked against that model's outputs."""
        flags = {name: value for name, value in (self._flags | more).items() if value is not None}
        flags["scratch_dir"] = self._scratch
        if output is None:
            flags["artifact_cache"] = compiler.cache_directory()
        else:
            flags["o"] = os.fspath(output)
        if self._unchecked is None:
            return Model(compiler.run(flags))
        artifact = self._unchecked.compile(flags)
        self._flags["exported_program"] = self._unchecked.exported_program
        self._unchecked = None
        return Model(artifact)


def compile(
    model: Source | Module | None = None,
    output: StrPath | None = None,
    *,
    example_inputs: "ExampleInputs | None" = None,
    task: str | None = None,
    training: bool = False,
    tokenizer: Source | None = None,
    processor: Saveable | None = None,
    token: str | bool | None = None,
    **flags: Any,
) -> Model:
    """Compiles a hub name, a directory or a PyTorch module. `flags` are `kiln compile`'s.

    Without `output` the artifact goes to a cache, and is compiled only if it is not there. A model
    in memory gets the tokenizer or processor of the checkpoint that it came from, unless one is
    given, and raises unless the artifact computes what it does. `token` is for the hub.

    With `example_inputs`, a dictionary or a tuple of arguments for its `forward`, the model may be
    any nn.Module. The result is then called with tensors of any batch size and length.
    """
    given = {"inference": not training, "task_name": task, "token": token}
    given |= {name.replace("-", "_"): value for name, value in flags.items()}
    processors = [] if processor is None else [processor]
    checkpoint = Checkpoint(model, tokenizer, processors, given, example_inputs)
    try:
        return checkpoint.compile(output)
    finally:
        checkpoint.close()


def optimize(
    module: AnyModule,
    example_inputs: "ExampleInputs | None" = None,
    *,
    threads: int | None = None,
    **flags: Any,
) -> AnyModule:
    """Returns an nn.Module whose forward and backward passes run in Kiln, without padding.

    It shares its parameters and attributes with `module`, so a PyTorch training loop needs no other
    change. It compiles for `example_inputs` now, and for any other kind of call when that comes.
    `flags` are `kiln compile`'s, and `threads` defaults to `torch.get_num_threads()`.
    """
    from kiln.autograd.module import optimize

    given = {name.replace("-", "_"): value for name, value in flags.items() if value is not None}
    optimized: AnyModule = optimize(module, example_inputs, threads, given)
    return optimized
