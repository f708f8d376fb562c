"""BPE, Unigram and MPNet's WordPiece give the ids and offsets of `AutoTokenizer`."""

import json
import shutil

import pytest

from harness.tokenizer_files import (
    PIECES,
    WRITERS,
    write_byte_pairs,
    write_config,
    write_gemma,
    write_sentencepiece,
    write_spm_model,
)
from harness.tokens import TRAPS, assert_agree, edit_json, mixed_rows

ROBERTA, XLM_ROBERTA = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
HUB_MODELS = [
    ROBERTA,
    XLM_ROBERTA,
    "sentence-transformers/all-mpnet-base-v2",
    pytest.param(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", marks=pytest.mark.full
    ),
    pytest.param("openai/whisper-tiny", marks=pytest.mark.full),
]


def assert_agree_in_every_form(kiln, directory):
    """The older files; then tokenizer.json, under its own class and under the generic one."""
    import transformers

    rows = mixed_rows(PIECES, 400)
    assert_agree(kiln, directory, rows)
    saved = directory / "saved"
    transformers.AutoTokenizer.from_pretrained(directory).save_pretrained(saved)
    assert_agree(kiln, saved, rows)
    generic = {"tokenizer_class": "PreTrainedTokenizerFast"}
    edit_json(saved / "tokenizer_config.json", lambda config: config.update(generic))
    assert_agree(kiln, saved, rows)
    return saved


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"add_prefix_space": True},
        {"trim_offsets": False},
        {"mask_token": {"content": "<mask>", "lstrip": True, "__type": "AddedToken"}},
    ],
    ids=["plain", "prefix", "untrimmed", "mask"],
)
def test_byte_pairs(kiln, tmp_path, config):
    write_config(write_byte_pairs(tmp_path), "RobertaTokenizer", **config)
    assert_agree_in_every_form(kiln, tmp_path)


@pytest.mark.parametrize("tokenizer_class", ["XLMRobertaTokenizer", "CamembertTokenizer"])
def test_unigram(kiln, tmp_path, tokenizer_class):
    write_config(write_sentencepiece(tmp_path), tokenizer_class)
    assert_agree_in_every_form(kiln, tmp_path)


@pytest.mark.parametrize(
    ("options", "config"),
    [
        ({}, {}),
        ({}, {"do_lower_case": True, "split_by_punct": True}),
        ({}, {"add_prefix_space": False, "split_by_punct": True}),
        (
            {"normalization_rule_name": "identity"},
            {"do_lower_case": True, "add_prefix_space": None},
        ),
        ({"unk_piece": "<unk>", "control_symbols": ["<s>"]}, {"unk_id": 7}),
    ],
    ids=["plain", "uncased", "no prefix", "no character map", "other pieces"],
)
def test_deberta(kiln, tmp_path, options, config):
    write_config(write_spm_model(tmp_path, **options), "DebertaV2Tokenizer", **config)
    assert_agree_in_every_form(kiln, tmp_path)


@pytest.mark.parametrize("config", [{}, {"unk_id": 7}], ids=str)
def test_deberta_without_a_piece_for_its_unknown_token(kiln, tmp_path, config):
    import transformers

    write_config(write_spm_model(tmp_path, unk_piece="<unk>"), "DebertaV2Tokenizer")
    transformers.AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    write_config(tmp_path, "DebertaV2Tokenizer", **config)
    assert_agree(kiln, tmp_path, mixed_rows(PIECES, 50))


def test_unigram_as_version_4_converted_it(kiln, tmp_path):
    import transformers

    write_config(write_sentencepiece(tmp_path), "XLMRobertaTokenizer")
    transformers.AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)

    def convert(pipeline):
        strip = {"type": "Strip", "strip_left": False, "strip_right": True}
        replace = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"}
        steps = [pipeline["normalizer"], strip, replace]
        pipeline["normalizer"] = {"type": "Sequence", "normalizers": steps}
        pipeline["pre_tokenizer"] = pipeline["pre_tokenizer"]["pretokenizers"][1]

    edit_json(tmp_path / "tokenizer.json", convert)
    for tokenizer_class in ["XLMRobertaTokenizer", "PreTrainedTokenizerFast"]:
        assert_agree(kiln, write_config(tmp_path, tokenizer_class), mixed_rows(PIECES, 400))


@pytest.mark.parametrize("model_type", WRITERS)
def test_the_model_type_implies_the_class(kiln, tmp_path, model_type):
    WRITERS[model_type](tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert_agree(kiln, tmp_path, mixed_rows(PIECES, 50))


@pytest.mark.parametrize(
    ("write", "tokenizer_class"),
    [
        (write_sentencepiece, "DebertaV2Tokenizer"),
        (write_spm_model, "XLMRobertaTokenizer"),
        (write_byte_pairs, "GemmaTokenizer"),
    ],
)
def test_the_vocabulary_file_of_another_class(kiln, tmp_path, write, tokenizer_class):
    """`transformers` does not look for such a file, and builds a tokenizer with no vocabulary."""
    write_config(write(tmp_path), tokenizer_class)
    command = ("tokenize", "--tokenizer_name", tmp_path, "--input", "-")
    kiln.fails(*command, saying=[f'tokenizer_class is "{tokenizer_class}"', "no tokenizer.json"])


def test_mpnet(kiln, tmp_path):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "[UNK]", *"abcdefg<>", "##a", "##b", "<mask>"]
    (tmp_path / "vocab.txt").write_text("".join(token + "\n" for token in tokens))
    assert_agree_in_every_form(kiln, write_config(tmp_path, "MPNetTokenizer"))


STRIPPING = {"content": "<|endoftext|>", "lstrip": True, "rstrip": True, "normalized": True}
DECODER_CONFIGS = {
    "plain": {},
    "surrounded": {"add_bos_token": True, "add_eos_token": True},
    "prefix": {"add_prefix_space": True, "padding_side": "left"},
    "flags": {
        "added_tokens_decoder": {
            "900": STRIPPING,
            "901": STRIPPING | {"content": "<eos>", "single_word": True},
            "902": STRIPPING | {"content": "<bos>", "special": True},
        },
        "additional_special_tokens": ["<eos>"],
    },
}


@pytest.mark.parametrize("config", DECODER_CONFIGS)
@pytest.mark.parametrize(
    ("write", "tokenizer_class"),
    [
        (write_byte_pairs, "GPT2Tokenizer"),
        (write_byte_pairs, "Qwen2Tokenizer"),
        (write_gemma, "GemmaTokenizer"),
    ],
)
def test_classes_of_decoder_models(kiln, tmp_path, write, tokenizer_class, config):
    write_config(write(tmp_path), tokenizer_class, **DECODER_CONFIGS[config])
    assert_agree_in_every_form(kiln, tmp_path)


def test_qwen_keeps_the_stored_post_processor(kiln, tmp_path):
    """Qwen3-Embedding appends its end token in this way, which is not its `eos_token`."""
    import transformers
    from tokenizers import processors

    write_config(write_byte_pairs(tmp_path), "Qwen2Tokenizer", eos_token="</s>")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    end = (tokenizer.pad_token, tokenizer.pad_token_id)
    template = processors.TemplateProcessing(f"$A {end[0]}", f"$A $B {end[0]}", [end])
    steps = [processors.ByteLevel(trim_offsets=False), template]
    tokenizer.backend_tokenizer.post_processor = processors.Sequence(steps)
    tokenizer.save_pretrained(tmp_path)
    flags = {"add_bos_token": False, "add_eos_token": False}
    edit_json(tmp_path / "tokenizer_config.json", lambda config: config.update(flags))
    assert transformers.AutoTokenizer.from_pretrained(tmp_path)("a").input_ids[-1] == end[1]
    assert_agree(kiln, tmp_path, mixed_rows(PIECES, 100))


def test_the_prefix_of_whisper(kiln, hub_model, tmp_path):
    directory = shutil.copytree(
        hub_model("openai/whisper-tiny", weights=False), tmp_path / "whisper"
    )
    prefix = {"language": "French", "task": "translate", "predict_timestamps": True}
    edit_json(directory / "tokenizer_config.json", lambda config: config.update(prefix))
    assert_agree(kiln, directory, mixed_rows(PIECES, 20))


def test_a_very_long_word(kiln, tmp_path):
    write_config(write_byte_pairs(tmp_path), "RobertaTokenizer")
    assert_agree(kiln, tmp_path, [("theing" * 20_000,), (" " * 50_000 + TRAPS[0],)])


@pytest.mark.parametrize("name", HUB_MODELS)
def test_hub_tokenizer(kiln, hub_model, name):
    assert_agree(kiln, hub_model(name, weights=False), mixed_rows(PIECES))


@pytest.mark.full
@pytest.mark.parametrize("name", [ROBERTA, XLM_ROBERTA])
def test_hub_tokenizer_from_older_files(kiln, hub_model, tmp_path, name):
    import huggingface_hub

    shutil.copy(hub_model(name, weights=False) / "config.json", tmp_path)
    for file in ["vocab.json", "merges.txt"] if name == ROBERTA else ["sentencepiece.bpe.model"]:
        shutil.copy(huggingface_hub.hf_hub_download(name, file), tmp_path)
    assert_agree(kiln, tmp_path, mixed_rows(PIECES))


@pytest.mark.full
@pytest.mark.parametrize("name", [ROBERTA, XLM_ROBERTA])
def test_every_character(kiln, hub_model, name):
    codes = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]
    texts = [f"a{chr(code)}1{chr(code)}\u0301." for code in codes]
    rows = [(" ".join(texts[first : first + 50]),) for first in range(0, len(texts), 50)]
    assert_agree(kiln, hub_model(name, weights=False), rows)


@pytest.mark.full
@pytest.mark.parametrize("name", HUB_MODELS[:3])
def test_datasets(kiln, hub_model, kiln_data, name):
    texts = []
    for path in sorted(kiln_data.glob("*/*")):
        if path.suffix in {".tsv", ".csv", ".txt", ".conll"}:
            lines = path.read_text(encoding="utf-8").split("\n")
            texts += ["\n".join(lines[first : first + 20]) for first in range(0, len(lines), 20)]
        elif path.parent.name in {"squad", "xquad"}:
            for article in json.loads(path.read_text(encoding="utf-8"))["data"]:
                for paragraph in article["paragraphs"]:
                    texts += [paragraph["context"], *(qa["question"] for qa in paragraph["qas"])]
    assert_agree(kiln, hub_model(name, weights=False), [(text,) for text in dict.fromkeys(texts)])
