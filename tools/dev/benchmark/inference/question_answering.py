"""Pre- and post-processing for the baselines: text to windows, and logits to answers."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

MAX_LENGTH, STRIDE, N_BEST, MAX_ANSWER_LENGTH = 384, 128, 20, 30

Request = dict[str, str]
Answer = dict[str, Any]


def load_tokenizer(model: Path) -> Any:
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_LENGTH, stride=STRIDE, strategy="only_second")
    return tokenizer


def split_into_windows(tokenizer: Any, requests: list[Request]) -> list[list[Any]]:
    """The overlapping windows of each request, as encodings."""
    pairs = [(request["question"].lstrip(), request["context"]) for request in requests]
    encodings = tokenizer.encode_batch(pairs) if len(pairs) > 1 else [tokenizer.encode(*pairs[0])]
    return [[encoding, *encoding.overflowing] for encoding in encodings]


def choose_answer(context: str, windows: list[Any], logits: list[NDArray[np.float32]]) -> Answer:
    """The best span of all windows, scored by a softmax over the n best."""
    candidates = []
    for window, values in zip(windows, logits, strict=True):
        in_context = np.array([part == 1 for part in window.sequence_ids])
        starts, ends = (
            best[in_context[best]] for best in np.argsort(-values[: len(window)].T)[:, :N_BEST]
        )
        extents = ends[None, :] - starts[:, None]
        rows, columns = np.nonzero((extents >= 0) & (extents < MAX_ANSWER_LENGTH))
        starts, ends = starts[rows], ends[columns]
        sums = values[starts, 0] + values[ends, 1]
        candidates += [(sums[i], window, starts[i], ends[i]) for i in np.argsort(-sums)[:N_BEST]]
    if not candidates:
        return {"answer": "", "score": 0.0, "start": 0, "end": 0}

    candidates.sort(key=lambda candidate: -candidate[0])
    best, window, first, last = candidates[0]
    score = 1 / np.exp(np.array([candidate[0] for candidate in candidates[:N_BEST]]) - best).sum()
    start, end = window.token_to_chars(first)[0], window.token_to_chars(last)[1]
    return {"answer": context[start:end], "score": float(score), "start": start, "end": end}
