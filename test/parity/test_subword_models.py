"""Byte-level BPE, Unigram and MPNet's WordPiece give the ids and offsets of `AutoTokenizer`."""

import io
import json
import shutil

import pytest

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
PIECES = ["<s>", "</s>", "<mask>", "<MASK>", "<unk>", "<pad>", "<s>NOTUSED", "▁", "Ġ", "  "]
PIECES += ["'s", "'ll", "'T", " the", "ing", "2024", "½", "ｶﾞ", "㍿", "\r\n", "\u200d", "\ufe0f"]
CORPUS = [text for row in mixed_rows(PIECES[7:], 300) for text in row]


def write_config(directory, tokenizer_class, **config):
    config = {"tokenizer_class": tokenizer_class, **config}
    (directory / "tokenizer_config.json").write_text(json.dumps(config))
    return directory


def write_byte_pairs(directory):
    import tokenizers

    tokenizer = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(CORPUS, 900, 1, False, specials)
    tokenizer.save_model(str(directory))
    return directory


def write_sentencepiece(directory):
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS[:300]),
        model_writer=model,
        vocab_size=1500,
        character_coverage=0.98,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
    )
    (directory / "sentencepiece.bpe.model").write_bytes(model.getvalue())
    return directory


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


def test_camembert_is_known_by_its_model_type(kiln, tmp_path):
    (write_sentencepiece(tmp_path) / "config.json").write_text('{"model_type": "camembert"}')
    assert_agree(kiln, tmp_path, mixed_rows(PIECES, 50))


def test_mpnet(kiln, tmp_path):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "[UNK]", *"abcdefg<>", "##a", "##b", "<mask>"]
    (tmp_path / "vocab.txt").write_text("".join(token + "\n" for token in tokens))
    assert_agree_in_every_form(kiln, write_config(tmp_path, "MPNetTokenizer"))


@pytest.mark.parametrize("config", [{}, {"add_bos_token": True, "add_eos_token": True}], ids=str)
def test_gpt2(kiln, tmp_path, config):
    write_config(write_byte_pairs(tmp_path), "GPT2Tokenizer", **config)
    assert_agree_in_every_form(kiln, tmp_path)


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
