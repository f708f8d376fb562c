"""Random checkpoints for images and sound, and images and audio to give them."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

SIZES = {
    "hidden_size": 40,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "intermediate_size": 72,
}
LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ETAONIH'"]
RATE = 16000
# Whisper's windows are 2 s here, of 100 rows, and its special tokens follow the 256 bytes.
WHISPER_TOKENS = ["endoftext", "startoftranscript", "en", "fr", "de", "translate", "transcribe"]
WHISPER_TOKENS += ["startofprev", "notimestamps"]
WHISPER_IDS = {name: 256 + index for index, name in enumerate(WHISPER_TOKENS)}


def randomize(model, seed=0):
    """Gives every parameter a size at which it matters."""
    import torch

    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        mean, deviation = 0.0, 0.3
        if name.endswith("original0") or ("norm" in name and name.endswith("weight")):
            mean = 1.0
        elif name.endswith(("weight", "original1")) and "embed_" not in name:
            deviation = 1.3 / parameter[0].numel() ** 0.5
        parameter.data.normal_(mean, deviation, generator=generator)
    return model.eval()


def save_vit(directory, architecture="ViTForImageClassification", processor=None, **settings):
    """A classifier of images, 21 x 28 unless `settings` differ. Returns the model."""
    import transformers

    kind = getattr(transformers, architecture)
    settings = {**SIZES, "image_size": [21, 28], "patch_size": 7, "num_labels": 5, **settings}
    model = randomize(kind(kind.config_class(**settings, attn_implementation="eager")))
    model.save_pretrained(directory)
    processor = processor or {"size": {"height": 21, "width": 28}, "do_center_crop": False}
    (directory / "preprocessor_config.json").write_text(json.dumps(processor))
    return model


def save_wav2vec2(directory, **settings):
    """A CTC model with a frame for each 20 samples. Returns the model and its processor."""
    import transformers

    convs = {"conv_dim": [19, 32, 23], "conv_kernel": [10, 3, 2], "conv_stride": [5, 2, 2]}
    places = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 4}
    settings = {**SIZES, **convs, **places, "vocab_size": len(LETTERS), **settings}
    config = transformers.Wav2Vec2Config(**settings, attn_implementation="eager")
    model = randomize(transformers.Wav2Vec2ForCTC(config))
    model.save_pretrained(directory)
    (directory / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(LETTERS)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(directory / "vocab.json"))
    processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
    processor.save_pretrained(directory)
    return model, processor


def save_whisper(directory, **settings):
    """Returns the model and its processor. `settings` go to its config."""
    import tokenizers
    import torch
    import transformers

    start, end = WHISPER_IDS["startoftranscript"], WHISPER_IDS["endoftext"]
    ids = {"decoder_start_token_id": start, "bos_token_id": end, "eos_token_id": end}
    ids["pad_token_id"] = end
    stack = {"layers": 2, "attention_heads": 2, "ffn_dim": 56}
    sizes = {
        f"{side}_{key}": size for side in ["encoder", "decoder"] for key, size in stack.items()
    }
    sizes |= {"num_mel_bins": 17, "d_model": 64}
    sizes |= {"max_source_positions": 100, "max_target_positions": 37}
    config = transformers.WhisperConfig(
        vocab_size=256 + len(WHISPER_TOKENS) + 101,
        begin_suppress_tokens=None,
        attn_implementation="eager",
        **sizes | ids | settings,
    )
    model = randomize(transformers.WhisperForConditionalGeneration(config))
    # Otherwise a token's own embedding outweighs all else, and the text is one letter repeated.
    decoder = model.model.decoder
    words, places = decoder.embed_tokens.weight.data, decoder.embed_positions.weight.data
    words *= 0.3
    places *= 5
    # Without timestamps the text should be words, and its end should grow likelier as it goes on.
    words[end + 1 :] *= 0.6
    places += 0.8 * torch.arange(len(places)).clamp(max=37)[:, None] * words[end]
    model.generation_config = transformers.GenerationConfig(
        max_length=37,
        suppress_tokens=[*range(0, 94, 3), *range(94, 256)],
        begin_suppress_tokens=[220, end],
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": WHISPER_IDS[code] for code in ["en", "fr", "de"]},
        task_to_id={task: WHISPER_IDS[task] for task in ["translate", "transcribe"]},
        forced_decoder_ids=[[1, None], [2, WHISPER_IDS["transcribe"]]],
        no_timestamps_token_id=WHISPER_IDS["notimestamps"],
        prev_sot_token_id=WHISPER_IDS["startofprev"],
        max_initial_timestamp_index=10,
        **ids,
    )
    model.save_pretrained(directory)
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    specials = [f"<|{name}|>" for name in WHISPER_TOKENS]
    vocabulary = {token: i for i, token in enumerate(alphabet + specials)}
    tokenizer = transformers.WhisperTokenizer(vocabulary, [], extra_special_tokens=specials[1:])
    extractor = transformers.WhisperFeatureExtractor(
        feature_size=config.num_mel_bins, chunk_length=2
    )
    processor = transformers.WhisperProcessor(extractor, tokenizer)
    processor.save_pretrained(directory)
    return model, processor


def edit_json(path, **changes):
    """Sets keys of a JSON file's object. The value `...` removes a key."""
    values = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in values.items() if value is not ...}))


def write_sound(path, samples, rate=RATE, **options):
    """Returns the row that names the file."""
    import soundfile

    soundfile.write(path, samples, rate, **options)
    return {"audio": str(path)}


def random_image(width, height, seed=0):
    """Noise on a gradient, so that a wrong filter and a wrong turn both show."""
    from PIL import Image

    ramp = np.add.outer(np.linspace(0, 110, height), np.linspace(0, 50, width))[..., None]
    noise = np.random.default_rng(seed).integers(96, size=(height, width, 3))
    return Image.fromarray((ramp + noise).astype(np.uint8))


def sound(seconds, rate=RATE, seed=0):
    """Tones that swell and fade, over noise."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate))[:, None] / rate
    tones = np.sin(time * random.uniform(600, 20000, 6)) * np.sin(time * random.uniform(2, 9, 6))
    return (0.1 * tones.sum(1) + 0.02 * random.standard_normal(len(time))).astype(np.float32)


def run_tensors(kiln, artifact, tensors, *flags, **options):
    """The tensors that `kiln run` writes for these."""
    with tempfile.TemporaryDirectory() as directory:
        given, written = Path(directory, "in.safetensors"), Path(directory, "out.safetensors")
        safetensors.numpy.save_file({k: np.ascontiguousarray(v) for k, v in tensors.items()}, given)
        files = ("--input_tensors", given, "--output_tensors", written)
        kiln("run", "-p", artifact, *files, *flags, **options)
        return safetensors.numpy.load_file(written)


def attention_operands(dumps):
    """How many projections the attentions take after fusion, in the IR that a compile dumped.
    Those that read a decoder's cache are left out."""
    [path] = dumps.glob("*-fuse-qkv.mlir")
    found = re.findall(r"graph\.attention (.*?) within(.*)", path.read_text())
    return {operands.count("%") for operands, rest in found if not re.search(r"tensor<\d", rest)}


def run_torch(model, tensors):
    import torch

    with torch.inference_mode():
        return model(**{name: torch.from_numpy(value) for name, value in tensors.items()})
