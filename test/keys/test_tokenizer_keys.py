"""Every key, type of step and class that the installed tokenizer libraries know has a row."""

import json
import re

import pytest
import tokenizers
import transformers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors
from transformers.models.auto import tokenization_auto

from harness.checkpoints import write_tokenizer
from harness.key_tables import (
    DIRECTORY,
    assert_listed,
    keys_read,
    listed_keys,
    load_topic,
    parameters_of,
)

TABLES = load_topic("tokenizers")
STAGES = {
    "normalizer": normalizers.Normalizer,
    "pre_tokenizer": pre_tokenizers.PreTokenizer,
    "model": models.Model,
    "post_processor": processors.PostProcessor,
    "decoder": decoders.Decoder,
}
# What the steps cannot be made without.
ARGUMENTS = {
    "Sequence": [[]],
    "Replace": ["a", "b"],
    "Prepend": ["a"],
    "Precompiled": [b"\4\0\0\0\0\0\0\0"],
    "Split": ["a", "removed"],
    "CharDelimiterSplit": ["a"],
    "BertProcessing": [("a", 0), ("a", 0)],
    "RobertaProcessing": [("a", 0), ("a", 0)],
    "TemplateProcessing": ["a $A", "$A $B", [("a", 0)]],
}
CLASS_TABLES = {
    "config": ["TokenizersBackend", "GemmaTokenizer"],
    "bert": ["BertTokenizer", "ConvBertTokenizer", "DistilBertTokenizer", "MPNetTokenizer"],
    "deberta_v2": ["DebertaV2Tokenizer"],
    "gpt2": ["GPT2Tokenizer"],
    "qwen2": ["Qwen2Tokenizer"],
    "roberta": ["RobertaTokenizer"],
    "whisper": ["WhisperTokenizer"],
    "xlm_roberta": ["XLMRobertaTokenizer", "CamembertTokenizer"],
}


def settings_of(step_class):
    return json.loads(step_class(*ARGUMENTS.get(step_class.__name__, [])).__getstate__())


@pytest.mark.parametrize("stage", STAGES)
def test_steps(stage):
    step_classes = STAGES[stage].__subclasses__()
    assert len(step_classes) >= 4
    for settings in map(settings_of, step_classes):
        name = f"{stage}.{settings['type']}"
        if name not in TABLES["steps"]["refused"]:
            assert name in TABLES, f"there is no table for {name}"
            assert_listed(TABLES, name, settings)


def test_the_parts_of_tokenizer_json():
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.enable_padding()
    tokenizer.enable_truncation(4)
    tokenizer.add_tokens(["a"])
    stored = json.loads(tokenizer.to_str())
    assert_listed(TABLES, "tokenizer", stored)
    assert_listed(TABLES, "padding", stored["padding"])
    assert_listed(TABLES, "truncation", stored["truncation"])
    assert_listed(TABLES, "added_token", stored["added_tokens"][0])
    template = settings_of(processors.TemplateProcessing)
    for piece in template["single"]:
        assert_listed(TABLES, "template_piece", *piece.values())
    assert_listed(TABLES, "template_token", template["special_tokens"]["a"])


def test_a_token_in_the_config_or_the_map():
    stored = transformers.TokenizersBackend.convert_added_tokens(tokenizers.AddedToken("a"), True)
    assert_listed(TABLES, "added_token", stored)


def test_what_every_class_reads():
    """special_tokens_map.json and the caller's arguments are merged into the same keys."""
    base, backend = transformers.PreTrainedTokenizerBase, transformers.TokenizersBackend
    readers = [
        transformers.AutoTokenizer.from_pretrained,
        base.from_pretrained,
        base._from_pretrained,
        base.__init__,
        backend.convert_to_native_format,
        backend._convert_from_sentencepiece,
        backend.__init__,
    ]
    holders = ("kwargs", "init_kwargs", "local_kwargs", "tokenizer_config")
    keys = set().union(*(keys_read(reader, *holders) for reader in readers))
    assert {"truncation_side", "auto_map", "add_bos_token"} <= keys
    assert_listed(TABLES, "config", keys | set(base.SPECIAL_TOKENS_ATTRIBUTES))


@pytest.mark.parametrize("table", CLASS_TABLES)
def test_what_each_class_reads(table):
    for name in CLASS_TABLES[table]:
        constructor = getattr(transformers, name).__init__
        assert_listed(TABLES, table, parameters_of(constructor) | keys_read(constructor, "kwargs"))


def test_classes():
    exported = [name for name in dir(transformers) if name.endswith(("Tokenizer", "TokenizerFast"))]
    # These are parts of tokenizers, or choose one.
    parts = {f"{kind}Tokenizer" for kind in ["Auto", "Basic", "Character", "Mecab", "Wordpiece"]}
    mapped = filter(None, tokenization_auto.TOKENIZER_MAPPING_NAMES.values())
    assert_listed(TABLES, "classes", {n.removesuffix("Fast") for n in [*exported, *mapped]} - parts)

    checked = {name for names in CLASS_TABLES.values() for name in names} | {"PythonBackend"}
    for name in TABLES["classes"]["followed"]:
        assert tokenization_auto.tokenizer_class_from_name(name).__name__ in checked


def refuses_the_class(kiln, directory):
    process = kiln("tokenize", "--tokenizer_name", directory, "--input", "-", status=None)
    return "one of the classes" in process.stderr or "tokenizer_class is missing" in process.stderr


def test_kiln_follows_the_table_of_classes(kiln, tmp_path):
    write_tokenizer(tmp_path)
    for name in sorted(listed_keys(TABLES, "classes")):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name}))
        assert refuses_the_class(kiln, tmp_path) == (name in TABLES["classes"]["refused"]), name


def test_the_class_of_each_model_type():
    """The tables of AutoTokenizer.cpp are those of `AutoTokenizer`."""
    source = (DIRECTORY.parents[1] / "tokenizer/AutoTokenizer.cpp").read_text()

    def read_table(name):
        table = source.split(f"{name}[] =")[1].split(";")[0]
        rows = [re.findall(r'"(.*?)"', row) for row in table.split("},")]
        return {kind: row[0] for row in rows for kind in "".join(row[1:]).split()}

    def resolve(name):
        followed = name.removesuffix("Fast") in TABLES["classes"]["followed"]
        return tokenization_auto.tokenizer_class_from_name(name) if followed else None

    usual, imposed = read_table("defaultClasses"), read_table("forcedClasses")
    for kind, name in tokenization_auto.TOKENIZER_MAPPING_NAMES.items():
        overrides = kind in tokenization_auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS
        assert (kind in imposed) == (overrides or name == "TokenizersBackend"), kind
        assert resolve((usual | imposed).get(kind, "")) is resolve(name or ""), kind
