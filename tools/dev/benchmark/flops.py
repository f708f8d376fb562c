"""Counts a model's useful FLOPs: those of matmuls and attention, without padding."""

from pathlib import Path

from benchmark.baselines import read_config

# Each family's config keys for the hidden size, the feed-forward size and the number of layers.
SIZES = [
    ("hidden_size", "intermediate_size", "num_hidden_layers"),
    ("dim", "hidden_dim", "n_layers"),
    ("d_model", "encoder_ffn_dim", "encoder_layers"),
]


def encoder_flops(model: Path, rows: int, cls_only: bool = False) -> int:
    """With `cls_only`, the last layer counts only the work that the [CLS] token needs."""
    config = read_config(model)
    width, inner, layers = (config[key] for key in next(k for k in SIZES if k[0] in config))

    def layer_flops(queries: int) -> int:
        return int(4 * width * (rows * width + queries * (width + inner + rows)))

    return int((layers - 1) * layer_flops(rows) + layer_flops(1 if cls_only else rows))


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
