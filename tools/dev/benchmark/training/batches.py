"""One optimizer step's examples: as a file that Kiln reads, and as padded tensors for PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from benchmark.baselines import read_config
from benchmark.bench import BenchError, data_file
from benchmark.flops import stack_flops
from benchmark.inference import question_answering

IGNORED = -100
MLM_PROBABILITY = 0.15

Tensors = dict[str, NDArray[np.int64]]


@dataclass(frozen=True)
class Batch:
    tensors: Tensors
    # The flags of `kiln run` that make its training set exactly these examples.
    flags: list[object]

    def __len__(self) -> int:
        return len(self.tensors["input_ids"])

    def crop(self, rows: int, columns: int) -> Tensors:
        """The first rows and columns, with answer positions clamped to lie inside."""
        return {
            name: np.minimum(value[:rows], columns - 1)
            if value.ndim == 1
            else value[:rows, :columns].copy()
            for name, value in self.tensors.items()
        }

    def flops(self, config: dict[str, Any], labelled_rows: int) -> float:
        """Three times the forward FLOPs, without padding, and with the LM head on labelled rows."""
        width, lengths = config["hidden_size"], self.tensors["attention_mask"].sum(1)
        head = 2 * labelled_rows * width * (width + config["vocab_size"])
        return float(3 * (sum(stack_flops(config, int(length)) for length in lengths) + head))


def questions(model: Path, count: int, scratch: Path) -> Batch:
    """Questions of one window each, whose lengths are evenly spaced quantiles of SQuAD's."""
    articles = json.loads(data_file("squad/train-v1.1.json").read_bytes())["data"]
    rows = [
        {**question, "context": paragraph["context"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]
    groups = question_answering.split_into_windows(question_answering.load_tokenizer(model), rows)
    pairs = [(row, group[0]) for row, group in zip(rows, groups, strict=True) if len(group) == 1]
    pairs.sort(key=lambda pair: len(pair[1]))
    chosen = [pairs[(2 * i + 1) * len(pairs) // (2 * count)] for i in range(count)]
    file = scratch / "questions.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row, _ in chosen))

    def token_at(row: Any, window: Any, last: bool) -> int:
        answer = row["answers"][0]
        position = answer["answer_start"] + last * (len(answer["text"]) - 1)
        return window.char_to_token(position, 1) or 0

    for _, window in chosen:
        window.pad(question_answering.MAX_LENGTH)
    columns = {
        "input_ids": [window.ids for _, window in chosen],
        "token_type_ids": [window.type_ids for _, window in chosen],
        "attention_mask": [window.attention_mask for _, window in chosen],
        "start_positions": [token_at(row, window, False) for row, window in chosen],
        "end_positions": [token_at(row, window, True) for row, window in chosen],
    }
    if not read_config(model).get("type_vocab_size"):
        del columns["token_type_ids"]
    return Batch({name: np.array(value) for name, value in columns.items()}, ["--train_file", file])


def mask_tokens(ids: Any, is_special: Any, tokenizer: Any) -> tuple[Any, Any]:
    """The inputs and the labels of a masked LM, as `DataCollatorForLanguageModeling` draws them."""
    random = np.random.default_rng(0)
    chosen = (random.random(ids.shape) < MLM_PROBABILITY) & ~is_special
    others = random.integers(tokenizer.get_vocab_size(), size=ids.shape)
    draw = random.random(ids.shape)
    inputs = np.where(chosen & (draw < 0.9), others, ids)
    inputs[chosen & (draw < 0.8)] = tokenizer.token_to_id("[MASK]")
    return inputs, np.where(chosen, ids, IGNORED)


def blocks(model: Path, count: int, length: int, masked: bool) -> Batch:
    """The first blocks of WikiText-2's validation set, grouped as in `run_mlm.py`."""
    file = data_file("wikitext2/valid.txt")
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    lines = tokenizer.encode_batch(file.read_text().split("\n")[:1000])
    tokens = [pair for e in lines for pair in zip(e.ids, e.special_tokens_mask, strict=True)]
    if len(tokens) < count * length:
        raise BenchError(f"the first 1000 lines of {file} hold fewer than {count} blocks")
    ids, special = np.array(tokens[: count * length]).T.reshape(2, count, length)
    ids, labels = mask_tokens(ids, special != 0, tokenizer) if masked else (ids, ids)
    tensors = {"input_ids": ids, "attention_mask": np.ones_like(ids), "labels": labels}
    limits = ["--validation_split_percentage", 0, "--max_train_samples", count]
    return Batch({n: value.copy() for n, value in tensors.items()}, ["--train_file", file, *limits])
