"""Throughput on 32 photographs, from PNG files to ImageNet's classes."""

from benchmark.baselines import read_config
from benchmark.bench import Bench, data_file
from benchmark.flops import encoder_flops
from benchmark.inference.task import InferenceTask
from benchmark.inference.throughput import SearchSpace, Throughput
from benchmark.report import Table

TARGETS = (1.15, 1.3)
AS_WRITTEN_BATCH = 8


class ImageClassification(InferenceTask):
    MODEL = "google/vit-base-patch16-224"
    SERVE = "benchmark.inference.serve_media"


def run(bench: Bench) -> list[Table]:
    paths = sorted(data_file("images/labels.csv").parent.glob("*.png"))[:: 4 if bench.quick else 1]
    task = ImageClassification(bench)
    config = read_config(task.model)
    patches = (config["image_size"] // config["patch_size"]) ** 2
    flops = encoder_flops(task.model, 1 + patches, cls_only=True)
    flops += 2 * config["num_channels"] * config["image_size"] ** 2 * config["hidden_size"]
    search_space = SearchSpace(2, [1], [4]) if bench.quick else SearchSpace(4, [1, 2, 4], [2, 8])
    throughput = Throughput(
        task, [{"image": str(path)} for path in paths], [flops] * len(paths), search_space
    )
    script = throughput.as_written("The pipeline as written", AS_WRITTEN_BATCH)
    return [throughput.run("image", "images", TARGETS, script)]
