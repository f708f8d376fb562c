"""The speech-recognition pipeline, whose search is greedy."""

from collections.abc import Mapping
from typing import Any

from kiln.pipelines.calling import Pipeline, Runner, answers_to, require
from kiln.pipelines.media import recording_for

# The values of each setting that ask for what Kiln does.
NEUTRAL: dict[str, tuple[object, ...]] = {
    "num_beams": (1,),
    "do_sample": (False,),
    "temperature": (0,),
    "task": ("transcribe",),
    "return_timestamps": (False,),
    "return_language": (False,),
    "chunk_length_s": (0,),
}


class SpeechRecognition(Pipeline):
    default_model = "facebook/wav2vec2-base-960h"

    def runner(
        self, *, generate_kwargs: Mapping[str, Any] | None = None, **parameters: Any
    ) -> Runner:
        settings = {**(generate_kwargs or {}), **parameters}
        language = settings.pop("language", None) if self.info["family"] == "whisper" else None
        for name, value in settings.items():
            require(name, value, None, *NEUTRAL.get(name, ()))
        rate = self.info["sampling_rate"]

        def run(recordings: list[Any]) -> list[dict[str, str]]:
            rows = ({"audio": recording_for(r, rate), "language": language} for r in recordings)
            return [{"text": answer["text"]} for answer in answers_to(self.model, rows)]

        return run
