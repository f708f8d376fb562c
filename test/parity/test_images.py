"""ViT and DeiT give the logits and gradients of `transformers`, from tensors and from files."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from oracle import FP32_TOLERANCE, distance
from PIL import Image

from harness.signals import attention_operands, random_image, run_tensors, run_torch, save_vit

PIXELS = {"pixel_values": np.random.default_rng(0).standard_normal((7, 3, 21, 28), np.float32)}


@pytest.fixture(scope="module")
def vit(kiln, tmp_path_factory):
    """A directory, its model and its artifact."""
    directory = tmp_path_factory.mktemp("vit")
    return directory, save_vit(directory), kiln.compile(directory, directory / "a.pef")


def assert_files_agree(kiln, artifact, directory, model, paths, *flags):
    """One byte of one pixel moves these logits by more than the tolerance."""
    processor = transformers.AutoImageProcessor.from_pretrained(directory, backend="pil")
    answers = kiln.answer(artifact, [{"image": str(path)} for path in paths], *flags)
    for path, answer in zip(paths, answers, strict=True):
        pixels = processor(transformers.image_utils.load_image(str(path)), return_tensors="np")
        logits = run_torch(model, pixels).logits[0]
        assert distance(logits.numpy(), answer["logits"]) <= FP32_TOLERANCE, path.name
        assert answer["label"] == model.config.id2label[int(logits.argmax())]
        assert answer["score"] == pytest.approx(float(logits.softmax(0).max()), abs=FP32_TOLERANCE)


def test_logits(kiln, vit):
    _, model, artifact = vit
    logits = run_tensors(kiln, artifact, PIXELS)["logits"]
    assert distance(logits, run_torch(model, PIXELS).logits.numpy()) <= FP32_TOLERANCE
    kiln("verify", "-p", artifact)


def test_deit_with_a_teacher(kiln, tmp_path):
    model = save_vit(
        tmp_path, "DeiTForImageClassificationWithTeacher", qkv_bias=False, patch_size=[5, 9]
    )
    logits = run_tensors(kiln, kiln.compile(tmp_path, tmp_path / "a.pef"), PIXELS)["logits"]
    assert distance(logits, run_torch(model, PIXELS).logits.numpy()) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    "architecture",
    [
        "DeiTForImageClassification",
        pytest.param("ViTForImageClassification", marks=pytest.mark.full),
    ],
)
def test_gradients(kiln, tmp_path, architecture):
    model = save_vit(tmp_path, architecture)
    kiln("compile", "--model_name_or_path", tmp_path, "-o", tmp_path / "a.pef")
    assert_gradients(kiln, tmp_path / "a.pef", model)


def assert_gradients(kiln, artifact, model):
    tensors = {**PIXELS, "labels": np.array([0, 4, 1, 1, 3, 2, 0])}
    outputs = run_tensors(kiln, artifact, tensors)
    loss = model(**{name: torch.from_numpy(value) for name, value in tensors.items()}).loss
    loss.backward()
    assert outputs["loss"] == pytest.approx(loss.item(), abs=FP32_TOLERANCE)
    for name, parameter in model.named_parameters():
        assert outputs[f"grad.{name}"].shape == parameter.shape
        assert distance(outputs[f"grad.{name}"], parameter.grad.numpy()) <= FP32_TOLERANCE, name


@pytest.mark.parametrize("flags", [(), ("--tensor-parallel", 2)], ids=["alone", "sharded"])
def test_projections_without_biases_are_fused(kiln, tmp_path, flags):
    model = save_vit(tmp_path, qkv_bias=False, num_hidden_layers=1)
    compile_ = ("compile", "--model_name_or_path", tmp_path, "-o", tmp_path / "a.pef", *flags)
    kiln(*compile_, "--dump-ir", tmp_path / "ir")
    assert attention_operands(tmp_path / "ir") == {1}
    assert_gradients(kiln, tmp_path / "a.pef", model)


def write_images(directory):
    """Every colour mode, coding and orientation, at sizes above and below the model's."""
    base = random_image(61, 45)
    clear = base.copy()
    clear.putalpha(random_image(61, 45, seed=1).convert("L"))
    files = {f"{mode}.png": (base.convert(mode), {}) for mode in ["1", "L", "P", "RGB"]}
    files |= {f"{mode}.png": (clear.convert(mode), {}) for mode in ["LA", "RGBA"]}
    files["clear.png"] = (base.quantize(13), {"transparency": 2, "bits": 4})
    files |= {f"{mode}.jpg": (base.convert(mode), {}) for mode in ["L", "RGB", "CMYK"]}
    files["progressive.jpg"] = (base, {"progressive": True, "subsampling": 1})
    files["unsampled.jpg"] = (base, {"quality": 98, "subsampling": 0})
    files["xmp.jpg"] = (base, {"xmp": b'<x tiff:Orientation="6"/>'})
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        files[f"turned{orientation}.{'png' if orientation == 8 else 'jpg'}"] = (
            base,
            {"exif": exif},
        )
    for size in [(1, 1), (9, 13), (28, 21), (28, 90), (701, 333)]:
        files[f"{size}.png"] = (random_image(*size), {})
    for name, (image, options) in files.items():
        image.save(directory / name, **options)
    return [directory / name for name in files]


@pytest.mark.filterwarnings("ignore:Palette images")
def test_every_kind_of_file(kiln, vit, tmp_path):
    directory, model, artifact = vit
    assert_files_agree(kiln, artifact, directory, model, write_images(tmp_path))


@pytest.mark.parametrize(
    "processor",
    [
        {"image_processor_type": "DeiTImageProcessor", "size": 33},
        {
            "image_processor_type": "DeiTImageProcessor",
            "size": {"shortest_edge": 24},
            "resample": 1,
        },
        {
            "size": [21, 28],
            "image_mean": [0.4, 0.5, 0.6],
            "image_std": 0.3,
            "rescale_factor": 0.005,
        },
        {"size": {"height": 21, "width": 28}, "do_normalize": False, "resample": 3},
        {"size": [21, 28], "resample": 4},
        {"size": [21, 28], "resample": 5},
    ],
    ids=["bicubic", "shortest edge", "statistics", "unnormalised", "box", "Hamming"],
)
def test_a_bound_checkpoint_brings_its_processor(kiln, vit, tmp_path, processor):
    original, model, artifact = vit
    directory = shutil.copytree(original, tmp_path / "model")
    processor = {**processor, "crop_size": {"height": 21, "width": 28}}
    (directory / "preprocessor_config.json").write_text(json.dumps(processor))
    paths = write_images(tmp_path)[-4:]
    assert_files_agree(kiln, artifact, directory, model, paths, "--model_name_or_path", directory)


@pytest.mark.full
def test_vit_base(kiln, hub_model, kiln_data, tmp_path):
    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(hub_model(name))
    artifact, table = kiln.compile(name, tmp_path / "a.pef"), kiln_data / "images/labels.csv"
    paths = [table.parent / row["image"] for row in csv.DictReader(table.read_text().splitlines())]
    assert_files_agree(kiln, artifact, name, model, paths[:4])
    results = kiln("run", "-p", artifact, "--do_eval", "--validation_file", table).stdout
    assert json.loads(results)["eval_accuracy"] == 28 / 32
