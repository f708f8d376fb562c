"""Images and audio files as users give them: in directories, damaged, and for fine-tuning."""

import json
import struct
import zlib

import numpy as np
import pytest

from harness.signals import random_image, run_tensors, save_vit, save_wav2vec2, sound

COLOURS = {"blue": (0, 0, 255), "green leaves": (0, 255, 0), "red": (255, 0, 0)}


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    directory = tmp_path_factory.mktemp("vit")
    save_vit(directory, num_hidden_layers=1, hidden_dropout_prob=0.1)
    return directory


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    """A directory for each of COLOURS, with ten tinted images."""
    from PIL import Image

    directory = tmp_path_factory.mktemp("classes")
    for name, colour in COLOURS.items():
        (directory / name).mkdir()
        for seed in range(10):
            tinted = Image.blend(
                random_image(30, 40, seed), Image.new("RGB", (30, 40), colour), 0.5
            )
            tinted.save(directory / name / f"{seed}.{'JPG' if seed % 2 else 'png'}")
    (directory / "red" / ".DS_Store").write_text("")
    return directory


@pytest.fixture(scope="module")
def trainable(kiln, vit, classes, tmp_path_factory):
    artifact = tmp_path_factory.mktemp("trainable") / "a.pef"
    flags = ("--train_file", classes, "--ignore_mismatched_sizes", "-o", artifact)
    kiln("compile", "--model_name_or_path", vit, *flags)
    return artifact


def errors_of(kiln, artifact, directory):
    """Each file's error, or None."""
    lines = kiln.fails("run", "-p", artifact, "--input", directory).stdout.splitlines()
    return {answer["id"]: answer.get("error") for answer in map(json.loads, lines)}


def test_fine_tuning_from_a_directory_per_class(kiln, trainable, classes, tmp_path):
    import transformers

    data = ("--train_file", classes, "--validation_split_percentage", 30, "--output_dir", tmp_path)
    steps = ("--num_train_epochs", 12, "--learning_rate", 3e-3)
    kiln("run", "-p", trainable, "--do_train", "--do_eval", *data, *steps)
    results = json.loads((tmp_path / "eval_results.json").read_text())
    assert (results["eval_samples"], results["eval_accuracy"]) == (9, 1)
    held_out = json.loads((tmp_path / "eval_predictions.json").read_text())
    assert len({answer["label"] for answer in held_out}) > 1

    pipeline = transformers.pipeline("image-classification", str(tmp_path))
    for answer in held_out:
        best = pipeline(str(classes / answer["id"]))[0]
        assert best["label"] == answer["label"] == answer["id"].split("/")[0]
        assert best["score"] == pytest.approx(answer["score"], abs=1e-4)


def test_a_bad_image_fails_its_own_line(kiln, vit, trainable, tmp_path_factory, tmp_path):
    from PIL import Image

    for name in ["good.png", "cut.png", "cut.jpg", "other.gif"]:
        random_image(90, 90).save(tmp_path / name)
    for name in ["cut.png", "cut.jpg"]:
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1500])
    (tmp_path / "empty.jpg").write_bytes(b"")
    Image.fromarray(np.full((9, 9), 30_000, np.uint16)).save(tmp_path / "deep.png")
    good = (tmp_path / "good.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + good[24:29]
    huge = good[:12] + header + struct.pack(">I", zlib.crc32(header)) + good[33:]
    (tmp_path / "huge.png").write_bytes(huge)

    errors = errors_of(kiln, kiln.compile(vit, tmp_path_factory.mktemp("vit") / "a.pef"), tmp_path)
    assert errors["good.png"] is None
    assert "truncated" in errors["cut.png"]
    assert "Premature end" in errors["cut.jpg"]
    assert "16-bit grey" in errors["deep.png"]
    assert "is empty" in errors["empty.jpg"]
    assert "90000 x 90000 pixels are more than the limit" in errors["huge.png"]
    assert "neither JPEG nor PNG" in errors["other.gif"]

    table = tmp_path / "table.csv"
    table.write_text("image;label\ngood.png;red\ncut.png;blue\nabsent.png;red\n")
    command = ("run", "-p", trainable, "--do_eval", "--validation_file", table)
    kiln.fails(*command, saying=["table.csv:3", "--skip_bad_examples"])
    results = json.loads(kiln(*command, "--skip_bad_examples").stdout)
    assert (results["eval_samples"], results["eval_skipped_examples"]) == (1, 2)


def test_what_does_not_suit_an_image_is_refused(kiln, vit, trainable, tiny_bert, tmp_path):
    compile_ = ("compile", "--inference", "-o", tmp_path / "a.pef", "--model_name_or_path")
    kiln.fails(*compile_, vit, "--task_name", "fill-mask", saying="only image-classification")
    kiln.fails(*compile_, vit, "--max_seq_length", 9, saying="always has 13")
    kiln.fails(*compile_, tiny_bert, "--task_name", "image-classification", saying="reads text")
    with pytest.raises(AssertionError, match=r"but must have \[1, 3, 21, 28\]"):
        run_tensors(kiln, trainable, {"pixel_values": np.zeros((1, 3, 28, 21), np.float32)})


def test_a_bad_audio_file_fails_its_own_line(kiln, tmp_path):
    import soundfile

    save_wav2vec2(tmp_path / "model", num_hidden_layers=1)
    model = ("--model_name_or_path", tmp_path / "model", "-o", tmp_path / "a.pef")
    kiln.fails("compile", *model, saying="Add --inference")
    artifact = kiln.compile(tmp_path / "model", tmp_path / "a.pef")
    soundfile.write(tmp_path / "good.flac", sound(0.5), 16000)
    soundfile.write(tmp_path / "short.wav", sound(0.001), 16000)
    soundfile.write(tmp_path / "none.wav", sound(0), 16000)
    soundfile.write(tmp_path / "nan.wav", sound(0.1) * np.nan, 16000, subtype="FLOAT")
    soundfile.write(tmp_path / "long.flac", np.zeros(15_000_000, np.int16), 1000)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "good.flac").read_bytes()[:9000])
    (tmp_path / "other.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(99))

    errors = errors_of(kiln, artifact, tmp_path)
    assert errors["good.flac"] is None
    assert "needs at least 30" in errors["short.wav"]
    assert "contains no audio" in errors["none.wav"]
    assert "NaN or infinite" in errors["nan.wav"]
    assert "limit of 4 hours" in errors["long.flac"]
    assert "damaged" in errors["cut.flac"]
    assert "not WAV, FLAC, Ogg, MP3, M4A" in errors["other.m4a"]
