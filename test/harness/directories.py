"""Model directories as the reference libraries save them, and those libraries' answers for them."""

import json

import numpy as np

from harness.checkpoints import AUTO_CLASSES, random_model, save_checkpoint
from harness.texts import varied_texts

TEXTS = ["a " * 30 + "who wrote it", *varied_texts(7)]
PAIRS = list(zip(TEXTS, varied_texts(8, seed=1), strict=True))
TEXT_ROWS = [{"text": text} for text in TEXTS]
PAIR_ROWS = [{"text": first, "text_pair": second} for first, second in PAIRS]


def small_model(task, family="bert", **settings):
    return random_model(family, hidden=24, layers=2, inner=40, task=task, **settings)


def save_small_model(directory, task, family="bert", **settings):
    return save_checkpoint(small_model(task, family, **settings), directory)


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rewrite_tensors(directory, change, name="model.safetensors"):
    from safetensors.torch import load, save_file

    save_file(change(load((directory / name).read_bytes())), directory / name, {"format": "pt"})


def compile_command(directory, *flags):
    output = directory.parent / f"{directory.name}.pef"
    return ("compile", "--inference", "--model_name_or_path", directory, *flags, "-o", output)


def compile_directory(kiln, directory, *flags):
    """An inference artifact beside the directory."""
    command = compile_command(directory, *flags)
    kiln(*command)
    return command[-1]


def field(kiln, artifact, name, rows, *flags):
    return np.array([line[name] for line in kiln.answer(artifact, rows, *flags)])


def load_model(directory, task):
    import transformers

    return getattr(transformers, AUTO_CLASSES[task]).from_pretrained(directory).float().eval()


def row_logits(model, directory, rows, **tokenizing):
    """The model's logits for each row alone, cut as the directory's tokenizer cuts it."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    tokenizing = {"truncation": True, "return_tensors": "pt", **tokenizing}
    with torch.no_grad():
        return [model(**tokenizer(*row.values(), **tokenizing)).logits[0].numpy() for row in rows]


def sentence_transformer(encoder, pooling="mean", after=(), prompt=None, **settings):
    """A SentenceTransformer over the checkpoint `encoder`. `settings` go to its first module."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    first = modules.Transformer(str(encoder), **settings)
    listed = [first, modules.Pooling(first.get_embedding_dimension(), pooling), *after]
    return SentenceTransformer(modules=listed, **prompt_settings(prompt))


def prompt_settings(prompt):
    return {"prompts": {"own": prompt}, "default_prompt_name": "own"} if prompt else {}


def save_sentence_model(model, directory):
    model.save(str(directory), create_model_card=False)
    return directory


def add_adapter(model, seed=0, **settings):
    """A PeftModel in which every tensor that the adapter saves differs from its initial value."""
    import peft
    import torch

    torch.manual_seed(seed)
    adapted = peft.get_peft_model(model, peft.LoraConfig(**{"r": 3, "lora_alpha": 5, **settings}))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return adapted.eval()
