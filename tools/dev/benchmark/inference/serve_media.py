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
from benchmark.inference import whisper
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


class Transcripts(MediaPipeline):
    TASK = "automatic-speech-recognition"

    def __init__(self, peer: Any, setup: Setup) -> None:
        super().__init__(setup)
        own = getattr(peer, "transcriber", None)
        self.transcribe = own(setup) if own else whisper.GreedySearch(peer, setup)
        self.tokenizer = Tokenizer.from_file(str(setup.model / "tokenizer.json"))
        self.features = whisper.LogMel(setup.model)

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
