"""Trains small BPE and Unigram vocabularies, and writes them as the files of a checkpoint."""

import io
import json

from harness.tokens import mixed_rows

PIECES = ["<s>", "</s>", "<mask>", "<MASK>", "<unk>", "<pad>", "<s>NOTUSED", "▁", "Ġ", "  "]
PIECES += ["'s", "'ll", "'T", " the", "ing", "2024", "½", "ｶﾞ", "㍿", "\r\n", "\u200d", "\ufe0f"]
CORPUS = [text for row in mixed_rows(PIECES[7:], 300) for text in row]
# These occur only in the texts that are compared.
PIECES += ["[CLS]", "[MASK]", "[UNK]", "<|endoftext|>", "<bos>", "<eos>", "<0x41>", "\n\n"]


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


def write_sentencepiece(directory, name="sentencepiece.bpe.model", **options):
    """`options` go to the trainer."""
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
        **options,
    )
    (directory / name).write_bytes(model.getvalue())
    return directory


def write_spm_model(directory, **options):
    """Numbers the special tokens as DeBERTa-v3 does, which has no piece for [MASK]."""
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    names = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    return write_sentencepiece(directory, "spm.model", **(ids | names | options))


def write_gemma(directory):
    """Some bytes have no token, so that both the byte fallback and <unk> occur."""
    import tokenizers

    trained = tokenizers.SentencePieceBPETokenizer()
    specials = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    fallback = [f"<0x{byte:02X}>" for byte in range(0xF0)]
    trained.train_from_iterator(CORPUS, 900, 1, specials + fallback, 200, show_progress=False)
    model = json.loads(trained.to_str())["model"]
    # The class builds its own stages, so those of the file are left out.
    pairs = tokenizers.models.BPE(model["vocab"], list(map(tuple, model["merges"])))
    tokenizer = tokenizers.Tokenizer(pairs)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<bos> $A", "<bos> $A <bos>:1 $B:1", [("<bos>", 2)]
    )
    tokenizer.save(str(directory / "tokenizer.json"))
    return directory


# For each model type, what writes the vocabulary of its default class.
WRITERS = {
    "camembert": write_sentencepiece,
    "deberta-v2": write_spm_model,
    "gemma3_text": write_gemma,
    "qwen3": write_byte_pairs,
}
