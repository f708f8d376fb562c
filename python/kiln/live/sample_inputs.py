"""The inputs on which an artifact is compared with a module. They are the same in every run."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Batch = dict[str, NDArray[Any]]

TEXTS = [
    "Ada Lovelace wrote the first program in 1843, for an engine that was NEVER built; was it "
    "right? It doesn't matter: others read it, a century later, and knew what it was.",
    "  Café Zürich, 東京 & São Paulo\tcost $4.50 (e-mail: a@b.org)  ",
    "who",
]

# Long enough to show an effect of position, and short enough for logits over any vocabulary.
MAX_TOKENS = 40
IGNORED = -100


def _accepts(module: Any, name: str) -> bool:
    parameters = inspect.signature(module.forward).parameters.values()
    return any(p.name == name or p.kind == p.VAR_KEYWORD for p in parameters)


def _tokens(module: Any, config: Any, length: int, generator: np.random.Generator) -> Batch:
    """Three rows, of which two are padded."""
    lengths = np.array([[length], [math.ceil(length * 2 / 3)], [math.ceil(length / 8)]])
    mask = np.arange(length) < lengths
    padding = config.pad_token_id or 0
    ids = generator.integers(config.vocab_size - 1, size=mask.shape)
    ids += ids >= padding
    batch = {"input_ids": np.where(mask, ids, padding), "attention_mask": mask.astype(np.int64)}
    if getattr(config, "type_vocab_size", 1) > 1 and _accepts(module, "token_type_ids"):
        batch["token_type_ids"] = (mask & (np.arange(length) > lengths // 2)).astype(np.int64)
    return batch


def inputs_for(module: Any, model: Any, info: Mapping[str, Any]) -> Batch:
    """`model` is the `transformers` model that `module` is or wraps. `info` is the artifact's."""
    generator, config = np.random.default_rng(0), model.config
    length = min(MAX_TOKENS, info["max_seq_length"])

    def signal(*shape: int) -> NDArray[np.float32]:
        return generator.standard_normal(shape, dtype=np.float32)

    match model.main_input_name:
        case "pixel_values":
            return {"pixel_values": signal(2, config.num_channels, *info["image_size"])}
        case "input_values":
            # Padding changes Wav2Vec2's results, and Kiln runs each clip by itself.
            return {"input_values": signal(2, length * math.prod(config.conv_stride))}
        case "input_features":
            tokens = min(length, config.max_target_positions)
            return {
                "input_features": signal(1, config.num_mel_bins, 2 * config.max_source_positions),
                "decoder_input_ids": generator.integers(config.vocab_size, size=(1, tokens)),
            }
    batch = _tokens(module, config, length, generator)
    # A decoder's classifier cannot find the ends of padded rows without a padding id.
    if config.pad_token_id is None and hasattr(model, "score"):
        return {name: rows[:1] for name, rows in batch.items()}
    return batch


def with_labels(inputs: Batch, info: Mapping[str, Any]) -> Batch:
    generator = np.random.default_rng(1)
    rows, classes = len(next(iter(inputs.values()))), len(info["labels"])
    if info["task"].startswith("squad"):
        # The loss of `transformers` lets an answer lie in the padding, so this batch has none.
        mask, length = np.ones_like(inputs["attention_mask"]), inputs["input_ids"].shape[1]
        starts, ends = np.sort(generator.integers(length, size=(2, rows)), axis=0)
        return inputs | {"attention_mask": mask, "start_positions": starts, "end_positions": ends}
    if has_token_outputs(info):
        ids = inputs["input_ids"]
        labels = generator.integers(classes, size=ids.shape) if classes else np.roll(ids, 1, axis=1)
        counts = (inputs["attention_mask"] == 1) & (np.arange(ids.shape[1]) % 5 != 3)
        return inputs | {"labels": np.where(counts, labels, IGNORED)}
    if info["problem_type"] == "single_label_classification":
        return inputs | {"labels": np.arange(rows) % classes}
    targets = generator.random((rows, classes), dtype=np.float32)
    return inputs | {
        "labels": 3 * targets if info["problem_type"] == "regression" else targets.round()
    }


def has_token_outputs(info: Mapping[str, Any]) -> bool:
    whole_inputs = "text-classification", "zero-shot-classification", "automatic-speech-recognition"
    return info["task"] not in whole_inputs and "image_size" not in info
