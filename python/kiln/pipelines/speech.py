"""The speech-recognition pipeline."""

from collections.abc import Mapping
from typing import Any

from kiln.arguments import require
from kiln.pipelines.base import Pipeline, Runner, answers_to
from kiln.pipelines.media import audio_source

# For each generation setting, the values that match what Kiln does anyway.
SUPPORTED_VALUES: dict[str, tuple[object, ...]] = {
    "do_sample": (False,),
    "temperature": (0,),
    "task": ("transcribe",),
    "return_timestamps": (False,),
    "return_language": (False,),
}


class SpeechRecognition(Pipeline):
    default_model = "facebook/wav2vec2-base-960h"

    def runner(
        self, *, generate_kwargs: Mapping[str, Any] | None = None, **parameters: Any
    ) -> Runner:
        settings = {**(generate_kwargs or {}), **parameters}
        options = {name: settings.pop(name, None) for name in ("num_beams", "chunk_length_s")}
        options["pipeline"] = True
        prompt_keys = ("language", "task") if self.info["family"] == "whisper" else ()
        prompt = {name: settings.pop(name, None) for name in prompt_keys}
        for name, value in settings.items():
            require(name, value, None, *SUPPORTED_VALUES.get(name, ()))
        # Raises for a bad option, and for a model that has no feature extractor.
        self.model.answer([], **options)
        rate = self.info["sampling_rate"]

        def run(clips: list[Any]) -> list[dict[str, str]]:
            rows = ({"audio": audio_source(clip, rate), **prompt} for clip in clips)
            return [{"text": answer["text"]} for answer in answers_to(self.model, rows, **options)]

        return run
