"""Image feature extraction gives the pipeline's embeddings, through every interface."""

import json
import shutil

import numpy as np
import pytest
import transformers
from oracle import FP32_TOLERANCE, distance

from harness.server import serving
from harness.signals import random_image, run_tensors, run_torch, save_vit

TASK = "image-feature-extraction"
POOLER = {"pooler_output_size": 24, "pooler_act": "relu"}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for seed, size in enumerate([(57, 40), (33, 50), (300, 231)]):
        random_image(*size, seed=seed).save(directory / f"{seed}.png")
    return sorted(map(str, directory.iterdir()))


@pytest.fixture(scope="module")
def vit(kiln, tmp_path_factory):
    """A directory, its model and its artifact."""
    directory = tmp_path_factory.mktemp("vit")
    model = save_vit(directory, "ViTModel", image_size=28, num_hidden_layers=1, **POOLER)
    (directory / "preprocessor_config.json").write_text('{"size": 28}')
    return directory, model, kiln.compile(directory, directory / "a.pef", "--task_name", TASK)


def reference(directory, images, **parameters):
    results = transformers.pipeline(TASK, model=str(directory))(images, **parameters)
    return np.array([result[0] for result in results])


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert distance(np.array(found), np.array(expected)) <= FP32_TOLERANCE


def embeddings(kiln, artifact, images, *flags):
    return [a["embedding"] for a in kiln.answer(artifact, [{"image": i} for i in images], *flags)]


def test_command_line_and_server(kiln, vit, images, tmp_path):
    directory, _, artifact = vit
    states, pooled = reference(directory, images), reference(directory, images, pool=True)
    assert_close(embeddings(kiln, artifact, images), states)
    assert_close(embeddings(kiln, artifact, images, "--pool"), pooled)
    files = images[0].rpartition("/")[0]
    kiln("run", "-p", artifact, "--input", files, "--output", tmp_path / "a.npy")
    assert_close(np.load(tmp_path / "a.npy"), pooled)
    with serving(kiln, artifact, "--pool", "--media_dir", files) as server:
        _, answers = server("/predict", [{"image": "0.png"}, {"image": "1.png", "pool": False}])
    assert_close(answers[0]["embedding"], pooled[0])
    assert_close(answers[1]["embedding"], states[1])


def test_tensors(kiln, vit):
    _, model, artifact = vit
    pixels = {"pixel_values": np.random.default_rng(0).standard_normal((3, 3, 28, 28), np.float32)}
    found, expected = run_tensors(kiln, artifact, pixels), run_torch(model, pixels)
    assert found.keys() == {"last_hidden_state", "pooler_output"}
    for name, tensor in found.items():
        assert_close(tensor, expected[name].numpy())


@pytest.mark.parametrize(
    "processor",
    [
        {
            "image_processor_type": "BitImageProcessor",
            "size": {"shortest_edge": 32},
            "crop_size": 28,
        },
        {"feature_extractor_type": "CLIPFeatureExtractor", "size": 28, "crop_size": 28},
        {"image_processor_type": "CLIPImageProcessor", "crop_size": 28},
        {"image_processor_type": "SiglipImageProcessor", "size": {"height": 28, "width": 28}},
    ],
    ids=["bit", "old-clip", "clip", "siglip"],
)
def test_processors(kiln, vit, images, processor, tmp_path):
    directory, _, artifact = vit
    copy = shutil.copytree(directory, tmp_path / "model")
    (copy / "preprocessor_config.json").write_text(json.dumps(processor))
    found = embeddings(kiln, artifact, images, "--model_name_or_path", copy)
    assert_close(found, reference(copy, images))


def test_pipeline(package, vit, images):
    directory, _, artifact = vit
    ours = package.pipeline(model=str(artifact))
    theirs = transformers.pipeline(TASK, model=str(directory))
    for inputs in [images[0], [random_image(31, 44), images[1]]]:
        for parameters in [{}, {"pool": True}]:
            assert_close(ours(inputs, **parameters), theirs(inputs, **parameters))
    assert ours(images[0], pool=True, return_tensors=True).shape == (1, 24)


@pytest.mark.parametrize("architecture", ["ViTModel", "ViTForImageClassification"])
def test_a_model_in_memory(package, images, architecture, tmp_path):
    model = save_vit(tmp_path, architecture, num_hidden_layers=1)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    ours = package.pipeline(TASK, model=model, image_processor=processor)
    assert_close([result[0] for result in ours(images)], reference(tmp_path, images))


def test_a_classifier_has_no_pooler(package, kiln, images, tmp_path):
    save_vit(tmp_path, "DeiTForImageClassification", num_hidden_layers=1)
    ours = package.pipeline(TASK, model=str(tmp_path))
    assert_close([result[0] for result in ours(images)], reference(tmp_path, images))
    with pytest.raises(package.BadInputError, match="has no pooler"):
        ours(images, pool=True)
    training = ("compile", "--model_name_or_path", tmp_path, "-o", tmp_path / "a.pef")
    kiln.fails(*training, "--task_name", TASK, saying="Add --inference")


def test_pool_is_refused_by_other_tasks(kiln, classifier_artifact):
    kiln.fails("run", "-p", classifier_artifact, "--input", "-", "--pool", saying="--pool has no")


@pytest.mark.full
def test_dinov2_small(kiln, hub_model, images, tmp_path):
    directory = hub_model("facebook/dinov2-small")
    artifact = kiln.compile(directory, tmp_path / "dinov2.pef", "--task_name", TASK)
    assert_close(embeddings(kiln, artifact, images), reference(directory, images))
    pooled = reference(directory, images, pool=True)
    assert_close(embeddings(kiln, artifact, images, "--pool"), pooled)
