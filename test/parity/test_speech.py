"""Wav2Vec2 and Whisper give the logits and the text of `transformers`."""

import json
import re

import numpy as np
import pytest
import soundfile
import soxr
import transformers
from oracle import FP32_TOLERANCE, distance

from harness.signals import (
    RATE,
    attention_operands,
    run_tensors,
    run_torch,
    save_wav2vec2,
    save_whisper,
    sound,
    write_sound,
)

STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}


@pytest.fixture(scope="module")
def wav2vec2(kiln, tmp_path_factory):
    """A model, its processor, and its artifact for 300 frames."""
    directory = tmp_path_factory.mktemp("wav2vec2")
    return *save_wav2vec2(directory), kiln.compile(
        directory, directory / "a.pef", "--max_seq_length", 300
    )


@pytest.fixture(scope="module")
def whisper(kiln, tmp_path_factory):
    """A model, its processor, and its artifact with three slots."""
    directory = tmp_path_factory.mktemp("whisper")
    flags = ("-b", 3, "--dump-ir", directory / "ir")
    return *save_whisper(directory), kiln.compile(directory, directory / "a.pef", *flags)


def pipeline_of(model, processor):
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    return transformers.pipeline("automatic-speech-recognition", model, **parts)


def assert_each_clip_as_if_alone(kiln, model, artifact):
    lengths = [2203, 30, 777, 0]
    values = np.stack([sound(2203 / RATE, seed=seed) * 5 + 2 for seed in range(len(lengths))])
    mask = np.arange(values.shape[1]) < np.array(lengths)[:, None]
    logits = run_tensors(kiln, artifact, {"input_values": values, "attention_mask": mask})["logits"]
    assert not logits[-1].any()
    for row, length in enumerate(lengths[:-1]):
        alone = run_torch(model, {"input_values": values[row : row + 1, :length]}).logits[0].numpy()
        assert distance(logits[row, : len(alone)], alone) <= FP32_TOLERANCE
        assert not logits[row, len(alone) :].any()


def test_wav2vec2_logits(kiln, wav2vec2):
    model, _, artifact = wav2vec2
    assert_each_clip_as_if_alone(kiln, model, artifact)


def test_wav2vec2_with_its_norms_first(kiln, tmp_path):
    places = {"num_conv_pos_embeddings": 5, "num_conv_pos_embedding_groups": 1}
    model, _ = save_wav2vec2(tmp_path, **STABLE, **places)
    assert_each_clip_as_if_alone(kiln, model, kiln.compile(tmp_path, tmp_path / "a.pef"))


def test_every_format_and_rate(kiln, wav2vec2, tmp_path):
    model, processor, artifact = wav2vec2
    pipeline, requests, expected = pipeline_of(model, processor), [], []
    forms = [
        ("wav", RATE, 1),
        ("wav", 8000, 3),
        ("flac", 44100, 2),
        ("ogg", 48000, 2),
        ("mp3", 22050, 1),
    ]
    for seed, (extension, rate, channels) in enumerate(forms):
        samples = np.stack([sound(0.2, rate, seed + 9 * channel) for channel in range(channels)], 1)
        requests.append(write_sound(tmp_path / f"{seed}.{extension}", samples, rate))
        stored = soundfile.read(requests[-1]["audio"], dtype="float32", always_2d=True)[0].mean(1)
        expected.append(pipeline(stored if rate == RATE else soxr.resample(stored, rate, RATE)))
    assert all(len(answer["text"]) > 20 for answer in expected)
    assert kiln.answer(artifact, requests) == expected


@pytest.mark.parametrize(
    ("frames", "lengths"), [(300, [6031, 10000, 17777]), (47, [900, 1433, 2011])]
)
def test_audio_is_cut_as_the_pipeline_cuts_it(kiln, wav2vec2, tmp_path, frames, lengths):
    model, processor, artifact = wav2vec2
    seconds, clips = frames * 20 / RATE, [sound(length / RATE) for length in lengths]
    expected = pipeline_of(model, processor)(clips, chunk_length_s=seconds)
    rows = [write_sound(tmp_path / f"{len(clip)}.wav", clip, subtype="FLOAT") for clip in clips]
    assert kiln.answer(artifact, rows, "--chunk_length_s", seconds) == expected


def test_long_audio_is_cut_at_the_compiled_length(kiln, wav2vec2, tmp_path):
    model, processor, artifact = wav2vec2
    clips = [sound(length / RATE) for length in [6031, 10000, 17777]]
    expected = pipeline_of(model, processor)(clips, chunk_length_s=300 * 20 / RATE)
    rows = [write_sound(tmp_path / f"{len(clip)}.wav", clip, subtype="FLOAT") for clip in clips]
    assert kiln.answer(artifact, rows) == expected

    run = ("run", "-p", artifact, "--input", rows[0]["audio"])
    kiln.fails(*run, "--chunk_length_s", 0.4, saying="to 0.375")
    kiln.fails(*run, "--num_beams", 2, saying="is for Whisper")


def test_whisper_logits(kiln, whisper):
    model, _, artifact = whisper
    random = np.random.default_rng(0)
    tensors = {
        "input_features": random.standard_normal((4, 17, 200), np.float32),
        "decoder_input_ids": random.integers(model.config.vocab_size, size=(4, 37)),
    }
    outputs, expected = run_tensors(kiln, artifact, tensors), run_torch(model, tensors)
    for name in ["encoder_last_hidden_state", "logits"]:
        assert distance(outputs[name], expected[name].numpy()) <= FP32_TOLERANCE


def test_explain_says_which_of_whispers_projections_are_fused(kiln, whisper):
    artifact = whisper[2]
    assert attention_operands(artifact.parent / "ir") == {1}
    text = kiln("inspect", artifact, "--explain").stdout
    found = re.findall(
        r"model\.(\w+)\S+[qkv]_proj \(linear\)\n(?:  .*\n)*?  .*fuse_qkv=(\w+)", text
    )
    assert set(found) == {("encoder", "true"), ("decoder", "false")}


@pytest.mark.parametrize("beams", [1, 5])
def test_whisper_text(kiln, whisper, tmp_path, beams):
    """More inputs than slots: short and long, with the language detected or given."""
    model, processor, artifact = whisper
    cases = [(0.01, None), (1.3, None), (7.1, None), (2, "French"), (2.4, "de"), (0.7, None)]
    flags = ("--num_beams", beams) if beams > 1 else ()
    pipeline, requests, expected = pipeline_of(model, processor), [], []
    for seed, (seconds, language) in enumerate(cases):
        samples = sound(seconds, seed=seed)
        requests.append(write_sound(tmp_path / f"{seed}.wav", samples, subtype="FLOAT"))
        requests[-1]["language"] = language
        expected.append(pipeline(samples, language=language, num_beams=beams)["text"])
    assert len(set(expected)) == len(cases)
    answers = kiln.answer(artifact, requests, *flags)
    assert [answer["text"] for answer in answers] == expected
    assert [answer["language"] for answer in answers[3:5]] == ["fr", "de"]
    assert kiln.answer(artifact, requests[2:3], *flags) == answers[2:3]


@pytest.mark.full
@pytest.mark.parametrize("name", ["facebook/wav2vec2-base-960h", "openai/whisper-tiny"])
def test_real_checkpoints(kiln, hub_model, kiln_data, tmp_path, name):
    hub_model(name)
    pipeline = transformers.pipeline("automatic-speech-recognition", name)
    search = {"num_beams": 1} if "whisper" in name else {}
    clips = [
        soundfile.read(path, dtype="float32")[0] for path in sorted(kiln_data.glob("speech/*.flac"))
    ]
    artifact = kiln.compile(name, tmp_path / "a.pef")
    lines = kiln("run", "-p", artifact, "--input", kiln_data / "speech").stdout.splitlines()
    expected = [pipeline(clip, **search)["text"] for clip in clips]
    assert [json.loads(line)["text"] for line in lines] == expected

    long = np.concatenate(clips * 2)
    options = {"return_timestamps": True} if "whisper" in name else {"chunk_length_s": 30}
    row = write_sound(tmp_path / "a.wav", long, subtype="FLOAT")
    [answer] = kiln.answer(artifact, [row])
    assert answer["text"] == pipeline(long, **options, **search)["text"]
