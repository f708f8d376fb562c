"""Tiny models of many `transformers` architectures, with random weights and inputs."""

import torch
import transformers

MASKED_LMS = """albert bart bert big_bird camembert data2vec-text deberta deberta-v2 distilbert
electra ernie eurobert flaubert gte ibert jina_embeddings_v3 layoutlm mbart megatron-bert mobilebert
modernbert mpnet mra mvp nomic_bert rembert roberta roberta-prelayernorm roc_bert roformer
squeezebert tapas ultrabert xlm xlm-roberta xlm-roberta-xl""".split()  # noqa: SIM905

VOCABULARY, PADDING_ID, END_ID = 99, 1, 2
# A config gets those of these keys that it has.
SIZES = {
    "vocab_size": VOCABULARY,
    "max_position_embeddings n_positions": 80,
    "hidden_size embedding_size d_model dim emb_dim n_embd pooler_hidden_size projection_size": 32,
    "intermediate_size hidden_dim encoder_ffn_dim decoder_ffn_dim d_ff": 48,
    "num_hidden_layers n_layers encoder_layers decoder_layers num_layers n_layer": 2,
    "num_attention_heads num_key_value_heads n_heads num_heads n_head": 2,
    "encoder_attention_heads decoder_attention_heads": 2,
    "head_dim d_kv input_embedding_size intra_bottleneck_size projection_dim": 16,
    "output_embedding_size pronunciation_vocab_size shape_vocab_size": 24,
    "pronunciation_embed_dim shape_embed_dim patch_size local_attention": 8,
    "image_size": 32,
    "pad_token_id pad_index": PADDING_ID,
    "bos_token_id cls_token_id": 0,
    "eos_token_id sep_token_id decoder_start_token_id eos_index": END_ID,
}
RELATIVE_DEBERTA = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}
RELATIVE_DEBERTA |= {"position_buckets": 8, "share_att_key": True, "norm_rel_ebd": "layer_norm"}
HUBERT = {"conv_dim": (16,) * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}

# For each name: the `model_type`, the class or the auto class, and more of the config.
ARCHITECTURES = {name: (name, "AutoModelForMaskedLM", {}) for name in MASKED_LMS} | {
    "deberta-v2": ("deberta-v2", "AutoModelForMaskedLM", RELATIVE_DEBERTA),
    "mobilebert": ("mobilebert", "AutoModelForMaskedLM", {"embedding_size": 16}),
    "clip_text_model": ("clip_text_model", "CLIPTextModelWithProjection", {}),
    "clip_vision_model": ("clip_vision_model", "CLIPVisionModelWithProjection", {}),
    "siglip_text_model": ("siglip_text_model", "SiglipTextModel", {}),
    "siglip_vision_model": ("siglip_vision_model", "SiglipVisionModel", {}),
    # Its position embeddings are resized to the images.
    "dinov2": ("dinov2", "AutoModel", {"image_size": 40}),
    "hubert": ("hubert", "AutoModel", HUBERT),
    "t5": ("t5", "T5EncoderModel", {}),
    "gpt2": ("gpt2", "AutoModelForCausalLM", {}),
    "llama": ("llama", "AutoModelForCausalLM", {"num_key_value_heads": 1}),
    "convbert": ("convbert", "AutoModelForMaskedLM", {}),
    "fnet": ("fnet", "AutoModelForMaskedLM", {}),
}


def tiny_model(name):
    """In evaluation mode. The weights are large enough for attention to be far from uniform."""
    model_type, class_name, settings = ARCHITECTURES[name]
    known = transformers.AutoConfig.for_model(model_type).to_dict()
    sizes = {key: size for keys, size in SIZES.items() for key in keys.split() if key in known}
    config = transformers.AutoConfig.for_model(model_type, **sizes | settings)
    torch.manual_seed(0)
    kind = getattr(transformers, class_name)
    model = kind.from_config(config) if class_name.startswith("Auto") else kind(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    return model.eval()


def random_inputs(model, lengths):
    """Texts of these lengths, padded on the right, or as many images or clips of audio."""
    generator = torch.Generator().manual_seed(sum(lengths))
    rows, longest = len(lengths), max(lengths)
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(rows, 3, 32, 32, generator=generator)}
    if model.main_input_name == "input_values":
        return {"input_values": torch.randn(rows, 333 * longest, generator=generator)}
    ids = torch.randint(END_ID + 1, VOCABULARY, (rows, longest), generator=generator)
    ends = torch.tensor(lengths)[:, None] - 1
    positions = torch.arange(longest)
    ids = ids.masked_fill(positions == ends, END_ID).masked_fill(positions > ends, PADDING_ID)
    return {"input_ids": ids, "attention_mask": (positions <= ends).long()}
