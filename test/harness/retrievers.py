"""Small SPLADE and ColBERT directories, and their comparison with sentence-transformers."""

import json

import numpy as np

from harness.checkpoints import VOCABULARY, edit_config
from harness.directories import (
    TEXTS,
    rewrite_tensors,
    save_sentence_model,
    save_small_model,
)

WIDTH, PROJECTED = 24, 10
# Together these fill several windows of rows, and the last one is longer than a window.
DOCUMENTS = [*TEXTS, "who, (ada)! wrote: it?", "", "the first engine, 1 2 3. " * 30]
FAMILIES = {
    "roberta": {"heads": 2, "max_position_embeddings": 520},
    "modernbert": {"pad_token_id": 0, "local_attention": 40},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
}
MODEL_CONFIG = "config_sentence_transformers.json"


def save_splade(directory, family="bert", pooling=("max", "relu"), **settings):
    from sentence_transformers import SparseEncoder
    from sentence_transformers.sparse_encoder import modules

    checkpoint = save_small_model(
        directory / "mlm", "fill-mask", family, **FAMILIES.get(family, {})
    )
    first = modules.Transformer(str(checkpoint), transformer_task="fill-mask")
    model = SparseEncoder(modules=[first, modules.SpladePooling(*pooling)], **settings)
    return save_sentence_model(model, directory / "splade")


def to_dense(answers, size):
    dense = np.zeros((len(answers), size), np.float32)
    for row, answer in zip(dense, answers, strict=True):
        assert answer["indices"] == sorted(set(answer["indices"])) and 0 not in answer["values"]
        row[answer["indices"]] = answer["values"]
    return dense


def sparse_error(kiln, artifact, directory, *flags, texts=DOCUMENTS, **fields):
    """The greatest difference from `SparseEncoder.encode`, which takes the rows' `fields` too."""
    from sentence_transformers import SparseEncoder

    model = SparseEncoder(str(directory))
    expected = model.encode(texts, convert_to_sparse_tensor=False, **fields).numpy()
    answers = kiln.answer(artifact, [{"text": text, **fields} for text in texts], *flags)
    assert 0 < np.count_nonzero(expected) < expected.size
    return np.abs(to_dense(answers, expected.shape[1]) - expected).max()


def save_colbert(directory, family="bert", mask=None, prompts=None, **settings):
    """In the layout of sentence-transformers. `settings` go to the first module."""
    import torch
    from sentence_transformers import MultiVectorEncoder
    from sentence_transformers.base import modules
    from sentence_transformers.multi_vector_encoder.modules import MultiVectorMask

    torch.manual_seed(0)
    checkpoint = save_small_model(
        directory / "encoder", "feature-extraction", family, **FAMILIES.get(family, {})
    )
    names = {"module_input_name": "token_embeddings"}
    listed = [
        modules.Transformer(str(checkpoint), **settings),
        modules.Dense(WIDTH, PROJECTED, bias=False, activation_function=None, **names),
        MultiVectorMask(**mask or {}),
        modules.Normalize(**names),
    ]
    model = MultiVectorEncoder(modules=listed, prompts=prompts)
    return save_sentence_model(model, directory / "colbert")


def save_pylate(directory, **settings):
    """In PyLate's layout, whose markers are added tokens that end in a space."""
    import transformers

    directory = save_colbert(directory)
    listed = json.loads((directory / "modules.json").read_text())[:2]
    listed[1]["type"] = "pylate.models.Dense.Dense"
    (directory / "modules.json").write_text(json.dumps(listed))
    dense = {"in_features": WIDTH, "out_features": PROJECTED, "bias": False}
    dense["activation_function"] = "torch.nn.modules.linear.Identity"
    (directory / listed[1]["path"] / "config.json").write_text(json.dumps(dense))
    (directory / "sentence_bert_config.json").write_text('{"max_seq_length": 300}')
    keys = {"model_type": "ColBERT", "query_prefix": "[Q] ", "document_prefix": "[D] "}
    keys |= {"query_length": 16, "document_length": 50} | settings
    (directory / MODEL_CONFIG).write_text(json.dumps({k: v for k, v in keys.items() if v != ...}))

    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    tokenizer.add_tokens(["[Q] ", "[D] "])
    tokenizer.save_pretrained(directory)
    model = transformers.AutoModel.from_pretrained(directory)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(directory)
    return directory


def save_stanford(directory, **metadata):
    """In the layout of Stanford's ColBERT, whose markers are unused tokens of the vocabulary."""
    import torch

    directory = save_small_model(directory / "stanford", "feature-extraction")
    words = [*VOCABULARY[:-2], "[unused0]", "[unused1]"]
    (directory / "vocab.txt").write_text("".join(word + "\n" for word in words))
    edit_config(directory, {"architectures": ["HF_ColBERT"]})
    projection = torch.randn(PROJECTED, WIDTH, generator=torch.Generator().manual_seed(0))
    rewrite_tensors(
        directory,
        lambda tensors: (
            {f"bert.{k}": v for k, v in tensors.items()} | {"linear.weight": projection}
        ),
    )
    if metadata:
        (directory / "artifact.metadata").write_text(json.dumps(metadata))
    return directory


def multi_vector_error(kiln, artifact, directory, *flags, texts=DOCUMENTS):
    """The greatest difference from `encode_query` and `encode_document`, with both in one run."""
    from sentence_transformers import MultiVectorEncoder

    model = MultiVectorEncoder(str(directory))
    expected = [*model.encode_query(texts), *model.encode_document(texts)]
    rows = [{"text": text, "prompt_name": "query"} for text in texts]
    rows += [{"text": text} for text in texts]
    found = [np.array(line["embedding"]) for line in kiln.answer(artifact, rows, *flags)]
    assert [one.shape for one in found] == [tuple(one.shape) for one in expected]
    return max(np.abs(a - np.asarray(b)).max() for a, b in zip(found, expected, strict=True))
