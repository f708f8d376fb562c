"""Makes random checkpoints with `transformers`, which is imported on demand."""

import json
import string

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = "the a of in it is was who what when where wrote ada program first engine".split()  # noqa: SIM905
CHARACTERS = string.ascii_lowercase + string.digits
# Any ASCII text tokenises without [UNK].
VOCABULARY = list(
    dict.fromkeys(
        [*SPECIAL_TOKENS, *CHARACTERS, *string.punctuation, *WORDS, *(f"##{c}" for c in CHARACTERS)]
    )
)

AUTO_CLASSES = {
    "squad": "AutoModelForQuestionAnswering",
    "fill-mask": "AutoModelForMaskedLM",
    "causal-lm": "AutoModelForCausalLM",
    "text-classification": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "feature-extraction": "AutoModel",
}
SIZE_KEYS = {
    "bert": ("hidden_size", "num_attention_heads", "num_hidden_layers", "intermediate_size"),
    "distilbert": ("dim", "n_heads", "n_layers", "hidden_dim"),
}


def random_model(
    family="bert", hidden=72, heads=3, layers=2, inner=136, seed=0, task="squad", **settings
):
    """A model in which every parameter matters. `settings` go to its config.

    A model's own initialiser would hide mistakes: its biases are zero, its norms are the identity,
    and its small weights make attention uniform and the activation nearly linear.
    """
    import torch
    import transformers

    sizes = dict(
        zip(SIZE_KEYS.get(family, SIZE_KEYS["bert"]), (hidden, heads, layers, inner), strict=True)
    )
    config = transformers.AutoConfig.for_model(
        family, **{"vocab_size": len(VOCABULARY), **sizes, **settings}
    )
    # In fp64, eager attention gives NaN for a padding row whose window holds no real token.
    # The decoders' eager attention also takes its softmax in fp32.
    attention = "sdpa" if family in ("modernbert", "qwen3", "gemma3_text") else "eager"
    model = getattr(transformers, AUTO_CLASSES[task]).from_config(
        config, attn_implementation=attention
    )
    generator = torch.Generator().manual_seed(seed)
    for name, module in model.named_modules():
        for kind, parameter in module.named_parameters(recurse=False):
            mean, deviation = 0.0, 0.3
            if kind == "weight" and type(module).__name__ in ("LayerNorm", "Qwen3RMSNorm"):
                mean = 1.0
            elif isinstance(module, torch.nn.Linear) and kind == "weight":
                deviation = (3.0 if name == "qa_outputs" else 1.3) / module.in_features**0.5
            elif name.endswith(("relative_attention_bias", "rel_embeddings")):
                deviation = 1.0
            elif isinstance(module, torch.nn.Embedding):
                # Small, as in trained models, so that the first norm feels its epsilon.
                deviation = 0.03
            if not (settings.get("sinusoidal_pos_embds") and "position_embeddings" in name):
                parameter.data.normal_(mean, deviation, generator=generator)
    return model.eval()


def write_tokenizer(directory, family="bert"):
    """Writes an uncased WordPiece tokenizer of VOCABULARY, in the older form: no tokenizer.json."""
    (directory / "vocab.txt").write_text("".join(token + "\n" for token in VOCABULARY))
    tokenizer = "DistilBertTokenizer" if family == "distilbert" else "BertTokenizer"
    settings = {"tokenizer_class": tokenizer, "do_lower_case": True, "model_max_length": 512}
    (directory / "tokenizer_config.json").write_text(json.dumps(settings))
    # For this family `transformers` ignores the class, and reads only the newer form.
    if family == "modernbert":
        import transformers

        transformers.BertTokenizer.from_pretrained(directory).save_pretrained(directory)


def save_checkpoint(model, directory, **options):
    """Saves `model` and a tokenizer as a Hugging Face directory, and returns the directory."""
    model.save_pretrained(directory, **options)
    write_tokenizer(directory, model.config.model_type)
    return directory


def edit_config(directory, changes, removed=()):
    config = json.loads((directory / "config.json").read_text()) | changes
    kept = {key: value for key, value in config.items() if key not in removed}
    (directory / "config.json").write_text(json.dumps(kept))
