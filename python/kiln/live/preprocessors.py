"""Saves tokenizers and processors, and checks that the saved files reproduce their results."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from kiln.errors import BadInputError
from kiln.live import stock_class
from kiln.live.sample_inputs import TEXTS

# The parts that prepare each kind of input, by the attribute that holds them in a processor.
PARTS_OF_INPUT = {
    "input_ids": ["tokenizer"],
    "pixel_values": ["image_processor"],
    "input_values": ["feature_extractor", "tokenizer"],
    "input_features": ["feature_extractor", "tokenizer"],
}
LOADERS = {
    "tokenizer": "AutoTokenizer",
    "image_processor": "AutoImageProcessor",
    "feature_extractor": "AutoFeatureExtractor",
}
# `save_pretrained` writes these only if the tokenizer's constructor was given them.
TOKENIZER_ATTRIBUTES = "truncation_side", "model_input_names", "split_special_tokens"


def _parts_of(preprocessor: Any) -> dict[str, Any]:
    if isinstance(preprocessor, transformers.ProcessorMixin):
        return {
            kind: getattr(preprocessor, kind) for kind in LOADERS if hasattr(preprocessor, kind)
        }
    if isinstance(preprocessor, transformers.PreTrainedTokenizerBase):
        return {"tokenizer": preprocessor}
    if isinstance(preprocessor, transformers.SequenceFeatureExtractor):
        return {"feature_extractor": preprocessor}
    if isinstance(preprocessor, transformers.ImageProcessingMixin):
        return {"image_processor": preprocessor}
    raise BadInputError(
        f"a {type(preprocessor).__name__} is no tokenizer or processor of `transformers`"
    )


def load_missing(
    model: Any, given: Sequence[Any], has_tokenizer: bool, hub: Mapping[str, Any]
) -> list[Any]:
    """Loads the preprocessors that were not given, from the model's own checkpoint and commit."""
    origin = model.name_or_path
    covered = {kind for part in given for kind in _parts_of(part)}
    covered |= {"tokenizer"} if has_tokenizer else set()
    options = {name.removeprefix("model_"): value for name, value in hub.items()}
    if commit := getattr(model.config, "_commit_hash", None):
        options.setdefault("revision", commit)
    parts = []
    for kind in PARTS_OF_INPUT.get(model.main_input_name, []) if origin else []:
        if kind in covered:
            continue
        loader = getattr(transformers, LOADERS[kind])
        try:
            part = loader.from_pretrained(origin, trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            argument = "tokenizer" if kind == "tokenizer" else "processor"
            raise BadInputError(
                f"cannot load the {kind} of '{origin}', which the model came from; give "
                f"`{argument}`. {error}"
            ) from error
        # For a checkpoint without a vocabulary, `transformers` makes one of special tokens alone.
        if kind != "tokenizer" or set(part.get_vocab()) - set(part.all_special_tokens):
            parts.append(part)
    return parts


def _results(kind: str, part: Any) -> list[Mapping[str, Any]]:
    generator = np.random.default_rng(0)
    if kind == "image_processor":
        return [part(generator.integers(256, size=(45, 61, 3), dtype=np.uint8))]
    if kind == "feature_extractor":
        samples = generator.normal(0.1, 0.2, part.sampling_rate).astype(np.float32)
        return [part(samples, sampling_rate=part.sampling_rate)]
    texts = [*TEXTS, " ".join(part.all_special_tokens[:8])]
    return [
        *(part(text, verbose=False) for text in texts),
        part(texts[0], texts[1], truncation=True, max_length=12),
    ]


def _is_same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def save(preprocessor: Any, directory: Path) -> None:
    """Kiln reads only the saved files, so it is an error if the object behaves differently."""
    parts = _parts_of(preprocessor)
    preprocessor.save_pretrained(str(directory))
    if "tokenizer" in parts:
        path = directory / "tokenizer_config.json"
        settings = {name: getattr(parts["tokenizer"], name) for name in TOKENIZER_ATTRIBUTES}
        path.write_text(json.dumps(json.loads(path.read_bytes()) | settings))
    for kind, part in parts.items():
        saved = stock_class(part).from_pretrained(directory)
        if not all(map(_is_same, _results(kind, part), _results(kind, saved))):
            raise BadInputError(
                f"this {type(part).__name__} gives other results than the files that it saves, "
                "which are all that Kiln can follow. Undo the change to it, or prepare the inputs "
                "yourself and call the model with tensors"
            )
