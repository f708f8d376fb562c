"""Saves a model with its head and tokenizer, so that Kiln and PyTorch start from equal weights."""

import sys
from pathlib import Path

import torch
import transformers


def main(source: str, architecture: str, directory: str) -> None:
    torch.manual_seed(0)
    model_class = getattr(transformers, architecture)
    if Path(source, "model.safetensors").exists():
        model = model_class.from_pretrained(source)
    else:
        model = model_class(transformers.AutoConfig.from_pretrained(source))
    model.save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
