"""From a checkpoint, or a model in memory, to an artifact."""

import os
import tempfile
from pathlib import Path
from typing import Any, Protocol

from kiln import cache, compiler
from kiln.errors import BadInputError
from kiln.model import Model, StrPath


class Saveable(Protocol):
    """A model, tokenizer or processor of `transformers`."""

    def save_pretrained(self, folder: str, /) -> object: ...


Source = StrPath | Saveable


def _save(model: Saveable, tokenizer: Source | None, processor: Saveable | None, to: Path) -> None:
    model.save_pretrained(str(to))
    origin = getattr(model, "name_or_path", "")
    if processor is not None:
        processor.save_pretrained(str(to))
    elif tokenizer is None and origin:
        import transformers

        transformers.AutoProcessor.from_pretrained(origin).save_pretrained(to)


def compile(
    model: Source | None = None,
    output: StrPath | None = None,
    *,
    task: str | None = None,
    training: bool = False,
    tokenizer: Source | None = None,
    processor: Saveable | None = None,
    token: str | None = None,
    **flags: Any,
) -> Model:
    """Compiles a hub name, a folder or a `transformers` model. `flags` are `kiln compile`'s.

    Without `output` the artifact goes to a cache, and is compiled only if it is not there. A model
    in memory gets the tokenizer or processor of the checkpoint that it came from, unless one is
    given. `token` is for the hub.
    """
    if flags.keys() & {"o", "pef", "pef_name", "output_folder"}:
        raise BadInputError("give the artifact's path as `output`")
    with tempfile.TemporaryDirectory(prefix="kiln-") as name:
        scratch = Path(name)
        given: dict[str, Any] = {"inference": not training, "task_name": task}
        if model is not None and not isinstance(model, str | os.PathLike):
            _save(model, tokenizer, processor, scratch)
            model = scratch
        elif processor is not None:
            raise BadInputError("`processor` is for a model in memory; a checkpoint has its own")
        if tokenizer is not None and not isinstance(tokenizer, str | os.PathLike):
            tokenizer.save_pretrained(name)
            tokenizer = scratch
        given |= {"model_name_or_path": model, "tokenizer_name": tokenizer, **flags}

        if output is not None:
            compiler.run(given | {"o": os.fspath(output)}, token)
            return Model(output)
        artifact = cache.path_for(given, scratch)
        if not artifact.exists():
            with cache.claim(artifact):
                if not artifact.exists():
                    compiler.run(given | {"o": artifact}, token)
        return Model(artifact)
