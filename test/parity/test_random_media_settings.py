"""Models of images and speech, saved with random settings, answer as their pipelines do."""

import json
import random

import pytest
import transformers
from oracle import FP32_TOLERANCE

from harness.signals import (
    RATE,
    WHISPER_IDS,
    edit_json,
    random_image,
    save_vit,
    save_wav2vec2,
    save_whisper,
    sound,
    write_sound,
)

IDS = WHISPER_IDS
ACTIVATIONS = ["gelu", "relu", "gelu_new"]

# The values that each key may be changed to.
VIT_CONFIG = {
    "hidden_act": ACTIVATIONS,
    "layer_norm_eps": [1e-3],
    "qkv_bias": [False],
    "patch_size": [4, 6],
    "num_labels": [1, 2, 9],
    "problem_type": ["multi_label_classification"],
}
IMAGE_PROCESSOR = {
    "resample": [1, 2, 3],
    "do_rescale": [False],
    "rescale_factor": [0.005],
    "do_normalize": [False],
    "image_mean": [0.3, [0.485, 0.456, 0.406]],
    "image_std": [0.7, [0.229, 0.224, 0.225]],
    "do_convert_rgb": [True, False],
    "do_pad": [True],
}
CROPS = [
    {"size": 24, "do_center_crop": False},
    {"size": {"height": 30, "width": 27}, "do_center_crop": True, "crop_size": 24},
    {"size": {"shortest_edge": 29}, "do_center_crop": True, "crop_size": [24, 24]},
    {"size": 19, "default_to_square": False, "do_center_crop": True, "crop_size": 24},
    {"do_resize": False, "do_center_crop": True, "crop_size": 24},
]
WAV2VEC2_CONFIG = {
    "hidden_act": ACTIVATIONS,
    "layer_norm_eps": [1e-3],
    "conv_bias": [True],
    "do_stable_layer_norm": [True],
    "feat_extract_norm": ["layer"],
    "num_conv_pos_embeddings": [5, 12],
    "conv_stride": [[4, 3, 2]],
}
WAV2VEC2_EXTRACTOR = {
    "do_normalize": [False],
    "sampling_rate": [8000],
    "return_attention_mask": [True],
    "padding_value": [1.0],
    "padding_side": ["left"],
}
CTC_TOKENIZER = {
    "do_lower_case": [True],
    "word_delimiter_token": [" "],
    "replace_word_delimiter_char": ["_"],
    "pad_token": ["<s>"],
    "clean_up_tokenization_spaces": [True],
    "model_max_length": [8],
}
WHISPER_CONFIG = {
    "activation_function": ACTIVATIONS,
    "scale_embedding": [True],
    "num_mel_bins": [12],
    "max_target_positions": [44],
    "forced_decoder_ids": [[[1, IDS["fr"]], [2, IDS["translate"]], [3, IDS["notimestamps"]]]],
}
WHISPER_EXTRACTOR = {"n_fft": [256, 330], "return_attention_mask": [True]}
GENERATION = {
    "num_beams": [1, 2, 4],
    "length_penalty": [0.0, 0.5, 2.0],
    "early_stopping": [True, "never"],
    "max_length": [11, 20],
    "max_new_tokens": [7, 25],
    "min_length": [9],
    "min_new_tokens": [6],
    "do_sample": [True],
    "language": ["german", "<|fr|>"],
    "task": ["translate", "transcribe"],
    "forced_decoder_ids": [None, [[1, IDS["de"]]], [[1, None], [2, IDS["translate"]]]],
    "suppress_tokens": [None, [4, 9]],
    "begin_suppress_tokens": [None],
    "return_timestamps": [True],
    "max_initial_timestamp_index": [None, 0],
}
# Settings that the pipeline follows and Kiln may refuse. One directory in twenty gets one.
RARE_IMAGE_PROCESSOR = {"resample": [0, 4, 5]}
RARE_CTC_TOKENIZER = {"word_delimiter_token": [None]}
RARE_WHISPER = {"repetition_penalty": [1.3], "no_repeat_ngram_size": [2], "bad_words_ids": [[[4]]]}


def draw(rng, choices, rare=None):
    drawn = {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.35}
    if rare and rng.random() < 0.05:
        key = rng.choice(list(rare))
        drawn[key] = rng.choice(rare[key])
    return drawn


def save_classifier(rng, directory, maker):
    architecture = f"{maker}ForImageClassification"
    save_vit(directory, architecture, image_size=24, **draw(rng, VIT_CONFIG))
    kind = getattr(transformers, f"{rng.choice([maker, 'ViT', 'DeiT'])}ImageProcessorPil")
    settings = rng.choice(CROPS) | draw(rng, IMAGE_PROCESSOR, RARE_IMAGE_PROCESSOR)
    kind(**settings).save_pretrained(directory)


def save_ctc(rng, directory):
    save_wav2vec2(directory, **draw(rng, WAV2VEC2_CONFIG))
    vocabulary = str(directory / "vocab.json")
    tokenizer = transformers.Wav2Vec2CTCTokenizer(
        vocabulary, **draw(rng, CTC_TOKENIZER, RARE_CTC_TOKENIZER)
    )
    extractor = transformers.Wav2Vec2FeatureExtractor(**draw(rng, WAV2VEC2_EXTRACTOR))
    transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(directory)


def save_transcriber(rng, directory):
    model, processor = save_whisper(directory, **draw(rng, WHISPER_CONFIG))
    extractor = transformers.WhisperFeatureExtractor(
        model.config.num_mel_bins, chunk_length=2, **draw(rng, WHISPER_EXTRACTOR)
    )
    transformers.WhisperProcessor(extractor, processor.tokenizer).save_pretrained(directory)
    # `save_pretrained` rejects some of these, such as a length penalty without beams.
    edit_json(directory / "generation_config.json", **draw(rng, GENERATION, RARE_WHISPER))


def assert_same_classes(kiln, artifact, directory):
    pipeline = transformers.pipeline("image-classification", str(directory))
    for size in [(61, 40), (17, 33)]:
        path = str(directory / "image.png")
        random_image(*size).save(path)
        [best], [answer] = pipeline(path, top_k=1), kiln.answer(artifact, [{"image": path}])
        assert answer["label"] == best["label"]
        assert answer["score"] == pytest.approx(best["score"], abs=FP32_TOLERANCE)


def assert_same_texts(kiln, artifact, directory, lengths):
    pipeline = transformers.pipeline("automatic-speech-recognition", str(directory))
    rate = pipeline.feature_extractor.sampling_rate
    clips = [sound(length / RATE, seed=length) for length in lengths]
    rows = [write_sound(directory / f"{len(c)}.wav", c, rate, subtype="FLOAT") for c in clips]
    # Without a setting, the pipeline has five beams where `generate` and Kiln have one.
    generation = directory / "generation_config.json"
    is_greedy = generation.exists() and "num_beams" not in json.loads(generation.read_text())
    search = {"num_beams": 1} if is_greedy else {}
    expected = [answer["text"] for answer in pipeline(clips, **search)]
    assert [answer["text"] for answer in kiln.answer(artifact, rows)] == expected


def is_followed(kiln, seed, directory):
    """Whether Kiln compiles the model. If so it must agree, and if not it must name a setting."""
    rng = random.Random(seed)
    family = ["Whisper", "ViT", "Wav2Vec2", "Whisper", "DeiT", "Whisper"][seed % 6]
    if family == "Whisper":
        save_transcriber(rng, directory)
    elif family == "Wav2Vec2":
        save_ctc(rng, directory)
    else:
        save_classifier(rng, directory, family)
    artifact = directory / "a.pef"
    flags = ("--inference", "--model_name_or_path", directory, "-o", artifact)
    process = kiln("compile", *flags, status=None)
    if process.returncode != 0:
        named = [path for path in directory.glob("*.json") if path.name in process.stderr]
        keys = [key for path in named for key in json.loads(path.read_text())]
        assert process.returncode == 2, process.stderr
        assert any(f"{key} is " in process.stderr for key in keys), process.stderr
        return False
    if family == "Whisper":
        assert_same_texts(kiln, artifact, directory, [9000, 30000, 70000])
    elif family == "Wav2Vec2":
        assert_same_texts(kiln, artifact, directory, [2000, 5555])
    else:
        assert_same_classes(kiln, artifact, directory)
    return True


@pytest.mark.parametrize("count", [6, pytest.param(60, marks=pytest.mark.full)])
def test_random_settings_are_followed_or_refused(kiln, tmp_path, count):
    refused = [seed for seed in range(count) if not is_followed(kiln, seed, tmp_path / str(seed))]
    assert len(refused) <= count // 10, refused
