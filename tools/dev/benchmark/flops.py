"""Counts a model's useful FLOPs: those of matmuls and attention, without padding."""

from pathlib import Path
from typing import Any

from benchmark.baselines import read_config

# Each family's config keys for the hidden size, the feed-forward size and the number of layers.
SIZES = [
    ("hidden_size", "intermediate_size", "num_hidden_layers"),
    ("dim", "hidden_dim", "n_layers"),
    ("d_model", "encoder_ffn_dim", "encoder_layers"),
]


def count_pairs(config: dict[str, Any], layer: int, rows: int) -> int:
    """The pairs of a query and a key that a layer attends to."""
    if config.get("layer_types", {layer: None})[layer] != "sliding_attention":
        return rows * rows
    hidden = max(rows - 1 - config["local_attention"] // 2, 0)
    return int(rows * rows - hidden * (hidden + 1))


def count_relative_terms(config: dict[str, Any]) -> int:
    """The terms that DeBERTa adds to each score. Its config has them as a list or as a string."""
    terms = config.get("relative_attention") and config.get("pos_att_type")
    return sum(term in (terms or ()) for term in ("c2p", "p2c"))


def stack_flops(config: dict[str, Any], rows: int, cls_only: bool = False) -> int:
    """With `cls_only`, the last layer counts only the work that the [CLS] token needs."""
    width, inner, layers = (config[key] for key in next(k for k in SIZES if k[0] in config))
    # A gated feed-forward layer has a third matrix.
    matrices = 3 if config["model_type"] == "modernbert" else 2
    # Each pair has a score and a term of P·V, and each is a dot product over the width.
    terms = 2 + count_relative_terms(config)
    flops = 0
    for layer in range(layers):
        is_pruned = cls_only and layer == layers - 1
        queries, pairs = (1, rows) if is_pruned else (rows, count_pairs(config, layer, rows))
        linear = 2 * rows * width + queries * (2 * width + matrices * inner)
        flops += 2 * width * (linear + terms * pairs)
    return int(flops)


def encoder_flops(model: Path, rows: int, cls_only: bool = False) -> int:
    return stack_flops(read_config(model), rows, cls_only)


def wav2vec2_flops(model: Path, samples: int) -> int:
    config = read_config(model)
    flops, rows, inputs, width = 0, samples, 1, config["hidden_size"]
    convolutions = (config[f"conv_{key}"] for key in ("dim", "kernel", "stride"))
    for outputs, kernel, stride in zip(*convolutions, strict=True):
        rows = (rows - kernel) // stride + 1
        flops += 2 * rows * kernel * inputs * outputs
        inputs = outputs
    positional = (
        config["num_conv_pos_embeddings"] * width // config["num_conv_pos_embedding_groups"]
    )
    flops += 2 * rows * width * (inputs + positional + config["vocab_size"])
    return int(flops + encoder_flops(model, rows))


def whisper_flops(model: Path) -> int:
    """One window's encoder and cross-attention keys and values. Decoding adds a few per cent."""
    config = read_config(model)
    rows, width = config["max_source_positions"], config["d_model"]
    others = 6 * config["num_mel_bins"] + (3 + 2 * config["decoder_layers"]) * width
    return int(encoder_flops(model, rows) + 2 * rows * width * others)
