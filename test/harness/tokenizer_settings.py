"""Saves a directory's tokenizer again with other settings, as a user of `transformers` would."""

import transformers

from harness.tokenizer_stages import coin, draw_added_tokens, draw_normalizer, draw_pre_tokenizer

FLAGS = [
    "do_lower_case",
    "strip_accents",
    "tokenize_chinese_chars",
    "add_prefix_space",
    "trim_offsets",
    "split_special_tokens",
    "clean_up_tokenization_spaces",
]
SETTINGS = {flag: [False, True] for flag in FLAGS} | {
    "truncation_side": ["left", "right"],
    "padding_side": ["left", "right"],
    "model_max_length": [8, 12, 20, 32],
    "model_input_names": [
        ["input_ids", "attention_mask"],
        ["input_ids", "token_type_ids", "attention_mask"],
    ],
}
FILES = ["vocab.txt", "vocab.json", "merges.txt", "special_tokens_map.json", "added_tokens.json"]


def to_generic_class(tokenizer, settings, draw):
    backend = tokenizer.backend_tokenizer
    if coin(draw):
        backend.normalizer = draw_normalizer(draw)
    if coin(draw):
        backend.pre_tokenizer = draw_pre_tokenizer(draw)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, **tokenizer.special_tokens_map, **settings
    )


def vary_tokenizer(directory, draw):
    """Changes settings at random, and returns what it changed. The ids stay the same.

    `draw` is a `random.Random`. The tokenizer may come to pad on the left, which moves BERT's
    positions, so run the reference on one row at a time.
    """
    settings = {key: draw.choice(values) for key, values in SETTINGS.items() if draw.random() < 0.3}
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **settings)
    changes = dict(settings)
    if draw.random() < 0.3:
        tokenizer = to_generic_class(tokenizer, settings, draw)
        changes["normalizer"] = repr(tokenizer.backend_tokenizer.normalizer)
        changes["pre_tokenizer"] = repr(tokenizer.backend_tokenizer.pre_tokenizer)
    if draw.random() < 0.3:
        words = sorted(
            w for w in tokenizer.get_vocab() if len(w) > 1 and w.isascii() and w.isalpha()
        )
        added = draw_added_tokens(draw, draw.sample(words, min(2, len(words))))
        tokenizer.add_tokens(added)
        changes["added_tokens"] = repr(added)
    if draw.random() < 0.2:
        changes["stored_truncation"] = draw.choice(["left", "right"])
        tokenizer.backend_tokenizer.enable_truncation(6, direction=changes["stored_truncation"])
    for name in FILES:
        (directory / name).unlink(missing_ok=True)
    tokenizer.save_pretrained(directory)
    return changes
