"""Saves a model with its task's head and its tokenizer, so that all contestants start alike."""

import sys
from pathlib import Path

import torch
import transformers


def main(source: str, architecture: str, folder: str) -> None:
    torch.manual_seed(0)
    model_class = getattr(transformers, architecture)
    if Path(source, "model.safetensors").exists():
        model = model_class.from_pretrained(source)
    else:
        model = model_class(transformers.AutoConfig.from_pretrained(source))
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
