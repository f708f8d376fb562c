"""Each setting of a processor or a generation config gives the pipeline's answer, or an error."""

import json
import shutil

import numpy as np
import pytest
import transformers
from oracle import FP32_TOLERANCE

from harness.signals import (
    WHISPER_IDS,
    edit_json,
    random_image,
    run_tensors,
    save_vit,
    save_wav2vec2,
    save_whisper,
    sound,
    write_sound,
)

SPEECH = "automatic-speech-recognition"
GENERATION, PREPROCESSOR = "generation_config.json", "preprocessor_config.json"
TOKENIZER = "tokenizer_config.json"
TRANSLATE_GERMAN = [[1, WHISPER_IDS["de"]], [2, WHISPER_IDS["translate"]]]


class Checkpoint:
    """A saved model and its artifact, to which changed copies of the model are bound."""

    def __init__(self, kiln, directory):
        self.kiln, self.directory = kiln, directory
        if (directory / "processor_config.json").exists():
            # The older layout, as on the hub, has the extractor's settings at the top of a file.
            whole = json.loads((directory / "processor_config.json").read_text())
            (directory / PREPROCESSOR).write_text(json.dumps(whole["feature_extractor"]))
            (directory / "processor_config.json").unlink()
        self.artifact = kiln.compile(directory, directory.with_suffix(".pef"))

    def changed(self, scratch, changes):
        """A copy with keys set in each file, or for None without that file."""
        copy = shutil.copytree(self.directory, scratch / "model")
        for name, keys in changes.items():
            if keys is None:
                (copy / name).unlink()
            else:
                edit_json(copy / name, **keys)
        return copy

    def assert_same_texts(self, scratch, changes, seconds=(0.4, 1.1, 1.9), **asked):
        """Returns the texts. `asked` goes into each row, and to the pipeline."""
        copy = self.changed(scratch, changes)
        clips = [sound(length, seed=seed) for seed, length in enumerate(seconds)]
        rows = [write_sound(scratch / f"{len(c)}.wav", c, subtype="FLOAT") | asked for c in clips]
        texts = [a["text"] for a in transformers.pipeline(SPEECH, str(copy))(clips, **asked)]
        answers = self.kiln.answer(self.artifact, rows, "--model_name_or_path", copy)
        assert [answer["text"] for answer in answers] == texts
        return texts


@pytest.fixture(scope="module")
def checkpoints(kiln, tmp_path_factory):
    savers, made = {"vit": save_vit, "wav2vec2": save_wav2vec2, "whisper": save_whisper}, {}

    def checkpoint_of(family):
        if family not in made:
            directory = tmp_path_factory.mktemp(family) / "model"
            savers[family](directory)
            if family == "whisper":
                # Greedy, so that a case shows its own setting and not the pipeline's beams.
                edit_json(directory / GENERATION, num_beams=1)
            made[family] = Checkpoint(kiln, directory)
        return made[family]

    return checkpoint_of


@pytest.fixture(scope="module")
def usual_texts(checkpoints, tmp_path_factory):
    return checkpoints("whisper").assert_same_texts(tmp_path_factory.mktemp("usual"), {})


SEARCHES = {
    "forced ids in config.json only": {
        "config.json": {"forced_decoder_ids": TRANSLATE_GERMAN},
        GENERATION: {"forced_decoder_ids": ...},
    },
    "no forced ids": {GENERATION: {"forced_decoder_ids": None}},
    "no generation config": {
        "config.json": {"forced_decoder_ids": TRANSLATE_GERMAN, "max_length": 9, "num_beams": 2},
        GENERATION: None,
    },
    "made from config.json": {GENERATION: {"_from_model_config": True}},
    "min_new_tokens": {GENERATION: {"min_new_tokens": 30}},
    "min_length": {GENERATION: {"min_length": 34}},
    "beams": {GENERATION: {"num_beams": 3}},
    "length_penalty": {GENERATION: {"num_beams": 3, "length_penalty": 0.2}},
    "early_stopping": {GENERATION: {"num_beams": 2, "early_stopping": True}},
    "never stopping early": {GENERATION: {"num_beams": 2, "early_stopping": "never"}},
}


@pytest.mark.parametrize("case", SEARCHES)
def test_a_generation_setting_is_followed(checkpoints, usual_texts, tmp_path, case):
    assert checkpoints("whisper").assert_same_texts(tmp_path, SEARCHES[case]) != usual_texts


def test_the_pipeline_does_not_sample(checkpoints, usual_texts, tmp_path):
    changes = {GENERATION: {"do_sample": True, "temperature": 5.0, "top_k": 40}}
    assert checkpoints("whisper").assert_same_texts(tmp_path, changes) == usual_texts


@pytest.mark.parametrize("asked", [{"task": "transcribe"}, {"language": "fr"}], ids=str)
@pytest.mark.parametrize("keys", [{"task": "translate"}, {"forced_decoder_ids": TRANSLATE_GERMAN}])
def test_a_row_overrides_a_config_that_translates(checkpoints, tmp_path, keys, asked):
    checkpoints("whisper").assert_same_texts(tmp_path, {GENERATION: keys}, **asked)


def test_max_length_grows_with_each_window(checkpoints, tmp_path):
    changes = {GENERATION: {"max_length": 5, "min_new_tokens": 30}}
    checkpoints("whisper").assert_same_texts(tmp_path, changes, seconds=[6.5])


@pytest.mark.full
def test_the_pipelines_limit_serves_a_config_without_one(kiln, tmp_path):
    save_whisper(tmp_path / "long", max_target_positions=300)
    changes = {GENERATION: {"max_length": ..., "min_new_tokens": 290, "num_beams": 1}}
    Checkpoint(kiln, tmp_path / "long").assert_same_texts(tmp_path, changes, seconds=[1])


@pytest.mark.parametrize(
    "changes",
    [
        {PREPROCESSOR: {"processor_class": "Wav2Vec2ProcessorWithLM"}},
        {TOKENIZER: {"word_delimiter_token": None}},
        {TOKENIZER: {"pad_token": "E", "do_lower_case": True, "replace_word_delimiter_char": "_"}},
    ],
    ids=str,
)
def test_a_ctc_setting_is_followed(checkpoints, tmp_path, changes):
    checkpoints("wav2vec2").assert_same_texts(tmp_path, changes, seconds=[0.2])


CROP = {"do_center_crop": True, "crop_size": {"height": 21, "width": 28}}


@pytest.mark.parametrize(
    "changes",
    [
        {PREPROCESSOR: {"size": 30, "default_to_square": False, **CROP}},
        {PREPROCESSOR: {"do_normalize": None}},
        {"config.json": {"image_processor_type": "DeiTImageProcessor"}},
        {PREPROCESSOR: {"feature_extractor_type": "DeiTFeatureExtractor"}},
    ],
    ids=str,
)
def test_an_image_setting_is_followed(kiln, checkpoints, tmp_path, changes):
    vit, path = checkpoints("vit"), str(tmp_path / "a.png")
    copy = vit.changed(tmp_path, changes)
    random_image(70, 41).save(path)
    best = transformers.pipeline("image-classification", str(copy))(path, function_to_apply="none")
    [answer] = kiln.answer(vit.artifact, [{"image": path}], "--model_name_or_path", copy)
    assert answer["label"] == best[0]["label"]
    logits = [entry["score"] for entry in best]
    assert sorted(answer["logits"], reverse=True) == pytest.approx(logits, abs=FP32_TOLERANCE)


@pytest.mark.parametrize(
    ("family", "file", "key", "value"),
    [
        ("vit", PREPROCESSOR, "image_processor_type", "ViTHybridImageProcessor"),
        ("vit", PREPROCESSOR, "pad_size", {"height": 40, "width": 40}),
        ("vit", PREPROCESSOR, "auto_map", {"AutoImageProcessor": "own.Processor"}),
        ("wav2vec2", PREPROCESSOR, "feature_extractor_type", "SeamlessM4TFeatureExtractor"),
        ("wav2vec2", TOKENIZER, "tokenizer_class", "Wav2Vec2PhonemeCTCTokenizer"),
        ("wav2vec2", TOKENIZER, "word_delimiter_token", "T"),
        ("whisper", PREPROCESSOR, "padding_side", "left"),
        ("whisper", PREPROCESSOR, "padding_value", 0.5),
        ("whisper", GENERATION, "forced_eos_token_id", 7),
        ("whisper", GENERATION, "repetition_penalty", 1.2),
        ("whisper", GENERATION, "forced_decoder_ids", [[1, 258], [3, 262]]),
    ],
)
def test_a_refusal_comes_before_any_input(kiln, checkpoints, tmp_path, family, file, key, value):
    checkpoint = checkpoints(family)
    model = ("--model_name_or_path", checkpoint.changed(tmp_path, {file: {key: value}}))
    saying = [file, f"{key} is {json.dumps(value, separators=(',', ':'))}"]
    kiln.fails("compile", "--inference", *model, "-o", tmp_path / "a.pef", saying=saying)
    kiln.fails("run", "-p", checkpoint.artifact, *model, "--input", "-", saying=saying)


@pytest.mark.parametrize(
    ("family", "tensors"),
    [
        ("vit", {"pixel_values": np.ones((1, 3, 21, 28), np.float32)}),
        ("wav2vec2", {"input_values": sound(0.1)[None]}),
    ],
)
def test_without_a_processor_only_tensors_work(kiln, checkpoints, tmp_path, family, tensors):
    checkpoint = checkpoints(family)
    artifact = kiln.compile(checkpoint.changed(tmp_path, {PREPROCESSOR: None}), tmp_path / "a.pef")
    kiln.fails("run", "-p", artifact, "--input", "-", saying=f"has no {PREPROCESSOR}")
    expected = run_tensors(kiln, checkpoint.artifact, tensors)["logits"]
    assert np.array_equal(run_tensors(kiln, artifact, tensors)["logits"], expected)
