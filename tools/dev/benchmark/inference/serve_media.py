"""A peer's process for a model of pictures or of speech. See serve.py."""

import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from PIL import Image
from tokenizers import Tokenizer

from benchmark.baselines import Array, Setup, read_config
from benchmark.inference.question_answering import Answer, Request
from benchmark.inference.serve import Streams, serve
from benchmark.inference.serve_texts import name_classes


class MediaPipeline:
    TASK = ""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.streams = setup, Streams(setup)

    @functools.cached_property
    def script(self) -> Any:
        import transformers

        dtype = {"fp32": "float32", "bf16": "bfloat16"}[self.setup.precision]
        return transformers.pipeline(self.TASK, str(self.setup.model), dtype=dtype)

    def run_batch(self, paths: list[str]) -> list[Answer]:
        raise NotImplementedError

    def run_script(self, paths: list[str], batch_size: int) -> list[Answer]:
        raise NotImplementedError

    def answer(
        self, requests: list[Request], batch_size: int = 1, as_written: bool = False
    ) -> list[Answer]:
        paths = [path for request in requests for path in request.values()]
        if as_written:
            return self.run_script(paths, batch_size)
        # The largest files first, so that the streams finish together.
        order = sorted(paths, key=lambda path: -Path(path).stat().st_size)
        answers = dict(zip(order, self.streams.run(self.run_batch, order, batch_size), strict=True))
        return [answers[path] for path in paths]


class Pictures(MediaPipeline):
    TASK = "image-classification"

    def __init__(self, peer: Any, setup: Setup) -> None:
        super().__init__(setup)
        self.forward, self.config = peer.load(setup), read_config(setup.model)

    def run_batch(self, paths: list[str]) -> list[Answer]:
        size = (self.config["image_size"],) * 2
        pictures = [Image.open(path).convert("RGB").resize(size, Image.BILINEAR) for path in paths]
        planes = np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32, order="C")
        [logits] = self.forward({"pixel_values": planes / 127.5 - 1})
        return name_classes(logits, self.config)

    def run_script(self, paths: list[str], batch_size: int) -> list[Answer]:
        return [ranked[0] for ranked in self.script(paths, batch_size=batch_size)]


def read_sound(path: str) -> Array:
    samples: Array = soundfile.read(path, dtype="float32")[0]
    return samples


class Frames(MediaPipeline):
    """Wav2Vec2, whose base model has no mask: padding would change its answers."""

    TASK = "automatic-speech-recognition"

    def __init__(self, peer: Any, setup: Setup) -> None:
        super().__init__(setup)
        self.forward = peer.load(setup)
        tokens = read_config(setup.model, "vocab.json")
        self.letters = {number: token.replace("|", " ") for token, number in tokens.items()}

    def run_batch(self, paths: list[str]) -> list[Answer]:
        [samples] = map(read_sound, paths)
        samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        best = self.forward({"input_values": samples[None]})[0][0].argmax(1)
        letters = (self.letters[number] for number, _ in itertools.groupby(best) if number)
        return [{"text": "".join(letters).strip()}]

    def run_script(self, paths: list[str], batch_size: int) -> list[Answer]:
        return [self.script(read_sound(path)) for path in paths]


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


class Transcripts(MediaPipeline):
    TASK = "automatic-speech-recognition"

    def __init__(self, peer: Any, setup: Setup) -> None:
        super().__init__(setup)
        own = getattr(peer, "transcriber", None)
        self.transcribe = own(setup) if own else GreedySearch(peer, setup)
        self.tokenizer = Tokenizer.from_file(str(setup.model / "tokenizer.json"))
        self.features = LogMel(setup.model)

    def run_batch(self, paths: list[str]) -> list[Answer]:
        texts = self.transcribe(np.stack([self.features(read_sound(path)) for path in paths]))
        return [{"text": self.tokenizer.decode(tokens)} for tokens in texts]

    def run_script(self, paths: list[str], batch_size: int) -> list[Answer]:
        return [self.script(read_sound(path), generate_kwargs={"num_beams": 1}) for path in paths]


def pipeline_for(peer: Any, setup: Setup) -> Any:
    kinds = {"vit": Pictures, "wav2vec2": Frames, "whisper": Transcripts}
    return kinds[read_config(setup.model)["model_type"]](peer, setup)


if __name__ == "__main__":
    serve(pipeline_for)
