"""Draws random stages of every type that `tokenizers` offers and Kiln runs."""

from collections import Counter

from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors

# The patterns of GPT-2, GPT-4, GPT-4o, BLOOM, CLIP and others, and the corners of the syntax.
SPLIT_PATTERNS = [
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"<\|startoftext\|>|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    r"[\p{Han}]+|[\p{L}\p{M}&&[^\p{Han}]]+",
    r"[一-龥぀-ゟ゠-ヿ]+|[!-/:-@\[-`{-~][A-Za-z]+|[\p{P}\p{S}]+",
    r"\d{1,3}(?=(?:\d{3})*\b)|\bt",
    r"\w+|\h{2}?\W",
    r"^.|.$|\Aa|e\Z",
    r"e*",
    r"(?<=[a-m])\P{Ll}{,2}|\x41|\u00e9|\x{1F600}",
    r"(?i)k|e.??a",
]
REPLACE_PATTERNS = [r" {2,}", r"\s+", r"\p{Mn}", r"\s{2,}|[\n\r\t]", r"[^\w\s]", r"^\s+|\d"]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
SCHEMES = ["always", "first", "never"]
SPECIALS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]


def coin(draw):
    return draw.random() < 0.5


def combine(draw, sequence, makers, most):
    """None, one step, or a sequence, which may hold another."""
    steps = [make() for make in draw.choices(makers, k=draw.randint(0, most))]
    if len(steps) > 2 and coin(draw):
        steps[:2] = [sequence(steps[:2])]
    return sequence(steps) if len(steps) > 1 or coin(draw) else next(iter(steps), None)


def draw_normalizer(draw, character_map=None):
    def replace():
        regex = Regex(draw.choice(REPLACE_PATTERNS))
        pattern = regex if coin(draw) else draw.choice([" ", "e", "''", ".", "中"])
        return normalizers.Replace(pattern, draw.choice(["", " ", "▁", "ab"]))

    makers = [
        lambda: normalizers.BertNormalizer(
            coin(draw), coin(draw), draw.choice([None, False, True]), coin(draw)
        ),
        normalizers.ByteLevel,
        normalizers.Lowercase,
        normalizers.NFC,
        normalizers.NFD,
        normalizers.NFKC,
        normalizers.NFKD,
        normalizers.Nmt,
        normalizers.StripAccents,
        lambda: normalizers.Prepend(draw.choice(["▁", " ", "a b"])),
        lambda: normalizers.Strip(coin(draw), coin(draw)),
        replace,
    ]
    if character_map:
        makers.append(lambda: normalizers.Precompiled(character_map))
    return combine(draw, normalizers.Sequence, makers, 3)


def draw_pre_tokenizer(draw):
    def split():
        regex = Regex(draw.choice(SPLIT_PATTERNS))
        pattern = regex if draw.random() < 0.8 else draw.choice([" ", "e", "."])
        return pre_tokenizers.Split(pattern, draw.choice(BEHAVIORS), coin(draw))

    makers = [
        pre_tokenizers.BertPreTokenizer,
        pre_tokenizers.Whitespace,
        pre_tokenizers.WhitespaceSplit,
        lambda: pre_tokenizers.ByteLevel(add_prefix_space=coin(draw), use_regex=coin(draw)),
        lambda: pre_tokenizers.CharDelimiterSplit(draw.choice(" e中")),
        lambda: pre_tokenizers.Digits(coin(draw)),
        lambda: pre_tokenizers.FixedLength(draw.randint(1, 6)),
        lambda: pre_tokenizers.Metaspace(draw.choice("▁▁_"), draw.choice(SCHEMES), coin(draw)),
        lambda: pre_tokenizers.Punctuation(draw.choice(BEHAVIORS)),
        *[split] * 3,
    ]
    return combine(draw, pre_tokenizers.Sequence, makers, 3)


def draw_model(draw, texts):
    """Its vocabulary has the characters of `texts` but the rarest, and some runs of them."""
    counts = Counter(character for text in texts for character in text)
    alphabet = [character for character, _ in counts.most_common(len(counts) * 3 // 4 + 1)]
    # A few bytes are missing, so that the fallback sometimes fails.
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256) if byte % 61]
    kind = draw.choice(["WordPiece", "WordLevel", "BPE", "BPE", "Unigram"])
    falls_back = coin(draw)
    has_affixes = kind == "WordPiece" or (kind == "BPE" and not falls_back)
    prefix = draw.choice(["", "##"]) if has_affixes else ""
    suffix = draw.choice(["", "</w>"]) if has_affixes and kind == "BPE" else ""

    tokens = [p + c + s for c in alphabet for p in ("", prefix) for s in ("", suffix)]
    merges = []
    for text in draw.choices([text for text in texts if len(text) > 1] or ["ab"], k=150):
        first = draw.randrange(len(text) - 1)
        left = (prefix if first else "") + text[first]
        for last in range(first + 1, min(first + draw.randint(2, 4), len(text))):
            right = text[last] + (suffix if last == len(text) - 1 else "")
            merges.append((left, prefix + right))
            tokens += [left, prefix + right, left + right]
            left += right
    tokens = list(dict.fromkeys([*SPECIALS, *byte_tokens, *tokens, *texts[:30]]))
    ids = {token: index for index, token in enumerate(tokens)}

    if kind == "WordPiece":
        longest = draw.choice([6, 100])
        return models.WordPiece(
            ids, continuing_subword_prefix=prefix, max_input_chars_per_word=longest
        )
    if kind == "WordLevel":
        return models.WordLevel(ids, "[UNK]")
    if kind == "Unigram":
        return models.Unigram(
            [(token, -draw.randint(4, 40) / 4) for token in tokens], 0, falls_back
        )
    return models.BPE(
        ids,
        list(dict.fromkeys(merges)),
        continuing_subword_prefix=prefix,
        end_of_word_suffix=suffix,
        fuse_unk=coin(draw),
        byte_fallback=falls_back,
        ignore_merges=coin(draw),
        **({"unk_token": "[UNK]"} if draw.random() < 0.8 else {}),
    )


def draw_post_processor(draw):
    cls, sep = ("[CLS]", 1), ("[SEP]", 2)
    both = {"id": "both", "ids": [1, 2], "tokens": ["[CLS]", "[SEP]"]}
    pair = draw.choice(["[CLS] $A [SEP] $B:1 [SEP]:1", "$B:1 both $A:0", "$A $B"])
    single = draw.choice(["[CLS] $A [SEP]", "$A:1 both", "$A"])
    templates = [
        [],
        [processors.BertProcessing(sep, cls)],
        [processors.RobertaProcessing(sep, cls, coin(draw), coin(draw))],
        [processors.TemplateProcessing(single, pair, [cls, sep, both])],
    ]
    steps = draw.choice(templates)
    if coin(draw):
        trim = processors.ByteLevel(add_prefix_space=coin(draw), trim_offsets=draw.random() < 0.8)
        steps.insert(draw.randint(0, len(steps)), trim)
    return processors.Sequence(steps) if len(steps) > 1 else next(iter(steps), None)


def draw_decoder(draw):
    makers = [
        decoders.ByteFallback,
        decoders.ByteLevel,
        decoders.Fuse,
        lambda: decoders.BPEDecoder(draw.choice(["</w>", "e"])),
        lambda: decoders.CTC("a", draw.choice("|▁e"), coin(draw)),
        lambda: decoders.Metaspace("▁", draw.choice(SCHEMES)),
        lambda: decoders.Replace(Regex(draw.choice([*REPLACE_PATTERNS, "▁", "e*"])), "_"),
        lambda: decoders.Strip(draw.choice(" ▁a"), draw.randint(0, 2), 0),
        lambda: decoders.WordPiece("##", coin(draw)),
    ]
    return combine(draw, decoders.Sequence, makers, 3)


def draw_added_tokens(draw, contents):
    return [
        AddedToken(
            content,
            single_word=draw.random() < 0.3,
            lstrip=coin(draw),
            rstrip=coin(draw),
            normalized=coin(draw),
            special=coin(draw),
        )
        for content in contents
    ]
