"""Texts that trip tokenizers, and the comparison of `kiln tokenize` with `AutoTokenizer`."""

import json
import random
import string
import unicodedata

TRAPS = [
    "Café naïve Ångström, ÉCOLE İstanbul ΟΔΟΣ Straße ǅ ﬁn",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u0301alone \u0f73\U0001d165x a\U0001d16d\U0001d165b",
    "中文和English混合。한국어 かなカナ \uf900 \U00020000",
    "a\x00b\x07c\ufffdd\u200be\u00adf\x85g\x0bh\x1fi\x7fj\ue000k",
    "tab\there\nline\r\nend\u00a0space\u3000wide\u2028line",
    "😀 👩‍👩‍👧 a😀b 🇩🇪 ❤️",
    "a" * 100 + " " + "a" * 101 + " " + "é" * 100 + " " + "é" * 101,
    "[CLS] [MASK]x[SEP][mask] [UNK [PAD]é[MASK]",
    "$3.50+tax—“quoted” it's ¿qué? ##ing ## a##b",
    "",
    "   ",
]
LETTERS = "éÉeEßσςΣıİ中文한ᄒ\u1161\u11ab😀\u0301\u0307\u0323\U0001d165\U0001d16d\U0001d158"


def assert_agree(kiln, directory, rows):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    assert_encodes_as(
        kiln, directory, backend, rows, "token_type_ids" in tokenizer.model_input_names
    )


def assert_encodes_as(kiln, directory, tokenizer, rows, has_types=True):
    """`tokenizer` is a `tokenizers.Tokenizer`. A model that is given no token types takes zeros."""
    keys = ("text", "text_pair")
    lines = "".join(json.dumps(dict(zip(keys, row, strict=False))) + "\n" for row in rows)
    output = kiln("tokenize", "--tokenizer_name", directory, "--input", "-", input=lines).stdout
    for row, line in zip(rows, output.splitlines(), strict=True):
        expected = tokenizer.encode(*row)
        assert json.loads(line) == {
            "input_ids": expected.ids,
            "token_type_ids": expected.type_ids if has_types else [0] * len(expected),
            "offsets": [list(offset) for offset in expected.offsets],
        }, ascii(row)


def mixed_rows(pieces=(), count=1500):
    """The traps, and seeded random texts that favour characters which the stages treat apart."""
    draw = random.Random(0)
    pools = [
        string.ascii_letters,
        " \t\n" + string.punctuation,
        LETTERS,
        "".join(TRAPS[:6]),
        [chr(code) for code in range(0x3000)],
        [chr(code) for code in range(0x1F000) if unicodedata.combining(chr(code))],
        ["[SEP]", " ", *pieces],
    ]

    def text():
        return "".join(draw.choice(draw.choice(pools)) for _ in range(draw.randrange(30)))

    return [(trap,) for trap in TRAPS] + [(text(), text()) for _ in range(count)]


def edit_json(path, edit):
    contents = json.loads(path.read_text(encoding="utf-8"))
    edit(contents)
    path.write_text(json.dumps(contents))
