"""Every key that `transformers` reads from a processor's files or a generation config has a row."""

import pytest
import transformers
from transformers import (
    feature_extraction_utils,
    image_processing_base,
    tokenization_python,
    tokenization_utils_base,
)
from transformers.generation import GenerationMixin, WhisperTimeStampLogitsProcessor
from transformers.models.whisper import generation_whisper

from harness.key_tables import assert_listed, keys_read, load_topic, parameters_of


def public(names):
    return {name for name in names if not name.startswith("_")}


def settings_of(kind):
    """The plain values among the attributes of a class and its bases."""
    plain = (bool, int, float, str, list, tuple, dict)
    return public(name for name in dir(kind) if isinstance(vars_of(kind).get(name), plain))


def vars_of(kind):
    return {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}


def image_keys():
    keys = keys_read(transformers.AutoImageProcessor, "config_dict")
    for name in ["ViT", "DeiT", "Bit", "CLIP", "Siglip"]:
        kind = getattr(transformers, f"{name}ImageProcessorPil")
        keys |= {*kind.valid_kwargs.__annotations__, *settings_of(kind), *kind().to_dict()}
    return keys


def extractor_keys(kind):
    keys = keys_read(transformers.AutoFeatureExtractor, "config_dict")
    keys |= keys_read(transformers.pipelines._maybe_load_ctc_decoder, "config_dict")
    keys |= keys_read(transformers.SequenceFeatureExtractor.__init__, "kwargs")
    return keys | parameters_of(kind) | settings_of(kind) | public(vars(kind()))


def ctc_tokenizer_keys():
    kind = transformers.Wav2Vec2CTCTokenizer
    bases = [tokenization_python.PythonBackend, tokenization_utils_base.PreTrainedTokenizerBase]
    keys = parameters_of(kind) | set(kind.SPECIAL_TOKENS_ATTRIBUTES)
    return keys.union(*(keys_read(base.__init__, "kwargs") for base in bases))


def common_generation_keys():
    kind = transformers.GenerationConfig
    return set(vars(kind())) | keys_read(kind.__init__, "kwargs")


def whisper_generation_keys():
    keys = keys_read(generation_whisper, "generation_config")
    keys |= keys_read(WhisperTimeStampLogitsProcessor, "generate_config", "whisper_generate_config")
    keys |= keys_read(transformers.AutomaticSpeechRecognitionPipeline, "generation_config")
    # Of what `generate` reads, the private names are its own notes and never come from a file.
    keys |= public(keys_read(GenerationMixin, "generation_config"))
    return keys | common_generation_keys()


def processor_keys():
    loaders = [image_processing_base, feature_extraction_utils]
    return set().union(*(keys_read(loader, "processor_dict") for loader in loaders))


def keys_in_model_config():
    loaders = [transformers.AutoImageProcessor, transformers.AutoFeatureExtractor]
    # The table of the model's architecture refuses auto_map.
    return set().union(*(keys_read(loader, "config") for loader in loaders)) - {"auto_map"}


DERIVED = {
    "processors.processor": processor_keys,
    "processors.model_config": keys_in_model_config,
    "processors.image": image_keys,
    "processors.wav2vec2": lambda: extractor_keys(transformers.Wav2Vec2FeatureExtractor),
    "processors.whisper": lambda: extractor_keys(transformers.WhisperFeatureExtractor),
    "processors.ctc_tokenizer": ctc_tokenizer_keys,
    "generation.common": common_generation_keys,
    "generation.whisper": whisper_generation_keys,
}


@pytest.mark.parametrize("table", DERIVED)
def test_every_key_has_a_row(table):
    topic, name = table.split(".")
    assert_listed(load_topic(topic), name, DERIVED[table]())


@pytest.mark.parametrize(
    ("table", "key"),
    [("processors.image", "default_to_square"), ("generation.whisper", "forced_decoder_ids")],
)
def test_a_deleted_row_is_noticed(table, key):
    topic, name = table.split(".")
    tables = load_topic(topic)
    tables[name]["followed"].remove(key)
    with pytest.raises(AssertionError, match=key):
        assert_listed(tables, name, DERIVED[table]())


def test_the_pipelines_defaults_are_those_that_kiln_has():
    """See runtime/io/model/GenerationConfig.cpp."""
    defaults = transformers.AutomaticSpeechRecognitionPipeline._default_generation_config
    found = {key: value for key, value in defaults.to_diff_dict().items() if "version" not in key}
    assert found == {"num_beams": 5, "max_new_tokens": 256}
