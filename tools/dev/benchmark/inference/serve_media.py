"""A baseline's process for image classification and speech recognition. See serve.py."""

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
from benchmark.inference.serve_texts import top_labels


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


class ImageClassifier(MediaPipeline):
    TASK = "image-classification"

    def __init__(self, baseline: Any, setup: Setup) -> None:
        super().__init__(setup)
        self.forward, self.config = baseline.load(setup), read_config(setup.model)

    def run_batch(self, paths: list[str]) -> list[Answer]:
        size = (self.config["image_size"],) * 2
        images = [Image.open(path).convert("RGB").resize(size, Image.BILINEAR) for path in paths]
        planes = np.stack(images).transpose(0, 3, 1, 2).astype(np.float32, order="C")
        [logits] = self.forward({"pixel_values": planes / 127.5 - 1})
        return top_labels(logits, self.config)

    def run_script(self, paths: list[str], batch_size: int) -> list[Answer]:
        return [ranked[0] for ranked in self.script(paths, batch_size=batch_size)]


def read_audio(path: str) -> Array:
    samples: Array = soundfile.read(path, dtype="float32")[0]
    return samples


class CtcRecognizer(MediaPipeline):
    """Wav2Vec2, whose base model has no mask: padding would change its answers."""

    TASK = "automatic-speech-recognition"

    def __init__(self, baseline: Any, setup: Setup) -> None:
        super().__init__(setup)
        self.forward = baseline.load(setup)
        tokens = read_config(setup.model, "vocab.json")
        self.letters = {number: token.replace("|", " ") for token, number in tokens.items()}

    def run_batch(self, paths: list[str]) -> list[Answer]:
        [samples] = map(read_audio, paths)
        samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        best = self.forward({"input_values": samples[None]})[0][0].argmax(1)
        letters = (self.letters[number] for number, _ in itertools.groupby(best) if number)
        return [{"text": "".join(letters).strip()}]

    def run_script(self, paths: list[str], batch_size: int) -> list[Answer]:
        return [self.script(read_audio(path)) for path in paths]


class LogMel:
    """Whisper's log-mel features. Like Kiln, it skips the FFT of frames that are only padding."""

    def __init__(self, model: Path) -> None:
        config = read_config(model, "preprocessor_config.json")
        self.size, self.hop = config["n_fft"], config["hop_length"]
        self.frames = config["nb_max_frames"]
        self.filters = np.array(config["mel_filters"], np.float32)
        self.window = np.hanning(self.size + 1)[:-1].astype(np.float32)

    def __call__(self, samples: Array) -> Array:
        padded = np.pad(np.pad(samples, (0, self.size)), (self.size // 2, 0), "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, self.size)[:: self.hop]
        power = np.abs(np.fft.rfft(frames[: self.frames] * self.window)) ** 2
        features = np.full((len(self.filters), self.frames), -10, np.float32)
        # einsum stays on this thread; a matmul would wake BLAS threads that then spin.
        bands = np.einsum("bf,tf->bt", self.filters, power)
        features[:, : len(power)] = np.log10(bands.clip(min=1e-10))
        result: Array = (features.clip(min=features.max() - 8) + 4) / 4
        return result


class GreedySearch:
    """Decodes with the two graphs of onnx_graphs.py, for baselines that lack their own search."""

    def __init__(self, baseline: Any, setup: Setup) -> None:
        self.encode = baseline.load(setup._replace(graph="encoder"))
        self.step = baseline.load(setup._replace(graph="decoder"))
        self.config = read_config(setup.model, "generation_config.json")

    def __call__(self, features: Array) -> list[list[int]]:
        config, count = self.config, len(features)
        cross_kv = {
            f"cross{i}": array for i, array in enumerate(self.encode({"features": features}))
        }
        _, heads, _, size = cross_kv["cross1"].shape
        past = [np.zeros((count, heads, 0, size), np.float32)] * len(cross_kv)

        def extend(tokens: Any) -> Array:
            nonlocal past
            column = np.broadcast_to(tokens, count)[:, None].copy()
            inputs = {"tokens": column, "position": np.array([past[0].shape[2]])}
            inputs |= {f"past{i}": array for i, array in enumerate(past)}
            outputs: list[Array] = self.step(inputs | cross_kv)
            past = outputs[1:]
            return outputs[0]

        languages = np.array(list(config["lang_to_id"].values()))
        extend(languages[extend(config["decoder_start_token_id"])[:, languages].argmax(1)])
        extend(config["task_to_id"]["transcribe"])
        logits = extend(config["no_timestamps_token_id"])
        logits[:, config["begin_suppress_tokens"]] = -np.inf
        end, columns = config["eos_token_id"], [np.zeros(count, np.int64)]
        while True:
            logits[:, config["suppress_tokens"]] = -np.inf
            columns.append(np.where(columns[-1] == end, end, logits.argmax(1)))
            if (columns[-1] == end).all() or past[0].shape[2] + 1 == config["max_length"]:
                return list(np.stack(columns[1:], 1).tolist())
            logits = extend(columns[-1])


class WhisperRecognizer(MediaPipeline):
    TASK = "automatic-speech-recognition"

    def __init__(self, baseline: Any, setup: Setup) -> None:
        super().__init__(setup)
        own = getattr(baseline, "transcriber", None)
        self.transcribe = own(setup) if own else GreedySearch(baseline, setup)
        self.tokenizer = Tokenizer.from_file(str(setup.model / "tokenizer.json"))
        self.features = LogMel(setup.model)

    def run_batch(self, paths: list[str]) -> list[Answer]:
        texts = self.transcribe(np.stack([self.features(read_audio(path)) for path in paths]))
        return [{"text": self.tokenizer.decode(tokens)} for tokens in texts]

    def run_script(self, paths: list[str], batch_size: int) -> list[Answer]:
        return [self.script(read_audio(path), generate_kwargs={"num_beams": 1}) for path in paths]


def pipeline_for(baseline: Any, setup: Setup) -> Any:
    kinds = {"vit": ImageClassifier, "wav2vec2": CtcRecognizer, "whisper": WhisperRecognizer}
    return kinds[read_config(setup.model)["model_type"]](baseline, setup)


if __name__ == "__main__":
    serve(pipeline_for)
