"""`kiln tokenize` gives the ids, types and offsets of `AutoTokenizer`."""

import json
import string

import pytest

from harness.checkpoints import VOCABULARY
from harness.tokens import LETTERS, assert_agree, edit_json, mixed_rows

HUB_MODELS = ["distilbert/distilbert-base-cased-distilled-squad", "google-bert/bert-base-uncased"]


def write_vocabulary(directory, letters=LETTERS, **config):
    tokens = [*VOCABULARY, *(p + c for c in string.ascii_uppercase + letters for p in ("", "##"))]
    text = "".join(token + "\n" for token in dict.fromkeys(tokens))
    (directory / "vocab.txt").write_text(text, encoding="utf-8")
    config = {"tokenizer_class": "BertTokenizer", **config}
    (directory / "tokenizer_config.json").write_text(json.dumps(config))
    return directory


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"do_lower_case": False},
        {"do_lower_case": True, "strip_accents": False},
        {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False},
    ],
    ids=str,
)
def test_vocabulary_and_config(kiln, tmp_path, config):
    assert_agree(kiln, write_vocabulary(tmp_path, **config), mixed_rows())


def test_every_character(kiln, tmp_path):
    """The vocabulary has every character, so a wrong mapping cannot hide behind [UNK]."""
    planes = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200), 0xF0000, 0x10FFFF]
    characters = [chr(code) for code in planes]
    letters = "".join(c for c in characters if not c.isspace() and c > "\x7f")
    texts = [f"a{c}\U0001d165a" for c in characters]
    rows = [(" ".join(texts[first : first + 50]),) for first in range(0, len(texts), 50)]
    assert_agree(kiln, write_vocabulary(tmp_path, letters + LETTERS), rows)


@pytest.mark.parametrize("tokenizer_class", ["BertTokenizer", "PreTrainedTokenizerFast"])
def test_added_tokens_in_tokenizer_json(kiln, tmp_path, tokenizer_class):
    import transformers
    from tokenizers import AddedToken

    tokenizer = transformers.AutoTokenizer.from_pretrained(write_vocabulary(tmp_path))
    added = [
        AddedToken("<l>", lstrip=True, normalized=False),
        AddedToken("<r>", rstrip=True, normalized=False),
        AddedToken("<r>x", normalized=False),
        AddedToken("Word", single_word=True),
        AddedToken("CAFÉ au", lstrip=True, rstrip=True),
        AddedToken("中文"),
        AddedToken('"vocab": {'),
    ]
    tokenizer.add_tokens(added)
    tokenizer.backend_tokenizer.enable_truncation(5)
    tokenizer.backend_tokenizer.enable_padding(length=7)
    directory = tmp_path / "saved"
    tokenizer.save_pretrained(directory)
    # BERT's class takes its casing from here, and the generic class from tokenizer.json.
    settings = {"tokenizer_class": tokenizer_class, "do_lower_case": False}
    edit_json(directory / "tokenizer_config.json", lambda config: config.update(settings))
    assert_agree(kiln, directory, mixed_rows([*map(str, added), "word", "cafe au"]))


def test_added_tokens_in_older_files(kiln, tmp_path):
    size = len((write_vocabulary(tmp_path) / "vocab.txt").read_bytes().splitlines())
    (tmp_path / "added_tokens.json").write_text(json.dumps({"Zed": size + 1, "covid": size}))
    (tmp_path / "special_tokens_map.json").write_text(json.dumps({"mask_token": "<Mask>"}))
    pieces = ["Zed", "zed", "COVID", "<Mask>", "<mask>", "[MASK]"]
    assert_agree(kiln, tmp_path, mixed_rows(pieces, 300))

    listed = {"added_tokens_decoder": {size: {"content": "Zed", "normalized": False}}}
    edit_json(tmp_path / "tokenizer_config.json", lambda config: config.update(listed))
    assert_agree(kiln, tmp_path, mixed_rows(pieces, 300))


@pytest.mark.parametrize("name", HUB_MODELS)
def test_hub_tokenizer(kiln, hub_model, name):
    assert_agree(kiln, hub_model(name, weights=False), mixed_rows())


@pytest.mark.parametrize("name", HUB_MODELS)
@pytest.mark.parametrize(
    "file", ["squad/dev-v1.1.json", "xquad/xquad.de.json", "xquad/xquad.zh.json"]
)
def test_dataset(kiln, hub_model, kiln_data, name, file):
    rows = []
    for article in json.loads((kiln_data / file).read_text(encoding="utf-8"))["data"]:
        for paragraph in article["paragraphs"]:
            questions = [entry["question"] for entry in paragraph["qas"]]
            rows += [(questions[0], paragraph["context"]), *((q,) for q in questions[1:])]
    assert_agree(kiln, hub_model(name, weights=False), rows)


def test_bad_lines_keep_their_place(kiln, tmp_path):
    lines = '{"id": 1, "text": "a"}\n{"text": 5}\n{"text": "b"}\n'
    arguments = ("tokenize", "--tokenizer_name", write_vocabulary(tmp_path), "--input", "-")
    process = kiln.fails(*arguments, input=lines, saying="standard input:2")
    first, second, third = map(json.loads, process.stdout.splitlines())
    assert (first["id"], second["line"], third["offsets"]) == (1, 2, [[0, 0], [0, 1], [0, 0]])
