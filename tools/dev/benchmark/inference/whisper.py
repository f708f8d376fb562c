"""The work around Whisper for the peers that lack their own: features, and a greedy search."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmark.baselines import Array, Setup, read_config


class LogMel:
    """Like Kiln, it transforms only the frames that have sound."""

    def __init__(self, model: Path) -> None:
        config = read_config(model, "preprocessor_config.json")
        self.size, self.hop = config["n_fft"], config["hop_length"]
        self.frames = config["nb_max_frames"]
        self.filters = np.array(config["mel_filters"], np.float32)
        self.window = np.hanning(self.size + 1)[:-1].astype(np.float32)

    def __call__(self, samples: Array) -> Array:
        padded = np.pad(np.pad(samples, (0, self.size)), (self.size // 2, 0), "reflect")
        pieces = np.lib.stride_tricks.sliding_window_view(padded, self.size)[:: self.hop]
        power = np.abs(np.fft.rfft(pieces[: self.frames] * self.window)) ** 2
        features = np.full((len(self.filters), self.frames), -10, np.float32)
        # einsum stays on this thread; a matmul would wake BLAS threads that then spin.
        bands = np.einsum("bf,tf->bt", self.filters, power)
        features[:, : len(power)] = np.log10(bands.clip(min=1e-10))
        result: Array = (features.clip(min=features.max() - 8) + 4) / 4
        return result


class GreedySearch:
    """Runs the two graphs of benchmark/inference/onnx_graphs.py."""

    def __init__(self, peer: Any, setup: Setup) -> None:
        self.encode = peer.load(setup._replace(graph="encoder"))
        self.step = peer.load(setup._replace(graph="decoder"))
        self.rules = read_config(setup.model, "generation_config.json")

    def __call__(self, features: Array) -> list[list[int]]:
        rules, count = self.rules, len(features)
        heard = {f"heard{i}": array for i, array in enumerate(self.encode({"features": features}))}
        _, heads, _, size = heard["heard1"].shape
        past = [np.zeros((count, heads, 0, size), np.float32)] * len(heard)

        def extend(tokens: Any) -> Array:
            nonlocal past
            column = np.broadcast_to(tokens, count)[:, None].copy()
            inputs = {"tokens": column, "position": np.array([past[0].shape[2]])}
            inputs |= {f"past{i}": array for i, array in enumerate(past)}
            outputs: list[Array] = self.step(inputs | heard)
            past = outputs[1:]
            return outputs[0]

        languages = np.array(list(rules["lang_to_id"].values()))
        extend(languages[extend(rules["decoder_start_token_id"])[:, languages].argmax(1)])
        extend(rules["task_to_id"]["transcribe"])
        logits = extend(rules["no_timestamps_token_id"])
        logits[:, rules["begin_suppress_tokens"]] = -np.inf
        end, columns = rules["eos_token_id"], [np.zeros(count, np.int64)]
        while True:
            logits[:, rules["suppress_tokens"]] = -np.inf
            columns.append(np.where(columns[-1] == end, end, logits.argmax(1)))
            if (columns[-1] == end).all() or past[0].shape[2] + 1 == rules["max_length"]:
                return list(np.stack(columns[1:], 1).tolist())
            logits = extend(columns[-1])
