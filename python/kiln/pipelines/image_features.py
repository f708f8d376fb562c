"""The pipeline that embeds images."""

from collections.abc import Mapping
from typing import Any

from kiln.arguments import require
from kiln.pipelines.base import Pipeline, Runner, answers_to
from kiln.pipelines.media import image_source


class ImageFeatureExtraction(Pipeline):
    default_model = "google/vit-base-patch16-224"

    def runner(
        self,
        *,
        pool: bool | None = None,
        return_tensors: bool | None = None,
        timeout: float | None = None,
        image_processor_kwargs: Mapping[str, Any] | None = None,
    ) -> Runner:
        require("image_processor_kwargs", image_processor_kwargs, None, {})

        def run(images: list[Any]) -> list[Any]:
            rows = ({"image": image_source(image, timeout)} for image in images)
            # Each result is a batch of one.
            results = [[a["embedding"]] for a in answers_to(self.model, rows, pool=bool(pool))]
            if not return_tensors:
                return results
            import torch

            return [torch.tensor(result) for result in results]

        return run
