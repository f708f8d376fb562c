"""What the four model classes share: loading, prompts, the length limit, and running rows."""

import collections
import dataclasses
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kiln import _native, compilation
from kiln.arguments import GPU_TARGET, HUB_KWARGS, gpu_of, precision_of, require, require_positive
from kiln.errors import BadInputError
from kiln.model import Model, StrPath, as_json
from kiln.sentences.progress import ProgressBar
from kiln.sentences.tensors import Array

Settings = Mapping[str, Any]

# The Hub's first models have no organization. Any other short name gets the class's organization.
NAMES_WITHOUT_ORGANIZATION = re.compile(
    r"(distil)?bert-(base|large)-(cased|uncased|chinese|german|multilingual).*"
    r"|(distil|xlm-)?roberta-(base|large)(-(openai|mnli|finetuned).*)?"
    r"|(albert|t5|transfo|xlnet|xlm-[cm]lm)-.*|(distil)?gpt2.*|camembert-base|ctrl|openai-gpt",
    re.IGNORECASE,
)
# Values of `model_kwargs` that only choose how PyTorch computes the same results.
EQUIVALENT_MODEL_KWARGS = {
    "attn_implementation": (None, "eager", "sdpa", "flash_attention_2"),
    "device_map": (None, "auto", "cpu"),
}
TASKS = "query", "document"
# While Python collects one chunk's results, the others keep the runtime's threads busy.
CHUNKS_IN_FLIGHT = 4


def is_sequence(value: object) -> bool:
    """True for a list, an array, a column or a generator, but not for one input."""
    is_single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return not is_single and isinstance(value, Iterable)


def list_of(inputs: Any) -> list[Any]:
    items: list[Any] = inputs.tolist() if hasattr(inputs, "tolist") else list(inputs)
    return items


@dataclasses.dataclass
class Call:
    """The inputs of one call, and what the runtime gets with them."""

    inputs: list[Any]
    is_single: bool
    chunk_size: int
    progress_bar: ProgressBar
    # The fields of every row, and the options of the request.
    fields: dict[str, Any]
    options: dict[str, Any]
    # A prompt that the runtime need not tell apart from the text.
    prefix: str = ""

    def rows_json(self, start: int) -> str:
        items = enumerate(self.inputs[start : start + self.chunk_size], start)
        return as_json([self._row_of(item, index) for index, item in items])

    def _row_of(self, item: Any, index: int) -> dict[str, Any]:
        if isinstance(item, str):
            return {"text": self.prefix + item, **self.fields}
        pair = list_of(item) if is_sequence(item) else []
        if len(pair) != 2 or not all(isinstance(text, str) for text in pair):
            raise BadInputError(f"input {index} must be a text or two texts, not {item!r:.80}")
        return {"text": self.prefix + pair[0], "text_pair": pair[1], "is_pair": True, **self.fields}


class Chunk(NamedTuple):
    """The concatenated outputs of some inputs, with each one's number of values and of tokens."""

    values: Array
    sizes: list[int]
    tokens: list[int]
    truncated: int

    def as_matrix(self) -> Array:
        return self.values.reshape(len(self.sizes), -1)

    def split(self) -> list[Array]:
        return np.split(self.values, np.cumsum(self.sizes[:-1], dtype=np.int64))


def _locate(name: StrPath, organization: str | None) -> str:
    if isinstance(name, os.PathLike) or Path(name).exists():
        return str(Path(name).absolute())
    is_complete = not organization or "/" in name or NAMES_WITHOUT_ORGANIZATION.fullmatch(name)
    return name if is_complete else f"{organization}/{name}"


def _flags_of_model_kwargs(given: Settings) -> dict[str, Any]:
    for key, value in given.items():
        known = "dtype", "torch_dtype", *HUB_KWARGS, *EQUIVALENT_MODEL_KWARGS
        require("a key of model_kwargs", key, *known)
        require(f"{key} in model_kwargs", value, *EQUIVALENT_MODEL_KWARGS.get(key, [value]))
    precision = precision_of(given.get("dtype") or given.get("torch_dtype"))
    return {"precision": precision} | {key: given[key] for key in HUB_KWARGS if key in given}


def _config_overrides(given: Settings) -> str | None:
    for key, value in given.items():
        if not isinstance(value, int | float | str) or "," in str(value):
            raise BadInputError(f"{key} in config_kwargs must be a number, a bool or a word")
    words = {key: v if isinstance(v, str) else json.dumps(v) for key, v in given.items()}
    return ",".join(f"{key}={word}" for key, word in words.items()) or None


class BaseModel:
    """Compiles a model once, into the cache, unless it is an artifact already.

    `compile_flags` and `threads` are Kiln's own arguments. An instance is thread-safe and can be
    pickled, like the `kiln.Model` in its attribute `model`.
    """

    task: ClassVar[str]
    organization: ClassVar[str | None] = None
    default_prompts: ClassVar[Mapping[str, str]] = {}
    # The default size of a chunk, which is enough for a micro-batch of short texts on each core.
    rows_per_core: ClassVar[int] = 64

    def __init__(
        self,
        model_name_or_path: StrPath | None = None,
        *,
        modules: None = None,
        device: object = None,
        prompts: Mapping[str, str | None] | None = None,
        default_prompt_name: str | None = None,
        cache_folder: StrPath | None = None,
        trust_remote_code: bool = False,
        revision: str | None = None,
        local_files_only: bool = False,
        token: str | bool | None = None,
        model_kwargs: Settings | None = None,
        processor_kwargs: Settings | None = None,
        config_kwargs: Settings | None = None,
        use_kernels: bool = False,
        kernel_config: None = None,
        model_card_data: None = None,
        backend: str = "torch",
        compile_flags: Settings | None = None,
        threads: int | None = None,
    ) -> None:
        require("modules", modules, None)
        require("use_kernels", use_kernels, False)
        require("kernel_config", kernel_config, None)
        require("model_card_data", model_card_data, None)
        require("backend", backend, "torch")
        for key in processor_kwargs or {}:
            require("a key of processor_kwargs", key, "model_max_length")
        if not model_name_or_path:
            raise BadInputError("give model_name_or_path: a Hub name, a directory or an artifact")
        flags = {
            "cache_dir": cache_folder,
            "trust_remote_code": trust_remote_code or None,
            "revision": revision,
            "local_files_only": local_files_only or None,
            "token": token,
            "config_overrides": _config_overrides(config_kwargs or {}),
            **_flags_of_model_kwargs(model_kwargs or {}),
            **(compile_flags or {}),
        }
        self._load(model_name_or_path, flags, {"threads": threads, "device": gpu_of(device)})

        info = self._info
        given = {name: text for name, text in (prompts or {}).items() if text is not None}
        self.prompts: dict[str, str] = {**self.default_prompts, **info["prompts"], **given}
        self.default_prompt_name: str | None = default_prompt_name or info["default_prompt_name"]
        # These replace `max_seq_length` for queries or for documents.
        self._task_lengths = {
            task: info[f"{task}_length"] for task in TASKS if info.get(f"has_{task}_length")
        }
        self._max_seq_length: int = info["max_seq_length"]
        if "document" in self._task_lengths:
            # The artifact's own limit is then that of documents.
            can_grow = self._recipe and "max_seq_length" not in self._recipe
            ceiling = info["positions" if can_grow else "compiled_length"]
            self._max_seq_length = min(info["general_length"] or info["model_max_length"], ceiling)
        if length := (processor_kwargs or {}).get("model_max_length"):
            self.max_seq_length = length

    def _load(self, source: StrPath, flags: Settings, options: Settings) -> None:
        flags = {name: value for name, value in flags.items() if value is not None}
        options = {name: value for name, value in options.items() if value is not None}
        # The arguments of `kiln.compile`, with which a longer length limit compiles again.
        self._recipe: dict[str, Any] | None = None
        if isinstance(source, Model) or str(source).endswith(".pef"):
            if flags:
                raise BadInputError(f"the model is compiled already, so {min(flags)} has no effect")
            options = (source.options if isinstance(source, Model) else {}) | options
        else:
            defaults = {
                "task": self.task,
                "cache_dir": os.environ.get("SENTENCE_TRANSFORMERS_HOME"),
                "target": GPU_TARGET if "device" in options else None,
            }
            self._recipe = {"model": _locate(source, self.organization)} | defaults | flags
            source = compilation.compile(**self._recipe)
        self.model = Model(source, **options)
        self._info = self.model.info
        if self._info["task"] != self.task:
            raise BadInputError(
                f"'{self.model.path}' is for {self._info['task'] or 'tensors'}, and a "
                f"{type(self).__name__} needs the task {self.task}"
            )

    @property
    def max_seq_length(self) -> int:
        """Longer inputs are truncated to this many tokens."""
        return self._max_seq_length

    @max_seq_length.setter
    def max_seq_length(self, length: int) -> None:
        require_positive(max_seq_length=length)
        self._make_room_for(length)
        self._max_seq_length = length

    def get_max_seq_length(self) -> int:
        return self.max_seq_length

    def _make_room_for(self, length: int) -> None:
        if length <= self._info["compiled_length"]:
            return
        limit: dict[str, Any] = {"max_seq_length": length}
        # Without a recipe, loading fails with the command that compiles a longer model.
        artifact = compilation.compile(**self._recipe | limit) if self._recipe else self.model
        longer = Model(artifact, **self.model.options | limit)
        self.model, self._info = longer, longer.info

    @property
    def device(self) -> str:
        is_gpu = self._info["target"].startswith("cuda")
        return f"cuda:{self.model.options.get('device', 0)}" if is_gpu else "cpu"

    def to(self, device: object) -> Self:
        """A model cannot move, so this only checks that it is on `device`."""
        if isinstance(device, list) or gpu_of(device) != gpu_of(self.device):
            raise BadInputError(
                f"the model was compiled for {self.device}, so device cannot be {device!r}; "
                "give one device to the constructor"
            )
        return self

    def eval(self) -> Self:
        """The model is always in evaluation mode."""
        return self

    def _choose_prompt(self, prompt_name: str | None, prompt: str | None) -> str | None:
        """None leaves the choice to the artifact, whose default prompt may have no name."""
        if prompt is not None and prompt_name is not None:
            raise BadInputError("give either prompt or prompt_name")
        name = self.default_prompt_name if prompt_name is None else prompt_name
        if prompt is not None:
            return prompt
        if name is None:
            return "" if self._info["default_prompt_name"] else None
        require("prompt_name or default_prompt_name", name, None, *self.prompts)
        return self.prompts[name]

    def _choose_length(self, task: str | None, processing_kwargs: Settings | None) -> int:
        length: int = self._task_lengths.get(task or "") or self.max_seq_length
        for section, settings in sorted((processing_kwargs or {}).items(), reverse=True):
            require("a key of processing_kwargs", section, "text", "common")
            for key, value in settings.items():
                require(f"a key of processing_kwargs[{section!r}]", key, "max_length", "truncation")
                if key == "truncation":
                    require("truncation in processing_kwargs", value, True, "longest_first")
            require_positive(max_length=settings.get("max_length"))
            length = settings.get("max_length") or length
        self._make_room_for(length)
        return length

    def _is_single(self, inputs: Any) -> bool:
        return not is_sequence(inputs)

    def _prepare(
        self,
        inputs: Any,
        prompt_name: str | None,
        prompt: str | None,
        batch_size: int,
        show_progress_bar: bool | None,
        device: object,
        pool: None,
        chunk_size: int | None,
        task: str | None = None,
        processing_kwargs: Settings | None = None,
        **unknown: Any,
    ) -> Call:
        """Checks the arguments that every class's inference method has."""
        if unknown:
            raise BadInputError(f"Kiln's {type(self).__name__} has no argument {min(unknown)}")
        require_positive(batch_size=batch_size, chunk_size=chunk_size)
        require("pool", pool, None)
        require("task", task, None, *TASKS)
        if device is not None:
            self.to(device)
        inputs = list_of(inputs) if is_sequence(inputs) else inputs
        is_single = self._is_single(inputs)
        inputs = [inputs] if is_single else inputs
        return Call(
            inputs,
            is_single,
            chunk_size or self.rows_per_core * len(os.sched_getaffinity(0)),
            ProgressBar("Batches", len(inputs), batch_size, show_progress_bar),
            fields={"max_length": self._choose_length(task, processing_kwargs)},
            options={"prompt": self._choose_prompt(prompt_name, prompt)},
        )

    def _run(self, call: Call) -> Iterator[Chunk]:
        """Yields the outputs a chunk at a time, in order."""
        starts = range(0, len(call.inputs), call.chunk_size)
        native, options = self.model.native, as_json(call.options)
        pending: collections.deque[_native.PendingRows] = collections.deque()
        truncated = 0
        try:
            with call.progress_bar as bar:
                for index, start in enumerate(starts):
                    for ahead in starts[index + len(pending) : index + CHUNKS_IN_FLIGHT]:
                        pending.append(native.submit(call.rows_json(ahead), options))
                    chunk = Chunk(*pending[0].wait(start))
                    pending.popleft()
                    truncated += chunk.truncated
                    bar.advance(len(chunk.sizes))
                    yield chunk
        finally:
            for request in pending:
                request.cancel()
        if truncated:
            logging.getLogger("kiln").warning(
                "%d of %d inputs %s truncated to the limit of %d tokens",
                truncated,
                len(call.inputs),
                "was" if truncated == 1 else "were",
                call.fields["max_length"],
            )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no token for the Hub."""
        if self._recipe and isinstance(self._recipe.get("token"), str):
            return self.__dict__ | {"_recipe": self._recipe | {"token": None}}
        return self.__dict__.copy()

    def __repr__(self) -> str:
        return f"kiln.{type(self).__name__}({self._info['source']!r})"
