"""Saves a new LoRA adapter, so that Kiln and PEFT start from equal weights."""

import sys

import peft
import torch
import transformers


def main(base: str, directory: str) -> None:
    torch.manual_seed(0)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(base)
    config = peft.LoraConfig(task_type="QUESTION_ANS", r=8, target_modules=["query", "value"])
    peft.get_peft_model(model, config).save_pretrained(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
