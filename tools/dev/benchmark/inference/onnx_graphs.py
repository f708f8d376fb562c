"""Exports a checkpoint to ONNX: as one graph, or as Whisper's encoder and decoder step."""

from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmark.baselines import load_checkpoint, read_config


class Graph(NamedTuple):
    module: Any
    example: dict[str, Any]
    # The names of each input's dynamic dimensions.
    dynamic: dict[str, dict[int, str]]


def split_heads(attention: Any, rows: Any) -> Any:
    return rows.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)


class WhisperEncoder(torch.nn.Module):  # type: ignore[misc]
    """Returns the transposed keys and the values for each cross-attention of the decoder."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.model

    def forward(self, features: Any) -> list[Any]:
        states = self.model.encoder(features).last_hidden_state
        cross_kv = []
        for layer in self.model.decoder.layers:
            cross = layer.encoder_attn
            cross_kv += [split_heads(cross, cross.k_proj(states)).mT.contiguous()]
            cross_kv += [split_heads(cross, cross.v_proj(states)).contiguous()]
        return cross_kv


class WhisperStep(torch.nn.Module):  # type: ignore[misc]
    """Decodes one token of each clip. Returns the logits and the extended `past` caches."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder, self.head = model.model.decoder, model.proj_out

    @staticmethod
    def attend(attention: Any, rows: Any, keys: Any, values: Any) -> Any:
        queries = split_heads(attention, attention.q_proj(rows)) * attention.scaling
        context = (queries @ keys).softmax(-1) @ values
        return attention.out_proj(context.transpose(1, 2).flatten(2))

    def forward(self, tokens: Any, position: Any, **caches: Any) -> list[Any]:
        x = self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[position]
        past: list[Any] = []
        for layer in self.decoder.layers:
            own, y = layer.self_attn, layer.self_attn_layer_norm(x)
            cross_kv = caches[f"cross{len(past)}"], caches[f"cross{len(past) + 1}"]
            for project in (own.k_proj, own.v_proj):
                past += [torch.cat([caches[f"past{len(past)}"], split_heads(own, project(y))], 2)]
            x = x + self.attend(own, y, past[-2].mT, past[-1])
            x = x + self.attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), *cross_kv)
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return [self.head(self.decoder.layer_norm(x))[:, 0], *past]


def whisper_graphs(model: Any) -> dict[str, Graph]:
    config, encoder = model.config, WhisperEncoder(model).eval()
    features = torch.zeros(2, config.num_mel_bins, 2 * config.max_source_positions)
    cross_kv = {f"cross{index}": tensor for index, tensor in enumerate(encoder(features))}
    heads = config.decoder_attention_heads
    past = {
        f"past{i}": torch.zeros(2, heads, 3, config.d_model // heads) for i in range(len(cross_kv))
    }
    step = {
        "tokens": torch.ones(2, 1, dtype=torch.int64),
        "position": torch.ones(1, dtype=torch.int64),
        **past,
        **cross_kv,
    }
    dynamic = {name: {0: "batch"} for name in step}
    dynamic |= {"position": {}} | {name: {0: "batch", 2: "length"} for name in past}
    return {
        "encoder": Graph(encoder, {"features": features}, {"features": {0: "batch"}}),
        "decoder": Graph(WhisperStep(model).eval(), step, dynamic),
    }


def graphs_of(directory: Path) -> dict[str, Graph]:
    family = read_config(directory)["model_type"]
    # With a mask, the default attention is exported with guards against NaN, which cost time.
    model = load_checkpoint(directory, attn_implementation="eager").requires_grad_(False)
    if family == "whisper":
        return whisper_graphs(model)
    if family == "vit":
        side = model.config.image_size
        example, shape = {"pixel_values": torch.zeros(2, 3, side, side)}, {0: "batch"}
    elif family == "wav2vec2":
        example, shape = {"input_values": torch.zeros(1, 16000)}, {1: "length"}
    else:
        ids = torch.ones(2, 16, dtype=torch.int64)
        example = {"input_ids": ids, "attention_mask": ids.tril(12)}
        shape = {0: "batch", 1: "length"}
    return {"model": Graph(model, example, dict.fromkeys(example, shape))}


def export_graph(graph: Graph, path: Path) -> Any:
    """The ONNX program, whose inputs are the example's in their order."""

    class Positional(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.module = graph.module

        def forward(self, tensors: list[Any]) -> Any:
            return self.module(**dict(zip(graph.example, tensors, strict=True)))

    return torch.onnx.export(
        Positional().eval(),
        (list(graph.example.values()),),
        path,
        input_names=list(graph.example),
        dynamic_shapes=([graph.dynamic[name] for name in graph.example],),
    )
