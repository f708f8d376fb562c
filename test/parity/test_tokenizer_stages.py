"""The stages of tokenizer.json, in any combination, give what `tokenizers` gives."""

import json
import random
import unicodedata

import pytest
import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec
from tokenizers import Regex, models, normalizers, pre_tokenizers

from harness import tokenizer_stages as stages
from harness.checkpoints import random_model, save_checkpoint
from harness.tokens import assert_encodes_as, edit_json, mixed_rows

ADDED = ["<a>", "Word", "CAFÉ au", "中文"]
PIECES = [*ADDED, "word", "cafe au", "▁", "  ", "'s", "'LL", "the", " the", "1234567", "''"]
PIECES += ["½", "ｶﾞ", "㍿", "\r\n", "\u017f", "\u212a", "ﬁ", "각"]
ROWS = mixed_rows(PIECES, 60)
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
SEEDS = [*range(150), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(150, 1500))]


@pytest.fixture(scope="module")
def character_map():
    normalizer = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc")
    return NormalizerSpec.FromString(normalizer.serialized_normalizer_spec()).precompiled_charsmap


def save(tokenizer, directory):
    tokenizer.save(str(directory / "tokenizer.json"))
    config = {"model_input_names": ["input_ids", "token_type_ids"], "unk_token": "[UNK]"}
    (directory / "tokenizer_config.json").write_text(json.dumps(config))
    return directory


def random_tokenizer(draw, character_map):
    normalizer = stages.draw_normalizer(draw, character_map)
    splitter = stages.draw_pre_tokenizer(draw)
    texts = [text for row in ROWS for text in row]
    if normalizer is not None:
        texts = [normalizer.normalize_str(text) for text in texts]
    if splitter is not None:
        texts = [word for text in texts for word, _ in splitter.pre_tokenize_str(text)]
    tokenizer = tokenizers.Tokenizer(stages.draw_model(draw, [text for text in texts if text]))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor = stages.draw_post_processor(draw)
    tokenizer.add_special_tokens(stages.SPECIALS)
    tokenizer.add_tokens(stages.draw_added_tokens(draw, draw.sample(ADDED, 2)))
    return tokenizer


@pytest.mark.parametrize("seed", SEEDS)
def test_random_stages(kiln, tmp_path, character_map, seed):
    tokenizer = random_tokenizer(random.Random(seed), character_map)
    assert_encodes_as(kiln, save(tokenizer, tmp_path), tokenizer, ROWS)


def test_random_decoders(kiln, tmp_path, character_map):
    """The model puts all tokens into one entity, whose word is what the decoder makes of them."""
    labels = {"id2label": {0: "O", 1: "I-ALL"}, "max_position_embeddings": 512}
    model = random_model(task="token-classification", layers=1, vocab_size=4096, **labels)
    model.classifier.bias.data[1] = 1000
    checkpoint = save_checkpoint(model, tmp_path / "model")
    artifact = kiln.compile(checkpoint, tmp_path / "a.pef", "--max_seq_length", 512)
    for seed in range(40):
        draw = random.Random(seed)
        tokenizer = random_tokenizer(draw, character_map)
        tokenizer.decoder, tokenizer.post_processor = stages.draw_decoder(draw), None
        rows, words = [], []
        for text in (row[0] for row in ROWS):
            encoding = tokenizer.encode(text)
            tokens = [
                text[slice(*offsets)] if token == 0 else tokenizer.id_to_token(token)
                for token, offsets in zip(encoding.ids, encoding.offsets, strict=True)
            ]
            if 0 < len(tokens) <= 512:
                rows.append({"text": text})
                decoder = tokenizer.decoder
                words.append(" ".join(tokens) if decoder is None else decoder.decode(tokens))
        found = kiln.answer(artifact, rows, "--tokenizer_name", save(tokenizer, tmp_path))
        assert [line["entities"][0]["word"] for line in found] == words, seed


def byte_tokenizer():
    """A tokenizer whose ids are the bytes of the normalised text, with each word's end marked."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = ["[UNK]", *alphabet, *(character + "</w>" for character in alphabet)]
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(models.BPE(ids, [], end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return tokenizer


def around_every_character(form):
    # The planes between these hold nothing yet, and those after them are for private use.
    characters = [c for c in CHARACTERS if c < "\U00034000" or "\U000e0000" <= c < "\U000e0200"]
    texts = [form(character) for character in characters]
    return [(" ".join(texts[first : first + 200]),) for first in range(0, len(texts), 200)]


@pytest.mark.full
@pytest.mark.parametrize("name", ["NFC", "NFD", "NFKC", "NFKD", "Nmt", "StripAccents", "Lowercase"])
def test_normalizers_on_every_character(kiln, tmp_path, name):
    tokenizer = byte_tokenizer()
    tokenizer.normalizer = getattr(normalizers, name)()
    rows = around_every_character(lambda c: f"a{c}\u0323 {unicodedata.normalize('NFD', c)} 가{c}")
    assert_encodes_as(kiln, save(tokenizer, tmp_path), tokenizer, rows)


CLASSES = [
    r"\w",
    r"[\w]",
    r"\d",
    r"\s",
    r"\b",
    r"\p{L}",
    r"\p{Lu}",
    r"\p{M}",
    r"\p{Han}",
    "(?i:[a-z])",
]
SPLITTERS = {pattern: pre_tokenizers.Split(Regex(pattern), "contiguous") for pattern in CLASSES} | {
    name: getattr(pre_tokenizers, name)() for name in ["Whitespace", "Digits", "Punctuation"]
}


@pytest.mark.full
@pytest.mark.parametrize("name", SPLITTERS)
def test_pre_tokenizers_on_every_character(kiln, tmp_path, name):
    tokenizer = byte_tokenizer()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([SPLITTERS[name], tokenizer.pre_tokenizer])
    rows = around_every_character(lambda c: f"a{c}1")
    assert_encodes_as(kiln, save(tokenizer, tmp_path), tokenizer, rows)


def split_at(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def save_with(directory, stage, settings):
    save(byte_tokenizer(), directory)
    edit_json(directory / "tokenizer.json", lambda stored: stored.update({stage: settings}))
    return ("tokenize", "--tokenizer_name", directory, "--input", "-")


@pytest.mark.parametrize(
    ("stage", "settings", "saying"),
    [
        ("pre_tokenizer", {"type": "UnicodeScripts"}, 'pre_tokenizer.type is "UnicodeScripts"'),
        ("normalizer", {"type": "NFC", "fast": True}, "(normalizer NFC): fast is true"),
        ("version", "2.0", 'version is "2.0"'),
        ("model", {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}, "dropout is 0.1"),
        ("pre_tokenizer", split_at(r"(a)\1"), r"the escape '\1' is not supported"),
        ("pre_tokenizer", split_at(r"\p{Greek}"), "the property 'Greek' is not supported"),
        ("pre_tokenizer", split_at("(?i:ss)"), "has a ligature"),
        ("pre_tokenizer", split_at("(?m:.)"), "the group '(?m:' is not supported"),
        ("pre_tokenizer", split_at("a" * 20_000), "limit of 16384 bytes"),
        ("decoder", {"type": "Sequence", "decoders": [{"type": "Fuse"}] * 257}, "limit of 256"),
    ],
)
def test_refusals_name_the_key(kiln, tmp_path, stage, settings, saying):
    kiln.fails(*save_with(tmp_path, stage, settings), saying=["tokenizer.json", saying])


def test_work_on_one_text_is_bounded(kiln, tmp_path):
    line = json.dumps({"text": "a" * 60 + "!"})
    command = save_with(tmp_path, "pre_tokenizer", split_at("(?:a|aa)+$"))
    kiln.fails(*command, input=line, saying="limit of backtracking")
    double = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
    command = save_with(tmp_path, "normalizer", {"type": "Sequence", "normalizers": [double] * 60})
    kiln.fails(*command, input=line, saying="limit of 64 times its size")


def test_a_match_that_needs_a_deep_stack(kiln, tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("(?:ab|c)+"), "isolated")
    assert_encodes_as(kiln, save(tokenizer, tmp_path), tokenizer, [("abc" * 20_000 + "d",)])
